//! Turns text and CSV into UTF-8, if a byte order mark or `ENCODING` says that they are not.

use std::borrow::Cow;

use freshet_connectors::encoding::{self, Decoder};
use freshet_types::{Error, Result, SqlState};

const LONGEST_MARK: usize = 3;

pub enum Transcoder {
    /// With the label of the option's encoding, and the bytes so far.
    Undecided(Option<&'static str>, Vec<u8>),
    /// UTF-8 is checked line by line, and binary data is no text.
    Unchanged,
    /// The library, like browsers, would take this for Windows-1252.
    Latin1,
    /// The library reads a byte that a Windows code page lacks as a control character.
    Decoding { decoder: Decoder, is_code_page: bool },
}

impl Transcoder {
    pub fn push<'a>(&mut self, bytes: &'a [u8], is_last: bool) -> Result<Cow<'a, [u8]>> {
        let mut text = String::new();
        match self {
            Self::Unchanged => return Ok(bytes.into()),
            Self::Undecided(label, start) => {
                start.extend_from_slice(bytes);
                if start.len() >= LONGEST_MARK || is_last {
                    let (start, label) = (std::mem::take(start), *label);
                    let (chosen, mark) =
                        encoding::choose(&start, label.map(encoding::named).transpose()?);
                    if chosen.name() == "UTF-8" {
                        *self = Self::Unchanged;
                        return Ok(start.into());
                    }
                    *self = if mark == 0 && label == Some("latin1") {
                        Self::Latin1
                    } else {
                        let is_code_page = chosen.name().starts_with("windows");
                        Self::Decoding { decoder: Decoder::new(chosen), is_code_page }
                    };
                    return Ok(self.push(&start[mark..], is_last)?.into_owned().into());
                }
            }
            Self::Latin1 => text.extend(bytes.iter().copied().map(char::from)),
            Self::Decoding { decoder, is_code_page } => {
                decoder.push(bytes, is_last, &mut text)?;
                if *is_code_page
                    && let Some(lacking) = text.chars().find(|it| ('\u{80}'..'\u{a0}').contains(it))
                {
                    let message = format!(
                        "the byte {:#04x} is no character in this encoding",
                        u32::from(lacking)
                    );
                    return Err(Error::new(SqlState::UNTRANSLATABLE_CHARACTER, message));
                }
            }
        }
        Ok(text.into_bytes().into())
    }
}
