//! Reads text and CSV straight into columns, with no allocation per row or field. One thread finds
//! the lines, and the workers parse a stretch of them each.

use freshet_sql::statement::{CopyFormat, CopyHeader};
use freshet_types::text::ColumnParser;
use freshet_types::{Batch, Error, Result, SqlState};

use super::fields::{Row, Splitter};
use super::lines::{Line, Lines};
use super::{BATCH_ROWS, Sink, Target, bad_format, header, hints};

/// How much of a line or value an error quotes.
const QUOTED_CHARACTERS: usize = 100;
/// Fewer lines are not divided among workers.
const MIN_PART_ROWS: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Start,
    Header,
    Rows,
    /// After the line `\.`, which ends the data.
    Ended,
}

pub struct DelimitedReader {
    target: Target,
    stage: Phase,
    lines: Lines,
    /// The number of the first line that was skipped as blank.
    first_blank: Option<u64>,
    warnings: Vec<Error>,
}

/// The batch being built, and the doubts about its lines.
struct Columns {
    parsers: Vec<ColumnParser>,
    line_numbers: Vec<u64>,
    warnings: Vec<Error>,
}

impl DelimitedReader {
    pub fn new(target: Target) -> Self {
        Self {
            lines: Lines::new(&target.options),
            target,
            stage: Phase::Start,
            first_blank: None,
            warnings: Vec::new(),
        }
    }

    /// Reads the whole rows in `data`, and returns how many bytes they took.
    pub fn read(&mut self, data: &[u8], is_last: bool, sink: &mut Sink) -> Result<usize> {
        let (target, mut rest) = (&self.target, data);
        if self.stage == Phase::Start {
            header::skip_byte_order_mark(&mut rest, target)?;
            let has_header = target.options.header != CopyHeader::Absent;
            self.stage = if has_header { Phase::Header } else { Phase::Rows };
        }
        if self.stage == Phase::Header
            && header::skip_header(&mut rest, is_last, &mut self.lines, target, &mut self.warnings)?
        {
            self.stage = Phase::Rows;
        }
        let (mut lines, mut failure) = (Vec::new(), None);
        while self.stage == Phase::Rows {
            match self.lines.next(&mut rest, is_last) {
                Ok(Some(line)) if line.bytes == br"\." => self.stage = Phase::Ended,
                Ok(Some(line)) if is_blank(&line, target) => {
                    self.first_blank.get_or_insert(line.number);
                }
                Ok(Some(line)) => lines.push(line),
                Ok(None) => break,
                Err(error) => {
                    failure = Some(error.with_context(target.place(self.lines.next_number())));
                    break;
                }
            }
        }
        let size = lines.len().div_ceil(target.workers.count()).clamp(MIN_PART_ROWS, BATCH_ROWS);
        let parts: Vec<&[Line]> = lines.chunks(size).collect();
        let rows = |part: &&[Line]| part.len();
        for parsed in target.workers.each(&parts, rows, |part, _| Columns::parse(part, target)) {
            let Columns { parsers, line_numbers, warnings } = parsed?;
            let columns = parsers.into_iter().map(|mut parser| parser.finish()).collect();
            sink(Batch::new(columns, line_numbers.len()), &line_numbers)?;
            for warning in warnings {
                let is_new = self.warnings.iter().all(|known| known.message() != warning.message());
                self.warnings.extend(is_new.then_some(warning));
            }
        }
        failure.map_or(Ok(()), Err)?;
        Ok(if self.stage == Phase::Ended { data.len() } else { data.len() - rest.len() })
    }

    pub fn into_warnings(mut self) -> Vec<Error> {
        if let Some(line) = self.first_blank {
            let warning = Error::new(SqlState::WARNING, "a blank line was skipped");
            self.warnings.push(warning.with_detail(format!("The first such line is line {line}.")));
        }
        self.warnings
    }
}

impl Columns {
    fn parse(lines: &[Line], target: &Target) -> Result<Self> {
        let parsers = target
            .fields
            .iter()
            .map(|field| ColumnParser::new(&field.ty, target.style.in_zone(&target.zone)));
        let line_numbers = lines.iter().map(|line| line.number).collect();
        let mut columns = Self { parsers: parsers.collect(), line_numbers, warnings: Vec::new() };
        let mut splitter = Splitter::default();
        for line in lines {
            let row = splitter.split(line, &target.options);
            columns.push(
                line,
                row.map_err(|it| in_line(hints::for_encoding(it), line, target))?,
                target,
            )?;
        }
        Ok(columns)
    }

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
