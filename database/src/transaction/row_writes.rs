//! Writing a few rows as bytes, with no Arrow array. [`rows`](super::rows) does the same for batches,
//! and words the errors of both.
//!
//! An update retracts the bytes that it read, and splices its values into a copy of them. An insert
//! splices all of its values into an empty row.

use std::iter::once;

use freshet_executor::BODIES;
use freshet_expr::Context;
use freshet_sql::catalog::{Relation, RelationIndex, Rule};
use freshet_storage::RunBuilder;
use freshet_types::{Arena, Batch, Datum, Result, row};

use super::row_program::{KeyProgram, RowProgram};
use super::{Transaction, constraints};
use crate::interrupt::Interrupt;
use crate::keys;
use crate::locks::KeyLock;

/// What a table asks of the rows that one statement writes, compiled.
pub struct RowRules {
    /// The cell of each attribute in a row that ends before it.
    missing: Vec<Vec<u8>>,
    /// The attributes that are written, ascending.
    written: Vec<(usize, Fill)>,
    /// The positions of the generated columns, and their values.
    generated: Option<(Vec<usize>, RowProgram)>,
    checks: Option<RowProgram>,
    own_key: KeyProgram,
    /// By their positions, the other indexes whose keys may change and must be unique or may fail.
    keys: Vec<(usize, KeyProgram)>,
    /// The attributes whose values may change.
    changed: Vec<usize>,
}

enum Fill {
    /// The statement's value with this number.
    Given(usize),
    RowId,
    Dropped,
}

/// A stored row, and its key in the table's own index.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub key: &'a [u8],
    pub row: &'a [u8],
}

impl RowRules {
    /// For a statement that adds or removes whole rows, and gives values for these attributes.
    pub fn whole(table: &Relation, given: &[usize]) -> Self {
        Self::new(table, given, (0..table.attributes.len()).collect())
    }

    /// For a statement that assigns these attributes.
    pub fn assigning(table: &Relation, given: &[usize]) -> Self {
        Self::new(table, given, given.to_vec())
    }

    fn new(table: &Relation, given: &[usize], mut changed: Vec<usize>) -> Self {
        let (mut written, mut positions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (position, attribute) in table.attributes.iter().enumerate() {
            if attribute.dropped {
                written.push((position, Fill::Dropped));
            } else if let Some(generated) = &attribute.generated {
                positions.push(position);
                values.push(generated.expr.clone());
            } else if let Some(number) = given.iter().position(|at| *at == position) {
                written.push((position, Fill::Given(number)));
            } else if attribute.hidden && changed.contains(&position) {
                written.push((position, Fill::RowId));
            }
        }
        changed.extend(&positions);
        let mut checks = Vec::new();
        for constraint in &table.constraints {
            if let Rule::Check(check) = &constraint.rule {
                checks.push(check.expr.clone());
            }
        }
        let mut keys = Vec::new();
        for (position, index) in table.indexes.iter().enumerate().skip(1) {
            if (index.unique || index.computed.is_some())
                && changed.iter().any(|it| index.reads(*it))
            {
                keys.push((position, KeyProgram::of_index(table, index)));
            }
        }
        Self {
            missing: table.cells().iter().map(row::Cell::missing_bytes).collect(),
            written,
            generated: (!values.is_empty()).then(|| (positions, RowProgram::new(table, values))),
            checks: (!checks.is_empty()).then(|| RowProgram::new(table, checks)),
            own_key: KeyProgram::of_index(table, &table.indexes[0]),
            keys,
            changed,
        }
    }

    pub fn changes(&self, position: usize) -> bool {
        self.changed.contains(&position)
    }

    /// Whether the rows of one update could take each other's keys, which only a batch allows.
    pub fn changes_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    fn own_key<'a>(&self, row: &[u8], arena: &'a Arena) -> Result<&'a [u8]> {
        Ok(self.own_key.run(row, &Context::default(), arena)?.expect("it holds every row").bytes)
    }
}

/// One statement's writes to a table that is locked for them.
pub struct RowWriter<'a, 'i> {
    pub table: &'a Relation,
    pub rules: &'a RowRules,
    pub context: &'a Context<'a>,
    pub arena: &'a Arena,
    pub interrupt: &'i Interrupt,
}

impl<'a> RowWriter<'a, '_> {
    /// Gives the row as it is stored.
    pub fn insert(&self, transaction: &mut Transaction, values: &[Datum]) -> Result<&'a [u8]> {
        let row = self.complete(transaction, &[], values)?;
        let key = self.rules.own_key(row, self.arena)?;
        // A new row id is nobody else's.
        if self.table.indexes[0].primary {
            self.claim(transaction, &self.table.indexes[0], key, row)?;
        }
        self.move_keys(transaction, None, Some(row))?;
        let mut delta = RunBuilder::new(self.table.schema_version);
        delta.push(key, row, 1);
        transaction.record(self.table, delta.finish());
        Ok(row)
    }

    /// Gives the row that takes the place of one that is locked and current, under the same key.
    pub fn updated(
        &self,
        transaction: &mut Transaction,
        old: &[u8],
        values: &[Datum],
    ) -> Result<&'a [u8]> {
        let row = self.complete(transaction, old, values)?;
        self.move_keys(transaction, Some(old), Some(row))?;
        Ok(row)
    }

    /// Replaces each of `old` with its row of [`RowWriter::updated`].
    pub fn update(&self, transaction: &mut Transaction, old: &[Stored], new: &[&[u8]]) {
        let mut delta = RunBuilder::new(self.table.schema_version);
        for (old, new) in old.iter().zip(new) {
            delta.replace(old.key, Some(old.row), Some(new));
        }
        self.record(transaction, old, delta);
    }

    /// Removes rows that are locked and current.
    pub fn delete(&self, transaction: &mut Transaction, old: &[Stored]) -> Result<()> {
        let mut delta = RunBuilder::new(self.table.schema_version);
        for Stored { key, row } in old {
            self.move_keys(transaction, Some(row), None)?;
            delta.push(key, row, -1);
        }
        self.record(transaction, old, delta);
        Ok(())
    }

    pub fn batch(&self, rows: &[&[u8]]) -> Batch {
        Batch::new(row::decode(rows, &self.table.cells()), rows.len())
    }

    fn record(&self, transaction: &mut Transaction, old: &[Stored], delta: RunBuilder) {
        if transaction.replaced.is_watched() {
            transaction.replaced.note(self.table.oid, &keys::run_of(old.iter().map(|it| it.key)));
        }
        transaction.record(self.table, delta.finish());
    }

    /// `old` with the statement's values and the generated ones, if that meets the constraints.
    fn complete(
        &self,
        transaction: &Transaction,
        old: &[u8],
        values: &[Datum],
    ) -> Result<&'a [u8]> {
        let Self { table, rules, context, arena, .. } = *self;
        let filled = rules.written.iter().map(|(position, fill)| {
            let value = match fill {
                Fill::Given(number) => values[*number],
                Fill::RowId => Datum::Int(transaction.database.counters.allocate_row_id()),
                Fill::Dropped => Datum::Null,
            };
            (*position, value)
        });
        let mut is_refused = false;
        let mut row = self.splice(old, filled, &mut is_refused);
        if let Some((positions, program)) = &rules.generated {
            let values = program.run(row, context, arena)?.iter().copied();
            row = self.splice(row, positions.iter().copied().zip(values), &mut is_refused);
        }
        if let Some(checks) = &rules.checks {
            let holds =
                |results: &[Datum]| !results.iter().any(|it| matches!(it, Datum::Bool(false)));
            is_refused |= !checks.run(row, context, arena).is_ok_and(holds);
        }
        if is_refused {
            constraints::check_row(table, &self.batch(&[row]), context)?;
        }
        Ok(row)
    }

    /// Sets `is_refused` if it puts a NULL where none may be.
    fn splice<'v>(
        &self,
        row: &[u8],
        values: impl Iterator<Item = (usize, Datum<'v>)>,
        is_refused: &mut bool,
    ) -> &'a [u8]
    where
        'a: 'v,
    {
        let attributes = &self.table.attributes;
        let cells = values.map(|(position, value)| {
            *is_refused |= value.is_null() && attributes[position].not_null;
            (position, value, &attributes[position].ty)
        });
        self.arena.written(|out| row::splice(row, &self.rules.missing, cells, out))
    }

    /// Frees the unique keys that only the old row has, and claims those that only the new one has.
    /// A computed key is evaluated even if it need not be unique, so that its errors fail the write.
    fn move_keys(
        &self,
        transaction: &mut Transaction,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<()> {
        for (position, program) in &self.rules.keys {
            let index = &self.table.indexes[*position];
            let key_of = |row: Option<&[u8]>| -> Result<Option<&[u8]>> {
                let Some(row) = row else { return Ok(None) };
                let key = program.run(row, &Context::new(&BODIES), self.arena)?;
                Ok(key.filter(|key| !key.has_null).map(|key| key.bytes))
            };
            let claimed = key_of(new)?;
            if !index.unique {
                continue;
            }
            let freed = key_of(old)?;
            if freed == claimed {
                continue;
            }
            if let Some(key) = freed {
                self.lock(transaction, index, key)?;
            }
            if let Some((key, row)) = claimed.zip(new) {
                self.claim(transaction, index, key, row)?;
            }
        }
        Ok(())
    }

    /// Locks a key, and only then looks for it: whoever held it has committed its rows by now.
    fn claim(
        &self,
        transaction: &mut Transaction,
        index: &RelationIndex,
        key: &[u8],
        row: &[u8],
    ) -> Result<()> {
        self.lock(transaction, index, key)?;
        let (rows, _) = transaction.current(self.table, index, once(key))?;
        if rows.lookup(key).is_empty() {
            return Ok(());
        }
        let row = self.batch(&[row]);
        Err(constraints::duplicate_key(self.table, index, &row, 0, self.context.zone).into())
    }

    fn lock(&self, transaction: &mut Transaction, index: &RelationIndex, key: &[u8]) -> Result<()> {
        transaction.lock_key(self.table, KeyLock::rows(index.oid), key, self.interrupt)
    }
}
