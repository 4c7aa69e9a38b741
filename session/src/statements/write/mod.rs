//! The parts of a statement that change or lock rows.
//!
//! Each finds its rows, locks them, and writes them. If a commit changed any in between, the
//! statement runs again on the latest version. Of an `UPDATE` or a `DELETE`, only what has become of
//! those rows then counts, so each is rechecked and none is added that it did not see when it began.

mod conflict;
mod late_rows;
mod locking;
mod modify;
mod touched;

use std::sync::Arc;

use arrow::array::BooleanArray;
use foldhash::HashMap;
use freshet_database::transaction::{Targets, WriteError, concurrent_update};
use freshet_engine::{Index, Snapshot};
use freshet_expr::Environment;
use freshet_sql::catalog::{LATE_ROWS, Oid, Relation};
use freshet_sql::statement::{Action, MergeKind, Write};
use freshet_storage::{Run, RunBuilder};
use freshet_types::{Batch, Error, Result, SqlState, Type, Value, row};
pub(super) use locking::own_keys;
use touched::Touched;

use super::calls::Calls;
use super::references::Change;
use super::{Context, Prepared, QueryInput, Ready, values};

/// What one try at a statement has written.
#[derive(Default)]
struct Attempt {
    /// For foreign keys.
    changes: Vec<Change>,
    touched: Touched,
    /// The rows and the output of the write at hand.
    count: usize,
    output: Vec<Batch>,
}

/// Rows of a table that were changed before they could be locked.
pub(super) struct Stale(pub Oid, pub Arc<Run>);

/// Runs the parts of a statement that change or lock rows, and what their foreign keys call for.
pub(crate) struct Writer<'c, 'a> {
    pub(super) context: &'c mut Context<'a>,
}

impl<'a> Context<'a> {
    pub fn writer(&mut self) -> Writer<'_, 'a> {
        Writer { context: self }
    }
}

impl Writer<'_, '_> {
    /// What the statement's own query reads, and how many rows its last write changed.
    /// `recheck` is from an earlier try at its first write.
    pub(super) fn write_all(
        &mut self,
        prepared: &Prepared,
        ready: &mut Ready,
        recheck: Option<Stale>,
        environment: &Environment,
        calls: Option<&Calls>,
    ) -> Result<(Snapshot, usize)> {
        let mut rechecks: HashMap<usize, Stale> = recheck.map(|it| (0, it)).into_iter().collect();
        let has_parts = ready.planned.bound.writes.len() > 1 || calls.is_some();
        let start = has_parts.then(|| self.context.transaction.mark());
        'again: loop {
            let mut snapshot = self.context.read(ready, environment)?;
            if let Some(calls) = calls {
                calls.show(ready, snapshot.clone());
            }
            let (mut attempt, planned) = (Attempt::default(), ready.planned.clone());
            for (position, write) in planned.bound.writes.iter().enumerate() {
                let source = QueryInput {
                    version: &ready.version,
                    snapshot: &snapshot,
                    environment,
                    planned: Some(&planned),
                };
                (attempt.count, attempt.output) = (0, Vec::new());
                let is_watched = !matches!(write.action, Action::Lock(_))
                    && planned.sees_writes(&write.rows, &ready.version.catalog);
                let stale = if is_watched {
                    attempt.touched.precede(&planned.bound.writes[position..]);
                    self.write_singly(write, ready, calls, source, &mut attempt)?
                } else {
                    attempt.touched.precede(&planned.bound.writes[position + 1..]);
                    self.write(write, rechecks.get(&position), source, &mut attempt)?
                };
                if let Some(stale) = stale {
                    rechecks.insert(position, stale);
                    start.iter().for_each(|start| self.context.transaction.undo(start));
                    self.catch_up(prepared, ready, rechecks.values_mut())?;
                    continue 'again;
                }
                if let Some(output) = write.output {
                    snapshot.set_index(
                        ready.version.catalog.relation(output).indexes[0].id,
                        numbered(&attempt.output),
                    );
                }
            }
            self.settle(attempt.changes, environment)?;
            if !planned.bound.writes.is_empty() {
                self.show_written(calls, ready, environment)?;
            }
            return Ok((snapshot, attempt.count));
        }
    }

    /// Moves a statement on to the latest version, and its stale keys to those that their rows have there.
    pub(super) fn catch_up<'s>(
        &mut self,
        prepared: &Prepared,
        ready: &mut Ready,
        stale: impl IntoIterator<Item = &'s mut Stale>,
    ) -> Result<()> {
        let next = self.context.ready(prepared)?;
        for Stale(table, keys) in stale {
            let own = ready.version.catalog.relation(*table).indexes[0].id;
            let followed = next.version.follow_keys(&ready.version, own, keys);
            *keys = followed.ok_or_else(concurrent_update)?;
        }
        *ready = next;
        Ok(())
    }

    fn write(
        &mut self,
        write: &Write,
        recheck: Option<&Stale>,
        source: QueryInput,
        attempt: &mut Attempt,
    ) -> Result<Option<Stale>> {
        let rows = match &write.action {
            Action::Lock(locking) => {
                return self.lock_output(locking, &write.rows, source, attempt);
            }
            Action::Insert { .. } if let Some(rows) = values::rows(&write.rows) => {
                values::evaluate(&write.rows, rows, source.environment)?
            }
            Action::Insert { conflict: None, .. } => {
                for rows in self.context.run(&write.rows, source)? {
                    self.write_rows(write, rows?, None, source, attempt)?;
                }
                return Ok(None);
            }
            Action::Delete { table: LATE_ROWS } => {
                return self.clear_late_rows(write, source, attempt);
            }
            _ => self.context.collect(&write.rows, source)?,
        };
        self.write_rows(write, rows, recheck, source, attempt)
    }

    /// Writes each row before it computes the next, since a function is to see it. After a wait
    /// such a write starts over, as `MERGE` does.
    fn write_singly(
        &mut self,
        write: &Write,
        ready: &Ready,
        calls: Option<&Calls>,
        source: QueryInput,
        attempt: &mut Attempt,
    ) -> Result<Option<Stale>> {
        let (query, environment) = (&write.rows, source.environment);
        let batches: Box<dyn Iterator<Item = Result<Batch>>> = match values::rows(query) {
            Some(rows) => {
                Box::new(rows.chunks(1).map(|row| values::evaluate(query, row, environment)))
            }
            None => Box::new(self.context.run_on_demand(query, source, None)?),
        };
        for rows in batches {
            if let Some(stale) = self.write_rows(write, rows?, None, source, attempt)? {
                return Ok(Some(stale));
            }
            self.show_written(calls, ready, environment)?;
        }
        Ok(None)
    }

    fn show_written(
        &mut self,
        calls: Option<&Calls>,
        ready: &Ready,
        environment: &Environment,
    ) -> Result<()> {
        if let Some(calls) = calls {
            calls.show(ready, self.context.read(ready, environment)?);
        }
        Ok(())
    }

    /// Writes rows that the write's query has given.
    fn write_rows(
        &mut self,
        write: &Write,
        rows: Batch,
        recheck: Option<&Stale>,
        source: QueryInput,
        attempt: &mut Attempt,
    ) -> Result<Option<Stale>> {
        let clauses = match &write.action {
            Action::Lock(_) => unreachable!("a lock writes no rows"),
            Action::Insert { table, conflict } => {
                let table = source.version.catalog.relation(*table);
                if let Some(conflict) = conflict {
                    return self.upsert(table, rows, conflict, source, attempt).map(|()| None);
                }
                let rows = self.insert(table, rows, source.environment, &mut attempt.changes)?;
                attempt.touched.add(table, &rows);
                attempt.count += rows.rows;
                attempt.output.extend(write.output.map(|_| rows));
                return Ok(None);
            }
            Action::Update { assigned, .. } => vec![MergeKind::Update(assigned.clone())],
            Action::Delete { .. } => vec![MergeKind::Delete],
            Action::Merge { clauses, .. } => clauses.clone(),
        };
        self.modify(write, rows, &clauses, recheck, source, attempt)
    }

    /// Takes rows with a column for each visible attribute, and gives them whole.
    pub(super) fn insert(
        &mut self,
        table: &Relation,
        rows: Batch,
        environment: &Environment,
        changes: &mut Vec<Change>,
    ) -> Result<Batch, WriteError> {
        let rows = completed(table, self.context.transaction.widen(table, rows), environment)?;
        self.insert_whole(table, &rows, environment, changes).and(Ok(rows))
    }

    fn insert_whole(
        &mut self,
        table: &Relation,
        rows: &Batch,
        environment: &Environment,
        changes: &mut Vec<Change>,
    ) -> Result<(), WriteError> {
        self.context.interrupt.check()?;
        let inserted =
            self.context.transaction.insert(table, rows, environment, &self.context.interrupt);
        inserted
            .map_err(|it| WriteError { error: self.context.concealed(table, it.error), ..it })?;
        if table.constraints.iter().any(|constraint| constraint.foreign_key().is_some()) {
            changes.push(Change { table: table.oid, old: None, new: Some(rows.clone()) });
        }
        Ok(())
    }

    pub(super) fn update(
        &mut self,
        table: &Relation,
        old: &Targets,
        new: Batch,
        assigned: &[usize],
        environment: &Environment,
        changes: &mut Vec<Change>,
    ) -> Result<Batch> {
        self.check_removable(table, "update")?;
        let new = completed(table, new, environment)?;
        let updated = self.context.transaction.update(
            table,
            old,
            &new,
            assigned,
            environment,
            &self.context.interrupt,
        );
        updated.map_err(|error| self.context.concealed(table, error))?;
        changes.push(Change {
            table: table.oid,
            old: Some(old.rows.clone()),
            new: Some(new.clone()),
        });
        Ok(new)
    }

    pub(super) fn delete(
        &mut self,
        table: &Relation,
        old: &Targets,
        changes: &mut Vec<Change>,
    ) -> Result<()> {
        self.check_removable(table, "delete from")?;
        changes.push(Change { table: table.oid, old: Some(old.rows.clone()), new: None });
        self.context.transaction.delete(table, old, &self.context.interrupt)
    }

    pub(super) fn check_removable(&self, table: &Relation, verb: &str) -> Result<()> {
        if !table.timing.append_only
            || self.context.transaction.is_expiring && table.timing.ttl.is_some()
        {
            return Ok(());
        }
        let message = format!("cannot {verb} table \"{}\", which is append-only", table.name);
        Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message))
    }
}

/// Whole rows, with their generated columns computed and their dropped ones emptied.
fn completed(table: &Relation, mut rows: Batch, environment: &Environment) -> Result<Batch> {
    for (position, attribute) in table.attributes.iter().enumerate() {
        if attribute.dropped {
            rows.columns[position] = Value::Null.repeat(&attribute.ty, rows.rows);
        } else if let Some(generated) = &attribute.generated {
            rows.columns[position] = generated.expr.evaluate(&rows, &environment.context())?;
        }
    }
    Ok(rows)
}

pub(super) fn columns(rows: &Batch, first: usize, count: usize) -> Batch {
    Batch::new(rows.columns[first..first + count].to_vec(), rows.rows)
}

pub(super) fn kept(rows: &Batch, mask: impl Iterator<Item = bool>) -> Batch {
    rows.filter(&BooleanArray::from(mask.collect::<Vec<_>>()))
}

fn types(table: &Relation) -> Vec<Type> {
    table.attributes.iter().map(|attribute| attribute.ty.clone()).collect()
}

/// The rows of a stand-in, which a scan reads in this order.
fn numbered(batches: &[Batch]) -> Index {
    let (mut run, mut numbers) = (RunBuilder::new(0), 0_u64..);
    for batch in batches {
        let rows = row::encode(&batch.columns, batch.rows);
        rows.iter()
            .zip(&mut numbers)
            .for_each(|(row, number)| run.push(&number.to_be_bytes(), row, 1));
    }
    run.finish().into()
}
