//! From bytes to text, for sources and for `COPY`. Text is UTF-8, unless a byte order mark or an
//! option says otherwise. Nothing is guessed, since most encodings cannot be told apart.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use freshet_types::{Error, Result, SqlState};

use super::count_lines;
use crate::options::invalid;

pub fn named(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| invalid(format!("no encoding is called \"{label}\"")))
}

/// The encoding of a file that begins with `start`, and the length of its byte order mark.
pub fn choose(start: &[u8], given: Option<&'static Encoding>) -> (&'static Encoding, usize) {
    Encoding::for_bom(start).unwrap_or((given.unwrap_or(UTF_8), 0))
}

/// Decodes bytes that come in pieces, which may be cut anywhere.
pub struct Decoder(encoding_rs::Decoder);

impl Decoder {
    pub fn new(encoding: &'static Encoding) -> Self {
        Self(encoding.new_decoder_without_bom_handling())
    }

    /// Appends to `text`, up to the first fault.
    pub fn push(&mut self, bytes: &[u8], is_last: bool, text: &mut String) -> Result<()> {
        let room = self.0.max_utf8_buffer_length_without_replacement(bytes.len());
        text.reserve(room.expect("the bytes are in memory"));
        match self.0.decode_to_string_without_replacement(bytes, text, is_last) {
            (DecoderResult::InputEmpty, _) => Ok(()),
            _ => Err(unreadable(format!("the text is not valid {}", self.0.encoding().name()))),
        }
    }
}

#[derive(Default)]
pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    /// The bytes end within a character, as a writer's buffer may. The text lacks that last line.
    pub is_cut: bool,
}

/// `bytes` has no byte order mark.
pub fn decode<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> Result<Decoded<'a>> {
    if let Some(text) = encoding.decode_without_bom_handling_and_without_replacement(bytes) {
        return Ok(Decoded { text, is_cut: false });
    }
    let mut text = String::new();
    if Decoder::new(encoding).push(bytes, false, &mut text).is_err() {
        let line = count_lines(&text) + 1;
        return Err(unreadable(format!("line {line} is not valid {}", encoding.name())));
    }
    text.truncate(text.rfind(['\n', '\r']).map_or(0, |ending| ending + 1));
    Ok(Decoded { text: text.into(), is_cut: true })
}

pub fn unreadable(message: impl Into<String>) -> Error {
    Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, message)
        .with_hint("Set the option encoding, or save the file as plain text in UTF-8.")
}
