//! Rows: the exact representation of values, compactly. This is a stored format.
//!
//! A row is one cell per column. A cell is a base-128 varint, 0 for NULL or else the payload's
//! length plus 1, and then the payload. So rows concatenate, and cells are skipped without types.
//!
//! | Type | Payload |
//! |---|---|
//! | integers, `boolean`, dates, times, enums | the shortest two's complement, little-endian; nothing for 0 |
//! | floats | the 4 or 8 bytes, little-endian, with all NaNs alike |
//! | `numeric` | the scale as a byte below `0xFC`, or as `0xFC` and two bytes, then the digits as an integer; `0xFD`, `0xFE` and `0xFF` alone are -infinity, infinity and NaN |
//! | texts, `json`, `jsonb`, `bytea`, `uuid` | the bytes |
//! | `interval` | a cell each for months, days and microseconds |
//! | arrays, records | a cell for each element or field |

mod datums;

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, FixedSizeBinaryArray, GenericByteArray, NullBufferBuilder,
    PrimitiveArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, ByteArrayType, DataType, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, LargeBinaryType, LargeUtf8Type,
};
pub(crate) use datums::take;
pub use datums::{padded_cells, read, read_cell, splice, write};
use num_bigint::BigInt;
use serde::{Deserialize, Serialize};

use super::append_prefix;
use crate::layout::{Cells, Column, elements};
use crate::value::float_bits;
use crate::{
    BytesArray, Datum, Interval, Numeric, NumericBuilder, Rows, Type, Value, list_array, numeric,
    record_array,
};

/// The whole cell of a NULL.
pub const NULL: u8 = 0;

const WIDE_SCALE: u8 = 0xFC;
const NEG_INFINITY: u8 = 0xFD;
const INFINITY: u8 = 0xFE;
const NAN: u8 = 0xFF;

pub fn encode(columns: &[ArrayRef], rows: usize) -> Rows {
    let columns: Vec<_> = columns.iter().map(|array| Column::new(array.as_ref())).collect();
    let bytes = columns.iter().map(|column| column.estimated_bytes(rows)).sum();
    Rows::build(rows, bytes, |row, out| {
        for column in &columns {
            write_cell(column, row, out);
        }
    })
}

/// As [`encode`], with the columns at these positions.
pub fn encode_at(positions: &[usize], columns: &[ArrayRef], rows: usize) -> Rows {
    let columns: Vec<_> = columns.iter().map(|array| Column::new(array.as_ref())).collect();
    let bytes: usize = columns.iter().map(|column| column.estimated_bytes(rows)).sum();
    Rows::build(rows, bytes + rows * positions.last().unwrap_or(&0), |row, out| {
        write_at(positions, out, |at, out| write_cell(&columns[at], row, out));
    })
}

/// Appends a row with cells at these positions, which ascend, and NULLs between them. `write` is
/// given the number of each cell.
#[inline]
pub fn write_at(
    positions: &[usize],
    out: &mut Vec<u8>,
    mut write: impl FnMut(usize, &mut Vec<u8>),
) {
    let mut next = 0;
    for (number, position) in positions.iter().enumerate() {
        out.resize(out.len() + position - next, NULL);
        write(number, out);
        next = position + 1;
    }
}

/// Appends the cell of one value, which is NULL or of type `ty`.
pub fn write_value(value: &Value, ty: &Type, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(NULL),
        Value::Bool(value) => write_integer((*value).into(), out),
        Value::Int(value) => write_integer(*value, out),
        Value::Float(value) => write(Datum::Float(*value), ty, out),
        Value::Text(text) => write_bytes(text.as_bytes(), out),
        Value::Bytes(bytes) => write_bytes(bytes, out),
        Value::Numeric(value) => match value.narrow().map(|(a, scale)| (a.try_into(), scale)) {
            Some((Ok(digits), scale)) if scale < WIDE_SCALE.into() => {
                write_small(digits, scale, out)
            }
            _ => write_numeric(value, out),
        },
        Value::Interval(value) => write_interval(*value, out),
        Value::List(items) => write_nested(out, |out| write_items(items, ty, out)),
    }
}

/// Appends the cells of the elements of an array of type `ty`, or of the fields of a record.
pub(crate) fn write_items(items: &[Value], ty: &Type, out: &mut Vec<u8>) {
    match ty {
        Type::Array(element) => {
            for item in items {
                crate::interrupt::check();
                write_value(item, element, out);
            }
        }
        Type::Record(fields) => {
            for (position, field) in fields.iter().enumerate() {
                write_value(items.get(position).unwrap_or(&Value::Null), &field.ty, out);
            }
        }
        _ => unreachable!("a list is not of type {ty}"),
    }
}

#[inline(always)]
fn write_cell(column: &Column, row: usize, out: &mut Vec<u8>) {
    match &column.cells {
        _ if column.is_null(row) => out.push(NULL),
        Cells::Int32(values) => write_integer(values[row].into(), out),
        Cells::Int64(values) => write_integer(values[row], out),
        Cells::Text(values) => write_bytes(values.value(row).as_bytes(), out),
        Cells::Numeric(values) => match numeric::small(values.views()[row]) {
            Some((digits, scale)) if scale < WIDE_SCALE.into() => write_small(digits, scale, out),
            _ => write_numeric(&numeric::get(values, row), out),
        },
        _ => write_other(column, row, out),
    }
}

#[inline(always)]
fn write_small(digits: i64, scale: u32, out: &mut Vec<u8>) {
    let length = integer_length(digits);
    let mut bytes = [length + 2; 10];
    bytes[1] = scale as u8;
    bytes[2..].copy_from_slice(&digits.to_le_bytes());
    append_prefix(out, bytes, usize::from(length) + 2);
}

fn write_other(column: &Column, row: usize, out: &mut Vec<u8>) {
    match &column.cells {
        Cells::Bool(values) => write_integer(values.value(row).into(), out),
        Cells::Int16(values) => write_integer(values[row].into(), out),
        Cells::Float32(values) => write_single(values[row], out),
        Cells::Float64(values) => write_bytes(&float_bits(values[row]).to_le_bytes(), out),
        Cells::Bytes(values) => write_bytes(values.value(row), out),
        Cells::Uuid(values) => write_bytes(values.value(row), out),
        Cells::Interval(values) => write_interval(values[row].into(), out),
        Cells::List(offsets, items) => {
            write_nested(out, |out| {
                elements(offsets, row).for_each(|item| write_cell(items, item, out))
            });
        }
        Cells::Record(fields) => {
            write_nested(out, |out| fields.iter().for_each(|field| write_cell(field, row, out)))
        }
        Cells::Int32(_) | Cells::Int64(_) | Cells::Text(_) | Cells::Numeric(_) => {
            write_cell(column, row, out)
        }
    }
}

#[inline]
fn write_single(value: f32, out: &mut Vec<u8>) {
    let bits = if value.is_nan() { 0x7fc0 << 16 } else { value.to_bits() };
    write_bytes(&bits.to_le_bytes(), out);
}

fn write_interval(value: Interval, out: &mut Vec<u8>) {
    write_nested(out, |out| {
        write_integer(value.months.into(), out);
        write_integer(value.days.into(), out);
        write_integer(value.micros, out);
    });
}

#[inline(always)]
fn integer_length(value: i64) -> u8 {
    let bits = 65 - (value ^ (value >> 63)).leading_zeros();
    if value == 0 { 0 } else { bits.div_ceil(8) as u8 }
}

#[inline(always)]
fn write_integer(value: i64, out: &mut Vec<u8>) {
    let length = integer_length(value);
    let mut bytes = [length + 1; 9];
    bytes[1..].copy_from_slice(&value.to_le_bytes());
    append_prefix(out, bytes, usize::from(length) + 1);
}

#[inline(always)]
fn write_header(length: usize, out: &mut Vec<u8>) {
    let mut header = length + 1;
    while header >= 0x80 {
        out.push(header as u8 | 0x80);
        header >>= 7;
    }
    out.push(header as u8);
}

#[inline(always)]
fn write_bytes(payload: &[u8], out: &mut Vec<u8>) {
    write_header(payload.len(), out);
    out.extend_from_slice(payload);
}

/// Writes a cell whose length is known only once its payload is written.
fn write_nested(out: &mut Vec<u8>, payload: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    payload(out);
    let end = out.len();
    write_header(end - start, out);
    let header = out.len() - end;
    out[start..].rotate_right(header);
}

fn write_numeric(value: &Numeric, out: &mut Vec<u8>) {
    write_nested(out, |out| write_numeric_payload(value, out));
}

pub(crate) fn write_numeric_payload(value: &Numeric, out: &mut Vec<u8>) {
    match value.digits() {
        Some(digits) => {
            match u8::try_from(value.scale()) {
                Ok(scale) if scale < WIDE_SCALE => out.push(scale),
                _ => out.extend([WIDE_SCALE, value.scale() as u8, (value.scale() >> 8) as u8]),
            }
            if !value.is_zero() {
                out.extend(digits.to_signed_bytes_le());
            }
        }
        None if value.is_nan() => out.push(NAN),
        None => out.push(if value.is_negative() { NEG_INFINITY } else { INFINITY }),
    }
}

/// Takes the next cell off `row` and returns its payload. Cells past the end are NULL.
#[inline(always)]
fn next<'a>(row: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut byte = *row.split_off_first()?;
    let (mut header, mut shift) = (usize::from(byte & 0x7f), 7);
    while byte >= 0x80 {
        byte = *row.split_off_first()?;
        header |= usize::from(byte & 0x7f) << shift;
        shift += 7;
    }
    let (payload, rest) = row.split_at(header.checked_sub(1)?);
    *row = rest;
    Some(payload)
}

#[inline(always)]
fn skip(row: &mut &[u8], cells: usize) {
    let mut at = 0;
    for _ in 0..cells {
        match row.get(at) {
            Some(&header @ ..0x80) => at += usize::from(header.max(1)),
            Some(_) => {
                (*row, at) = (&row[at..], 0);
                next(row);
            }
            None => break,
        }
    }
    *row = &row[at..];
}

/// The cells of a row, each with its header.
#[inline]
pub fn cells(mut row: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || take_cell(&mut row))
}

#[inline]
fn take_cell<'a>(row: &mut &'a [u8]) -> Option<&'a [u8]> {
    let before = *row;
    next(row);
    (!before.is_empty()).then(|| &before[..before.len() - row.len()])
}

/// A cell to read from rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub position: usize,
    pub ty: Type,
    /// What it is in a row that ends before it.
    pub missing: Value,
}

impl Cell {
    const WHOLE_ROW: usize = usize::MAX;

    pub fn new(position: usize, ty: Type) -> Cell {
        Cell { position, ty, missing: Value::Null }
    }

    /// A row's first cells.
    pub fn leading(types: impl IntoIterator<Item = Type>) -> Vec<Cell> {
        types.into_iter().enumerate().map(|(position, ty)| Cell::new(position, ty)).collect()
    }

    /// The bytes of the row itself, as a `bytea`. It comes after all other cells.
    pub fn whole_row() -> Cell {
        Cell::new(Cell::WHOLE_ROW, Type::Bytea)
    }

    #[inline]
    pub fn is_whole_row(&self) -> bool {
        self.position == Cell::WHOLE_ROW
    }

    /// The cell, with its header, of what is missing.
    pub fn missing_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        write_value(&self.missing, &self.ty, &mut bytes);
        bytes
    }
}

/// One column for each of `cells`, whose positions ascend.
pub fn decode(rows: &[&[u8]], cells: &[Cell]) -> Vec<ArrayRef> {
    if cells.is_empty() {
        return Vec::new();
    }
    let mut cursors = rows.to_vec();
    let mut position = 0;
    let mut columns: Vec<ArrayRef> = Vec::with_capacity(cells.len());
    for cell in cells {
        if cell.is_whole_row() {
            columns.push(Arc::new(BytesArray::from_iter_values(rows)));
            continue;
        }
        if cell.position + 1 == position {
            columns.push(columns[columns.len() - 1].clone());
            continue;
        }
        assert!(cell.position >= position, "cell positions must ascend");
        if position < cell.position {
            cursors.iter_mut().for_each(|cursor| skip(cursor, cell.position - position));
        }
        columns.push(match cell.missing {
            Value::Null => read_column(&mut cursors, &cell.ty),
            _ => {
                let missing = cell.missing_bytes();
                let taken = cursors.iter_mut().map(|cursor| take_cell(cursor).unwrap_or(&missing));
                read_column(&mut taken.collect::<Vec<_>>(), &cell.ty)
            }
        });
        position = cell.position + 1;
    }
    columns
}

/// The row without those of its last cells that are what `missing` has for their positions. This is
/// the one spelling of a table's row, whichever columns were added since it was written.
pub fn trimmed<'a>(row: &'a [u8], missing: &[Vec<u8>]) -> &'a [u8] {
    if missing.last().is_none_or(|last| !row.ends_with(last)) {
        return row;
    }
    let (mut end, mut kept) = (0, 0);
    for (cell, missing) in cells(row).zip(missing) {
        end += cell.len();
        if cell != missing.as_slice() {
            kept = end;
        }
    }
    &row[..kept]
}

/// Takes one cell off every cursor.
fn read_column(cursors: &mut [&[u8]], ty: &Type) -> ArrayRef {
    match ty {
        Type::Array(element) => {
            let mut items = Vec::new();
            let (lengths, nulls) =
                read_each(cursors, |payload| cells(payload).map(|cell| items.push(cell)).count());
            list_array(OffsetBuffer::from_lengths(lengths), read_column(&mut items, element), nulls)
        }
        Type::Record(fields) => {
            let (mut records, nulls) = read_each(cursors, |payload| payload);
            let columns = fields.iter().map(|field| read_column(&mut records, &field.ty)).collect();
            record_array(columns, cursors.len(), nulls)
        }
        _ => match ty.arrow() {
            DataType::Boolean => {
                let (values, nulls) = read_each(cursors, |payload| !payload.is_empty());
                Arc::new(BooleanArray::new(values.into(), nulls))
            }
            DataType::Int16 => {
                read_primitives::<Int16Type>(cursors, |payload| integer(payload) as i16)
            }
            DataType::Int32 => {
                read_primitives::<Int32Type>(cursors, |payload| integer(payload) as i32)
            }
            DataType::Int64 => read_primitives::<Int64Type>(cursors, integer),
            DataType::Float32 => {
                read_primitives::<Float32Type>(cursors, |payload| float(payload) as f32)
            }
            DataType::Float64 => read_primitives::<Float64Type>(cursors, float),
            DataType::BinaryView => read_numerics(cursors),
            DataType::LargeUtf8 => read_strings::<LargeUtf8Type>(cursors),
            DataType::LargeBinary => read_strings::<LargeBinaryType>(cursors),
            DataType::FixedSizeBinary(size) => {
                let uuids = FixedSizeBinaryArray::try_from_sparse_iter_with_size(
                    cursors.iter_mut().map(next),
                    size,
                );
                Arc::new(uuids.expect("a UUID has 16 bytes"))
            }
            _ => read_primitives::<IntervalMonthDayNanoType>(cursors, |payload| {
                interval(payload).to_arrow()
            }),
        },
    }
}

#[inline(always)]
fn read_each<'a, T: Default>(
    cursors: &mut [&'a [u8]],
    mut convert: impl FnMut(&'a [u8]) -> T,
) -> (Vec<T>, Option<NullBuffer>) {
    let mut nulls = NullBufferBuilder::new_with_len(cursors.len());
    let values = cursors.iter_mut().enumerate().map(|(row, cursor)| match next(cursor) {
        Some(payload) => convert(payload),
        None => {
            nulls.set_bit(row, false);
            T::default()
        }
    });
    (values.collect(), nulls.finish())
}

fn read_primitives<T: ArrowPrimitiveType>(
    cursors: &mut [&[u8]],
    convert: impl Fn(&[u8]) -> T::Native,
) -> ArrayRef {
    let (values, nulls) = read_each(cursors, convert);
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls))
}

fn read_strings<T: ByteArrayType<Offset = i64>>(cursors: &mut [&[u8]]) -> ArrayRef {
    let (payloads, nulls) = read_each(cursors, |payload| payload);
    let offsets = OffsetBuffer::from_lengths(payloads.iter().map(|payload| payload.len()));
    let mut bytes = Vec::with_capacity(offsets[payloads.len()] as usize);
    for payload in payloads {
        // Flags are common, and a call to copy one byte costs several times the copy.
        match payload {
            [byte] => bytes.push(*byte),
            _ => bytes.extend_from_slice(payload),
        }
    }
    Arc::new(GenericByteArray::<T>::new(offsets, bytes.into(), nulls))
}

fn read_numerics(cursors: &mut [&[u8]]) -> ArrayRef {
    let mut is_small = true;
    let views = cursors.iter().map(|cursor| match next(&mut { *cursor }) {
        Some([scale, digits @ ..]) if *scale < WIDE_SCALE && digits.len() <= 8 => {
            numeric::small_view(integer(digits), u32::from(*scale))
        }
        _ => {
            is_small = false;
            0
        }
    });
    let views = views.collect();
    if is_small {
        cursors.iter_mut().for_each(|cursor| skip(cursor, 1));
        return Arc::new(numeric::from_small_views(views, None));
    }
    let mut builder = NumericBuilder::with_capacity(cursors.len());
    for cursor in cursors {
        match next(cursor) {
            Some([scale, digits @ ..]) if *scale < WIDE_SCALE && digits.len() <= 8 => {
                builder.append_small(integer(digits), u32::from(*scale));
            }
            None | Some([]) => builder.append_null(),
            Some(payload) => builder.append(&read_numeric(payload)),
        }
    }
    Arc::new(builder.finish())
}

pub(crate) fn read_numeric(payload: &[u8]) -> Numeric {
    let large = |digits, scale| Numeric::from_big(BigInt::from_signed_bytes_le(digits), scale);
    match payload {
        [] | [NAN] => Numeric::NAN,
        [INFINITY] => Numeric::INFINITY,
        [NEG_INFINITY] => Numeric::NEG_INFINITY,
        [WIDE_SCALE, low, high, digits @ ..] => {
            large(digits, u16::from_le_bytes([*low, *high]).into())
        }
        [scale, digits @ ..] => large(digits, u32::from(*scale)),
    }
}

#[inline]
fn interval(mut payload: &[u8]) -> Interval {
    let mut field = || next(&mut payload).map_or(0, integer);
    Interval { months: field() as i32, days: field() as i32, micros: field() }
}

#[inline(always)]
fn integer(payload: &[u8]) -> i64 {
    match *payload {
        [] => 0,
        [a] => (a as i8).into(),
        [a, b] => i16::from_le_bytes([a, b]).into(),
        [a, b, c] => (i32::from_le_bytes([0, a, b, c]) >> 8).into(),
        // Longer ones are two overlapping words.
        [a, b, c, d, ..] => {
            let high = i32::from_le_bytes(*payload.last_chunk().expect("four bytes"));
            i64::from(high) << (8 * (payload.len() - 4))
                | i64::from(u32::from_le_bytes([a, b, c, d]))
        }
    }
}

#[inline]
fn float(payload: &[u8]) -> f64 {
    match *payload {
        [a, b, c, d] => f32::from_le_bytes([a, b, c, d]).into(),
        _ => f64::from_le_bytes(payload.try_into().expect("a float has 4 or 8 bytes")),
    }
}
