//! CSV as spreadsheets save it: with any of several separators, and perhaps a title above the header.

use csv::{ReaderBuilder, StringRecord};
use freshet_types::Result;
use serde::{Deserialize, Serialize};

use super::{Place, Visit, count_lines};
use crate::malformed;
use crate::options::{Options, invalid};
use crate::record::Cell;
use crate::record::spelling::{Date, Number};
use crate::schema::Table;

pub const OPTIONS: &[&str] = &["delimiter", "header", "null", "skip_rows"];

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is looked for among this many rows.
const SAMPLE_ROWS: usize = 100;

pub struct Settings {
    delimiter: Option<u8>,
    has_header: bool,
    null: Option<String>,
    /// Says which line the header is.
    skipped: Option<usize>,
}

/// How one file is written.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dialect {
    delimiter: u8,
    /// Empty for a column that has no name.
    names: Vec<String>,
    /// A space follows each delimiter.
    is_spaced: bool,
}

impl Dialect {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn has_semicolons(&self) -> bool {
        self.delimiter == b';'
    }
}

/// Visits each row that is not blank with its start and its end, until `visit` says to stop.
fn rows(text: &str, delimiter: u8, mut visit: impl FnMut(&StringRecord, usize, usize) -> bool) {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    let (mut reader, mut row) = (builder.from_reader(text.as_bytes()), StringRecord::new());
    let mut start = 0;
    while reader.read_record(&mut row).unwrap_or(false) {
        let mut end = reader.position().byte() as usize;
        end += usize::from(text[..end].ends_with('\r') && text[end..].starts_with('\n'));
        start = end - text[start.min(end)..end].trim_start_matches(['\r', '\n']).len();
        if filled(&row) > 0 && !visit(&row, start, end) {
            return;
        }
        start = end;
    }
}

/// Old programs end a file with a control-Z.
fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|field| !matches!(field.trim(), "" | "\x1a")).count()
}

/// The first rows of a file under one delimiter.
struct Sample {
    delimiter: u8,
    /// Each with its end.
    rows: Vec<(StringRecord, usize)>,
    header: usize,
    /// Columns that the header names, rows with as many fields as it, and that number.
    score: (usize, usize, usize),
}

impl Settings {
    pub fn new(options: &Options) -> Result<Self> {
        let delimiter = |given: &str| match given.as_bytes() {
            br"\t" | b"tab" => Ok(b'\t'),
            [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
            _ => Err(invalid("it must be one character, and not a quote or a line break")),
        };
        let count = |given: &str| given.parse().map_err(|_| invalid("it must be a whole number"));
        Ok(Self {
            delimiter: options.parsed("delimiter", delimiter)?,
            has_header: options.flag("header", true)?,
            null: options.get("null").map(str::to_owned),
            skipped: options.parsed("skip_rows", count)?,
        })
    }

    /// The dialect, unless the file is empty, and where the rows start.
    pub fn detect(&self, text: &str, table: &Table) -> Result<(Option<Dialect>, usize)> {
        let lines = text.split_inclusive('\n');
        let announced = match lines
            .clone()
            .next()
            .unwrap_or_default()
            .trim_end_matches(['\r', '\n'])
            .as_bytes()
        {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter] => Some(*delimiter),
            _ => None,
        };
        let start: usize = lines
            .take(self.skipped.unwrap_or(usize::from(announced.is_some())))
            .map(str::len)
            .sum();
        let given = self.delimiter.or(announced);
        let delimiters = if given.is_some() { given.as_slice() } else { &DELIMITERS };
        let samples =
            delimiters.iter().rev().filter_map(|it| self.sample(&text[start..], *it, table));
        let Some(Sample { delimiter, rows, header, score }) =
            samples.max_by_key(|sample| sample.score)
        else {
            return Ok((None, text.len()));
        };
        let (header, end) = &rows[header];
        if !self.has_header {
            let declared = table.columns.iter().map(|column| column.name.clone());
            let names = match table.columns.is_empty() {
                true => (1..=header.len()).map(|number| format!("column{number}")).collect(),
                false => declared.filter(|name| name != crate::files::PATH_FIELD).collect(),
            };
            return Ok((Some(Dialect { delimiter, names, is_spaced: false }), start));
        }
        let is_value = |field: &str| Number::parse(field).is_some() || Date::parse(field).is_some();
        let hint = "If the file has no header, set the option header = false. If it has one, \
            set skip_rows to the number of lines above it, or set delimiter.";
        if score.0 == 0 && !table.columns.is_empty() {
            return Err(
                malformed("no line of the file names any of the source's columns").with_hint(hint)
            );
        }
        if score.0 == 0
            && self.skipped.is_none()
            && header.iter().any(|field| is_value(field.trim()))
        {
            return Err(malformed("the first row has numbers or dates where a header has names")
                .with_hint(hint));
        }
        let is_spaced = header.len() > 1 && header.iter().skip(1).all(|name| name.starts_with(' '));
        let names = header.iter().map(|name| unspaced(name, is_spaced).trim().to_owned()).collect();
        let dialect = Dialect { delimiter, names, is_spaced };
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = dialect.names().find(|name| !seen.insert(name.to_lowercase())) {
            return Err(malformed(format!("the header has \"{name}\" twice")));
        }
        Ok((Some(dialect), start + end))
    }

    fn sample(&self, text: &str, delimiter: u8, table: &Table) -> Option<Sample> {
        let mut sampled = Vec::new();
        rows(text, delimiter, |row, _, end| {
            sampled.push((row.clone(), end));
            sampled.len() < SAMPLE_ROWS
        });
        let named =
            |row: &StringRecord| row.iter().filter_map(|name| table.column_for(name)).count();
        let alike = |row: &StringRecord| {
            sampled.iter().filter(|(other, _)| other.len() == row.len()).count()
        };
        // A title is a row with fewer cells than the header, and a corner cell may be empty.
        let width =
            |row: &StringRecord| filled(row) + usize::from(row.len() > 2 && row[0].is_empty());
        let is_placed = self.skipped.is_some() || !self.has_header;
        let candidates = sampled.iter().take(if is_placed { 1 } else { SAMPLE_ROWS }).enumerate();
        let (header, (row, _)) = candidates.rev().max_by_key(|(_, (row, _))| {
            (named(row), row.len() > 1, 2 * alike(row) >= sampled.len(), width(row))
        })?;
        // Under a delimiter that the file does not use, all rows are alike in having one field.
        let agreeing =
            if row.len() > 1 && 2 * alike(row) > sampled.len() - header { alike(row) } else { 0 };
        let header = if agreeing == 0 && named(row) == 0 { 0 } else { header };
        let width = sampled[header].0.len();
        let score =
            (named(row), agreeing, if agreeing > 0 { width } else { usize::from(width == 1) });
        Some(Sample { delimiter, rows: sampled, header, score })
    }

    /// Returns the length of the rows that a line ending closes.
    pub fn read(&self, text: &str, dialect: &Dialect, before: u64, visit: Visit) -> usize {
        let (mut number, mut counted, mut whole) = (before + 1, 0, 0);
        rows(text, dialect.delimiter, |row, start, end| {
            number += count_lines(&text[counted..start]);
            let is_unclosed = end == text.len() && is_unclosed(&text[start..], dialect.delimiter);
            let place =
                Place { number, is_open: is_unclosed || !text[..end].ends_with(['\r', '\n']) };
            (counted, whole) = (start, if place.is_open { start } else { end });
            let is_header = || row.iter().map(str::trim).eq(&dialect.names);
            if is_unclosed {
                visit(place, Err(malformed("a quote opens in this row and is never closed")));
            } else if !(self.has_header && row.len() > 1 && is_header()) {
                match self.cells(row, dialect) {
                    Ok(cells) => visit(place, Ok(&cells)),
                    Err(error) => visit(place, Err(error)),
                }
            }
            true
        });
        whole
    }

    fn cells<'a>(
        &self,
        row: &'a StringRecord,
        dialect: &'a Dialect,
    ) -> Result<Vec<(&'a str, Cell<'a>)>> {
        let named =
            dialect.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if row.len() < named || row.iter().skip(named).any(|extra| !extra.trim().is_empty()) {
            let delimiter = char::from(dialect.delimiter).escape_default();
            return Err(malformed(format!(
                "the row has {} fields, and the header {named}",
                row.len()
            ))
            .with_hint(format!("A value with '{delimiter}' in it needs quotes.")));
        }
        let is_total = ["total", "totals", "grand total", "subtotal"]
            .iter()
            .any(|word| row[0].trim().eq_ignore_ascii_case(word));
        if is_total && filled(row) < named {
            return Err(malformed("the row is a total of other rows"));
        }
        let cell = |field| match unspaced(field, dialect.is_spaced) {
            field if Some(field) == self.null.as_deref() => Cell::Null,
            field => Cell::Written(field),
        };
        let fields = dialect.names.iter().zip(row).filter(|(name, _)| !name.is_empty());
        Ok(fields.map(|(name, field)| (name.as_str(), cell(field))).collect())
    }
}

/// After a space, quotes are not taken for quotes until here.
fn unspaced(field: &str, is_spaced: bool) -> &str {
    let Some(bare) = field.strip_prefix(' ').filter(|_| is_spaced) else { return field };
    bare.strip_prefix('"').and_then(|quoted| quoted.strip_suffix('"')).unwrap_or(bare)
}

/// Whether the last row would swallow one more.
fn is_unclosed(last: &str, delimiter: u8) -> bool {
    let mut count = 0;
    rows(&format!("{last}\nx"), delimiter, |_, _, _| {
        count += 1;
        true
    });
    count < 2
}
