//! What a call needs to know of rows that it no longer has before it.

use std::collections::VecDeque;

use freshet_types::{Result, Value, row};

use super::{Bound, Call, Inputs, Summary, extremes};
use crate::aggregate::{Family, Sliding};
use crate::{Context, WindowFunction};

/// A summary of rows. It keeps no more than the call's results depend on, so that once two
/// carries are saved as the same bytes, the difference between their rows no longer matters.
pub struct Carry(pub(super) State);

pub(super) enum State {
    Rows(u64),
    /// The last row's rank and sort key. A dense rank does not count `rows`.
    Rank {
        rows: u64,
        rank: u64,
        key: Vec<u8>,
    },
    /// The cell of the `nth` row, or none while fewer have been `seen`.
    Earliest {
        nth: u64,
        seen: u64,
        cell: Vec<u8>,
    },
    /// The cells of the last `count` rows, the latest first.
    Latest {
        count: usize,
        cells: VecDeque<Vec<u8>>,
    },
    /// The least candidate, or none.
    Best(Vec<u8>),
    Totals(Sliding),
}

impl Call {
    /// The carry of no rows, for a call whose dependence has a summary.
    pub fn carry(&self) -> Carry {
        use WindowFunction::*;
        Carry(match &self.function {
            RowNumber => State::Rows(0),
            Rank | DenseRank | PercentRank => State::Rank { rows: 0, rank: 0, key: Vec::new() },
            Aggregate(call) if call.function.family() == Family::Extreme => State::Best(Vec::new()),
            Aggregate(call) => State::Totals(Sliding::new(call, true)),
            function => {
                let nth = function.fixed_place().map_or(1, i64::unsigned_abs);
                if self.counts_from_carry() {
                    State::Earliest { nth, seen: 0, cell: Vec::new() }
                } else {
                    State::Latest { count: nth as usize, cells: VecDeque::new() }
                }
            }
        })
    }

    /// Whether the carried rows are at the end of the frame from which the call counts.
    fn counts_from_carry(&self) -> bool {
        let from_end = matches!(self.function, WindowFunction::LastValue(_));
        from_end == (self.frame_summary() == Some(Summary::After))
    }

    /// The result that a [`Bound::candidate`] gives.
    pub fn candidate_value(&self, candidate: &[u8]) -> Value {
        extremes::candidate_value(candidate, &self.ty)
    }
}

impl Bound<'_> {
    /// Adds the next row to a carry of this call.
    pub fn add(&self, carry: &mut Carry, row: usize) {
        match &mut carry.0 {
            State::Rows(rows) => *rows += 1,
            State::Rank { rows, rank, key } => {
                let dense = matches!(self.call.function, WindowFunction::DenseRank);
                *rows += u64::from(!dense);
                if *rank == 0 || key != self.ordered.keys.get(row) {
                    *rank = if dense { *rank + 1 } else { *rows };
                    self.ordered.keys.get(row).clone_into(key);
                }
            }
            State::Earliest { nth, seen, cell } if *seen < *nth => {
                *seen += 1;
                if seen == nth {
                    *cell = self.cell(row);
                }
            }
            State::Earliest { .. } => {}
            State::Latest { count, cells } => {
                cells.push_front(self.cell(row));
                cells.truncate(*count);
            }
            State::Best(best) => {
                let is_better = |candidate: &&[u8]| best.is_empty() || *candidate < best.as_slice();
                if let Some(candidate) = self.candidate(row).filter(is_better) {
                    candidate.clone_into(best);
                }
            }
            State::Totals(_) => self.add_copies(carry, row, 1),
        }
    }

    /// Adds copies of a row to a carry for [`Summary::Total`], or takes them away if negative.
    pub fn add_copies(&self, carry: &mut Carry, row: usize, copies: i64) {
        let (State::Totals(totals), Inputs::Accumulated(arguments)) = (&mut carry.0, &self.inputs)
        else {
            unreachable!("only totals take copies")
        };
        match copies {
            0.. => totals.add(arguments, row, copies),
            _ => totals.retract(arguments, row, -copies),
        }
    }

    /// For `min`, `max` and `any_value`, bytes that are least for the row that wins. `None` if the
    /// row does not count.
    pub fn candidate(&self, row: usize) -> Option<&[u8]> {
        match &self.inputs {
            Inputs::Extreme(candidates) => candidates.get(row),
            _ => None,
        }
    }

    fn cell(&self, row: usize) -> Vec<u8> {
        let Inputs::Columns(columns) = &self.inputs else { unreachable!("only values are picked") };
        row::encode(&[columns[0].slice(row, 1)], 1).get(0).to_vec()
    }
}

impl Carry {
    /// The result of a carry for [`Summary::Total`].
    pub fn total(&self, context: &Context) -> Result<Value> {
        let State::Totals(totals) = &self.0 else { unreachable!("only totals have a result") };
        totals.result(context)
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        match &self.0 {
            State::Rows(rows) => write_number(out, *rows),
            State::Rank { rows, rank, key } => {
                write_number(out, *rows);
                write_number(out, *rank);
                write_bytes(out, key);
            }
            State::Earliest { seen, cell, .. } => {
                write_number(out, *seen);
                write_bytes(out, cell);
            }
            State::Latest { cells, .. } => {
                write_number(out, cells.len() as u64);
                cells.iter().for_each(|cell| write_bytes(out, cell));
            }
            State::Best(best) => write_bytes(out, best),
            State::Totals(totals) => totals.save(out),
        }
    }

    /// Takes the state that [`Carry::save`] put at the front of `bytes`, and moves past it.
    pub fn restore(&mut self, bytes: &mut &[u8]) {
        match &mut self.0 {
            State::Rows(rows) => *rows = read_number(bytes),
            State::Rank { rows, rank, key } => {
                (*rows, *rank, *key) = (read_number(bytes), read_number(bytes), read_bytes(bytes));
            }
            State::Earliest { seen, cell, .. } => {
                (*seen, *cell) = (read_number(bytes), read_bytes(bytes))
            }
            State::Latest { cells, .. } => {
                *cells = (0..read_number(bytes)).map(|_| read_bytes(bytes)).collect()
            }
            State::Best(best) => *best = read_bytes(bytes),
            State::Totals(totals) => totals.restore(bytes),
        }
    }
}

/// A byte of length, then the number without its leading zero bytes.
fn write_number(out: &mut Vec<u8>, number: u64) {
    let bytes = &number.to_be_bytes()[number.leading_zeros() as usize / 8..];
    out.push(bytes.len() as u8);
    out.extend_from_slice(bytes);
}

fn read_number(bytes: &mut &[u8]) -> u64 {
    let (number, rest) = bytes[1..].split_at(bytes[0].into());
    *bytes = rest;
    number.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

fn read_bytes(bytes: &mut &[u8]) -> Vec<u8> {
    let length = read_number(bytes) as usize;
    bytes.split_off(..length).expect("a whole carry").to_vec()
}
