//! Random numbers and identifiers.

use std::f64::consts::TAU;

use freshet_types::{Numeric, Result, Value};
use num_bigint::{BigInt, Sign};

use crate::functions::invalid_parameter;
use crate::table::{Row, Table};

const REVERSED_BOUNDS: &str = "lower bound must be less than or equal to upper bound";

pub(super) fn register(table: &mut Table) {
    table.rows("random() -> float8", |_| Ok(Value::Float(rand::random()))).volatile().infallible();
    table.rows("random(int4, int4) -> int4", integer).volatile();
    table.rows("random(int8, int8) -> int8", integer).volatile();
    table.rows("random(numeric, numeric) -> numeric", numeric).volatile();
    for parameters in ["", "float8", "float8, float8"] {
        table
            .rows(&format!("random_normal({parameters}) -> float8"), normal)
            .volatile()
            .infallible();
    }
    table.rows("gen_random_uuid() -> uuid", uuid).volatile().infallible();
}

fn integer(row: Row) -> Result<Value> {
    match row.int(0)..=row.int(1) {
        range if range.is_empty() => Err(invalid_parameter(REVERSED_BOUNDS)),
        range => Ok(Value::Int(rand::random_range(range))),
    }
}

/// Uniform over the numbers that have the larger of the bounds' scales.
fn numeric(row: Row) -> Result<Value> {
    let (low, high) = (row.numeric(0), row.numeric(1));
    for (bound, name) in [(&low, "lower"), (&high, "upper")] {
        if !bound.is_finite() {
            let what = if bound.is_nan() { "NaN" } else { "infinity" };
            return Err(invalid_parameter(format!("{name} bound cannot be {what}")));
        }
    }
    let width = high.sub(&low)?;
    let steps = width
        .digits()
        .filter(|_| !width.is_negative())
        .ok_or_else(|| invalid_parameter(REVERSED_BOUNDS))?;
    // With sixteen bytes to spare, the remainder's bias is too small to observe.
    let noise: Vec<u8> = (0..steps.bits() / 8 + 16).map(|_| rand::random()).collect();
    let step = BigInt::from_bytes_le(Sign::Plus, &noise) % (steps + 1);
    low.add(&Numeric::from_big(step, width.scale())).map(Value::Numeric)
}

/// By the Box-Muller transform.
fn normal(row: Row) -> Result<Value> {
    let (radius, angle) = (1.0 - rand::random::<f64>(), TAU * rand::random::<f64>());
    let standard = (-2.0 * radius.ln()).sqrt() * angle.cos();
    let (mean, deviation) = (row.optional(0, Row::float), row.optional(1, Row::float));
    Ok(Value::Float(mean.unwrap_or(0.0) + deviation.unwrap_or(1.0) * standard))
}

/// A UUID of version 4.
fn uuid(_: Row) -> Result<Value> {
    let mut bytes = rand::random::<u128>().to_le_bytes();
    bytes[6] = bytes[6] & 0x0F | 0x40;
    bytes[8] = bytes[8] & 0x3F | 0x80;
    Ok(Value::Bytes(bytes.to_vec()))
}
