//! Finds where each row of text or CSV ends.
//!
//! LF and CRLF both end a row. A lone CR does so only in a file whose first row ends that way,
//! and then nothing else does: otherwise a stray CR inside a value would silently split its row.

use freshet_sql::statement::{CopyFormat, CopyOptions};
use freshet_types::{Error, Result};
use memchr::{memchr_iter, memchr2, memchr3};

use super::bad_format;

pub struct Line<'a> {
    /// Without the line ending.
    pub bytes: &'a [u8],
    /// No quote or backslash is at work, so every delimiter ends a field.
    pub is_plain: bool,
    /// Counted from 1, as an editor does.
    pub number: u64,
}

#[derive(Clone)]
pub struct Lines {
    is_csv: bool,
    /// What can hide a line ending: the quote in CSV, the backslash in text.
    special: u8,
    escape: u8,
    ends_with_cr: Option<bool>,
    next_number: u64,
}

impl Lines {
    pub fn new(options: &CopyOptions) -> Self {
        let is_csv = options.format == CopyFormat::Csv;
        let special = if is_csv { options.quote } else { b'\\' };
        Self { is_csv, special, escape: options.escape, ends_with_cr: None, next_number: 1 }
    }

    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    /// Takes a row off the front of `input`. `None` if no whole row is there.
    #[inline]
    pub fn next<'a>(&mut self, input: &mut &'a [u8], is_last: bool) -> Result<Option<Line<'a>>> {
        let (data, mut at, mut is_plain) = (*input, 0, true);
        let (end, ending) = loop {
            let Some(found) = memchr3(b'\n', b'\r', self.special, &data[at..]) else {
                if is_last && !data.is_empty() {
                    break (data.len(), 0);
                }
                return Ok(None);
            };
            at += found;
            match (data[at], data.get(at + 1)) {
                (b'\n', _) => break (at, self.note_ending(false, 1)?),
                (b'\r', Some(b'\n')) => break (at, self.note_ending(false, 2)?),
                (b'\r', None) if !is_last => return Ok(None),
                (b'\r', None) => break (at, 1),
                (b'\r', Some(_)) => break (at, self.note_ending(true, 1)?),
                _ if !self.is_csv => at = data.len().min(at + 2),
                _ => match self.skip_quoted(data, at + 1) {
                    Some(after) => at = after,
                    None if is_last => {
                        let hint = "A quote opens on this line and is never closed.";
                        return Err(bad_format("unterminated CSV quoted field").with_hint(hint));
                    }
                    None => return Ok(None),
                },
            }
            is_plain = false;
        };
        let line = Line { bytes: &data[..end], is_plain, number: self.next_number };
        self.next_number += 1;
        if !is_plain {
            let ending = if self.ends_with_cr == Some(true) { b'\r' } else { b'\n' };
            self.next_number += memchr_iter(ending, line.bytes).count() as u64;
        }
        *input = &data[end + ending..];
        Ok(Some(line))
    }

    /// The position after the closing quote. A doubled quote closes and at once reopens.
    fn skip_quoted(&self, data: &[u8], mut at: usize) -> Option<usize> {
        loop {
            at += memchr2(self.special, self.escape, &data[at..])?;
            if data[at] == self.special {
                return Some(at + 1);
            }
            let next = *data.get(at + 1)?;
            at += if next == self.special || next == self.escape { 2 } else { 1 };
        }
    }

    /// Passes `length` through, if the ending is of the file's kind.
    fn note_ending(&mut self, is_cr: bool, length: usize) -> Result<usize> {
        if *self.ends_with_cr.get_or_insert(is_cr) == is_cr {
            return Ok(length);
        }
        Err(self.stray(if is_cr { ("carriage return", r"\r") } else { ("newline", r"\n") }))
    }

    fn stray(&self, (name, escape): (&str, &str)) -> Error {
        if self.is_csv {
            bad_format(format!("unquoted {name} found in data"))
                .with_hint(format!("Use quoted CSV field to represent {name}."))
        } else {
            bad_format(format!("literal {name} found in data"))
                .with_hint(format!("Use \"{escape}\" to represent {name}."))
        }
    }
}
