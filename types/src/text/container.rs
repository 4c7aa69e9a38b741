//! Arrays and records as text.

use std::str::Chars;

use super::{is_space, parse, trim};
use crate::{Error, Notation, Result, SqlState, Type, Value};

pub(crate) fn anonymous_record() -> Error {
    Error::new(
        SqlState::FEATURE_NOT_SUPPORTED,
        "input of anonymous composite types is not implemented",
    )
}

pub(crate) fn other_array_shape() -> Error {
    Error::unsupported("an array with several dimensions or a lower bound other than 1")
}

pub fn parse_array(text: &str, element: &Type, notation: Notation) -> Result<Vec<Value>> {
    let malformed = |detail: &str| {
        Error::new(
            SqlState::INVALID_TEXT_REPRESENTATION,
            format!("malformed array literal: \"{text}\""),
        )
        .with_detail(detail)
    };
    let (mut body, mut declared_length) = (trim(text), None);
    if let Some((bounds, rest)) = body.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        let (lower, upper) = bounds.split_once(':').unwrap_or(("1", bounds));
        let (Ok(lower), Ok(upper)) = (lower.parse::<i128>(), upper.parse::<i128>()) else {
            return Err(malformed("\"[\" must introduce explicitly-specified array dimensions."));
        };
        if i32::try_from(lower).and(i32::try_from(upper)).is_err() {
            let message = "array bound is out of integer range";
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        if upper < lower {
            let message = "upper bound cannot be less than lower bound";
            return Err(Error::new(SqlState::ARRAY_SUBSCRIPT_ERROR, message));
        }
        if lower != 1 || trim(rest).starts_with('[') {
            return Err(other_array_shape());
        }
        body = trim(
            trim(rest)
                .strip_prefix('=')
                .ok_or_else(|| malformed("Missing \"=\" after array dimensions."))?,
        );
        declared_length = Some(upper as usize);
    }
    let body = body
        .strip_prefix('{')
        .ok_or_else(|| malformed("Array value must start with \"{\" or dimension information."))?;
    if trim(body).starts_with('{') {
        return Err(other_array_shape());
    }
    let mut values = Vec::new();
    let mut rest = trim(body).strip_prefix('}');
    let mut chars = body.chars();
    while rest.is_none() {
        let (item, end) = read_element(&mut chars).map_err(|detail| malformed(&detail))?;
        values.push(item.map_or(Ok(Value::Null), |item| parse(&item, element, notation))?);
        rest = (end == '}').then_some(chars.as_str());
    }
    if rest != Some("") {
        return Err(malformed("Junk after closing right brace."));
    }
    if declared_length.is_some_and(|length| length != values.len()) {
        return Err(malformed("Specified array dimensions do not match array contents."));
    }
    Ok(values)
}

/// Reads an element, `None` for NULL, and the comma or brace that ends it.
fn read_element(chars: &mut Chars) -> Result<(Option<String>, char), String> {
    let mut next = || {
        crate::interrupt::check();
        chars.next().ok_or_else(|| "Unexpected end of input.".to_owned())
    };
    let mut item = String::new();
    // Quoted and escaped characters are taken literally, even spaces at the end.
    let (mut literal_length, mut was_quoted) = (None, false);
    loop {
        match next()? {
            c if is_space(c) && (item.is_empty() || was_quoted) => {}
            end @ (',' | '}') if was_quoted || !item.is_empty() => {
                item.truncate(
                    item.trim_end_matches(is_space).len().max(literal_length.unwrap_or(0)),
                );
                let is_null = literal_length.is_none() && item.eq_ignore_ascii_case("null");
                return Ok(((!is_null).then_some(item), end));
            }
            c @ (',' | '}' | '{') => return Err(format!("Unexpected \"{c}\" character.")),
            c if was_quoted || c == '"' && !item.is_empty() => {
                return Err("Incorrectly quoted array element.".to_owned());
            }
            '"' => {
                loop {
                    match next()? {
                        '"' => break,
                        '\\' => item.push(next()?),
                        c => item.push(c),
                    }
                }
                (literal_length, was_quoted) = (Some(item.len()), true);
            }
            '\\' => {
                item.push(next()?);
                literal_length = Some(item.len());
            }
            c => item.push(c),
        }
    }
}

/// `None` stands for NULL, and `write` appends the text of any other element.
pub fn write_array<T>(
    elements: impl Iterator<Item = Option<T>>,
    write: impl Fn(T, &mut Vec<u8>),
    out: &mut Vec<u8>,
) {
    out.push(b'{');
    for (position, element) in elements.enumerate() {
        out.extend((position > 0).then_some(b','));
        let Some(element) = element else {
            out.extend_from_slice(b"NULL");
            continue;
        };
        let start = out.len();
        write(element, out);
        if needs_quotes(&out[start..], b"{}") || out[start..].eq_ignore_ascii_case(b"null") {
            quote(out, start, |_| b'\\');
        }
    }
    out.push(b'}');
}

/// Like [`write_array`].
pub fn write_record<T>(
    fields: impl Iterator<Item = Option<T>>,
    write: impl Fn(T, &mut Vec<u8>),
    out: &mut Vec<u8>,
) {
    out.push(b'(');
    for (position, field) in fields.enumerate() {
        out.extend((position > 0).then_some(b','));
        if let Some(field) = field {
            let start = out.len();
            write(field, out);
            if needs_quotes(&out[start..], b"()") {
                quote(out, start, |special| special);
            }
        }
    }
    out.push(b')');
}

fn needs_quotes(text: &[u8], brackets: &[u8; 2]) -> bool {
    text.is_empty()
        || text.iter().any(|byte| {
            b"\"\\,".contains(byte) || brackets.contains(byte) || is_space((*byte).into())
        })
}

/// Quotes what was written from `start` on, putting `escape` before each quote and backslash.
fn quote(out: &mut Vec<u8>, start: usize, escape: impl Fn(u8) -> u8) {
    let text = out.split_off(start);
    out.push(b'"');
    for &byte in crate::interrupt::pieces(&text).flatten() {
        out.extend(matches!(byte, b'"' | b'\\').then(|| escape(byte)));
        out.push(byte);
    }
    out.push(b'"');
}
