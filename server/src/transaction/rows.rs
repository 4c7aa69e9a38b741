//! Writing rows: encoding them, locking their keys and checking their constraints.

use std::sync::Arc;

use arrow::array::Array;
use arrow::buffer::NullBuffer;
use freshet_sql::catalog::{Relation, RelationIndex};
use freshet_storage::{Run, RunBuilder, Weight};
use freshet_types::{Batch, Error, Result, Rows, SqlState, TimeZone, Value, key, row};

use super::Transaction;
use super::constraints::{self, Claims, WriteError};
use crate::database::Version;
use crate::keys;
use crate::session::Interrupt;

/// Rows that a statement is about to change or delete, with a column for each attribute.
pub(crate) struct Targets {
    rows: Batch,
    claims: Claims,
}

impl Targets {
    pub fn new(table: &Relation, rows: Batch) -> Self {
        Self { claims: claims(table, &table.indexes[0], &rows), rows }
    }

    /// Row by row, whether its key is among these.
    pub fn among(&self, wanted: &Run) -> impl Iterator<Item = bool> {
        self.claims.keys.iter().map(|key| keys::find(wanted, key).is_some())
    }

    pub fn keys(&self) -> &Arc<Run> {
        &self.claims.distinct
    }
}

impl Transaction {
    /// Adds rows that have a column for each visible attribute. The table is locked for writing.
    pub fn insert(
        &mut self,
        table: &Relation,
        mut rows: Batch,
        zone: &TimeZone,
        interrupt: &Interrupt,
    ) -> Result<(), WriteError> {
        let mut has_row_id = false;
        for (position, attribute) in table.attributes.iter().enumerate().filter(|(_, a)| a.hidden) {
            has_row_id |= !attribute.dropped;
            rows.columns.insert(
                position,
                match attribute.dropped {
                    true => Value::Null.repeat(&attribute.ty, rows.rows),
                    false => self.database.counters.allocate_row_ids(rows.rows),
                },
            );
        }
        constraints::check_not_null(table, &rows, zone)?;
        let keys = encode_keys(table, &table.indexes[0], &rows);
        let mut delta = RunBuilder::new(table.schema_version);
        push_rows(&mut delta, table, &keys, &rows, 1);
        self.record(table, delta.finish());
        // A new row id is nobody else's.
        if !has_row_id {
            let claims = claims_of(&table.indexes[0], &rows, keys);
            self.claim(table, &table.indexes[0], &rows, &claims, zone, interrupt)?;
        }
        for index in table.indexes[1..].iter().filter(|index| index.unique) {
            self.claim(table, index, &rows, &claims(table, index, &rows), zone, interrupt)?;
        }
        Ok(())
    }

    pub fn lock_rows(
        &mut self,
        table: &Relation,
        rows: &Targets,
        interrupt: &Interrupt,
    ) -> Result<()> {
        self.lock_keys(table, &table.indexes[0], rows.keys(), interrupt)
    }

    /// Removes rows that are locked and current.
    pub fn delete(&mut self, table: &Relation, old: &Targets, interrupt: &Interrupt) -> Result<()> {
        for index in table.indexes[1..].iter().filter(|index| index.unique) {
            self.lock_keys(table, index, &claims(table, index, &old.rows).distinct, interrupt)?;
        }
        let mut delta = RunBuilder::new(table.schema_version);
        push_rows(&mut delta, table, &old.claims.keys, &old.rows, -1);
        self.record(table, delta.finish());
        Ok(())
    }

    /// Replaces rows that are locked and current. Only the `assigned` attributes can differ.
    pub fn update(
        &mut self,
        table: &Relation,
        old: &Targets,
        new: &Batch,
        assigned: &[usize],
        zone: &TimeZone,
        interrupt: &Interrupt,
    ) -> Result<()> {
        constraints::check_not_null(table, new, zone)?;
        let is_assigned =
            |index: &RelationIndex| index.key.iter().any(|(at, _)| assigned.contains(at));
        let own = &table.indexes[0];
        let moved = is_assigned(own).then(|| claims(table, own, new));
        let mut delta = RunBuilder::new(table.schema_version);
        push_rows(&mut delta, table, &old.claims.keys, &old.rows, -1);
        push_rows(&mut delta, table, &moved.as_ref().unwrap_or(&old.claims).keys, new, 1);
        self.record(table, delta.finish());
        if let Some(moved) = moved {
            let mut moves = RunBuilder::new(0);
            let pairs = old.claims.keys.iter().zip(moved.keys.iter());
            pairs.filter(|(from, to)| from != to).for_each(|(from, to)| moves.push(from, to, 1));
            self.writes.record_moves(table, moves.finish());
            self.claim(table, own, new, &moved, zone, interrupt)?;
        }
        for index in table.indexes[1..].iter().filter(|index| index.unique && is_assigned(index)) {
            self.lock_keys(table, index, &claims(table, index, &old.rows).distinct, interrupt)?;
            self.claim(table, index, new, &claims(table, index, new), zone, interrupt)?;
        }
        Ok(())
    }

    /// Retracts every row of a table whose sole writer this transaction is.
    pub fn truncate(&mut self, table: &Relation, version: &Version) {
        let mut delta = RunBuilder::new(table.schema_version);
        for entry in version.snapshot.index(table.indexes[0].id).scan() {
            delta.push(entry.key, entry.row, -entry.weight);
        }
        self.writes.retain(|id| id != table.indexes[0].id);
        self.overlay = None;
        self.record(table, delta.finish());
    }

    /// Fails if two rows share a key of an index that this transaction has just built.
    pub fn check_new_index(
        &mut self,
        relation: &Relation,
        index: &RelationIndex,
        zone: &TimeZone,
    ) -> Result<()> {
        let version = self.latest()?;
        let snapshot = self.snapshot(&version, [relation.oid])?;
        let contents = snapshot.index(index.id);
        let cells = relation.cells();
        let (mut previous, mut has_null) = (None, false);
        for entry in contents.scan() {
            let repeated = previous.replace(entry.key) == Some(entry.key);
            has_null &= repeated;
            if has_null || (!repeated && entry.weight == 1) {
                continue;
            }
            let row = Batch::new(row::decode(&[entry.row], &cells), 1);
            has_null = null_keys(index, &row).is_some();
            if !has_null {
                let name = index.name.as_deref().unwrap_or_default();
                let key = constraints::describe_key(relation, index, &row, 0, zone);
                let message = format!("could not create unique index \"{name}\"");
                return Err(Error::new(SqlState::UNIQUE_VIOLATION, message)
                    .with_detail(format!("{key} is duplicated.")));
            }
        }
        Ok(())
    }

    /// Locks the keys of rows that were just recorded, and only then looks for them in the latest
    /// commit: whoever held one of them has published its rows by now.
    fn claim(
        &mut self,
        table: &Relation,
        index: &RelationIndex,
        rows: &Batch,
        claims: &Claims,
        zone: &TimeZone,
        interrupt: &Interrupt,
    ) -> Result<(), WriteError> {
        self.lock_keys(table, index, &claims.distinct, interrupt)?;
        let version = self.latest()?;
        let committed = version.snapshot.index(index.id);
        let own = self.writes.delta(table, index);
        match claims.first_duplicate(committed.runs().iter().chain(own.runs())) {
            Some(row) => Err(constraints::duplicate_key(table, index, rows, row, zone)),
            None => Ok(()),
        }
    }

    fn lock_keys(
        &mut self,
        table: &Relation,
        index: &RelationIndex,
        keys: &Arc<Run>,
        interrupt: &Interrupt,
    ) -> Result<()> {
        if keys.is_empty() || self.locks.is_sole_writer(table.oid) {
            return Ok(());
        }
        self.locks.lock_keys(index.oid, keys, interrupt)
    }
}

pub(crate) fn encode_keys(table: &Relation, index: &RelationIndex, rows: &Batch) -> Rows {
    let parts = index.key.iter();
    let parts = parts.map(|(at, order)| (&rows.columns[*at], &table.attributes[*at].ty, *order));
    key::encode(&parts.collect::<Vec<_>>(), rows.rows)
}

/// Rows as a table stores them.
pub(crate) struct EncodedRows {
    rows: Rows,
    missing: Vec<Vec<u8>>,
}

impl EncodedRows {
    pub fn new(table: &Relation, rows: &Batch) -> Self {
        let missing = table.cells().iter().map(row::Cell::missing_bytes).collect();
        Self { rows: row::encode(&rows.columns, rows.rows), missing }
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.rows.iter().map(|row| row::trimmed(row, &self.missing))
    }
}

fn push_rows(delta: &mut RunBuilder, table: &Relation, keys: &Rows, rows: &Batch, weight: Weight) {
    let encoded = EncodedRows::new(table, rows);
    delta.reserve(rows.rows, keys.size_bytes() + encoded.rows.size_bytes());
    keys.iter().zip(encoded.iter()).for_each(|(key, row)| delta.push(key, row, weight));
}

fn claims(table: &Relation, index: &RelationIndex, rows: &Batch) -> Claims {
    claims_of(index, rows, encode_keys(table, index, rows))
}

fn claims_of(index: &RelationIndex, rows: &Batch, keys: Rows) -> Claims {
    let nulls = null_keys(index, rows);
    let mut distinct = RunBuilder::new(0);
    distinct.reserve(rows.rows, keys.size_bytes());
    for (row, key) in keys.iter().enumerate() {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            distinct.push(key, &[], 1);
        }
    }
    Claims { keys, distinct: Arc::new(distinct.finish()) }
}

/// Marks the rows whose key has a NULL, if there are any.
fn null_keys(index: &RelationIndex, rows: &Batch) -> Option<NullBuffer> {
    let columns = index.key.iter().map(|(at, _)| rows.columns[*at].nulls());
    let nulls = columns.fold(None, |all, nulls| NullBuffer::union(all.as_ref(), nulls));
    nulls.filter(|nulls| nulls.null_count() > 0)
}
