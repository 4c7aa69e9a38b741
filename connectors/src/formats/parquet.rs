//! Reading Parquet. Nested values become JSON, and the others their text.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use freshet_types::{Error, NumericModifier, Result, Type};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::{Place, Visit};
use crate::malformed;
use crate::record::{Cell, Json, hex};
use crate::schema::Field;

fn unreadable(cause: impl std::fmt::Display) -> Error {
    malformed(format!("the file cannot be read as Parquet: {cause}"))
}

/// The library can panic on a damaged file, which must not stop the others.
fn guarded<T, E: std::fmt::Display>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| unreadable("it is damaged"))?
        .map_err(unreadable)
}

fn open(bytes: &Bytes) -> Result<ParquetRecordBatchReaderBuilder<Bytes>> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    guarded(|| ParquetRecordBatchReaderBuilder::try_new_with_options(bytes.clone(), options))
}

pub fn fields(bytes: &Bytes) -> Result<Vec<Field>> {
    let reader = open(bytes)?;
    let fields = reader.schema().fields().iter();
    Ok(fields.map(|field| Field::typed(field.name(), type_of(field.data_type()))).collect())
}

fn type_of(layout: &DataType) -> Type {
    match layout {
        DataType::Boolean => Type::Bool,
        DataType::Int8 | DataType::UInt8 | DataType::Int16 => Type::Int2,
        DataType::UInt16 | DataType::Int32 => Type::Int4,
        DataType::UInt32 | DataType::Int64 => Type::Int8,
        DataType::UInt64 => Type::Numeric(None),
        DataType::Float16 | DataType::Float32 => Type::Float4,
        DataType::Float64 => Type::Float8,
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Type::Numeric(Some(NumericModifier {
                precision: (*precision).into(),
                scale: (*scale).into(),
            }))
        }
        DataType::Binary | DataType::FixedSizeBinary(_) => Type::Bytea,
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Time32(_) | DataType::Time64(_) => Type::Time(None),
        DataType::Timestamp(_, None) => Type::Timestamp(None),
        DataType::Timestamp(_, Some(_)) => Type::TimestampTz(None),
        DataType::List(item) if !item.data_type().is_nested() => {
            Type::array(type_of(item.data_type()))
        }
        nested if nested.is_nested() => Type::Jsonb,
        _ => Type::Text,
    }
}

pub fn read(bytes: &Bytes, visit: Visit) -> Result<()> {
    let reader = open(bytes)?;
    let (mut batches, mut number) = (guarded(|| reader.build())?, 0);
    while let Some(batch) = guarded(|| batches.next().transpose())? {
        let texts =
            batch.columns().iter().map(|column| formatter(column)).collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let fields = batch.schema_ref().fields().iter().zip(batch.columns().iter().zip(&texts));
            let cells = fields.map(|(field, (column, text))| {
                Ok((field.name().as_str(), cell(column, text, row)?))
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

fn cell<'a>(column: &'a dyn Array, text: &ArrayFormatter, row: usize) -> Result<Cell<'a>> {
    Ok(match column.data_type() {
        DataType::Null => Cell::Null,
        _ if column.is_null(row) => Cell::Null,
        DataType::Utf8 => Cell::Exact(column.as_string::<i32>().value(row).into()),
        DataType::Binary => Cell::Bytes(column.as_binary::<i32>().value(row)),
        DataType::FixedSizeBinary(_) => Cell::Bytes(column.as_fixed_size_binary().value(row)),
        nested if nested.is_nested() => Cell::Json(Cow::Owned(nested_json(column, row)?)),
        _ => Cell::Exact(text.value(row).try_to_string().map_err(malformed)?.into()),
    })
}

fn json(column: &dyn Array, row: usize) -> Result<Json> {
    let is_bare = column.data_type().is_numeric() || *column.data_type() == DataType::Boolean;
    Ok(match cell(column, &formatter(column)?, row)? {
        Cell::Json(nested) => nested.into_owned(),
        Cell::Bytes(bytes) => hex(bytes).into(),
        Cell::Exact(text) if is_bare && let Ok(bare) = text.parse() => bare,
        Cell::Exact(text) => text.into(),
        _ => Json::Null,
    })
}

fn nested_json(column: &dyn Array, row: usize) -> Result<Json> {
    if let Some(record) = column.as_struct_opt() {
        let members = record.fields().iter().zip(record.columns());
        return members
            .map(|(field, values)| Ok((field.name().clone(), json(values, row)?)))
            .collect();
    }
    if let Some(entries) = column.as_map_opt().map(|map| map.value(row)) {
        let entry = |at| {
            let key = json(entries.column(0), at)?;
            Ok((
                key.as_str().map_or_else(|| key.to_string(), str::to_owned),
                json(entries.column(1), at)?,
            ))
        };
        return (0..entries.len()).map(entry).collect();
    }
    let list = column.as_list_opt::<i32>().ok_or_else(|| unreadable(column.data_type()))?;
    let items = list.value(row);
    (0..items.len()).map(|at| json(&items, at)).collect()
}
