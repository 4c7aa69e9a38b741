//! The functions that take a value from another row.

use arrow::array::ArrayRef;
use freshet_types::{Error, Result, SqlState, Value};

use super::carry::State;
use super::frame::{Frames, Pieces};
use super::{Bound, Carry, Stretch};
use crate::WindowFunction;
use crate::aggregate::decode_value;

/// `lead`, or with a `direction` of -1, `lag`. The columns are the value, offset and default.
pub(super) fn shift(
    columns: &[ArrayRef],
    direction: i64,
    stretch: &Stretch,
    results: &mut Vec<Result<Value>>,
) {
    results.extend(stretch.targets.clone().map(|row| {
        let Some(offset) = Value::get(&columns[1], row).as_int() else { return Ok(Value::Null) };
        let other = row.checked_add_signed((offset * direction) as isize);
        Ok(match other.filter(|other| stretch.rows.contains(other)) {
            Some(other) => Value::get(&columns[0], other),
            None => Value::get(&columns[2], row),
        })
    }));
}

/// The row that is `skip` rows into a frame, or else how many rows past its far end that is.
fn find(pieces: &Pieces, mut skip: usize, from_end: bool) -> Result<usize, usize> {
    for piece in 0..pieces.len() {
        let rows = &pieces[if from_end { pieces.len() - 1 - piece } else { piece }];
        if skip < rows.len() {
            return Ok(if from_end { rows.end - 1 - skip } else { rows.start + skip });
        }
        skip -= rows.len();
    }
    Err(skip)
}

impl Bound<'_> {
    /// `first_value`, `last_value` and `nth_value`. The columns are the value, and any `n`.
    pub(super) fn pick(
        &self,
        columns: &[ArrayRef],
        frames: Frames,
        beyond: Option<Carry>,
        results: &mut Vec<Result<Value>>,
    ) {
        let from_end = matches!(self.call.function, WindowFunction::LastValue(_));
        let value = |cell: &Vec<u8>| decode_value(cell, self.call.ty.clone());
        // The carried rows are counted either before those of the stretch, or after them.
        let (counted, after): (u64, Vec<Value>) = match beyond.map(|carry| carry.0) {
            Some(State::Earliest { nth, seen, cell }) if seen == nth => {
                let value = value(&cell);
                return results.extend(frames.map(|_| Ok(value.clone())));
            }
            Some(State::Earliest { seen, .. }) => (seen, Vec::new()),
            Some(State::Latest { cells, .. }) => (0, cells.iter().map(value).collect()),
            _ => (0, Vec::new()),
        };
        results.extend(frames.map(|(row, pieces)| {
            let nth = match columns.get(1).map_or(Some(1), |nths| Value::get(nths, row).as_int()) {
                None => return Ok(Value::Null),
                Some(nth @ 1..) => nth.unsigned_abs(),
                Some(_) => {
                    let message = "argument of nth_value must be greater than zero";
                    return Err(Error::new(
                        SqlState::INVALID_ARGUMENT_FOR_NTH_VALUE_FUNCTION,
                        message,
                    ));
                }
            };
            Ok(match find(&pieces, (nth - 1 - counted) as usize, from_end) {
                Ok(row) => Value::get(&columns[0], row),
                Err(skip) => after.get(skip).cloned().unwrap_or(Value::Null),
            })
        }));
    }
}
