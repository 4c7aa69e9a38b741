//! The messages that come with every statement. They are read in place, and borrow from their bytes.

use freshet_types::{Error, Result, SqlState};

use super::socket::violation;
use crate::copy::utf8;

pub struct Parse<'a> {
    pub name: &'a str,
    pub query: &'a str,
    pub type_oids: &'a [[u8; 4]],
}

pub struct Bind<'a> {
    pub portal: &'a str,
    pub statement: &'a str,
    pub parameter_formats: FormatCodes<'a>,
    pub parameters: Parameters<'a>,
    pub result_formats: FormatCodes<'a>,
}

/// What Describe and Close are about.
pub struct Target<'a> {
    /// `S` for a statement, and `P` for a portal.
    pub kind: u8,
    pub name: &'a str,
}

pub struct Execute<'a> {
    pub portal: &'a str,
    pub max_rows: i32,
}

impl<'a> Parse<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self> {
        let mut body = Body(body);
        let message = Self { name: body.text()?, query: body.text()?, type_oids: body.list()? };
        body.end(message)
    }
}

impl<'a> Bind<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self> {
        let mut body = Body(body);
        let (portal, statement) = (body.text()?, body.text()?);
        let parameter_formats = FormatCodes(body.list()?);
        let parameters = Parameters { left: body.count()?, body };
        for _ in 0..parameters.left {
            body.value()?;
        }
        let result_formats = FormatCodes(body.list()?);
        body.end(Self { portal, statement, parameter_formats, parameters, result_formats })
    }
}

impl<'a> Target<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self> {
        let mut body = Body(body);
        let ([kind], name) = (body.array()?, body.text()?);
        body.end(Self { kind, name })
    }
}

impl<'a> Execute<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self> {
        let mut body = Body(body);
        let message = Self { portal: body.text()?, max_rows: i32::from_be_bytes(body.array()?) };
        body.end(message)
    }
}

/// The values of a Bind message, with `None` for NULL.
pub struct Parameters<'a> {
    left: usize,
    /// It is known to have that many.
    body: Body<'a>,
}

impl<'a> Iterator for Parameters<'a> {
    type Item = Option<&'a [u8]>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        self.body.value().ok()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Parameters<'_> {}

/// None for all text, one for all values, or one for each.
#[derive(Clone, Copy)]
pub struct FormatCodes<'a>(&'a [[u8; 2]]);

impl FormatCodes<'_> {
    /// Checks that they are valid for so many values.
    pub fn check(self, values: usize, what: &str) -> Result<()> {
        for code in self.0.iter().map(|code| i16::from_be_bytes(*code)) {
            if !matches!(code, 0 | 1) {
                let message = format!("unsupported format code: {code}");
                return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
            }
        }
        match self.0.len() {
            count if count <= 1 || count == values => Ok(()),
            count => {
                Err(violation(format!("bind message has {count} {what} formats, not {values}")))
            }
        }
    }

    pub fn is_binary(self, position: usize) -> bool {
        self.0.get(position).or(self.0.first()) == Some(&[0, 1])
    }

    pub fn are_alike(self) -> bool {
        self.0.iter().all(|code| *code == self.0[0])
    }
}

/// What is left of a message.
#[derive(Clone, Copy)]
struct Body<'a>(&'a [u8]);

impl<'a> Body<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(too_short)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(too_short)?;
        self.0 = rest;
        Ok(*array)
    }

    fn count(&mut self) -> Result<usize> {
        Ok(u16::from_be_bytes(self.array()?).into())
    }

    /// A count, and so many items.
    fn list<const N: usize>(&mut self) -> Result<&'a [[u8; N]]> {
        let count = self.count()?;
        Ok(self.take(count * N)?.as_chunks().0)
    }

    fn text(&mut self) -> Result<&'a str> {
        // Most names are empty.
        if let [0, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok("");
        }
        let end =
            memchr::memchr(0, self.0).ok_or_else(|| violation("invalid string in message"))?;
        let text = &self.take(end + 1)?[..end];
        str::from_utf8(text).or_else(|_| utf8(text))
    }

    fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match i32::from_be_bytes(self.array()?) {
            -1 => Ok(None),
            length => self.take(length.try_into().map_err(|_| too_short())?).map(Some),
        }
    }

    fn end<T>(self, message: T) -> Result<T> {
        if self.0.is_empty() { Ok(message) } else { Err(violation("invalid message format")) }
    }
}

#[cold]
fn too_short() -> Error {
    violation("insufficient data left in message")
}
