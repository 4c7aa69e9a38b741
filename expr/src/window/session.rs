//! Sessions: runs of rows that are each less than a gap after the last.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use freshet_types::{Result, Value};

use super::Stretch;
use crate::functions::shift_time;

/// A session starts with its first row, and ends a gap after its last.
pub fn edges(
    times: &ArrayRef,
    gap_micros: i64,
    is_end: bool,
    Stretch { rows, targets }: &Stretch,
    results: &mut Vec<Result<Value>>,
) {
    let times = &times.as_primitive::<Int64Type>().values()[rows.clone()];
    let end = |time: &i64| shift_time(*time, gap_micros);
    let edges = times.chunk_by(|one, next| *next < end(one)).flat_map(|session| {
        let edge = if is_end { end(&session[session.len() - 1]) } else { session[0] };
        std::iter::repeat_n(edge, session.len())
    });
    let wanted = edges.skip(targets.start - rows.start).take(targets.len());
    results.extend(wanted.map(|edge| Ok(Value::Int(edge))));
}
