//! Pieces of syntax that the input of several types shares.

use std::borrow::Cow;
use std::fmt::Display;

use crate::{Error, SqlState};

pub(crate) fn invalid_syntax(ty: impl Display, text: &str) -> Error {
    let message = format!("invalid input syntax for type {ty}: \"{text}\"");
    Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message)
}

pub(crate) fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(is_space)
}

/// Whether the text starts with a minus, and what follows its sign.
pub(crate) fn split_sign(text: &str) -> (bool, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// The radix and digits of a number that starts with `0x`, `0o` or `0b`.
pub(crate) fn split_radix(text: &str) -> Option<(u32, &str)> {
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => return None,
    };
    Some((radix, text[2..].strip_prefix('_').unwrap_or(&text[2..])))
}

/// The digits, if there is nothing else but single underscores between them.
pub(crate) fn without_underscores(text: &str, radix: u32) -> Option<Cow<'_, str>> {
    let is_digits = |group: &str| group.chars().all(|c| c.is_digit(radix));
    if is_digits(text) {
        return Some(text.into());
    }
    text.split('_')
        .all(|group| !group.is_empty() && is_digits(group))
        .then(|| text.replace('_', "").into())
}
