//! The two halves of `approx_count_distinct`, around a `count(DISTINCT ...)` of a sketch's cells.
//!
//! A value falls in one of 4,096 rows, and in column `n` with the chance `2^-(n + 1)`. The number of
//! occupied cells grows with the logarithm of the number of values, and says how many there are to
//! about 1%. Cells are counted as any values are, so deletes are exact, as in no plain HyperLogLog.

use std::sync::Arc;

use arrow::array::Int32Array;
use freshet_types::Value;

use crate::evaluate::compare::keys;
use crate::table::Table;

const ROW_BITS: u32 = 12;
const ROWS: f64 = (1 << ROW_BITS) as f64;
const COLUMNS: u32 = u64::BITS - ROW_BITS;

pub(super) fn register(table: &mut Table) {
    let cells = table.batch("freshet_sketch_cell(any) -> int4", |call| {
        let keys = keys(&call.array(0), call.argument_type(0));
        let cells = keys.iter().map(|key| {
            let hash = xxhash_rust::xxh3::xxh3_64(key);
            (hash.trailing_zeros().min(COLUMNS - 1) << ROW_BITS | (hash >> COLUMNS) as u32) as i32
        });
        Ok(Arc::new(Int32Array::new(cells.collect(), call.nulls())))
    });
    cells.infallible();
    table
        .rows("freshet_sketch_estimate(int8) -> int8", |row| Ok(Value::Int(estimate(row.int(0)))))
        .infallible();
}

/// The number of values that is expected to occupy this many cells, by Newton's method.
fn estimate(occupied: i64) -> i64 {
    let mut values = occupied as f64;
    for _ in 0..200 {
        let (mut expected, mut slope, mut chance) = (0.0, 0.0, 1.0 / ROWS);
        for _ in 0..COLUMNS {
            chance /= 2.0;
            let empty = decay(chance * values);
            expected += ROWS * (1.0 - empty);
            slope += ROWS * chance * empty;
        }
        let step = (occupied as f64 - expected) / slope;
        values += step;
        if step.abs() <= values * 1e-6 {
            break;
        }
    }
    values.round() as i64
}

/// `e^-x`, in basic arithmetic, which rounds alike on every machine.
fn decay(x: f64) -> f64 {
    let small = x.min(64.0) / 256.0;
    let series = (1..=8).rev().fold(1.0, |sum, term| 1.0 - small / f64::from(term) * sum);
    (0..8).fold(series, |power, _| power * power)
}
