//! Navigation within the text of a valid document, without recursion or allocation.

use std::borrow::Cow;

use super::parser::unescape;
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    /// What `json_typeof` returns.
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Number => "number",
            Self::String => "string",
            Self::Array => "array",
            Self::Object => "object",
        }
    }
}

/// The text of one value. A part of a `jsonb` is itself in normal form.
#[derive(Clone, Copy, Debug)]
pub struct Raw<'a>(&'a str);

impl<'a> Raw<'a> {
    pub fn new(valid: &'a str) -> Self {
        Self(valid.trim_ascii())
    }

    pub fn as_str(self) -> &'a str {
        self.0
    }

    pub fn kind(self) -> Kind {
        match self.0.as_bytes().first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b't' | b'f') => Kind::Boolean,
            Some(b'n') => Kind::Null,
            _ => Kind::Number,
        }
    }

    /// What `->>` makes of the value: a string's contents, `None` for null, or else the text.
    pub fn to_text(self) -> Result<Option<Cow<'a, str>>> {
        match self.kind() {
            Kind::Null => Ok(None),
            Kind::String => unescape(&self.0[1..self.0.len() - 1]).map(Some),
            _ => Ok(Some(self.0.into())),
        }
    }

    /// Fails if any string in it has an escape that stands for no text, which `json` allows.
    pub fn check_escapes(self) -> Result<()> {
        if self.0.contains("\\u") { unescape(self.0).map(drop) } else { Ok(()) }
    }

    /// An array's elements; nothing for other kinds.
    pub fn elements(self) -> impl Iterator<Item = Raw<'a>> + Clone {
        let mut rest = self.0.strip_prefix('[').unwrap_or("");
        std::iter::from_fn(move || next_value(&mut rest))
    }

    /// An object's keys and values; nothing for other kinds.
    pub fn members(self) -> impl Iterator<Item = Result<(Cow<'a, str>, Raw<'a>)>> {
        let mut rest = self.0.strip_prefix('{').unwrap_or("");
        std::iter::from_fn(move || {
            let (key, value) = (next_value(&mut rest)?, next_value(&mut rest)?);
            Some(key.to_text().map(|key| (key.unwrap_or_default(), value)))
        })
    }
}

/// Takes the next value off the inside of a container.
fn next_value<'a>(rest: &mut &'a str) -> Option<Raw<'a>> {
    crate::interrupt::check();
    let bytes = rest.as_bytes();
    let start = bytes.iter().position(|byte| !matches!(byte, b',' | b':' | ..=b' '))?;
    let (mut end, mut depth) = (start, 0_usize);
    while let Some(&byte) = bytes.get(end) {
        match byte {
            b'"' => loop {
                end += 1 + memchr::memchr2(b'"', b'\\', bytes.get(end + 1..)?)?;
                if bytes[end] == b'"' {
                    break;
                }
                end += 1;
            },
            b'[' | b'{' => depth += 1,
            b']' | b'}' | b',' | b':' | ..=b' ' if depth == 0 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        end += 1;
    }
    let value = &rest[start..end];
    *rest = &rest[end..];
    (!value.is_empty()).then_some(Raw(value))
}
