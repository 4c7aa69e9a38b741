//! Keys: bytes that compare as SQL values do. This is a stored format.
//!
//! A key is one part per column. No part is a prefix of another part of the same type, so the
//! start of a key is the key of its first columns. NULL is the single byte [`NULL_FIRST`] or
//! [`NULL_LAST`]; any other part starts with a byte in `0x02..=0xFD`, and has all its bits
//! flipped when the order is descending.
//!
//! | Type | Part |
//! |---|---|
//! | integers, `boolean`, dates, times, enums | `0x80 + n`, or `0x7F - n` if negative, then the `n` significant bytes, big-endian |
//! | `interval` | its length in microseconds, with 30 days to a month, as an integer |
//! | `vector` | as an array of floats |
//! | floats | `0x80`, then the `f64`, big-endian, with the sign bit flipped, or all bits if negative |
//! | `numeric` | zero `0x80`, infinity `0xFC`, NaN `0xFD`; else an exponent and digits, see `write_decimal`; flipped if negative |
//! | texts, `json` | each byte plus 3, then `0x02`; `char` without trailing spaces |
//! | `bytea` | `0x80`, the bytes with `0x00` as `0x00 0xFF`, then `0x00 0x00` |
//! | `uuid` | `0x80`, then its 16 bytes |
//! | arrays | `0x03` and the ascending part of each element, then `0x02` |
//! | records | `0x80`, then the ascending part of each field |
//! | `jsonb` | a byte that ranks its kind; then a scalar's part, or a container's size and members |

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use super::append_prefix;
pub use super::part::Part;
use crate::layout::{Cells, Column, elements};
use crate::value::float_bits;
use crate::{Datum, Interval, Json, Numeric, Rows, Type, numeric};

pub const NULL_FIRST: u8 = 0x00;
pub const NULL_LAST: u8 = 0xFE;

pub(super) const END: u8 = 0x02;
const MORE: u8 = 0x03;
pub(super) const MIDDLE: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Order {
    pub descending: bool,
    pub nulls_first: bool,
}

impl Order {
    pub const ASC: Self = Self { descending: false, nulls_first: false };
    pub const DESC: Self = Self { descending: true, nulls_first: true };
}

/// The key of each row.
pub fn encode(columns: &[(&ArrayRef, &Type, Order)], rows: usize) -> Rows {
    if let [(array, ty, order)] = *columns {
        let column = Column::new(array.as_ref());
        let bytes = column.estimated_bytes(rows);
        return Rows::build(rows, bytes, |row, out| write_part(&column, ty, order, row, out));
    }
    let parts: Vec<_> = columns
        .iter()
        .map(|&(array, ty, order)| (Column::new(array.as_ref()), ty, order))
        .collect();
    let bytes = parts.iter().map(|(column, ..)| column.estimated_bytes(rows)).sum();
    Rows::build(rows, bytes, |row, out| {
        for (column, ty, order) in &parts {
            write_part(column, ty, *order, row, out);
        }
    })
}

#[inline(always)]
fn write_part(column: &Column, ty: &Type, order: Order, row: usize, out: &mut Vec<u8>) {
    if column.is_null(row) {
        return out.push(if order.nulls_first { NULL_FIRST } else { NULL_LAST });
    }
    let start = out.len();
    match &column.cells {
        Cells::Int32(values) => write_integer(values[row].into(), out),
        Cells::Int64(values) => write_integer(values[row], out),
        _ => write_other(column, ty, row, out),
    }
    if order.descending {
        flip(&mut out[start..]);
    }
}

fn write_other(column: &Column, ty: &Type, row: usize, out: &mut Vec<u8>) {
    match (&column.cells, ty) {
        (Cells::Bool(values), _) => write_integer(values.value(row).into(), out),
        (Cells::Int16(values), _) => write_integer(values[row].into(), out),
        (Cells::Float32(values), _) => write_float(values[row].into(), out),
        (Cells::Float64(values), _) => write_float(values[row], out),
        (Cells::Numeric(values), _) => match numeric::small(values.views()[row]) {
            Some((digits, scale)) => write_decimal(itoa::Buffer::new().format(digits), scale, out),
            None => write_numeric(&numeric::get(values, row), out),
        },
        (Cells::Text(values), _) => write_string(values.value(row), ty, out),
        (Cells::Bytes(values), _) => write_binary(values.value(row), ty, out),
        (Cells::Uuid(values), _) => write_binary(values.value(row), ty, out),
        (Cells::Interval(values), _) => write_interval(values[row].into(), out),
        (Cells::List(offsets, items), Type::Array(element)) => {
            for item in elements(offsets, row) {
                out.push(MORE);
                write_part(items, element, Order::ASC, item, out);
            }
            out.push(END);
        }
        (Cells::Record(columns), Type::Record(fields)) => {
            out.push(MIDDLE);
            for (column, field) in columns.iter().zip(fields.iter()) {
                write_part(column, &field.ty, Order::ASC, row, out);
            }
        }
        _ => unreachable!("the column is not of type {ty}"),
    }
}

/// Appends the part of one value, which is NULL or of type `ty`.
#[inline]
pub fn write(datum: Datum, ty: &Type, order: Order, out: &mut Vec<u8>) {
    let start = out.len();
    match datum {
        Datum::Null => return out.push(if order.nulls_first { NULL_FIRST } else { NULL_LAST }),
        Datum::Bool(value) => write_integer(value.into(), out),
        Datum::Int(value) => write_integer(value, out),
        Datum::Float(value) => write_float(value, out),
        Datum::Decimal(digits, scale) => {
            write_decimal(itoa::Buffer::new().format(digits), scale, out)
        }
        Datum::WideNumeric(_) => write_numeric(&datum.to_numeric(), out),
        Datum::Text(text) => write_string(text, ty, out),
        Datum::Bytes(bytes) => write_binary(bytes, ty, out),
        Datum::Interval(value) => write_interval(value, out),
        Datum::List(_) => write_list(datum, ty, out),
    }
    if order.descending {
        flip(&mut out[start..]);
    }
}

fn write_list(list: Datum, ty: &Type, out: &mut Vec<u8>) {
    if let Type::Array(_) = ty {
        for (element, ty) in list.items(ty) {
            out.push(MORE);
            write(element, ty, Order::ASC, out);
        }
        out.push(END);
    } else {
        out.push(MIDDLE);
        list.items(ty).for_each(|(field, ty)| write(field, ty, Order::ASC, out));
    }
}

/// A value of any type that is held as text.
#[inline]
fn write_string(text: &str, ty: &Type, out: &mut Vec<u8>) {
    match ty {
        Type::Char(_) => write_text(text.trim_end_matches(' '), out),
        Type::Jsonb => write_document(text, out),
        _ => write_text(text, out),
    }
}

fn write_document(text: &str, out: &mut Vec<u8>) {
    match Json::parse(text) {
        // PostgreSQL sorts an empty array before the scalars, but only at the top.
        Ok(Json::Array(items)) if items.is_empty() => out.push(END),
        Ok(json) => write_json(&json, out),
        // A document that was assembled beyond the nesting limit still needs a key.
        Err(_) => {
            out.push(0xFD);
            write_text(text, out);
        }
    }
}

/// A value of any type that is held as bytes.
fn write_binary(bytes: &[u8], ty: &Type, out: &mut Vec<u8>) {
    match ty {
        Type::Uuid => {
            out.push(MIDDLE);
            out.extend_from_slice(bytes);
        }
        Type::Vector(_) => {
            for element in crate::vector::elements(bytes) {
                out.push(MORE);
                write_float(element.into(), out);
            }
            out.push(END);
        }
        _ => {
            out.push(MIDDLE);
            for piece in bytes.split_inclusive(|&byte| byte == 0) {
                out.extend_from_slice(piece);
                if piece.ends_with(&[0]) {
                    out.push(0xFF);
                }
            }
            out.extend_from_slice(&[0, 0]);
        }
    }
}

fn write_interval(value: Interval, out: &mut Vec<u8>) {
    let span = value.span();
    let length = 16 - (span ^ (span >> 127)).leading_zeros() as usize / 8;
    out.push((MIDDLE + length as u8) ^ (span >> 127) as u8);
    out.extend_from_slice(&span.to_be_bytes()[16 - length..]);
}

fn flip(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

#[inline(always)]
fn write_integer(value: i64, out: &mut Vec<u8>) {
    let sign = value >> 63;
    let unused = (value ^ sign).leading_zeros() / 8;
    let length = 8 - unused as u8;
    let mut bytes = [(MIDDLE + length) ^ sign as u8; 9];
    bytes[1..].copy_from_slice(&value.wrapping_shl(8 * unused).to_be_bytes());
    append_prefix(out, bytes, 1 + usize::from(length));
}

fn write_float(value: f64, out: &mut Vec<u8>) {
    // Adding zero turns -0 into 0.
    let bits = float_bits(value + 0.0);
    let ordered = if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
    out.push(MIDDLE);
    out.extend_from_slice(&ordered.to_be_bytes());
}

#[inline]
fn write_text(text: &str, out: &mut Vec<u8>) {
    // UTF-8 has no byte above 0xF4.
    out.extend(text.bytes().map(|byte| byte.wrapping_add(3)));
    out.push(END);
}

fn write_numeric(value: &Numeric, out: &mut Vec<u8>) {
    match value.digits() {
        Some(digits) => write_decimal(&digits.to_string(), value.scale(), out),
        None if value.is_nan() => out.push(0xFD),
        None => out.push(if value.is_negative() { !0xFC } else { 0xFC }),
    }
}

/// Writes `0.digits * 10^exponent`. The exponent is the byte `0xBE + exponent` within 60 of zero,
/// and otherwise `0x81` or `0xFB` and an integer part. Each pair of significant digits `p` follows
/// as the byte `2p + 1`, or `2p` for the last.
fn write_decimal(signed_digits: &str, scale: u32, out: &mut Vec<u8>) {
    let digits = signed_digits.trim_start_matches('-').as_bytes();
    let Some(last) = digits.iter().rposition(|&digit| digit != b'0') else {
        return out.push(MIDDLE);
    };
    let start = out.len();
    let exponent = digits.len() as i64 - i64::from(scale);
    out.push((0xBE + exponent.clamp(-61, 61)) as u8);
    if exponent.abs() > 60 {
        write_integer(exponent, out);
    }
    let pair = |pair: &[u8]| (pair[0] - b'0') * 10 + pair.get(1).map_or(0, |digit| digit - b'0');
    out.extend(digits[..=last].chunks(2).map(|digits| 2 * pair(digits) + 1));
    *out.last_mut().expect("a digit was written") -= 1;
    if digits.len() < signed_digits.len() {
        flip(&mut out[start..]);
    }
}

fn write_json(json: &Json, out: &mut Vec<u8>) {
    match json {
        Json::Null => out.push(0x10),
        Json::String(text) => {
            out.push(0x11);
            write_text(text, out);
        }
        Json::Number(number) => {
            out.push(0x12);
            write_numeric(number, out);
        }
        Json::Bool(value) => out.push(0x13 + u8::from(*value)),
        Json::Array(items) => {
            out.push(0x15);
            write_integer(items.len() as i64, out);
            items.iter().for_each(|item| write_json(item, out));
        }
        Json::Object(members) => {
            out.push(0x16);
            write_integer(members.len() as i64, out);
            for (name, value) in members {
                write_text(name, out);
                write_json(value, out);
            }
        }
    }
}
