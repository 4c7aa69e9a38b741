//! The `bytea` counterparts of the text functions, and access to single bytes and bits.

use freshet_types::{Error, Result, SqlState, Value};
use memchr::memmem;

use super::edit::overlaid;
use super::part::{length_may_be_negative, window};
use super::within_limit;
use crate::functions::invalid_parameter;
use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    let mut measure = |declaration: &str, function: fn(Row) -> usize| {
        table.rows(declaration, move |row| Ok(Value::Int(function(row) as i64))).infallible();
    };
    measure("length(bytea) -> int4", |row| row.bytes(0).len());
    measure("octet_length(bytea) -> int4", |row| row.bytes(0).len());
    measure("bit_length(bytea) -> int4", |row| (row.bytes(0).len() * 8).min(i32::MAX as usize));
    measure("bit_count(bytea) -> int8", |row| {
        row.bytes(0).iter().map(|byte| byte.count_ones() as usize).sum()
    });
    measure("position(bytea, bytea) -> int4", |row| {
        memmem::find(row.bytes(0), row.bytes(1)).map_or(0, |at| at + 1)
    });

    table.rows("||(bytea, bytea) -> bytea", |row| joined(&[row.bytes(0), row.bytes(1)]));
    for name in ["substring", "substr"] {
        table.rows(&format!("{name}(bytea, int4) -> bytea"), substring).infallible();
        table
            .rows(&format!("{name}(bytea, int4, int4) -> bytea"), substring)
            .fails_if(length_may_be_negative);
    }
    table.rows("overlay(bytea, bytea, int4) -> bytea", overlay);
    table.rows("overlay(bytea, bytea, int4, int4) -> bytea", overlay);
    for (name, start, end) in
        [("btrim", true, true), ("ltrim", true, false), ("rtrim", false, true)]
    {
        table
            .rows(&format!("{name}(bytea, bytea) -> bytea"), move |row| Ok(trim(row, start, end)))
            .infallible();
    }

    table.rows("get_byte(bytea, int4) -> int4", |row| {
        Ok(Value::Int(row.bytes(0)[index(row, 1)?].into()))
    });
    table.rows("get_bit(bytea, int8) -> int4", |row| {
        index(row, 8).map(|bit| Value::Int((row.bytes(0)[bit / 8] >> (bit % 8) & 1).into()))
    });
    table.rows("set_byte(bytea, int4, int4) -> bytea", |row| {
        let mut bytes = row.bytes(0).to_vec();
        bytes[index(row, 1)?] = row.int(2) as u8;
        Ok(Value::Bytes(bytes))
    });
    table.rows("set_bit(bytea, int8, int4) -> bytea", |row| {
        let (mut bytes, bit) = (row.bytes(0).to_vec(), index(row, 8)?);
        match row.int(2) {
            0 => bytes[bit / 8] &= !(1 << (bit % 8)),
            1 => bytes[bit / 8] |= 1 << (bit % 8),
            _ => return Err(invalid_parameter("new bit must be 0 or 1")),
        }
        Ok(Value::Bytes(bytes))
    });
}

fn joined(parts: &[&[u8]]) -> Result<Value> {
    within_limit(parts.iter().map(|part| part.len()).sum())?;
    Ok(Value::Bytes(parts.concat()))
}

fn substring(row: Row) -> Result<Value> {
    let (skipped, taken) = window(row.int(1), row.optional(2, Row::int))?;
    Ok(Value::Bytes(row.bytes(0).iter().skip(skipped).take(taken).copied().collect()))
}

fn overlay(row: Row) -> Result<Value> {
    let (bytes, new) = (row.bytes(0), row.bytes(1));
    let (kept, resumed) =
        overlaid(row.int(2), row.optional(3, Row::int).unwrap_or(new.len() as i64))?;
    joined(&[&bytes[..kept.min(bytes.len())], new, &bytes[resumed.min(bytes.len())..]])
}

fn trim(row: Row, start: bool, end: bool) -> Value {
    let (mut bytes, set) = (row.bytes(0), row.bytes(1));
    while let [first, rest @ ..] = bytes
        && start
        && set.contains(first)
    {
        freshet_types::interrupt::check();
        bytes = rest;
    }
    while let [rest @ .., last] = bytes
        && end
        && set.contains(last)
    {
        freshet_types::interrupt::check();
        bytes = rest;
    }
    Value::Bytes(bytes.to_vec())
}

/// The second argument, checked as an index from 0 into units of which a byte has so many.
fn index(row: Row, per_byte: i64) -> Result<usize> {
    let (index, last) = (row.int(1), row.bytes(0).len() as i64 * per_byte - 1);
    if (0..=last).contains(&index) {
        return Ok(index as usize);
    }
    Err(Error::new(
        SqlState::ARRAY_SUBSCRIPT_ERROR,
        format!("index {index} out of valid range, 0..{last}"),
    ))
}
