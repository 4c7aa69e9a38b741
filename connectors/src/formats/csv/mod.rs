//! CSV as programs and spreadsheets save it, with any of several delimiters.

mod header;
mod rows;
mod totals;

use std::collections::HashSet;

use csv::StringRecord;
use freshet_types::Result;
use serde::{Deserialize, Serialize};

use super::partition::Partition;
use super::{Place, Visit, count_lines, first_line};
use crate::files::PATH_FIELD;
use crate::malformed;
use crate::options::{Options, invalid};
use crate::record::Cell;
use crate::record::survey::is_number_or_date;
use crate::schema::Table;
use header::Sample;
use rows::{QuoteFault, Syntax};

pub const OPTIONS: &[&str] = &["delimiter", "header", "quotes", "skip_rows", "totals"];

const DELIMITERS: [u8; 4] = *b",;\t|";

pub struct Settings {
    delimiter: Option<u8>,
    has_header: bool,
    has_quotes: Option<bool>,
    null: Option<String>,
    /// Says which line the header is.
    skipped: Option<usize>,
    totals: Totals,
}

/// What becomes of a last row that adds up the others.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Totals {
    Error,
    Skip,
    Keep,
}

/// How one file is written.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dialect {
    delimiter: u8,
    /// Empty for a column that has no name, and no value in the first rows.
    names: Vec<String>,
    /// A space follows each delimiter.
    is_spaced: bool,
    /// `None` leaves it at yes.
    has_quotes: Option<bool>,
}

impl Dialect {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    /// Where commas mark decimals, programs put something else between fields.
    pub fn allows_decimal_commas(&self) -> bool {
        self.delimiter != b','
    }

    fn syntax(&self) -> Syntax {
        Syntax { delimiter: self.delimiter, has_quotes: self.has_quotes.unwrap_or(true) }
    }
}

fn numbered(position: usize) -> String {
    format!("column{}", position + 1)
}

impl Settings {
    pub fn new(options: &Options) -> Result<Self> {
        let delimiter = |given: &str| match given.as_bytes() {
            br"\t" | b"tab" => Ok(b'\t'),
            [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
            _ => Err(invalid("it must be one character, and not a quote or a line break")),
        };
        let count = |given: &str| given.parse().map_err(|_| invalid("it must be a whole number"));
        let totals = [("error", Totals::Error), ("skip", Totals::Skip), ("keep", Totals::Keep)];
        Ok(Self {
            delimiter: options.parsed("delimiter", delimiter)?,
            has_header: options.flag("header", true)?,
            has_quotes: options.parsed("quotes", |_| options.flag("quotes", true))?,
            null: options.get("null").map(str::to_owned),
            skipped: options.parsed("skip_rows", count)?,
            totals: options.variant("totals", &totals)?,
        })
    }

    /// The dialect, unless the file is empty, and where the rows start.
    pub fn detect(
        &self,
        text: &str,
        table: &Table,
        partition: &Partition,
    ) -> Result<(Option<Dialect>, usize)> {
        let announced = match first_line(text).0.as_bytes() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter] => Some(*delimiter),
            _ => None,
        };
        let mut rest = text;
        for _ in 0..self.skipped.unwrap_or(usize::from(announced.is_some())).min(text.len()) {
            rest = first_line(rest).1;
        }
        let given = self.delimiter.or(announced);
        let delimiters = if given.is_some() { given.as_slice() } else { &DELIMITERS };
        let samples = delimiters.iter().rev().filter_map(|&delimiter| {
            let syntax = Syntax { delimiter, has_quotes: self.has_quotes.unwrap_or(true) };
            Sample::new(rest, syntax, table, self.has_header && self.skipped.is_none())
        });
        let Some(sample) = samples.max_by_key(Sample::score) else {
            return Ok((None, text.len()));
        };
        let mut dialect = Dialect {
            delimiter: sample.syntax.delimiter,
            names: Vec::new(),
            is_spaced: false,
            has_quotes: self.has_quotes,
        };
        if self.has_header {
            self.check_header(&sample, table)?;
            name_columns(&mut dialect, &sample)?;
            rest = &rest[sample.header_end..];
        } else if table.columns.is_empty() {
            dialect.names = (0..sample.rows[0].len()).map(numbered).collect();
        } else {
            let cells = partition.cells();
            let in_path: Vec<_> = cells.iter().map(|(name, _)| table.column_for(name)).collect();
            for (at, column) in table.columns.iter().enumerate() {
                let is_in_path =
                    in_path.contains(&Some(at)) && table.columns.len() > sample.rows[0].len();
                if column.name != PATH_FIELD && !is_in_path {
                    dialect.names.push(column.name.clone());
                }
            }
        }
        if has_bare_quotes(rest, &dialect) {
            dialect.has_quotes = Some(false);
        }
        Ok((Some(dialect), text.len() - rest.len()))
    }

    fn check_header(&self, sample: &Sample, table: &Table) -> Result<()> {
        let doubt = if sample.named > 0 {
            return Ok(());
        } else if !table.columns.is_empty() {
            "the file's header names none of the source's columns"
        } else if self.skipped.is_some() {
            return Ok(());
        } else if sample.may_be_title {
            "the first row has one value and the others have more, so it may be a title or the header"
        } else if sample.rows[0].iter().any(is_number_or_date) {
            "the first row has numbers or dates where a header has names"
        } else {
            return Ok(());
        };
        Err(malformed(doubt).with_hint(
            "If the file has no header, set the option header = false. If it has one, \
            set skip_rows to the number of lines above it, or set delimiter.",
        ))
    }

    /// Whether rows that were appended can be read without those before them.
    pub fn can_resume(&self, text: &str, dialect: &Dialect) -> bool {
        let mut ends_with_label = false;
        dialect.syntax().rows(text, |row, _, _| {
            ends_with_label = totals::is_labelled(row);
            true
        });
        !has_bare_quotes(text, dialect) && (!ends_with_label || self.totals == Totals::Keep)
    }

    /// Returns the length of the rows that no text after them could change.
    pub fn read(&self, text: &str, dialect: &Dialect, before: u64, visit: Visit) -> usize {
        let (mut number, mut counted, mut whole) = (before + 1, 0, 0);
        let syntax = dialect.syntax();
        let spare: Vec<_> = (0..dialect.names.len()).map(numbered).collect();
        syntax.rows(text, |row, start, end| {
            number += count_lines(&text[counted..start]);
            let fault = syntax.quote_fault(&text[start..end]);
            let is_total = self.totals != Totals::Keep
                && totals::is_labelled(row)
                && is_blank(&text[end..], syntax)
                && totals::adds_up(row, &text[..start], syntax);
            let is_open = is_total
                || fault == Some(QuoteFault::Unclosed)
                || !text[..end].ends_with(['\r', '\n']);
            let place = Place { number, is_open };
            (counted, whole) = (start, if is_open { start } else { end });
            if let Some(fault) = fault {
                let error = malformed(match fault {
                    QuoteFault::Unclosed => "a quote opens in this row and is never closed",
                    QuoteFault::TextAfter => "a quote opens in this row, and text follows its end",
                });
                let hint = "If quotes are plain characters here, set the option quotes = false.";
                visit(place, Err(error.with_hint(hint)));
            } else if !is_total {
                match self.cells(row, dialect, &spare) {
                    Ok(cells) => visit(place, Ok(&cells)),
                    Err(error) => visit(place, Err(error)),
                }
            } else if self.totals == Totals::Error {
                let error = malformed("the last row is the total of the rows above it");
                visit(place, Err(error.with_hint("Set the option totals to 'skip' or 'keep'.")));
            }
            true
        });
        whole
    }

    /// A value in a column with no name gets the `spare` one.
    fn cells<'a>(
        &self,
        row: &'a StringRecord,
        dialect: &'a Dialect,
        spare: &'a [String],
    ) -> Result<Vec<(&'a str, Cell<'a>)>> {
        let names = &dialect.names;
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let has_excess =
            row.len() > names.len() && row.iter().skip(named).any(|it| !it.trim().is_empty());
        if row.len() < named || has_excess {
            let delimiter = char::from(dialect.delimiter).escape_default();
            let (found, expected) = (row.len(), names.len());
            return Err(malformed(format!(
                "the row has {found} fields, and the header {expected}"
            ))
            .with_hint(format!("A value with '{delimiter}' in it needs quotes.")));
        }
        let mut cells = Vec::with_capacity(names.len());
        for ((name, spare), field) in names.iter().zip(spare).zip(row) {
            let field = unspaced(field, dialect.is_spaced);
            let is_null = Some(field) == self.null.as_deref();
            let cell = if is_null { Cell::Null } else { Cell::Written(field) };
            if !name.is_empty() {
                cells.push((name.as_str(), cell));
            } else if !field.trim().is_empty() {
                cells.push((spare.as_str(), cell));
            }
        }
        Ok(cells)
    }
}

fn name_columns(dialect: &mut Dialect, sample: &Sample) -> Result<()> {
    let header = &sample.rows[0];
    dialect.is_spaced = header.len() > 1 && header.iter().skip(1).all(|name| name.starts_with(' '));
    let mut seen = HashSet::new();
    for (at, name) in header.iter().enumerate() {
        let mut name = unspaced(name, dialect.is_spaced).trim().to_owned();
        let has_value =
            |row: &StringRecord| row.len() == header.len() && !row[at].trim().is_empty();
        // A last column with no name may be left out of some rows, so it stays without one.
        let is_last = header.iter().skip(at).all(|name| name.trim().is_empty());
        if name.is_empty() && !is_last && sample.rows.iter().any(has_value) {
            name = numbered(at);
        }
        if !name.is_empty() && !seen.insert(name.clone()) {
            return Err(malformed(format!("the header has \"{name}\" twice")));
        }
        dialect.names.push(name);
    }
    Ok(())
}

fn has_bare_quotes(text: &str, dialect: &Dialect) -> bool {
    dialect.has_quotes.is_none() && dialect.syntax().has_bare_quotes(text, dialect.names.len())
}

fn is_blank(text: &str, syntax: Syntax) -> bool {
    text.bytes().all(|byte| byte.is_ascii_whitespace() || byte == syntax.delimiter)
}

/// After a space, quotes are not taken for quotes until here.
fn unspaced(field: &str, is_spaced: bool) -> &str {
    let Some(bare) = field.strip_prefix(' ').filter(|_| is_spaced) else { return field };
    bare.strip_prefix('"').and_then(|quoted| quoted.strip_suffix('"')).unwrap_or(bare)
}
