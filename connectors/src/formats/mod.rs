//! Formats: from bytes to records, wherever the bytes came from.

pub mod avro;
mod compression;
mod csv;
pub mod encoding;
mod json_lines;
pub mod output;
mod parquet;
pub mod partition;
pub mod protobuf;
mod protobuf_imports;

use std::borrow::Cow;

use bytes::Bytes;
use freshet_types::{Result, Type};
use serde::{Deserialize, Serialize};

use crate::Options;
use crate::record::spelling::{self, Spelling, Styles};
use crate::record::{Cell, Record};
use crate::schema::{Field, Table};
use encoding::Decoded;
use partition::Partition;

/// What is parsed of a file at once is held in memory, so neither it nor what it expands to may be
/// larger than this.
pub const MAX_BYTES: u64 = 2 << 30;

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
    /// Without them, the file must be read whole.
    pub styles: Option<Styles>,
}

/// A line or a row of a file.
#[derive(Clone, Copy)]
pub struct Place {
    pub number: u64,
    /// More text could change it: no line ending follows, say, so it may be the start of a record.
    pub is_open: bool,
}

pub type Visit<'a> = &'a mut dyn FnMut(Place, Result<&Record>);

/// A file, or the rest of one, that is ready to be read any number of times.
pub struct Document<'a> {
    format: &'a Format,
    path: &'a str,
    bytes: &'a Bytes,
    text: Cow<'a, str>,
    /// One more line follows the text, and ends within a character.
    is_cut: bool,
    /// The file is still being written, so an open record is left for later.
    pub is_growing: bool,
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

    /// Whether any of a file can be read before all of it is written.
    pub fn has_lines(&self) -> bool {
        !matches!(self.kind, Kind::Parquet | Kind::Binary)
    }

    /// The columns in a file's path, for the formats that have columns.
    pub fn partition(&self, path: &str) -> Partition {
        match self.kind {
            Kind::Text | Kind::Binary => Partition::default(),
            _ => Partition::of(path),
        }
    }

    pub fn open<'a>(
        &'a self,
        path: &'a str,
        bytes: &'a Bytes,
        table: &Table,
    ) -> Result<Document<'a>> {
        let (Decoded { mut text, is_cut }, offset) = match self.kind {
            Kind::Parquet | Kind::Binary => (Decoded::default(), None),
            _ => self.decode(bytes)?,
        };
        let mut start = Bookmark { bytes: offset.unwrap_or(0) as u64, ..Bookmark::default() };
        if self.kind == Kind::Csv {
            let (dialect, header) = self.csv.detect(&text, table, &self.partition(path))?;
            (start.dialect, start.lines) = (dialect, count_lines(&text[..header]));
            start.bytes += header as u64;
            text = match text {
                Cow::Borrowed(text) => Cow::Borrowed(&text[header..]),
                Cow::Owned(mut text) => Cow::Owned(text.split_off(header)),
            };
        }
        let mut document = Document {
            format: self,
            path,
            bytes,
            text,
            is_cut,
            is_growing: false,
            start,
            can_resume: false,
        };
        document.can_resume = offset.is_some() && document.is_lines();
        Ok(document)
    }

    /// The text, and where it starts in the bytes, if they have it as it is.
    fn decode<'a>(&self, bytes: &'a [u8]) -> Result<(Decoded<'a>, Option<usize>)> {
        let Some(expanded) = compression::expand(bytes)? else { return self.decode_plain(bytes) };
        let (Decoded { text, is_cut }, _) = self.decode_plain(&expanded)?;
        Ok((Decoded { text: text.into_owned().into(), is_cut }, None))
    }

    fn decode_plain<'a>(&self, bytes: &'a [u8]) -> Result<(Decoded<'a>, Option<usize>)> {
        if bytes.starts_with(b"PK\x03\x04") {
            let error = crate::malformed("the file is a workbook or a ZIP archive, and not text");
            return Err(error.with_hint("Save it as CSV, or unpack it."));
        }
        let (encoding, mark) = encoding::choose(bytes, self.encoding);
        let decoded = encoding::decode(&bytes[mark..], encoding)?;
        // UTF-16 without a mark can pass for UTF-8.
        if decoded.text.chars().take(2).any(|character| character == '\0') {
            return Err(encoding::unreadable("the file has zero bytes, as UTF-16 does"));
        }
        Ok((decoded, (encoding == encoding_rs::UTF_8).then_some(mark)))
    }

    /// The bytes after a bookmark, unless they show that the whole file must be read another way.
    pub fn resume<'a>(
        &'a self,
        path: &'a str,
        rest: &'a Bytes,
        start: &Bookmark,
    ) -> Option<Document<'a>> {
        let Decoded { text, is_cut } = encoding::decode(rest, encoding_rs::UTF_8).ok()?;
        if start.dialect.as_ref().is_some_and(|dialect| !self.csv.can_resume(&text, dialect)) {
            return None;
        }
        Some(Document {
            format: self,
            path,
            bytes: rest,
            text,
            is_cut,
            is_growing: false,
            start: start.clone(),
            can_resume: true,
        })
    }
}

impl Document<'_> {
    /// Whether its records are lines, so that those which have ended can be read before the rest.
    pub fn is_lines(&self) -> bool {
        match self.format.kind {
            // The header itself may be unfinished.
            Kind::Csv => !self.text.is_empty(),
            Kind::JsonLines => json_lines::is_lines(&self.text),
            Kind::Text => true,
            Kind::Parquet | Kind::Binary => false,
        }
    }

    /// In bytes, once it is expanded.
    pub fn size(&self) -> u64 {
        self.bytes.len().max(self.text.len()) as u64
    }

    /// Fails if reading would fail part of the way, where looking at the schema does not show that.
    pub fn verify(&self) -> Result<()> {
        if self.format.kind == Kind::Parquet { parquet::verify(self.bytes) } else { Ok(()) }
    }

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
        spelling.styles = self.start.styles.clone().unwrap_or_default();
        spelling.doubts_points =
            self.start.dialect.as_ref().is_some_and(csv::Dialect::allows_decimal_commas);
        spelling
    }

    /// Visits every record, and says where to go on. An error is one of the file as a whole.
    pub fn read(&self, visit: Visit) -> Result<Option<Bookmark>> {
        let (text, lines) = (&*self.text, self.start.lines);
        let visit: Visit = &mut |place, record| {
            if !(place.is_open && self.is_growing) {
                visit(place, record);
            }
        };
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
        if self.is_cut {
            let place = Place { number: lines + count_lines(text) + 1, is_open: true };
            visit(place, Err(encoding::unreadable("the file ends within a character")));
        }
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

/// The first line without its ending, and the text after that.
fn first_line(text: &str) -> (&str, &str) {
    let (line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
    (line, rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or_default())
}

fn count_lines(text: &str) -> u64 {
    let mut count = 0;
    each_line(text, 0, |place, _| count += u64::from(!place.is_open));
    count
}
