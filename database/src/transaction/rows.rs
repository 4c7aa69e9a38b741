//! Writing rows: encoding them, locking their keys and checking their constraints.

use std::sync::Arc;

use arrow::array::Array;
use arrow::buffer::NullBuffer;
use freshet_engine::Index;
use freshet_engine::cluster::Page;
use freshet_executor::BODIES;
use freshet_expr::{Context, Environment, Expr};
use freshet_sql::catalog::{Relation, RelationIndex};
use freshet_storage::{Run, RunBuilder, Weight};
use freshet_types::{Batch, Error, Result, Rows, SqlState, TimeZone, Value, key, row};

use super::Transaction;
use super::constraints::{self, Claims, WriteError};
use crate::interrupt::Interrupt;
use crate::keys;
use crate::locks::KeyLock;
use crate::version::Version;

/// Rows that a statement is about to change or delete, with a column for each attribute.
pub struct Targets {
    pub rows: Batch,
    claims: Claims,
}

impl Targets {
    pub fn new(table: &Relation, rows: Batch) -> Result<Self> {
        Ok(Self { claims: claims(table, &table.indexes[0], &rows)?, rows })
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
    /// Rows that have a column for each visible attribute, with the hidden ones added.
    pub fn widen(&self, table: &Relation, mut rows: Batch) -> Batch {
        for (position, attribute) in table.attributes.iter().enumerate().filter(|(_, a)| a.hidden) {
            let column = match attribute.dropped {
                true => Value::Null.repeat(&attribute.ty, rows.rows),
                false => self.database.counters.allocate_row_ids(rows.rows),
            };
            rows.columns.insert(position, column);
        }
        rows
    }

    /// Adds whole rows. The table is locked for writing.
    pub fn insert(
        &mut self,
        table: &Relation,
        rows: &Batch,
        environment: &Environment,
        interrupt: &Interrupt,
    ) -> Result<(), WriteError> {
        constraints::check_row(table, rows, &environment.context())?;
        let (own, zone) = (&table.indexes[0], &environment.zone);
        let keys = encode_keys(table, own, rows);
        let mut delta = RunBuilder::new(table.schema_version);
        push_rows(&mut delta, table, &keys, rows, 1);
        self.record(table, delta.finish());
        // A new row id is nobody else's.
        if own.primary {
            self.claim(table, own, rows, &claims_of(keys, None, None), zone, interrupt)?;
        }
        self.claim_all(table, table.indexes[1..].iter(), rows, zone, interrupt)
    }

    /// A computed key is evaluated even if it need not be unique, so that its errors fail the write.
    fn claim_all<'a>(
        &mut self,
        table: &Relation,
        indexes: impl Iterator<Item = &'a RelationIndex>,
        rows: &Batch,
        zone: &TimeZone,
        interrupt: &Interrupt,
    ) -> Result<(), WriteError> {
        for index in indexes.filter(|index| index.unique || index.computed.is_some()) {
            let claims = claims(table, index, rows)?;
            if index.unique {
                self.claim(table, index, rows, &claims, zone, interrupt)?;
            }
        }
        Ok(())
    }

    /// An index of a table as constraints see it under some keys, and the version that this comes from.
    pub fn current<'k>(
        &mut self,
        table: &Relation,
        index: &RelationIndex,
        keys: impl Iterator<Item = &'k [u8]> + Clone,
    ) -> Result<(Index, Arc<Version>)> {
        let version = self.newest(table.oid)?;
        Ok((self.entries_under(&version, table, index, keys)?, version))
    }

    /// As [`Transaction::current`], with whole rows even if the index is narrow.
    pub fn current_rows(
        &mut self,
        table: &Relation,
        index: &RelationIndex,
        keys: &Run,
    ) -> Result<(Index, Arc<Version>)> {
        let keys = (0..keys.len()).map(|position| keys.key(position));
        let (entries, version) = self.current(table, index, keys.clone())?;
        if index.held.is_none() {
            return Ok((entries, version));
        }
        let found: Vec<_> = keys.flat_map(|key| entries.lookup(key)).collect();
        let own_keys = table.own_keys(&Vec::from_iter(found.iter().map(|entry| entry.row)));
        let own_keys: Vec<&[u8]> = own_keys.iter().collect();
        let rows =
            self.entries_under(&version, table, &table.indexes[0], own_keys.iter().copied())?;
        let mut whole = RunBuilder::new(table.schema_version);
        for (entry, own_key) in found.iter().zip(own_keys) {
            whole.push(entry.key, rows.row(own_key)?, 1);
        }
        Ok((whole.finish().into(), version))
    }

    fn entries_under<'k>(
        &mut self,
        version: &Arc<Version>,
        table: &Relation,
        index: &RelationIndex,
        keys: impl Iterator<Item = &'k [u8]> + Clone,
    ) -> Result<Index> {
        self.dependencies.note_keys(index.id, || keys::run_of(keys.clone()));
        let committed = self.below_own_rows(version, table, index).fetch(keys)?;
        Ok(match self.has_written(table) {
            true => committed.stacked(self.writes.delta(table, index)?),
            false => committed.into_owned(),
        })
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
            self.lock_keys(table, index, &claims(table, index, &old.rows)?.distinct, interrupt)?;
        }
        let mut delta = RunBuilder::new(table.schema_version);
        push_rows(&mut delta, table, &old.claims.keys, &old.rows, -1);
        self.replaced.note(table.oid, old.keys());
        self.record(table, delta.finish());
        Ok(())
    }

    /// Replaces rows that are locked and current. Only `assigned` and generated ones differ.
    pub fn update(
        &mut self,
        table: &Relation,
        old: &Targets,
        new: &Batch,
        assigned: &[usize],
        environment: &Environment,
        interrupt: &Interrupt,
    ) -> Result<()> {
        constraints::check_row(table, new, &environment.context())?;
        let zone = &environment.zone;
        let generated = table.visible().filter(|(_, attribute)| attribute.generated.is_some());
        let changed: Vec<usize> =
            generated.map(|(at, _)| at).chain(assigned.iter().copied()).collect();
        let is_assigned = |index: &RelationIndex| changed.iter().any(|at| index.reads(*at));
        let own = &table.indexes[0];
        let moved = is_assigned(own).then(|| claims(table, own, new)).transpose()?;
        let mut delta = RunBuilder::new(table.schema_version);
        push_rows(&mut delta, table, &old.claims.keys, &old.rows, -1);
        self.replaced.note(table.oid, old.keys());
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
            self.lock_keys(table, index, &claims(table, index, &old.rows)?.distinct, interrupt)?;
        }
        let indexes = table.indexes[1..].iter().filter(|index| is_assigned(index));
        Ok(self.claim_all(table, indexes, new, zone, interrupt)?)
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
        snapshot.index(index.id).pages().try_for_each(|page| {
            check_unique(&page?, snapshot.index(relation.indexes[0].id), relation, index, zone)
        })
    }

    /// Locks the keys of rows that were just recorded, and only then looks for them in the latest
    /// commit: whoever held one of them has sequenced its rows by now.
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
        let version = self.newest(table.oid)?;
        self.dependencies.note_keys(index.id, || claims.distinct.clone());
        let committed = self
            .below_own_rows(&version, table, index)
            .fetch(claims.distinct.iter().map(|it| it.key))?;
        let own = self.writes.delta(table, index)?;
        match claims.first_duplicate(committed.runs().iter().chain(own.runs())) {
            Some(row) => Err(constraints::duplicate_key(table, index, rows, row, zone)),
            None => Ok(()),
        }
    }

    pub fn lock_key(
        &mut self,
        table: &Relation,
        lock: KeyLock,
        key: &[u8],
        interrupt: &Interrupt,
    ) -> Result<()> {
        if !self.locks.is_sole_writer(table.oid) {
            self.locks.lock_key(lock, key, interrupt)?;
        }
        Ok(())
    }

    pub fn lock_keys(
        &mut self,
        table: &Relation,
        index: &RelationIndex,
        keys: &Arc<Run>,
        interrupt: &Interrupt,
    ) -> Result<()> {
        if keys.is_empty() || self.locks.is_sole_writer(table.oid) {
            return Ok(());
        }
        self.locks.lock_keys(KeyLock::rows(index.oid), keys, interrupt)
    }
}

fn check_unique(
    page: &Page,
    own: &Index,
    relation: &Relation,
    index: &RelationIndex,
    zone: &TimeZone,
) -> Result<()> {
    let cells = relation.cells();
    let (mut previous, mut has_null) = (None, false);
    for entry in page.entries() {
        let repeated = previous.replace(entry.key) == Some(entry.key);
        has_null &= repeated;
        if has_null || (!repeated && entry.weight == 1) {
            continue;
        }
        let decode = |row: &[u8]| Batch::new(row::decode(&[row], &cells), 1);
        let row = if index.held.is_some() {
            let key = relation.own_keys(&[entry.row]);
            decode(own.fetch(key.iter())?.row(key.get(0))?)
        } else {
            decode(entry.row)
        };
        has_null = claims(relation, index, &row)?.distinct.is_empty();
        if !has_null {
            let name = index.name.as_deref().unwrap_or_default();
            let key = constraints::describe_key(
                relation,
                &constraints::key_parts(relation, index),
                &row,
                0,
                zone,
            );
            let message = format!("could not create unique index \"{name}\"");
            return Err(Error::new(SqlState::UNIQUE_VIOLATION, message)
                .with_detail(format!("{key} is duplicated.")));
        }
    }
    Ok(())
}

pub fn encode_keys(table: &Relation, index: &RelationIndex, rows: &Batch) -> Rows {
    let parts = index.key.iter();
    let parts = parts.map(|(at, order)| (&rows.columns[*at], &table.attributes[*at].ty, *order));
    key::encode(&parts.collect::<Vec<_>>(), rows.rows)
}

/// Rows as a table stores them.
pub struct EncodedRows {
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

pub fn claims(table: &Relation, index: &RelationIndex, rows: &Batch) -> Result<Claims> {
    let context = &Context::new(&BODIES);
    let held = index.predicate().map(|it| it.evaluate_predicate(rows, context)).transpose()?;
    let held =
        held.map(|held| NullBuffer::from_iter(held.iter().map(|is_held| is_held == Some(true))));
    let mut parts = Vec::new();
    for (mut part, order) in index.parts(table) {
        let ty = part.ty();
        if let Some(predicate) = index.predicate() {
            let otherwise = Box::new(Expr::null(ty.clone()));
            part = Expr::Case { branches: vec![(predicate.clone(), part)], otherwise };
        }
        parts.push((part.evaluate(rows, context)?, ty, order));
    }
    let valid = parts
        .iter()
        .fold(None, |all, (column, ..)| NullBuffer::union(all.as_ref(), column.nulls()));
    let parts: Vec<_> = parts.iter().map(|(column, ty, order)| (column, ty, *order)).collect();
    Ok(claims_of(key::encode(&parts, rows.rows), valid, held))
}

fn claims_of(keys: Rows, valid: Option<NullBuffer>, held: Option<NullBuffer>) -> Claims {
    let mut distinct = RunBuilder::new(0);
    distinct.reserve(keys.len(), keys.size_bytes());
    for (row, key) in keys.iter().enumerate() {
        if valid.as_ref().is_none_or(|valid| valid.is_valid(row)) {
            distinct.push(key, &[], 1);
        }
    }
    Claims { keys, held, distinct: Arc::new(distinct.finish()) }
}
