//! `generate_series`: from a start, by a step, for as long as the end is not passed.

use std::cmp::Ordering;
use std::iter::successors;

use freshet_types::{Numeric, Result, TimeZone, Value, datetime};

use super::invalid_parameter;
use crate::table::{Row, Set, Table};

pub(super) fn register(table: &mut Table) {
    for (t, kernel) in
        [("int4", integers as fn(Row) -> _), ("int8", integers), ("numeric", numerics)]
    {
        table.set(&format!("generate_series({t}, {t}) -> {t}"), kernel);
        table.set(&format!("generate_series({t}, {t}, {t}) -> {t}"), kernel);
    }
    table.set("generate_series(timestamp, timestamp, interval) -> timestamp", |row| {
        times(row, None)
    });
    let zoned = |row: Row| times(row, Some(row.zone().clone()));
    table.set("generate_series(timestamptz, timestamptz, interval) -> timestamptz", zoned).zoned();
    table.set("generate_series(timestamptz, timestamptz, interval, text) -> timestamptz", |row| {
        times(row, Some(TimeZone::lookup(row.text(3))?))
    });
}

/// How a value that has passed the end compares with it, given how the step compares with zero.
fn past_end(step: Ordering) -> Result<Ordering> {
    if step.is_eq() { Err(invalid_parameter("step size cannot equal zero")) } else { Ok(step) }
}

fn integers(row: Row) -> Result<Set> {
    let (end, step) = (row.int(1), row.optional(2, Row::int).unwrap_or(1));
    let past = past_end(step.cmp(&0))?;
    let values = successors(Some(row.int(0)), move |value| value.checked_add(step));
    Ok(Box::new(
        values.take_while(move |value| value.cmp(&end) != past).map(|value| Ok(Value::Int(value))),
    ))
}

fn numerics(row: Row) -> Result<Set> {
    let (start, end, step) =
        (row.numeric(0), row.numeric(1), row.optional(2, Row::numeric).unwrap_or(Numeric::ONE));
    for (value, name) in [(&start, "start value"), (&end, "stop value"), (&step, "step size")] {
        if !value.is_finite() {
            let what = if value.is_nan() { "NaN" } else { "infinity" };
            return Err(invalid_parameter(format!("{name} cannot be {what}")));
        }
    }
    let past = past_end(step.compare(&Numeric::ZERO))?;
    Ok(series(
        start,
        move |value| value.add(&step),
        move |value| value.compare(&end) != past,
        Value::Numeric,
    ))
}

fn times(row: Row, zone: Option<TimeZone>) -> Result<Set> {
    let (end, step) = (row.int(1), row.interval(2));
    let past = past_end(step.span().cmp(&0))?;
    if !step.is_finite() {
        return Err(invalid_parameter("step size cannot be infinite"));
    }
    let next = move |time: &i64| match datetime::add_interval(*time, step, zone.as_ref())? {
        // As from infinity, or by a month less thirty days. PostgreSQL would never finish.
        next if next == *time => Err(invalid_parameter("step size does not advance the series")),
        next => Ok(next),
    };
    Ok(series(row.int(0), next, move |time| time.cmp(&end) != past, Value::Int))
}

fn series<T: Send + 'static>(
    start: T,
    next: impl Fn(&T) -> Result<T> + Send + 'static,
    is_within: impl Fn(&T) -> bool + Send + 'static,
    value: fn(T) -> Value,
) -> Set {
    let items = successors(Some(Ok(start)), move |item| item.as_ref().ok().map(&next));
    let within = items.take_while(move |item| item.as_ref().map_or(true, &is_within));
    Box::new(within.map(move |item| item.map(value)))
}
