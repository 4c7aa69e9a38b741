//! JSON documents.
//!
//! Both `json` and `jsonb` are stored as valid text, `jsonb` in the normal form that [`Json`]
//! prints. [`Raw`] finds parts of that text without building anything; [`Json`] is the tree for
//! whatever compares or changes a document.

mod convert;
mod parser;
mod raw;

use std::cmp::Ordering;
use std::fmt::{self, Write};

pub use convert::{to_json, to_jsonb, to_key};
pub use parser::{MAX_DEPTH, validate};
pub use raw::{Kind, Raw};

use crate::Numeric;

/// A `jsonb` value. `==` tells `1.0` from `1.00`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Json {
    Null,
    Bool(bool),
    Number(Numeric),
    String(String),
    Array(Vec<Json>),
    /// Keys are distinct and in [`key_order`].
    Object(Vec<(String, Json)>),
}

/// The order of an object's keys: shorter ones first.
pub fn key_order(a: &str, b: &str) -> Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}

impl Json {
    /// An object of these members, in which the last of equal keys wins.
    pub fn object(mut members: Vec<(String, Json)>) -> Self {
        members.reverse();
        members.sort_by(|a, b| {
            crate::interrupt::check();
            key_order(&a.0, &b.0)
        });
        members.dedup_by(|a, b| a.0 == b.0);
        Self::Object(members)
    }

    /// An object's member.
    pub fn get(&self, key: &str) -> Option<&Json> {
        let Self::Object(members) = self else { return None };
        members.binary_search_by(|(name, _)| key_order(name, key)).ok().map(|i| &members[i].1)
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_))
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::interrupt::check();
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::String(text) => quote(text, f),
            Self::Array(items) => {
                f.write_char('[')?;
                for (position, item) in items.iter().enumerate() {
                    f.write_str(if position > 0 { ", " } else { "" })?;
                    item.fmt(f)?;
                }
                f.write_char(']')
            }
            Self::Object(members) => {
                f.write_char('{')?;
                for (position, (key, value)) in members.iter().enumerate() {
                    f.write_str(if position > 0 { ", " } else { "" })?;
                    quote(key, f)?;
                    f.write_str(": ")?;
                    value.fmt(f)?;
                }
                f.write_char('}')
            }
        }
    }
}

/// Appends a quoted and escaped string.
pub fn write_string(text: &str, out: &mut String) {
    quote(text, out).expect("a string takes any text");
}

fn quote(mut text: &str, out: &mut impl Write) -> fmt::Result {
    out.write_char('"')?;
    while let Some(special) = text.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        crate::interrupt::check();
        out.write_str(&text[..special])?;
        match text.as_bytes()[special] {
            0x08 => out.write_str("\\b"),
            0x0c => out.write_str("\\f"),
            b'\n' => out.write_str("\\n"),
            b'\r' => out.write_str("\\r"),
            b'\t' => out.write_str("\\t"),
            control @ ..b' ' => write!(out, "\\u{control:04x}"),
            other => write!(out, "\\{}", char::from(other)),
        }?;
        text = &text[special + 1..];
    }
    out.write_str(text)?;
    out.write_char('"')
}
