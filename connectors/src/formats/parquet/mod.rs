//! Reading Parquet. Nested values become JSON, and the others their text.

mod schema;

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, TimeUnit, TimestampMicrosecondType, TimestampMillisecondType,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use freshet_types::{Error, Result};

use super::{Place, Visit};
use crate::malformed;
use crate::record::{Cell, Json, hex, uuid};
use crate::schema::Field;
use schema::Meaning;

fn unreadable(cause: impl std::fmt::Display) -> Error {
    malformed(format!("the file cannot be read as Parquet: {cause}"))
}

/// The library can panic on a damaged file, which must not stop the others.
fn guarded<T, E: std::fmt::Display>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| unreadable("it is damaged"))?
        .map_err(unreadable)
}

pub fn fields(bytes: &Bytes) -> Result<Vec<Field>> {
    let (reader, meanings) = guarded(|| schema::open(bytes))?;
    let columns = reader.schema().fields().iter().zip(&meanings);
    Ok(columns.map(|(column, meaning)| schema::field(column, meaning)).collect())
}

/// Decodes every page.
pub fn verify(bytes: &Bytes) -> Result<()> {
    let (reader, _) = guarded(|| schema::open(bytes))?;
    let mut batches = guarded(|| reader.build())?;
    guarded(|| batches.try_for_each(|batch| batch.map(drop)))
}

pub fn read(bytes: &Bytes, visit: Visit) -> Result<()> {
    let (reader, meanings) = guarded(|| schema::open(bytes))?;
    let (mut batches, mut number) = (guarded(|| reader.build())?, 0);
    while let Some(batch) = guarded(|| batches.next().transpose())? {
        let texts =
            batch.columns().iter().map(|column| formatter(column)).collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let fields = batch.schema_ref().fields().iter().zip(batch.columns().iter().zip(&texts));
            let cells = fields.zip(&meanings).map(|((field, (column, text)), meaning)| {
                Ok((field.name().as_str(), cell(column, meaning, text, row)?))
            });
            number += 1;
            let place = Place { number, is_open: false };
            match cells.collect::<Result<Vec<_>>>() {
                Ok(cells) => visit(place, Ok(&cells)),
                Err(error) => visit(place, Err(error)),
            }
        }
    }
    Ok(())
}

fn formatter(column: &dyn Array) -> Result<ArrayFormatter<'_>> {
    ArrayFormatter::try_new(column, &const { FormatOptions::new() }).map_err(unreadable)
}

fn cell<'a>(
    column: &'a dyn Array,
    meaning: &Meaning,
    text: &ArrayFormatter,
    row: usize,
) -> Result<Cell<'a>> {
    Ok(match (column.data_type(), meaning) {
        (DataType::Null, _) => Cell::Null,
        _ if column.is_null(row) => Cell::Null,
        (DataType::Utf8, _) => Cell::Exact(column.as_string::<i32>().value(row).into()),
        (DataType::Binary, _) => Cell::Bytes(column.as_binary::<i32>().value(row)),
        (DataType::FixedSizeBinary(_), _) => {
            let bytes = column.as_fixed_size_binary().value(row);
            match (meaning, bytes.as_chunks::<4>()) {
                (Meaning::Uuid, ([_, _, _, _], [])) => Cell::Uuid(bytes),
                (Meaning::Interval, ([months, days, millis], [])) => {
                    let (months, days) = (i32::from_le_bytes(*months), i32::from_le_bytes(*days));
                    let millis = u32::from_le_bytes(*millis);
                    Cell::Exact(format!("{months} months {days} days {millis} milliseconds").into())
                }
                _ => Cell::Bytes(bytes),
            }
        }
        (_, Meaning::Nested(parts)) => Cell::Json(Cow::Owned(nested_json(column, parts, row)?)),
        _ if let Some(infinity) = infinity(column, row) => Cell::Exact(infinity.into()),
        _ => Cell::Exact(text.value(row).try_to_string().map_err(malformed)?.into()),
    })
}

/// Writers put the extreme counts for the infinite dates and timestamps.
fn infinity(column: &dyn Array, row: usize) -> Option<&'static str> {
    let (count, max) = match column.data_type() {
        DataType::Date32 => {
            (column.as_primitive::<Date32Type>().value(row).into(), i32::MAX.into())
        }
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            (column.as_primitive::<TimestampMillisecondType>().value(row), i64::MAX)
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            (column.as_primitive::<TimestampMicrosecondType>().value(row), i64::MAX)
        }
        _ => return None,
    };
    if count == max { Some("infinity") } else { (count <= -max).then_some("-infinity") }
}

fn json(column: &dyn Array, meaning: &Meaning, row: usize) -> Result<Json> {
    let is_bare = column.data_type().is_numeric() || *column.data_type() == DataType::Boolean;
    Ok(match cell(column, meaning, &formatter(column)?, row)? {
        Cell::Json(nested) => nested.into_owned(),
        Cell::Bytes(bytes) if matches!(meaning, Meaning::Enum) => {
            str::from_utf8(bytes).map_err(malformed)?.into()
        }
        Cell::Bytes(bytes) => hex(bytes).into(),
        Cell::Uuid(bytes) => uuid(bytes).into(),
        Cell::Exact(text) if is_bare && let Ok(bare) = text.parse() => bare,
        Cell::Exact(text) => text.into(),
        _ => Json::Null,
    })
}

fn nested_json(column: &dyn Array, parts: &[Meaning], row: usize) -> Result<Json> {
    if let Some(record) = column.as_struct_opt() {
        let members = record.fields().iter().zip(record.columns()).zip(parts);
        return members
            .map(|((field, values), part)| Ok((field.name().clone(), json(values, part, row)?)))
            .collect();
    }
    if let (Some(map), [Meaning::Nested(pair)]) = (column.as_map_opt(), parts) {
        let entries = map.value(row);
        let entry = |at| {
            let key = json(entries.column(0), &pair[0], at)?;
            Ok((
                key.as_str().map_or_else(|| key.to_string(), str::to_owned),
                json(entries.column(1), &pair[1], at)?,
            ))
        };
        return (0..entries.len()).map(entry).collect();
    }
    let list = column.as_list_opt::<i32>().ok_or_else(|| unreadable(column.data_type()))?;
    let items = list.value(row);
    (0..items.len()).map(|at| json(&items, &parts[0], at)).collect()
}
