//! `bytea` and `uuid` as text.

use super::invalid_syntax;
use crate::{Error, Result, SqlState, interrupt};

pub fn parse_bytea(text: &str) -> Result<Vec<u8>> {
    text.strip_prefix("\\x").map_or_else(|| parse_escaped(text.as_bytes()), parse_hex)
}

fn parse_hex(text: &str) -> Result<Vec<u8>> {
    let invalid = |problem: &str| {
        Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid hexadecimal {problem}"))
    };
    let digit = |c: char| {
        c.to_digit(16).map(|digit| digit as u8).ok_or_else(|| invalid(&format!("digit: \"{c}\"")))
    };
    let mut bytes = Vec::with_capacity(text.len() / 2);
    let mut chars = text.chars();
    while let Some(high) = chars.find(|c| !matches!(c, ' ' | '\t' | '\n' | '\r')) {
        interrupt::check();
        let high = digit(high)?;
        bytes.push(
            high << 4 | digit(chars.next().ok_or_else(|| invalid("data: odd number of digits"))?)?,
        );
    }
    Ok(bytes)
}

fn parse_escaped(mut text: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        interrupt::check();
        let (byte, length) = match *text {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', ..] => {
                return Err(Error::new(
                    SqlState::INVALID_TEXT_REPRESENTATION,
                    "invalid input syntax for type bytea",
                ));
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        text = &text[length..];
    }
}

fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    for piece in interrupt::pieces(bytes) {
        out.extend(piece.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
    }
}

pub fn write_bytea(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"\\x");
    write_hex(bytes, out);
}

/// What is not printable ASCII is written in octal.
pub fn write_escaped(bytes: &[u8], out: &mut Vec<u8>) {
    for &byte in interrupt::pieces(bytes).flatten() {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b' '..=b'~' => out.push(byte),
            _ => out.extend([b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)]),
        }
    }
}

/// Accepts braces, and a hyphen after any group of four digits.
pub fn parse_uuid(text: &str) -> Result<Vec<u8>> {
    let read = || {
        let mut rest =
            text.strip_prefix('{').map_or(Some(text), |inner| inner.strip_suffix('}'))?;
        let mut bytes = Vec::with_capacity(16);
        for group in 0..8 {
            let (digits, after) = rest.split_at_checked(4)?;
            let value = digits
                .chars()
                .try_fold(0, |value, digit| Some(value << 4 | digit.to_digit(16)? as u16))?;
            bytes.extend(value.to_be_bytes());
            rest = after.strip_prefix('-').filter(|_| group < 7).unwrap_or(after);
        }
        rest.is_empty().then_some(bytes)
    };
    read().ok_or_else(|| invalid_syntax("uuid", text))
}

pub fn write_uuid(bytes: &[u8], out: &mut Vec<u8>) {
    for group in [0..4, 4..6, 6..8, 8..10] {
        write_hex(&bytes[group], out);
        out.push(b'-');
    }
    write_hex(&bytes[10..], out);
}
