//! Checks JSON text and builds its tree.

use std::borrow::Cow;

use super::Json;
use crate::{Error, Numeric, Result, SqlState};

/// The deepest nesting of arrays and objects. It bounds every recursion over a [`Json`].
pub const MAX_DEPTH: usize = 256;

/// Checks the syntax, which is all that `json` asks for.
pub fn validate(text: &str) -> Result<()> {
    Parser { rest: text, builds: false }.document().map(drop)
}

impl Json {
    pub fn parse(text: &str) -> Result<Self> {
        Parser { rest: text, builds: true }.document()
    }
}

fn invalid(detail: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_TEXT_REPRESENTATION, "invalid input syntax for type json")
        .with_detail(detail)
}

fn invalid_token(token: &str) -> Error {
    invalid(format!("Token \"{token}\" is invalid."))
}

fn unexpected(expected: &str, token: &str) -> Error {
    match token {
        "" => invalid("The input string ended unexpectedly."),
        _ => invalid(format!("Expected {expected}, but found \"{token}\".")),
    }
}

struct Parser<'a> {
    rest: &'a str,
    /// Otherwise the values returned are placeholders.
    builds: bool,
}

impl<'a> Parser<'a> {
    fn document(&mut self) -> Result<Json> {
        let first = self.token()?;
        let json = self.value(first, 0)?;
        match self.token()? {
            "" => Ok(json),
            token => Err(unexpected("end of input", token)),
        }
    }

    /// Reads the value that starts with `token`.
    fn value(&mut self, token: &'a str, depth: usize) -> Result<Json> {
        match token {
            "[" | "{" if depth == MAX_DEPTH => Err(Error::new(
                SqlState::STATEMENT_TOO_COMPLEX,
                format!("JSON is nested more than {MAX_DEPTH} levels deep"),
            )),
            "[" => self.array(depth + 1),
            "{" => self.object(depth + 1),
            _ => self.scalar(token),
        }
    }

    fn scalar(&self, token: &str) -> Result<Json> {
        Ok(match token {
            "" | "]" | "}" | "," | ":" => return Err(unexpected("JSON value", token)),
            _ if !self.builds => Json::Null,
            "null" => Json::Null,
            "true" | "false" => Json::Bool(token == "true"),
            _ if token.starts_with('"') => {
                Json::String(unescape(&token[1..token.len() - 1])?.into_owned())
            }
            _ => Json::Number(Numeric::parse(token)?),
        })
    }

    fn array(&mut self, depth: usize) -> Result<Json> {
        let mut items = Vec::new();
        let mut next = Some(self.token()?).filter(|&token| token != "]");
        while let Some(token) = next {
            let item = self.value(token, depth)?;
            items.extend(self.builds.then_some(item));
            next = self.after_item("]")?;
        }
        Ok(Json::Array(items))
    }

    fn object(&mut self, depth: usize) -> Result<Json> {
        let mut members = Vec::new();
        let mut next = Some(self.token()?).filter(|&token| token != "}");
        while let Some(key) = next {
            if !key.starts_with('"') {
                return Err(unexpected("string", key));
            }
            let token = match self.token()? {
                ":" => self.token()?,
                other => return Err(unexpected("\":\"", other)),
            };
            if let (Json::String(key), value) = (self.scalar(key)?, self.value(token, depth)?) {
                members.push((key, value));
            }
            next = self.after_item("}")?;
        }
        Ok(Json::object(members))
    }

    /// The first token of the next item, or `None` at the closing bracket.
    fn after_item(&mut self, close: &str) -> Result<Option<&'a str>> {
        match self.token()? {
            "," => self.token().map(Some),
            token if token == close => Ok(None),
            token => Err(unexpected(&format!("\",\" or \"{close}\""), token)),
        }
    }

    /// The next token, which is well formed; empty at the end.
    fn token(&mut self) -> Result<&'a str> {
        crate::interrupt::check();
        let text = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        let length = match text.as_bytes().first() {
            None => 0,
            Some(b'[' | b']' | b'{' | b'}' | b',' | b':') => 1,
            Some(b'"') => string_length(text)?,
            Some(_) => {
                let in_word = |byte: &u8| {
                    byte.is_ascii_alphanumeric()
                        || matches!(byte, b'_' | b'+' | b'-' | b'.' | 0x80..)
                };
                let word = &text[..text.bytes().take_while(in_word).count().max(1)];
                if !matches!(word, "true" | "false" | "null")
                    && after_number(word.as_bytes()) != Some(&[])
                {
                    return Err(invalid_token(word));
                }
                word.len()
            }
        };
        self.rest = &text[length..];
        Ok(&text[..length])
    }
}

/// What follows the number at the start of `text`, if there is one.
fn after_number(text: &[u8]) -> Option<&[u8]> {
    fn after_digits(text: &[u8]) -> Option<&[u8]> {
        let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &text[count..])
    }
    let text = text.strip_prefix(b"-").unwrap_or(text);
    let text = text.strip_prefix(b"0").or_else(|| after_digits(text))?;
    match text.strip_prefix(b".").map_or(Some(text), after_digits)? {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => {
            after_digits(exponent)
        }
        rest => Some(rest),
    }
}

/// The length of the string at the start of `text`, quotes included.
fn string_length(text: &str) -> Result<usize> {
    let mut end = 1;
    loop {
        end += match text.as_bytes()[end..] {
            [] | [b'\\'] => return Err(invalid_token(text)),
            [b'"', ..] => return Ok(end + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            [b'\\', b'u', ..] => {
                return Err(invalid("\"\\u\" must be followed by four hexadecimal digits."));
            }
            [b'\\', ..] => {
                let sequence: String = text[end..].chars().take(2).collect();
                return Err(invalid(format!("Escape sequence \"{sequence}\" is invalid.")));
            }
            [control @ ..b' ', ..] => {
                return Err(invalid(format!(
                    "Character with value 0x{control:02x} must be escaped."
                )));
            }
            _ => 1,
        };
    }
}

/// The contents of a well-formed string, given without its quotes.
pub(super) fn unescape(mut text: &str) -> Result<Cow<'_, str>> {
    let mut out = String::new();
    while let Some((plain, escape)) = text.split_once('\\') {
        crate::interrupt::check();
        out.push_str(plain);
        let (c, length) = match escape.as_bytes()[0] {
            b'b' => ('\x08', 1),
            b'f' => ('\x0c', 1),
            b'n' => ('\n', 1),
            b'r' => ('\r', 1),
            b't' => ('\t', 1),
            b'u' => unicode_escape(escape)?,
            other => (other.into(), 1),
        };
        out.push(c);
        text = &escape[length..];
    }
    Ok(if out.is_empty() { text.into() } else { (out + text).into() })
}

/// Reads `uXXXX`, and a second escape if the two form a surrogate pair.
fn unicode_escape(escape: &str) -> Result<(char, usize)> {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix('u')?.get(..4)?, 16).ok();
    let units = [unit(escape), escape[5..].strip_prefix('\\').and_then(unit)];
    match char::decode_utf16(units.into_iter().flatten()).next() {
        Some(Ok('\0')) => Err(Error::new(
            SqlState::UNTRANSLATABLE_CHARACTER,
            "unsupported Unicode escape sequence",
        )
        .with_detail("\\u0000 cannot be converted to text.")),
        Some(Ok(c)) => Ok((c, 6 * c.len_utf16() - 1)),
        _ => Err(invalid("Unicode low surrogate must follow a high surrogate.")),
    }
}
