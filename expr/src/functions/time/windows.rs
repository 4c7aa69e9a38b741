//! What `TUMBLE`, `HOP` and `SESSION` are bound to. Lengths are microseconds, and windows are
//! aligned with 1970-01-01 UTC. An infinite time is its own window.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use freshet_types::{Value, datetime};

use crate::table::{Call, Table};

pub(super) fn register(table: &mut Table) {
    for ty in ["timestamp", "timestamptz"] {
        let declare = |name: &str| format!("freshet_{name}({ty}, int8) -> {ty}");
        let mut add = |name: &str, change: fn(i64, i64) -> i64| {
            table
                .batch(&declare(name), move |call| Ok(each(call, change)))
                .for_row(move |row| Ok(Value::Int(change(row.int(0), row.int(1)))))
                .infallible();
        };
        add("floor_time", floor);
        add("shift_time", shift_time);
        // It only marks the end of a right row's span in an `ASOF JOIN`, so that planning can tell one.
        table
            .batch(&format!("freshet_next_time({ty}) -> {ty}"), |call| Ok(call.array(0)))
            .for_row(|row| Ok(row.value(0)))
            .infallible();
        table.set(&format!("freshet_hop({ty}, int8, int8) -> {ty}"), |row| {
            let (time, slide, size) = (row.int(0), row.int(1), row.int(2));
            let earlier =
                move |start: &i64| Some(shift_time(*start, -slide)).filter(|next| next < start);
            let starts = std::iter::successors(Some(floor(time, slide)), earlier);
            let holding = starts.take_while(move |start| time.saturating_sub(*start) < size);
            Ok(Box::new(holding.map(|start| Ok(Value::Int(start)))))
        });
    }
}

/// The length is always a literal.
fn each(call: &Call, change: fn(i64, i64) -> i64) -> ArrayRef {
    let (times, length) = (call.array(0), call.row(0).int(1));
    Arc::new(times.as_primitive::<Int64Type>().unary::<_, Int64Type>(|time| change(time, length)))
}

fn floor(time: i64, size: i64) -> i64 {
    let since_1970 = i128::from(time) - i128::from(datetime::UNIX_EPOCH_MICROS);
    shift_time(time, -(since_1970.rem_euclid(size.into()) as i64))
}

/// Past the range of timestamps, it is infinite.
pub(crate) fn shift_time(time: i64, by: i64) -> i64 {
    if !datetime::is_finite(time) {
        return time;
    }
    let beyond = if by < 0 { i64::MIN } else { i64::MAX };
    datetime::checked_timestamp(i128::from(time) + i128::from(by)).unwrap_or(beyond)
}
