//! Changes as files: CSV, JSON lines or Parquet.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use freshet_types::{Batch, Error, Field, Result, TimeZone, Type, Value, datetime, text};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::sink::{Events, Outlet};
use crate::{malformed, outage};

/// What comes before a row's own columns.
pub const STAMPS: [&str; 3] = ["_id", "_commit", "_diff"];

/// From 1970, where Parquet counts from, to 2000.
const EPOCH_MICROS: i64 = -datetime::UNIX_EPOCH_MICROS;
const EPOCH_DAYS: i64 = EPOCH_MICROS / datetime::MICROS_PER_DAY;

type Changes<'a> = &'a mut dyn Iterator<Item = Events>;

fn unwritable(cause: impl std::fmt::Display) -> Error {
    outage("cannot write the file", cause)
}

pub fn json_lines(outlet: &Outlet, changes: Changes, file: &mut dyn Write) -> Result<()> {
    for events in changes {
        (0..events.rows.rows)
            .try_for_each(|row| writeln!(file, "{}", outlet.event(&events, row)))?;
    }
    Ok(())
}

/// NULL is an empty field, and an empty text a pair of quotes, as for PostgreSQL's `COPY`.
pub fn csv(
    outlet: &Outlet,
    changes: Changes,
    escapes_formulas: bool,
    file: &mut dyn Write,
) -> Result<()> {
    let field = |value: &str, is_text: bool| {
        let is_defused = escapes_formulas && is_text && may_be_formula(value);
        let value = if is_defused { format!("'{value}") } else { value.to_owned() };
        let needs_quotes = value.is_empty() || value.contains([',', ';', '\t', '"', '\r', '\n']);
        if needs_quotes { format!("\"{}\"", value.replace('"', "\"\"")) } else { value }
    };
    let names = STAMPS.into_iter().chain(outlet.fields.iter().map(|field| field.name.as_str()));
    writeln!(file, "{}", names.map(|name| field(name, true)).collect::<Vec<_>>().join(","))?;
    for events in changes {
        for (row, diff) in events.diffs.iter().enumerate() {
            write!(file, "{},{},{diff}", outlet.event_id(&events, row), events.commit)?;
            for (ty, value) in outlet.texts(&events, row) {
                let is_text = ty.is_text() || matches!(ty, Type::Enum(_));
                write!(file, ",{}", value.map(|value| field(&value, is_text)).unwrap_or_default())?;
            }
            writeln!(file)?;
        }
    }
    Ok(())
}

/// Whether a spreadsheet might run a text. A sign before a number or a phone number calls nothing.
fn may_be_formula(text: &str) -> bool {
    let is_unseen = |c: char| {
        c.is_whitespace() || c.is_control() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{feff}')
    };
    let visible = text.trim_start_matches(is_unseen);
    if text.starts_with(['\t', '\r', '\n']) {
        return true;
    }
    let Some(rest) = visible.strip_prefix(['+', '-', '＋', '－']) else {
        return visible.starts_with(['=', '@', '＝', '＠']);
    };
    let is_digits = rest.chars().all(|c| c.is_ascii_digit() || " \u{a0}().,-/%".contains(c));
    let is_number = is_digits || rest.parse::<f64>().is_ok();
    !(is_number && rest.contains(|c: char| c.is_ascii_digit()))
}

pub fn parquet(outlet: &Outlet, changes: Changes, file: &mut (dyn Write + Send)) -> Result<()> {
    parquet_batches(changes.map(|events| record_batch(outlet, &events)), file)
}

pub fn parquet_batches(
    batches: impl Iterator<Item = Result<RecordBatch>>,
    file: &mut (dyn Write + Send),
) -> Result<()> {
    let mut batches = batches.peekable();
    let schema = match batches.peek() {
        Some(Ok(first)) => first.schema(),
        _ => return batches.next().transpose().map(drop),
    };
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(file, schema, Some(properties)).map_err(unwritable)?;
    batches.try_for_each(|batch| writer.write(&batch?).map_err(unwritable))?;
    writer.close().map(drop).map_err(unwritable)
}

fn record_batch(outlet: &Outlet, events: &Events) -> Result<RecordBatch> {
    let rows = events.rows.rows;
    let stamps: [ArrayRef; 3] = [
        Arc::new(StringArray::from_iter_values((0..rows).map(|row| outlet.event_id(events, row)))),
        Arc::new(Int64Array::from_value(events.commit as i64, rows)),
        Arc::new(Int64Array::from(events.diffs.clone())),
    ];
    let mut columns: Vec<_> = STAMPS.into_iter().zip(stamps).collect();
    for (field, column) in outlet.fields.iter().zip(&events.rows.columns) {
        columns.push((&field.name, portable_field(column, field)?));
    }
    let columns = columns.into_iter().map(|(name, column)| (name, column, true));
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// The rows that have a value which Parquet's type for its column lacks.
pub fn parquet_refusals(outlet: &Outlet, rows: &Batch) -> Vec<(usize, Error)> {
    let mut refusals = Vec::new();
    for (field, column) in outlet.fields.iter().zip(&rows.columns) {
        let is_narrower = matches!(
            field.ty,
            Type::Date | Type::Timestamp(_) | Type::TimestampTz(_) | Type::Numeric(Some(_))
        );
        if is_narrower && portable_field(column, field).is_err() {
            for row in 0..rows.rows {
                if let Err(error) = portable_field(&column.slice(row, 1), field) {
                    refusals.push((row, error));
                }
            }
        }
    }
    refusals
}

fn portable_field(column: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    portable(column, &field.ty).map_err(|error| {
        malformed(format!("column \"{}\": {}", field.name, error.message())).with_hint(
            "Change the value, give the sink another format, or sink a view that casts it to text.",
        )
    })
}

/// In the layout that other programs expect of its type, or else as text.
fn portable(column: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    fn each<T, A: FromIterator<Option<T>>>(
        column: &ArrayRef,
        ty: &Type,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<A> {
        let values = (0..column.len()).map(|row| match Value::get(column, row) {
            Value::Null => Ok(None),
            value => convert(&value).map(Some).ok_or_else(|| {
                malformed(format!(
                    "Parquet has no {ty} {}",
                    text::format(&value, ty, &TimeZone::utc())
                ))
            }),
        });
        values.collect()
    }
    let micros = |value: &Value| {
        value.as_int().filter(|micros| *micros > i64::MIN)?.checked_add(EPOCH_MICROS)
    };
    Ok(match ty {
        Type::Bool
        | Type::Int2
        | Type::Int4
        | Type::Int8
        | Type::Float4
        | Type::Float8
        | Type::Bytea => column.clone(),
        Type::Date => {
            let days = |value: &Value| {
                (value.as_int().filter(|days| *days > i32::MIN.into())? + EPOCH_DAYS)
                    .try_into()
                    .ok()
            };
            Arc::new(each::<i32, Date32Array>(column, ty, days)?)
        }
        Type::Timestamp(_) => Arc::new(each::<_, TimestampMicrosecondArray>(column, ty, micros)?),
        Type::TimestampTz(_) => {
            Arc::new(each::<_, TimestampMicrosecondArray>(column, ty, micros)?.with_timezone("UTC"))
        }
        Type::Numeric(Some(size))
            if size.precision <= 38 && (0..=size.precision as i16).contains(&size.scale) =>
        {
            let digits = each::<_, Decimal128Array>(column, ty, |value| {
                value.as_numeric()?.digits()?.try_into().ok().map(|it: i128| it)
            })?;
            Arc::new(digits.with_precision_and_scale(size.precision as u8, size.scale as i8)?)
        }
        _ => Arc::new(each::<_, StringArray>(column, ty, |value| {
            Some(text::format(value, ty, &TimeZone::utc()))
        })?),
    })
}
