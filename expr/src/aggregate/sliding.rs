//! An aggregate call over a window frame, which rows enter and leave.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use freshet_types::{Result, Value};

use super::grouped::Winner;
use super::{Arguments, Family, Totals, collect, decode_value, state};
use crate::{AggregateCall, Context};

/// A call over one frame. Order-sensitive functions see rows in the order of their adding.
///
/// As in PostgreSQL, the call has no `DISTINCT`, `ORDER BY` or `WITHIN GROUP`.
#[derive(Clone)]
pub struct Sliding {
    call: Arc<AggregateCall>,
    state: State,
}

#[derive(Clone)]
enum State {
    Totals(Totals),
    Winner(Winner),
    /// Copies by key and cells.
    Candidates(BTreeMap<(Vec<u8>, Vec<u8>), i64>),
    /// Cells and their copies; neighbours differ.
    Sequence(VecDeque<(Vec<u8>, i64)>),
}

impl Sliding {
    /// Unless the frame `retracts`, `min` and `max` keep only their winner.
    pub fn new(call: &AggregateCall, retracts: bool) -> Self {
        let state = match call.function.family() {
            Family::Linear => State::Totals(Totals::new(call)),
            Family::Extreme if retracts => State::Candidates(BTreeMap::new()),
            Family::Extreme => State::Winner(Winner::default()),
            Family::Collection => State::Sequence(VecDeque::new()),
            Family::Percentile | Family::Mode => unreachable!("ordered sets have no window"),
        };
        let mut sliding = Self { call: Arc::new(call.clone()), state };
        sliding.clear();
        sliding
    }

    /// Adds `copies` of a row at the frame's end.
    pub fn add(&mut self, arguments: &Arguments, row: usize, copies: i64) {
        freshet_types::interrupt::check();
        if copies == 0 || !arguments.is_present(row) {
            return;
        }
        let (key, cells) = (|| arguments.keys().get(row), || arguments.cells().get(row));
        match &mut self.state {
            State::Totals(totals) => totals.add_row(arguments, row, copies),
            State::Winner(winner) => {
                assert!(copies > 0, "this frame does not retract");
                winner.offer(key(), cells);
            }
            State::Candidates(candidates) => {
                match candidates.entry((key().to_vec(), cells().to_vec())) {
                    Entry::Occupied(held) if *held.get() == -copies => _ = held.remove(),
                    entry => *entry.or_default() += copies,
                }
            }
            State::Sequence(sequence) if copies < 0 => remove_earliest(sequence, cells(), -copies),
            State::Sequence(sequence) => match sequence.back_mut() {
                Some((last, held)) if last == cells() => *held += copies,
                _ => sequence.push_back((cells().to_vec(), copies)),
            },
        }
    }

    /// Removes the earliest `copies` of a row, which may have been added from another batch.
    pub fn retract(&mut self, arguments: &Arguments, row: usize, copies: i64) {
        self.add(arguments, row, -copies);
    }

    /// Empties the frame.
    pub fn clear(&mut self) {
        match &mut self.state {
            State::Totals(totals) => {
                totals.resize(0);
                totals.resize(1);
            }
            State::Winner(winner) => *winner = Winner::default(),
            State::Candidates(candidates) => candidates.clear(),
            State::Sequence(sequence) => sequence.clear(),
        }
    }

    pub fn result(&self, context: &Context) -> Result<Value> {
        let cell = match &self.state {
            State::Totals(totals) => return totals.result(0, &self.call),
            State::Winner(winner) => winner.get().map(|(_, cell)| cell),
            State::Candidates(candidates) => candidates.keys().next().map(|(_, cell)| &cell[..]),
            State::Sequence(sequence) => {
                let values = sequence.iter().map(|(cells, copies)| (&[][..], &cells[..], *copies));
                return collect(&self.call, values, context);
            }
        };
        Ok(cell.map_or(Value::Null, |cell| decode_value(cell, self.call.ty.clone())))
    }

    /// Appends the state. Frames that hold the same rows give the same bytes.
    pub fn save(&self, out: &mut Vec<u8>) {
        let mut write = |key: &[u8], cells: &[u8], copies| {
            state::write_int(out, copies);
            state::write_bytes(out, key);
            state::write_bytes(out, cells);
        };
        match &self.state {
            State::Totals(totals) => return totals.save(0, out),
            State::Winner(winner) => {
                winner.get().into_iter().for_each(|(key, cells)| write(key, cells, 1));
            }
            State::Candidates(candidates) => {
                candidates.iter().for_each(|((key, cells), copies)| write(key, cells, *copies));
            }
            State::Sequence(sequence) => {
                sequence.iter().for_each(|(cells, copies)| write(&[], cells, *copies));
            }
        }
        state::write_int(out, 0);
    }

    /// Replaces the state with the one at the front of `bytes`, and moves past it.
    pub fn restore(&mut self, bytes: &mut &[u8]) {
        self.clear();
        if let State::Totals(totals) = &mut self.state {
            return totals.add_saved(0, bytes);
        }
        let values = std::iter::from_fn(|| {
            let copies = state::read_int(bytes);
            (copies != 0).then(|| (state::read_bytes(bytes), state::read_bytes(bytes), copies))
        });
        match &mut self.state {
            State::Totals(_) => {}
            State::Winner(winner) => values.for_each(|(key, cells, _)| winner.offer(key, || cells)),
            State::Candidates(candidates) => candidates.extend(
                values.map(|(key, cells, copies)| ((key.to_vec(), cells.to_vec()), copies)),
            ),
            State::Sequence(sequence) => {
                sequence.extend(values.map(|(_, cells, copies)| (cells.to_vec(), copies)));
            }
        }
    }
}

fn remove_earliest(sequence: &mut VecDeque<(Vec<u8>, i64)>, cells: &[u8], mut copies: i64) {
    while copies > 0
        && let Some(at) = sequence.iter().position(|(held, _)| held == cells)
    {
        let removed = copies.min(sequence[at].1);
        copies -= removed;
        sequence[at].1 -= removed;
        if sequence[at].1 == 0 {
            sequence.remove(at);
            if at > 0 && at < sequence.len() && sequence[at - 1].0 == sequence[at].0 {
                sequence[at - 1].1 += sequence[at].1;
                sequence.remove(at);
            }
        }
    }
}
