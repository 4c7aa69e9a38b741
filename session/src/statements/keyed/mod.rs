//! Statements by key, which run as compiled programs over encoded rows, with one arena and no
//! Arrow array.
//!
//! This path only ever saves time. Until it has written or drawn something it may *decline*, and
//! the statement then runs on batches, with the same result.

mod compile;
mod lookup;
mod selection;

use std::borrow::Cow;
use std::sync::Arc;

pub(super) use compile::Keyed;
use compile::{Change, Work};
use freshet_database::interrupt::Interrupt;
use freshet_database::keys;
use freshet_database::locks::KeyLock;
use freshet_database::transaction::{RowRules, RowWriter, Stored};
use freshet_engine::Snapshot;
use freshet_expr::Environment;
use freshet_sql::Catalog;
use freshet_sql::catalog::{Relation, RelationKind};
use freshet_types::{Arena, Error, Result, row};
use lookup::Found;
use smallvec::SmallVec;

use super::outcome::EncodedRows;
use super::write::{Stale, Writer};
use super::{Outcome, Prepared, Ready, RowStream, Tag, references};

/// How one try at a statement has ended.
#[expect(clippy::large_enum_variant, reason = "nearly every one is `Done`")]
enum Attempt {
    Done(Outcome),
    Declined,
    /// Its rows were changed before it could lock them.
    Stale(Stale),
}

/// What all parts of one try use.
#[derive(Clone, Copy)]
struct Execution<'a> {
    keyed: &'a Keyed,
    ready: &'a Ready,
    environment: &'a Environment,
    context: &'a freshet_expr::Context<'a>,
    arena: &'a Arena,
}

impl Writer<'_, '_> {
    /// `None` if batches must run the statement. Only the rows in `recheck` then count, if it is set.
    pub(super) fn run_keyed(
        &mut self,
        prepared: &Prepared,
        ready: &mut Ready,
        environment: &Environment,
        recheck: &mut Option<Stale>,
    ) -> Result<Option<Outcome>> {
        loop {
            let Some(keyed) = &ready.planned.keyed else { return Ok(None) };
            if !Arc::ptr_eq(&keyed.relation, ready.version.catalog.relation(keyed.relation.oid)) {
                return Ok(None);
            }
            let context = &environment.context();
            let attempt = Arena::with(|arena| {
                let execution = Execution { keyed, ready, environment, context, arena };
                self.attempt(execution, recheck.as_ref())
            });
            match attempt? {
                Attempt::Done(outcome) => return Ok(Some(outcome)),
                Attempt::Declined => return Ok(None),
                Attempt::Stale(stale) => self.catch_up(prepared, ready, [recheck.insert(stale)])?,
            }
        }
    }

    fn attempt(&mut self, execution: Execution, recheck: Option<&Stale>) -> Result<Attempt> {
        let Execution { keyed, context, arena, .. } = execution;
        let lookup = match &keyed.work {
            Work::Read(lookup) | Work::Change { lookup, .. } => lookup,
            Work::Insert { values, rules } => {
                let writer = execution.writer(rules, &self.context.interrupt);
                let inserted =
                    writer.insert(self.context.transaction, values.run(&[], context, arena)?);
                let row =
                    inserted.map_err(|error| self.context.concealed(&keyed.relation, error))?;
                self.settle_rows(execution, rules, None, Some(&[row]))?;
                return self.finish(execution, "INSERT", [row].into_iter()).map(Attempt::Done);
            }
        };
        let Some(prefix) = lookup.prefix(context, arena) else { return Ok(Attempt::Declined) };
        let Some(snapshot) = self.snapshot(execution)? else { return Ok(Attempt::Declined) };
        let Some(mut found) = lookup.find(&keyed.relation, &snapshot, prefix, context, arena)
        else {
            return Ok(Attempt::Declined);
        };
        let Work::Change { change, rules, .. } = &keyed.work else {
            // Batches raise a query's errors only when its rows are fetched.
            let outcome = self.finish(execution, "SELECT", found.iter().map(|it| it.row));
            return Ok(outcome.map_or(Attempt::Declined, Attempt::Done));
        };
        if let Some(Stale(_, keys)) = recheck.filter(|_| !matches!(change, Change::Lock { .. })) {
            found.retain(|stored| keys::find(keys, stored.key).is_some());
        }
        if found.len() > 1 && matches!(change, Change::Update(_)) && rules.changes_keys() {
            return Ok(Attempt::Declined);
        }
        if let Some(stale) = self.lock_found(execution, change, &found)? {
            return Ok(Attempt::Stale(stale));
        }
        self.change(execution, change, rules, &found).map(Attempt::Done)
    }

    /// What a lookup reads, with the transaction's own rows. `None` if reading it is an error.
    fn snapshot<'a>(
        &mut self,
        Execution { keyed, ready, .. }: Execution<'a>,
    ) -> Result<Option<Cow<'a, Snapshot>>> {
        let relation = &keyed.relation;
        self.context.database.require_lease(&self.context.interrupt)?;
        let is_table = matches!(relation.kind, RelationKind::Table) && relation.link.is_none();
        if is_table && self.context.transaction.reads_as_committed(relation) {
            return Ok(Some(Cow::Borrowed(&ready.version.snapshot)));
        }
        let snapshot = self.context.transaction.snapshot(&ready.version, [relation.oid])?;
        Ok((is_table || snapshot.error(relation.indexes[0].id).is_none())
            .then_some(Cow::Owned(snapshot)))
    }

    /// Locks rows in the order of their keys, as batches do. Gives them if any is no longer current.
    fn lock_found(
        &mut self,
        Execution { keyed, ready, .. }: Execution,
        change: &Change,
        found: &Found,
    ) -> Result<Option<Stale>> {
        let table = &keyed.relation;
        let mut keys: SmallVec<[&[u8]; 2]> = found.iter().map(|stored| stored.key).collect();
        keys.sort_unstable();
        let (mut lock, mut impatient) = (KeyLock::rows(table.indexes[0].oid), None);
        if let Change::Lock { is_exclusive, waits } = change {
            lock = lock.exclusive_if(*is_exclusive);
            impatient = (!waits).then(|| self.context.interrupt.impatient_if(true));
        }
        let interrupt = impatient.as_ref().unwrap_or(&self.context.interrupt);
        for key in &keys {
            self.context.transaction.lock_key(table, lock, key, interrupt)?;
        }
        if self.context.transaction.is_newest(&ready.version) {
            return Ok(None);
        }
        let keys = keys::run_of(keys);
        Ok(self
            .context
            .transaction
            .is_stale(&ready.version, table, &keys)?
            .then_some(Stale(table.oid, keys)))
    }

    /// Does the statement's work on rows that are locked and current.
    fn change(
        &mut self,
        execution: Execution,
        change: &Change,
        rules: &RowRules,
        found: &[Stored],
    ) -> Result<Outcome> {
        let Execution { keyed, context, arena, .. } = execution;
        let old = arena.collect(found.iter().map(|stored| stored.row));
        let writer = execution.writer(rules, &self.context.interrupt);
        let (command, shown) = match change {
            Change::Lock { .. } => ("SELECT", old),
            Change::Delete => {
                writer.delete(self.context.transaction, found)?;
                self.settle_rows(execution, rules, Some(old), None)?;
                ("DELETE", old)
            }
            Change::Update(values) => {
                let new = arena.repeat::<&[u8]>(&[], old.len());
                for (old, new) in old.iter().zip(&mut *new) {
                    let values = values.run(old, context, arena)?;
                    match writer.updated(self.context.transaction, old, values) {
                        Ok(row) => *new = row,
                        Err(error) => return Err(self.context.concealed(&keyed.relation, error)),
                    }
                }
                writer.update(self.context.transaction, found, new);
                self.settle_rows(execution, rules, Some(old), Some(new))?;
                ("UPDATE", &*new)
            }
        };
        self.finish(execution, command, shown.iter().copied())
    }

    /// Runs the checks and actions of the foreign keys that the rows concern, on batches.
    fn settle_rows(
        &mut self,
        execution: Execution,
        rules: &RowRules,
        old: Option<&[&[u8]]>,
        new: Option<&[&[u8]]>,
    ) -> Result<()> {
        let (table, catalog) = (&execution.keyed.relation, &execution.ready.version.catalog);
        let may_gain = new.is_some_and(|new| !new.is_empty()) && changes_child_key(table, rules);
        let may_lose =
            old.is_some_and(|old| !old.is_empty()) && changes_parent_key(table, rules, catalog);
        if !may_gain && !may_lose {
            return Ok(());
        }
        let writer = execution.writer(rules, &self.context.interrupt);
        let [old, new] = [old, new].map(|rows| rows.map(|rows| writer.batch(rows)));
        self.settle(vec![references::Change { table: table.oid, old, new }], execution.environment)
    }

    /// The outcome of a statement that has found or written these rows.
    fn finish<'r>(
        &self,
        Execution { keyed, ready, context, arena, .. }: Execution,
        command: &'static str,
        rows: impl ExactSizeIterator<Item = &'r [u8]>,
    ) -> Result<Outcome> {
        let Some(result) = &keyed.result else {
            return Ok(Outcome::Done(Tag::counted(command, rows.len())));
        };
        let shape = ready.planned.shape.as_ref().ok_or_else(|| Error::internal("no columns"))?;
        let mut encoded = EncodedRows::new(rows.len());
        for row in rows {
            for (value, field) in result.run(row, context, arena)?.iter().zip(&*shape.fields) {
                row::write(*value, &field.ty, &mut encoded.cells);
            }
        }
        Ok(Outcome::Rows(RowStream::encoded(
            command,
            shape.clone(),
            encoded,
            self.context.interrupt.clone(),
        )))
    }
}

impl<'a> Execution<'a> {
    fn writer<'w>(self, rules: &'a RowRules, interrupt: &'w Interrupt) -> RowWriter<'a, 'w> {
        let Self { keyed, context, arena, .. } = self;
        RowWriter { table: &keyed.relation, rules, context, arena, interrupt }
    }
}

fn changes_child_key(table: &Relation, rules: &RowRules) -> bool {
    let keys = table.constraints.iter().filter_map(|constraint| constraint.foreign_key());
    keys.flat_map(|key| &key.columns).any(|position| rules.changes(*position))
}

fn changes_parent_key(table: &Relation, rules: &RowRules, catalog: &Catalog) -> bool {
    // Only the columns of a unique index can be referenced.
    let is_changed = |(position, _): &(usize, _)| rules.changes(*position);
    table.indexes.iter().any(|index| index.unique && index.key.iter().any(is_changed))
        && catalog.references_to(table.oid).next().is_some()
}
