//! Finds a file's delimiter and its header.
//!
//! The first row is the header. Rows are passed over as a title only if they have fewer values than
//! a row below them that cannot be data: it names the source's columns, or has words above numbers.

use csv::StringRecord;

use super::rows::{Syntax, filled};
use crate::record::survey::is_number_or_date;
use crate::schema::Table;

const SAMPLE_ROWS: usize = 100;
const MAX_TITLE_ROWS: usize = 20;

/// The first rows of a file under one delimiter.
pub struct Sample {
    pub syntax: Syntax,
    /// From the header on.
    pub rows: Vec<StringRecord>,
    pub header_end: usize,
    /// How many of the source's columns the header names.
    pub named: usize,
    /// Nothing says that it is the header, and it has one value where most rows have more.
    pub may_be_title: bool,
}

impl Sample {
    /// `None` if there are no rows.
    pub fn new(text: &str, syntax: Syntax, table: &Table, may_have_title: bool) -> Option<Self> {
        let (mut rows, mut ends) = (Vec::new(), Vec::new());
        syntax.rows(text, |row, _, end| {
            rows.push(row.clone());
            ends.push(end);
            rows.len() < SAMPLE_ROWS
        });
        let header = if may_have_title { title_rows(&rows, table) } else { 0 };
        let named = named(rows.get(header)?, table);
        let rows = rows.split_off(header);
        let wider = rows.iter().filter(|row| filled(row) > 1).count();
        let is_lone = filled(&rows[0]) == 1 && rows[0].len() != 2 && 2 * wider >= rows.len();
        let may_be_title = may_have_title && named == 0 && is_lone;
        Some(Self { syntax, rows, header_end: ends[header], named, may_be_title })
    }

    /// The delimiter with the highest score is the file's.
    pub fn score(&self) -> (usize, bool, usize, usize) {
        let header = &self.rows[0];
        let fits = |row: &&StringRecord| {
            row.len() >= filled(header) && row.iter().skip(header.len()).all(|it| it.is_empty())
        };
        // Under a delimiter that the file does not use, all rows agree in having one field.
        let agreeing = if header.len() > 1 { self.rows.iter().filter(fits).count() } else { 0 };
        (self.named, header.len() > 1 || self.may_be_title, agreeing, header.len())
    }
}

fn named(row: &StringRecord, table: &Table) -> usize {
    let names = row.iter().map(str::trim).filter(|name| !name.is_empty());
    names.filter_map(|name| table.column_for(name)).count()
}

fn title_rows(rows: &[StringRecord], table: &Table) -> usize {
    let Some(first) = rows.first() else { return 0 };
    // The most values, and the most names of columns, in any row so far.
    let (mut most_values, mut most_names) = (filled(first), named(first, table));
    for (at, row) in rows.iter().enumerate().take(MAX_TITLE_ROWS + 1).skip(1) {
        if filled(row) <= most_values {
            continue;
        }
        let names = named(row, table);
        let is_header = if table.columns.is_empty() {
            // `,price` is a header whose first column has no name.
            let has_corner = first.len() == 2 && first[0].trim().is_empty();
            2 * most_values <= filled(row) && !has_corner && heads_values(row, &rows[at + 1..])
        } else {
            names > most_names
        };
        if is_header {
            return at;
        }
        (most_values, most_names) = (filled(row), most_names.max(names));
    }
    0
}

/// Whether a row has only words, and one of them stands above numbers or dates.
fn heads_values(row: &StringRecord, below: &[StringRecord]) -> bool {
    let heads = |(at, name): (usize, &str)| {
        let cells = below.iter().filter_map(|row| row.get(at));
        let values = cells.filter(|cell| is_number_or_date(cell)).count();
        !name.trim().is_empty() && 2 * values > below.len()
    };
    !row.iter().any(is_number_or_date) && row.iter().enumerate().any(heads)
}
