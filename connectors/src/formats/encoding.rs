//! From a file's bytes to text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use freshet_types::{Error, Result, SqlState};

use crate::options::invalid;

pub fn named(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| invalid(format!("no encoding is called \"{label}\"")))
}

/// The text without its byte order mark, and whether the bytes were UTF-8.
pub fn decode<'a>(
    bytes: &'a [u8],
    given: Option<&'static Encoding>,
) -> Result<(Cow<'a, str>, bool)> {
    let (encoding, mark) = match Encoding::for_bom(bytes) {
        Some(marked) => marked,
        None => (given.map_or_else(|| detect(bytes), Ok)?, 0),
    };
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    let text = text.ok_or_else(|| unreadable(&format!("is not valid {}", encoding.name())))?;
    Ok((text, encoding == UTF_8))
}

fn detect(bytes: &[u8]) -> Result<&'static Encoding> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\x1f\x8b") {
        let message = "the file is a workbook or an archive, and not text";
        return Err(crate::malformed(message).with_hint("Save it as CSV, or unpack it."));
    }
    let (pairs, _) = bytes[..bytes.len().min(512)].as_chunks::<2>();
    let zeros = |side: usize| pairs.iter().filter(|pair| pair[side] == 0).count();
    if let Some((_, wide)) =
        [(1, UTF_16LE), (0, UTF_16BE)].iter().find(|(side, _)| 4 * zeros(*side) > pairs.len())
    {
        return Ok(wide);
    }
    if str::from_utf8(bytes).is_ok() {
        return Ok(UTF_8);
    }
    if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) {
        return Err(unreadable("is UTF-8 only in part"));
    }
    // Western words have an accented letter here and there. Other scripts have nothing else.
    if bytes.split(u8::is_ascii).any(|stretch| stretch.len() > 3) {
        return Err(unreadable("is neither UTF-8 nor, it seems, Windows-1252"));
    }
    Ok(WINDOWS_1252)
}

fn unreadable(what: &str) -> Error {
    Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, format!("the file {what}"))
        .with_hint("Set the option encoding.")
}
