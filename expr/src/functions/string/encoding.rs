//! Bytes as text and back, and their digests.

use base64::Engine;
use base64::alphabet::STANDARD as ALPHABET;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use freshet_types::{Error, Result, SqlState, Type, Value, interrupt, text};
use md5::Md5;
use sha2::digest::Output;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::within_limit;
use crate::functions::invalid_parameter;
use crate::table::{Row, Table};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &ALPHABET,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// The bytes on one line of base64.
const LINE_BYTES: usize = 57;

pub(super) fn register(table: &mut Table) {
    table.text("encode(bytea, text) -> text", encode);
    table.rows("decode(text, text) -> bytea", decode);
    table.rows("convert_to(text, name) -> bytea", |row| {
        require_utf8(row.text(1)).map(|()| Value::Bytes(row.text(0).into()))
    });
    table.rows("convert_from(bytea, name) -> text", |row| {
        require_utf8(row.text(1))?;
        Ok(Value::Text(text::from_utf8(row.bytes(0))?.into()))
    });
    let md5 = |bytes: &[u8], out: &mut String| {
        out.extend(hex(&hash::<Md5>(bytes)));
        Ok(())
    };
    table.text("md5(text) -> text", move |row, out| md5(row.text(0).as_bytes(), out)).infallible();
    table.text("md5(bytea) -> text", move |row, out| md5(row.bytes(0), out)).infallible();
    table.rows("sha224(bytea) -> bytea", digest::<Sha224>).infallible();
    table.rows("sha256(bytea) -> bytea", digest::<Sha256>).infallible();
    table.rows("sha384(bytea) -> bytea", digest::<Sha384>).infallible();
    table.rows("sha512(bytea) -> bytea", digest::<Sha512>).infallible();
}

fn digest<D: Digest>(row: Row) -> Result<Value> {
    Ok(Value::Bytes(hash::<D>(row.bytes(0)).to_vec()))
}

fn hash<D: Digest>(bytes: &[u8]) -> Output<D> {
    let mut hasher = D::new();
    for piece in interrupt::pieces(bytes) {
        hasher.update(piece);
    }
    hasher.finalize()
}

fn hex(bytes: &[u8]) -> impl Iterator<Item = char> {
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    nibbles.map(|nibble| b"0123456789abcdef"[usize::from(nibble)].into())
}

fn encode(row: Row, out: &mut String) -> Result<()> {
    let bytes = row.bytes(0);
    match &*row.text(1).to_ascii_lowercase() {
        "hex" => out.extend(interrupt::pieces(bytes).flat_map(hex)),
        "base64" => {
            for line in interrupt::interruptible(bytes.chunks(LINE_BYTES)) {
                BASE64.encode_string(line, out);
                out.extend((line.len() == LINE_BYTES).then_some('\n'));
            }
        }
        "escape" => {
            for &byte in interrupt::pieces(bytes).flatten() {
                match byte {
                    0 | 0x80.. => out.push_str(&format!("\\{byte:03o}")),
                    b'\\' => out.push_str("\\\\"),
                    _ => out.push(byte.into()),
                }
            }
        }
        _ => return Err(unrecognized(row.text(1))),
    }
    within_limit(out.len())
}

fn decode(row: Row) -> Result<Value> {
    let encoded = row.text(0);
    match &*row.text(1).to_ascii_lowercase() {
        "hex" => text::parse(&format!("\\x{encoded}"), &Type::Bytea, row.zone()),
        "escape" if encoded.starts_with("\\x") => Err(Error::new(
            SqlState::INVALID_TEXT_REPRESENTATION,
            "invalid input syntax for type bytea",
        )),
        "escape" => text::parse(encoded, &Type::Bytea, row.zone()),
        "base64" => {
            let symbols: String =
                interrupt::interruptible(encoded.split([' ', '\t', '\n', '\r'])).collect();
            BASE64.decode(&symbols).map(Value::Bytes).map_err(|_| {
                invalid_parameter(
                    match symbols
                        .chars()
                        .find(|c| !c.is_ascii_alphanumeric() && !"+/=".contains(*c))
                    {
                        Some(symbol) => format!(
                            "invalid symbol \"{symbol}\" found while decoding base64 sequence"
                        ),
                        None => "invalid base64 end sequence".to_owned(),
                    },
                )
            })
        }
        _ => Err(unrecognized(row.text(1))),
    }
}

fn unrecognized(encoding: &str) -> Error {
    invalid_parameter(format!("unrecognized encoding: \"{encoding}\""))
}

fn require_utf8(encoding: &str) -> Result<()> {
    match &*encoding.to_ascii_lowercase().replace(['-', '_'], "") {
        "utf8" | "unicode" => Ok(()),
        _ => Err(Error::unsupported(format!("encoding \"{encoding}\""))),
    }
}
