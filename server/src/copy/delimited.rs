//! Reads text and CSV straight into columns, with no allocation per row or field.

use std::mem;

use freshet_sql::statement::{CopyFormat, CopyHeader};
use freshet_types::text::ColumnParser;
use freshet_types::{Batch, Error, Result, SqlState};

use super::fields::{Row, Splitter};
use super::lines::{Line, Lines};
use super::{BATCH_BYTES, BATCH_ROWS, Sink, Target, bad_format, header, hints};

/// How much of a line or value an error quotes.
const QUOTED_CHARACTERS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Start,
    Header,
    Rows,
    /// After the line `\.`, which ends the data.
    Ended,
}

pub struct DelimitedReader {
    target: Target,
    stage: Stage,
    lines: Lines,
    splitter: Splitter,
    columns: Columns,
}

/// The batch being built, and the doubts about the file so far.
struct Columns {
    parsers: Vec<ColumnParser>,
    line_numbers: Vec<u64>,
    bytes: usize,
    warnings: Vec<Error>,
}

impl DelimitedReader {
    pub fn new(target: Target) -> Self {
        let (lines, parsers) = (Lines::new(&target.options), parsers(&target));
        let columns = Columns { parsers, line_numbers: Vec::new(), bytes: 0, warnings: Vec::new() };
        Self { target, stage: Stage::Start, lines, splitter: Splitter::default(), columns }
    }

    /// Reads the whole rows in `data`, and returns how many bytes they took.
    pub fn read(&mut self, data: &[u8], is_last: bool, sink: &mut Sink) -> Result<usize> {
        let (target, mut rest) = (&self.target, data);
        if self.stage == Stage::Start {
            header::skip_byte_order_mark(&mut rest, target)?;
            let has_header = target.options.header != CopyHeader::Absent;
            self.stage = if has_header { Stage::Header } else { Stage::Rows };
        }
        if self.stage == Stage::Header
            && let Some(warning) = header::skip_header(&mut rest, is_last, &mut self.lines, target)?
        {
            self.columns.warnings.extend(warning);
            self.stage = Stage::Rows;
        }
        while self.stage == Stage::Rows {
            let line = self.lines.next(&mut rest, is_last);
            let line =
                line.map_err(|it| it.with_context(target.place(self.lines.next_number())))?;
            let Some(line) = line else { break };
            if line.bytes == br"\." {
                self.stage = Stage::Ended;
            } else if !is_blank(&line, target) {
                let row = self.splitter.split(&line, &target.options);
                let row = row.map_err(|it| in_line(hints::for_encoding(it), &line, target))?;
                self.columns.push(&line, row, target)?;
                if self.columns.line_numbers.len() == BATCH_ROWS || self.columns.bytes > BATCH_BYTES
                {
                    self.columns.emit(target, sink)?;
                }
            }
        }
        if is_last && !self.columns.line_numbers.is_empty() {
            self.columns.emit(target, sink)?;
        }
        Ok(if self.stage == Stage::Ended { data.len() } else { data.len() - rest.len() })
    }

    pub fn into_warnings(self) -> Vec<Error> {
        self.columns.warnings
    }
}

impl Columns {
    #[inline]
    fn push(&mut self, line: &Line, row: Row, target: &Target) -> Result<()> {
        let fields = &target.fields;
        if row.len() != fields.len() && !(fields.is_empty() && line.bytes.is_empty()) {
            let error = bad_format(match fields.get(row.len()) {
                Some(field) => format!("missing data for column \"{}\"", field.name),
                None => "extra data after last expected column".to_owned(),
            });
            return Err(in_line(hints::for_field_count(error, line, row, target), line, target));
        }
        for ((parser, value), field) in self.parsers.iter_mut().zip(row.values()).zip(fields) {
            parser.push(value).map_err(|error| {
                let (place, value) = (target.place(line.number), value.unwrap_or_default());
                let context = format!("{place}, column {}: \"{}\"", field.name, shorten(value));
                hints::for_value(error, value, row, target).with_context(context)
            })?;
        }
        self.line_numbers.push(line.number);
        self.bytes += line.bytes.len();

        // Both of these are rows to PostgreSQL, and may be meant as rows.
        if fields.len() > 1 && header::names_columns(row, fields) {
            let hint = hints::misplaced_header(target);
            self.warn("a line that names the columns was read as a row", hint, line, target);
        } else if target.options.format == CopyFormat::Csv
            && fields.len() > 1
            && line.bytes.len() < fields.len()
        {
            let hint = "If it is an empty row of a spreadsheet, remove it from the file.";
            self.warn("a line of nothing but delimiters was read as a row", hint, line, target);
        }
        Ok(())
    }

    /// Only the first line of each kind is named.
    #[cold]
    fn warn(&mut self, message: &str, hint: &str, line: &Line, target: &Target) {
        if self.warnings.iter().all(|warning| warning.message() != message) {
            let message = Error::new(SqlState::WARNING, message);
            let detail = format!("The first such line is line {}.", line.number);
            let warning = message.with_detail(detail).with_hint(hint);
            self.warnings.push(in_line(warning, line, target));
        }
    }

    fn emit(&mut self, target: &Target, sink: &mut Sink) -> Result<()> {
        let full = mem::replace(&mut self.parsers, parsers(target));
        let columns = full.into_iter().map(|mut parser| parser.finish()).collect();
        sink(Batch::new(columns, self.line_numbers.len()), &self.line_numbers)?;
        self.line_numbers.clear();
        self.bytes = 0;
        Ok(())
    }
}

fn parsers(target: &Target) -> Vec<ColumnParser> {
    target.fields.iter().map(|field| ColumnParser::new(&field.ty, &target.zone)).collect()
}

/// A line without a delimiter cannot be a row of several columns, so skipping it loses nothing.
#[inline]
fn is_blank(line: &Line, target: &Target) -> bool {
    const DOS_END_OF_FILE: u8 = 0x1a;
    let is_space = |byte: &u8| {
        matches!(*byte, b' ' | b'\t' | DOS_END_OF_FILE) && *byte != target.options.delimiter
    };
    target.fields.len() > 1 && line.bytes.iter().all(is_space)
}

fn in_line(error: Error, line: &Line, target: &Target) -> Error {
    let text = String::from_utf8_lossy(line.bytes);
    error.with_context(format!("{}: \"{}\"", target.place(line.number), shorten(&text)))
}

fn shorten(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
