//! `width_bucket`: the bar of a histogram in which a value falls, counted from 1.

use freshet_types::{Error, Numeric, Result, SqlState, Type, Value};

use crate::evaluate::compare::value_keys;
use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    table.rows("width_bucket(float8, float8, float8, int4) -> int4", of_floats);
    table.rows("width_bucket(numeric, numeric, numeric, int4) -> int4", of_numerics);
    table.rows("width_bucket(anycompatible, anycompatiblearray) -> int4", |row| {
        let thresholds = row.list(1);
        if thresholds.contains(&Value::Null) {
            let message = "thresholds array must not contain NULLs";
            return Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message));
        }
        let (value, thresholds) =
            (value_keys(&[row.value(0)], row.ty(0)), value_keys(&thresholds, row.ty(0)));
        let thresholds: Vec<_> = thresholds.iter().collect();
        Ok(Value::Int(thresholds.partition_point(|threshold| *threshold <= value.get(0)) as i64))
    });
}

fn of_floats(row: Row) -> Result<Value> {
    let ([value, low, high], count) = ([0, 1, 2].map(|at| row.float(at)), row.int(3));
    let any_nan = value.is_nan() || low.is_nan() || high.is_nan();
    check(count, any_nan, low.is_finite() && high.is_finite(), low == high)?;
    let [value, low, high] = if low < high { [value, low, high] } else { [-value, -low, -high] };
    if value < low || value >= high {
        return outside(value < low, count);
    }
    // Halving first keeps the width of the widest ranges finite.
    let unit = if (high - low).is_infinite() { 2.0 } else { 1.0 };
    let share = (value / unit - low / unit) / (high / unit - low / unit);
    Ok(Value::Int(((count as f64 * share) as i64).min(count - 1) + 1))
}

fn of_numerics(row: Row) -> Result<Value> {
    let (numbers, count) = ([0, 1, 2].map(|at| row.numeric(at)), row.int(3));
    let direction = numbers[1].compare(&numbers[2]);
    let any_nan = numbers.iter().any(Numeric::is_nan);
    check(count, any_nan, numbers[1..].iter().all(Numeric::is_finite), direction.is_eq())?;
    let [value, low, high] =
        if direction.is_lt() { numbers } else { numbers.map(|number| number.neg()) };
    let below = value.compare(&low).is_lt();
    if below || value.compare(&high).is_ge() {
        return outside(below, count);
    }
    let before = value.sub(&low)?.mul(&count.into())?.div_trunc(&high.sub(&low)?)?;
    Ok(Value::Int(before.to_i64().expect("it is less than the count") + 1))
}

fn outside(below: bool, count: i64) -> Result<Value> {
    match below {
        true => Ok(Value::Int(0)),
        false if count < i32::MAX.into() => Ok(Value::Int(count + 1)),
        false => Err(Error::out_of_range(Type::Int4)),
    }
}

fn check(count: i64, any_nan: bool, finite_bounds: bool, equal_bounds: bool) -> Result<()> {
    let faults = [
        (count <= 0, "count must be greater than zero"),
        (any_nan, "operand, lower bound, and upper bound cannot be NaN"),
        (!finite_bounds, "lower and upper bounds must be finite"),
        (equal_bounds, "lower bound cannot equal upper bound"),
    ];
    match faults.into_iter().find(|(is_present, _)| *is_present) {
        Some((_, message)) => {
            Err(Error::new(SqlState::INVALID_ARGUMENT_FOR_WIDTH_BUCKET_FUNCTION, message))
        }
        None => Ok(()),
    }
}
