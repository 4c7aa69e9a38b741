//! One encoded row at a time: reading its cells as [`Datum`]s, and writing and replacing cells.

use super::{
    Cell, NULL, WIDE_SCALE, float, integer, interval, next, skip, take_cell, trimmed, write_bytes,
    write_integer, write_interval, write_numeric, write_single, write_small,
};
use crate::value::float_bits;
use crate::{Arena, Datum, Type};

/// A value for each of `cells`, whose positions ascend.
pub fn read<'a>(row: &'a [u8], cells: &'a [Cell], arena: &'a Arena) -> &'a [Datum<'a>] {
    let datums = arena.repeat(Datum::Null, cells.len());
    let (mut rest, mut position) = (row, 0);
    for (at, cell) in cells.iter().enumerate() {
        if cell.position != position {
            if cell.is_whole_row() {
                datums[at] = Datum::Bytes(row);
                continue;
            }
            if cell.position < position {
                assert!(cell.position + 1 == position, "cell positions must ascend");
                datums[at] = datums[at - 1];
                continue;
            }
            skip(&mut rest, cell.position - position);
        }
        position = cell.position + 1;
        datums[at] = if rest.is_empty() { missing(cell, arena) } else { take(&mut rest, &cell.ty) };
    }
    datums
}

#[inline(never)]
fn missing<'a>(cell: &'a Cell, arena: &'a Arena) -> Datum<'a> {
    Datum::from_value(&cell.missing, &cell.ty, arena)
}

/// The value of the cell that `bytes` begin with.
#[inline]
pub fn read_cell<'a>(mut bytes: &'a [u8], ty: &Type) -> Datum<'a> {
    take(&mut bytes, ty)
}

/// Takes the next cell off `row`. Cells past the end are NULL.
#[inline(always)]
pub(crate) fn take<'a>(row: &mut &'a [u8], ty: &Type) -> Datum<'a> {
    let Some(payload) = next(row) else { return Datum::Null };
    match ty {
        Type::Bool => Datum::Bool(!payload.is_empty()),
        Type::Int2
        | Type::Int4
        | Type::Int8
        | Type::Oid
        | Type::Date
        | Type::Time(_)
        | Type::Timestamp(_)
        | Type::TimestampTz(_)
        | Type::Enum(_) => Datum::Int(integer(payload)),
        Type::Float4 | Type::Float8 => Datum::Float(float(payload)),
        Type::Numeric(_) => match payload {
            [scale, digits @ ..] if *scale < WIDE_SCALE && digits.len() <= 8 => {
                Datum::Decimal(integer(digits), u32::from(*scale))
            }
            _ => Datum::WideNumeric(payload),
        },
        Type::Text
        | Type::Varchar(_)
        | Type::Char(_)
        | Type::Name
        | Type::System(_)
        | Type::Unknown
        | Type::Json
        | Type::Jsonb => Datum::Text(str::from_utf8(payload).expect("stored text is UTF-8")),
        Type::Bytea | Type::Uuid | Type::Vector(_) => Datum::Bytes(payload),
        Type::Interval => Datum::Interval(interval(payload)),
        Type::Array(_) | Type::Record(_) => Datum::List(payload),
    }
}

/// Appends the cell of a value that is NULL or of type `ty`.
#[inline(always)]
pub fn write(datum: Datum, ty: &Type, out: &mut Vec<u8>) {
    match datum {
        Datum::Int(value) => write_integer(value, out),
        _ => write_other(datum, ty, out),
    }
}

fn write_other(datum: Datum, ty: &Type, out: &mut Vec<u8>) {
    match datum {
        Datum::Null => out.push(NULL),
        Datum::Bool(value) => write_integer(value.into(), out),
        Datum::Int(value) => write_integer(value, out),
        Datum::Float(value) if matches!(ty, Type::Float4) => write_single(value as f32, out),
        Datum::Float(value) => write_bytes(&float_bits(value).to_le_bytes(), out),
        Datum::Decimal(digits, scale) if scale < WIDE_SCALE.into() => {
            write_small(digits, scale, out)
        }
        Datum::Decimal(..) => write_numeric(&datum.to_numeric(), out),
        Datum::Text(text) => write_bytes(text.as_bytes(), out),
        Datum::Bytes(payload) | Datum::WideNumeric(payload) | Datum::List(payload) => {
            write_bytes(payload, out)
        }
        Datum::Interval(value) => write_interval(value, out),
    }
}

/// A cell, with its header, for each column of a table. `missing` has each column's
/// [`Cell::missing_bytes`], which stand in where the row ends early.
#[inline]
pub fn padded_cells<'a>(
    mut row: &'a [u8],
    missing: &'a [Vec<u8>],
) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
    missing.iter().map(move |missing| take_cell(&mut row).unwrap_or(missing))
}

/// Appends a table's row with new values at some positions, which ascend. The result is
/// [`trimmed`], so it is what encoding all the new row's values would give.
pub fn splice<'a>(
    row: &[u8],
    missing: &[Vec<u8>],
    assigned: impl IntoIterator<Item = (usize, Datum<'a>, &'a Type)>,
    out: &mut Vec<u8>,
) {
    let (start, mut assigned) = (out.len(), assigned.into_iter().peekable());
    out.reserve(row.len() + 32);
    for (position, cell) in padded_cells(row, missing).enumerate() {
        match assigned.next_if(|(at, ..)| *at == position) {
            Some((_, datum, ty)) => write(datum, ty, out),
            None => out.extend_from_slice(cell),
        }
    }
    assert!(assigned.next().is_none(), "assigned positions ascend, and are the table's");
    out.truncate(start + trimmed(&out[start..], missing).len());
}
