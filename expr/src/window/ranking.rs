//! The functions of a row's place in its partition.

use arrow::array::ArrayRef;
use freshet_types::{Error, Result, SqlState, Value};

use super::carry::State;
use super::frame::run_starts;
use super::{Bound, Carry, Stretch};
use crate::WindowFunction;

impl Bound<'_> {
    /// `row_number`, `rank`, `dense_rank` and `percent_rank`.
    pub(super) fn ranks(
        &self,
        stretch: &Stretch,
        before: Option<Carry>,
        results: &mut Vec<Result<Value>>,
    ) {
        let mut carry = before.unwrap_or_else(|| self.call.carry());
        for row in stretch.rows.start..stretch.targets.end {
            self.add(&mut carry, row);
            if row >= stretch.targets.start
                && let State::Rows(rank) | State::Rank { rank, .. } = carry.0
            {
                let others = (stretch.rows.len() - 1).max(1);
                results.push(Ok(match self.call.function {
                    WindowFunction::PercentRank => Value::Float((rank - 1) as f64 / others as f64),
                    _ => Value::Int(rank as i64),
                }));
            }
        }
    }

    /// `cume_dist`.
    pub(super) fn cumulative(
        &self,
        Stretch { rows, targets }: &Stretch,
        results: &mut Vec<Result<Value>>,
    ) {
        for peers in run_starts(&self.ordered.keys, rows.clone()).windows(2) {
            let share = (peers[1] - rows.start) as f64 / rows.len() as f64;
            let wanted = (peers[0]..peers[1]).filter(|row| targets.contains(row));
            results.extend(wanted.map(|_| Ok(Value::Float(share))));
        }
    }
}

/// `ntile`. As in PostgreSQL, the first argument that is not NULL holds for the whole partition,
/// and the first tile starts at its row.
pub(super) fn tiles(
    counts: &ArrayRef,
    Stretch { rows, targets }: &Stretch,
    results: &mut Vec<Result<Value>>,
) {
    let first = rows.clone().find_map(|row| Some((row, Value::get(counts, row).as_int()?)));
    results.extend(targets.clone().map(|row| match first {
        Some((first, count)) if row >= first => {
            if count <= 0 {
                let message = "argument of ntile must be greater than zero";
                return Err(Error::new(SqlState::INVALID_ARGUMENT_FOR_NTILE_FUNCTION, message));
            }
            let (place, total) = ((row - first) as i64, rows.len() as i64);
            let (size, larger) = (total / count, total % count);
            let in_larger = larger * (size + 1);
            let tile = if place < in_larger {
                place / (size + 1)
            } else {
                larger + (place - in_larger) / size
            };
            Ok(Value::Int(tile + 1))
        }
        _ => Ok(Value::Null),
    }));
}
