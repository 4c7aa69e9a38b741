//! Formats: from bytes to records, wherever the bytes came from.

pub mod avro;
mod csv;
mod encoding;
mod json_lines;
pub mod output;
mod parquet;
pub mod protobuf;
mod protobuf_imports;

use std::borrow::Cow;

use bytes::Bytes;
use freshet_types::{Result, Type};
use serde::{Deserialize, Serialize};

use crate::Options;
use crate::record::spelling::{self, Evidence, Spelling};
use crate::record::{Cell, Record};
use crate::schema::{Field, Table};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Csv,
    JsonLines,
    Parquet,
    Text,
    Binary,
}

/// How a source's files are read.
pub struct Format {
    kind: Kind,
    encoding: Option<&'static encoding_rs::Encoding>,
    csv: csv::Settings,
    pub spelling: Spelling,
}

/// Where reading a file can go on, if it only grows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bookmark {
    /// The bytes and lines up to the end of the last whole record.
    pub bytes: u64,
    lines: u64,
    dialect: Option<csv::Dialect>,
    pub evidence: Evidence,
}

/// A line or a row of a file.
#[derive(Clone, Copy)]
pub struct Place {
    pub number: u64,
    /// No line ending follows, so it may be only the start of a record.
    pub is_open: bool,
}

pub type Visit<'a> = &'a mut dyn FnMut(Place, Result<&Record>);

/// A file, or the rest of one, that is ready to be read any number of times.
pub struct Document<'a> {
    format: &'a Format,
    path: &'a str,
    bytes: &'a Bytes,
    text: Cow<'a, str>,
    start: Bookmark,
    /// Its text is the end of its bytes, and its records are lines.
    can_resume: bool,
}

impl Format {
    /// `transport` lists the source's other options.
    pub fn new(options: &Options, transport: &[&str]) -> Result<Self> {
        let (kind, own): (_, &[&[&str]]) =
            match options.choice("format", &["csv", "jsonl", "parquet", "text", "binary"])? {
                "csv" => (Kind::Csv, &[&["encoding"], csv::OPTIONS, spelling::OPTIONS]),
                "jsonl" => (Kind::JsonLines, &[&["encoding"], spelling::OPTIONS]),
                "text" => (Kind::Text, &[&["encoding"]]),
                "parquet" => (Kind::Parquet, &[]),
                _ => (Kind::Binary, &[]),
            };
        options.allow(&[&["format"], transport, &own.concat()])?;
        Ok(Self {
            kind,
            encoding: options.parsed("encoding", encoding::named)?,
            csv: csv::Settings::new(options)?,
            spelling: Spelling::new(options)?,
        })
    }

    /// The fields, if they are the same for all files.
    pub fn fixed_fields(&self) -> Option<Vec<Field>> {
        let contents = match self.kind {
            Kind::Text => Field::typed("line", Type::Text),
            Kind::Binary => Field::typed("data", Type::Bytea),
            _ => return None,
        };
        Some(vec![Field::typed("path", Type::Text), contents])
    }

    pub fn unit(&self) -> &'static str {
        if self.kind == Kind::Parquet { "row" } else { "line" }
    }

    pub fn open<'a>(
        &'a self,
        path: &'a str,
        bytes: &'a Bytes,
        table: &Table,
    ) -> Result<Document<'a>> {
        let (text, is_utf8) = match self.kind {
            Kind::Parquet | Kind::Binary => (Cow::Borrowed(""), false),
            _ => encoding::decode(bytes, self.encoding)?,
        };
        let mut start = Bookmark::default();
        let text = match (self.kind, text) {
            (Kind::Csv, text) => {
                let (dialect, header) = self.csv.detect(&text, table)?;
                (start.dialect, start.lines) = (dialect, count_lines(&text[..header]));
                match text {
                    Cow::Borrowed(text) => Cow::Borrowed(&text[header..]),
                    Cow::Owned(mut text) => Cow::Owned(text.split_off(header)),
                }
            }
            (_, text) => text,
        };
        start.bytes = bytes.len().saturating_sub(text.len()) as u64;
        let can_resume = is_utf8
            && match self.kind {
                // The header itself may be unfinished.
                Kind::Csv => !text.is_empty(),
                Kind::JsonLines => json_lines::is_lines(&text),
                _ => true,
            };
        Ok(Document { format: self, path, bytes, text, start, can_resume })
    }

    /// The bytes after a bookmark, unless they show that the whole file must be read another way.
    pub fn resume<'a>(
        &'a self,
        path: &'a str,
        rest: &'a Bytes,
        start: &Bookmark,
    ) -> Option<Document<'a>> {
        let text = Cow::Borrowed(str::from_utf8(rest).ok()?);
        Some(Document {
            format: self,
            path,
            bytes: rest,
            text,
            start: start.clone(),
            can_resume: true,
        })
    }
}

impl Document<'_> {
    /// The fields, if a schema says what they are.
    pub fn schema(&self) -> Result<Option<Vec<Field>>> {
        match self.format.kind {
            Kind::Parquet => parquet::fields(self.bytes).map(Some),
            _ => Ok(self.format.fixed_fields()),
        }
    }

    /// The names in a header, which count even if no row follows.
    pub fn header(&self) -> impl Iterator<Item = &str> {
        self.start.dialect.iter().flat_map(csv::Dialect::names)
    }

    pub fn spelling(&self) -> Spelling {
        let mut spelling = self.format.spelling.clone();
        spelling.evidence = self.start.evidence;
        spelling.doubts_points =
            self.start.dialect.as_ref().is_some_and(csv::Dialect::has_semicolons);
        spelling
    }

    /// Visits every record, and says where to go on. An error is one of the file as a whole.
    pub fn read(&self, visit: Visit) -> Result<Option<Bookmark>> {
        let (text, lines) = (&*self.text, self.start.lines);
        let path = ("path", Cell::Exact(self.path.into()));
        let whole = match (self.format.kind, &self.start.dialect) {
            (Kind::Csv, Some(dialect)) => self.format.csv.read(text, dialect, lines, visit),
            (Kind::Csv, None) => 0,
            (Kind::JsonLines, _) if lines == 0 && !json_lines::is_lines(text) => {
                json_lines::read_document(text, visit).and(Ok(0))?
            }
            (Kind::JsonLines, _) => {
                each_line(text, lines, |place, line| json_lines::read(place, line, visit))
            }
            (Kind::Text, _) => each_line(text, lines, |place, line| {
                visit(place, Ok(&[path.clone(), ("line", Cell::Exact(line.into()))]));
            }),
            (Kind::Parquet, _) => parquet::read(self.bytes, visit).and(Ok(0))?,
            (Kind::Binary, _) => {
                visit(
                    Place { number: 1, is_open: false },
                    Ok(&[path, ("data", Cell::Bytes(self.bytes))]),
                );
                0
            }
        };
        // A lone CR at the end may yet be followed by its LF.
        Ok((self.can_resume && !text[..whole].ends_with('\r') && lines + whole as u64 > 0).then(
            || Bookmark {
                bytes: self.start.bytes + whole as u64,
                lines: lines + count_lines(&text[..whole]),
                ..self.start.clone()
            },
        ))
    }
}

/// Lines end with LF, CRLF or CR. Returns the length of those that do.
fn each_line(text: &str, before: u64, mut visit: impl FnMut(Place, &str)) -> usize {
    let (mut rest, mut number) = (text, before + 1);
    while let Some(end) = memchr::memchr2(b'\n', b'\r', rest.as_bytes()) {
        visit(Place { number, is_open: false }, &rest[..end]);
        rest = &rest[end + if rest[end..].starts_with("\r\n") { 2 } else { 1 }..];
        number += 1;
    }
    if !rest.is_empty() {
        visit(Place { number, is_open: true }, rest);
    }
    text.len() - rest.len()
}

fn count_lines(text: &str) -> u64 {
    let mut count = 0;
    each_line(text, 0, |place, _| count += u64::from(!place.is_open));
    count
}
