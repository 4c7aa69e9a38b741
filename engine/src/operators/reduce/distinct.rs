//! `Reduce` without calls: `DISTINCT`.
//!
//! Delta rule: a key whose least present row changes from `old` to `new` gives `new - old`; either
//! may be none.
//! State: the input, under its keys.
//! Cost: one lookup per changed key.

use freshet_storage::Run;
use freshet_types::{Arena, Result, Type, row};

use crate::Delta;
use crate::operators::ordered::{Ordered, representatives};
use crate::operators::{Input, Operate, Outbox, Row, State, Writes};

/// The private index.
const ROWS: usize = 0;

pub struct Distinct {
    /// The types of the key's columns.
    pub types: Vec<Type>,
}

impl Distinct {
    fn gather_batch(&self, delta: Delta, outbox: &mut Outbox) -> Result<()> {
        let width = self.types.len();
        let keys = delta.ascending_keys(0..width, &self.types);
        let rows = row::encode(&delta.batch.columns[..width], delta.len());
        for ((key, row), weight) in keys.iter().zip(rows.iter()).zip(delta.weights) {
            outbox.push(key, key, row, weight);
        }
        Ok(())
    }

    fn gather_rows(&self, rows: &[Row], arena: &Arena, outbox: &mut Outbox) {
        let types = &self.types;
        for row in rows {
            let key = arena.written(|out| row.write_ascending_key(0..types.len(), types, out));
            outbox.push(key, key, arena.written(|out| row.write_cells(types, out)), row.weight);
        }
    }
}

impl Operate for Distinct {
    fn private_indexes(&self) -> usize {
        1
    }

    fn gather(&self, input: Input, outbox: &mut Outbox) -> Result<()> {
        input.for_each_form(
            outbox,
            |delta, outbox| self.gather_batch(delta, outbox),
            Some(&|rows, arena, outbox| self.gather_rows(rows, arena, outbox)),
        )
    }

    fn apply(&self, gathered: Run, state: &State, writes: &mut Writes) -> Result<()> {
        let input = Ordered::new(state.private(ROWS), &gathered, 0, &[]);
        input.for_each_change(input.end(), |key, spellings| {
            let [old, new] = representatives(spellings);
            writes.output.replace(key, old, new);
        });
        writes.private[ROWS].push_run(gathered);
        Ok(())
    }
}
