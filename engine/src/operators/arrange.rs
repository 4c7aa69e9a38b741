//! `Arrange`: the input, under a key.
//!
//! Delta rule: the output changes as the input does. Under a unique key, a key that has `n` rows
//! holds `n - 1` errors.
//! State: none beside the output.
//! Cost: sorting the delta; under a unique key, one lookup per changed key.

use arrow::array::AsArray;
use freshet_storage::{Run, Weight};
use freshet_types::{Arena, Datum, Error, Result, SqlState, Type, row};

use super::{Input, Operate, Outbox, Row, State, Writes};
use crate::Delta;
use crate::plan::{self, Holds};

pub struct Arrange {
    pub plan: plan::Arrange,
    pub types: Vec<Type>,
}

impl Arrange {
    fn has_null_key(&self, row: &[u8]) -> bool {
        let is_null =
            |position: usize| row::cells(row).nth(position).is_none_or(|cell| cell == [row::NULL]);
        match &self.plan.holds {
            Holds::Rows(cells) => cells.iter().copied().any(is_null),
            Holds::Input => self.plan.key.iter().any(|(column, _)| is_null(*column)),
            Holds::Cells(_) => unreachable!("a table refuses duplicates by itself"),
        }
    }

    /// How many more surplus rows there are after `delta`.
    fn new_duplicates(&self, delta: &Run, state: &State) -> Weight {
        let (mut duplicates, mut start) = (0, 0);
        while start < delta.len() {
            let first = delta.entry(start);
            let end = delta.skip_while(start, |key| key == first.key);
            if !self.has_null_key(first.row) {
                let old: Weight = state.output().get(first.key).map(|entry| entry.weight).sum();
                let change: Weight = (start..end).map(|at| delta.entry(at).weight).sum();
                duplicates += (old + change - 1).max(0) - (old - 1).max(0);
            }
            start = end;
        }
        duplicates
    }

    #[inline]
    fn send(&self, key: &[u8], row: &[u8], weight: Weight, outbox: &mut Outbox) {
        match self.plan.unique {
            Some(_) => outbox.push(key, key, row, weight),
            None => outbox.push_alone(key, row, weight),
        }
    }

    fn gather_batch(&self, delta: Delta, outbox: &mut Outbox) -> Result<()> {
        let keys = delta.keys(self.plan.key.iter().copied(), &self.types);
        let mut push = |rows: &mut dyn Iterator<Item = &[u8]>| {
            for ((key, row), weight) in keys.iter().zip(rows).zip(&delta.weights) {
                self.send(key, row, *weight, outbox);
            }
        };
        let after_key = || &delta.batch.columns[self.plan.key.len()..];
        match &self.plan.holds {
            Holds::Input => push(&mut delta.rows().iter()),
            Holds::Rows(_) => push(&mut after_key()[0].as_binary::<i64>().iter().flatten()),
            Holds::Cells(positions) => {
                push(&mut row::encode_at(positions, after_key(), delta.len()).iter())
            }
        }
        Ok(())
    }

    fn gather_rows(&self, rows: &[Row], arena: &Arena, outbox: &mut Outbox) {
        arena.with_buffer(|entry| {
            for row in rows {
                entry.clear();
                row.write_key(self.plan.key.iter().copied(), &self.types, entry);
                let split = entry.len();
                let parts = self.plan.key.len();
                match &self.plan.holds {
                    Holds::Input => row.write_cells(&self.types, entry),
                    Holds::Rows(_) => {
                        if let Datum::Bytes(stored) = row.columns[parts] {
                            entry.extend_from_slice(stored);
                        }
                    }
                    Holds::Cells(positions) => row::write_at(positions, entry, |at, out| {
                        row::write(row.columns[parts + at], &self.types[parts + at], out);
                    }),
                }
                self.send(&entry[..split], &entry[split..], row.weight, outbox);
            }
        })
    }
}

impl Operate for Arrange {
    fn reads_state(&self) -> bool {
        self.plan.unique.is_some()
    }

    fn only_gathers(&self) -> bool {
        self.plan.unique.is_none()
    }

    fn gather(&self, input: Input, outbox: &mut Outbox) -> Result<()> {
        input.for_each_form(
            outbox,
            |delta, outbox| self.gather_batch(delta, outbox),
            Some(&|rows, arena, outbox| self.gather_rows(rows, arena, outbox)),
        )
    }

    fn apply(&self, gathered: Run, state: &State, writes: &mut Writes) -> Result<()> {
        if let Some(name) = &self.plan.unique
            && let duplicates = self.new_duplicates(&gathered, state)
            && duplicates != 0
        {
            let message = format!("duplicate key value violates unique constraint \"{name}\"");
            let error = Error::new(SqlState::UNIQUE_VIOLATION, message).with_hint("A materialized view has this unique index. Change the rows behind it, or drop the index.");
            writes.errors.add(&error, duplicates);
        }
        writes.output.push_run(gathered);
        Ok(())
    }
}
