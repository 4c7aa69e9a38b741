//! `SUBSCRIBE`: a relation's contents, and then each commit's changes.

use std::collections::VecDeque;
use std::sync::Arc;

use freshet_database::database::{Feed, Update};
use freshet_database::interrupt::Interrupt;
use freshet_database::version::{History, Version};
use freshet_engine::{CHUNK_ROWS, Index};
use freshet_expr::Environment;
use freshet_sql::catalog::Relation;
use freshet_sql::statement::Subscription;
use freshet_storage::{Run, RunBuilder};
use freshet_types::{Batch, Error, Field, Result, SqlState, Type, Value, row};

use super::{Context, past, values};

pub fn fields(relation: &Relation) -> Arc<[Field]> {
    let own =
        relation.visible().map(|(_, attribute)| Field::new(&attribute.name, attribute.ty.clone()));
    ["commit", "diff"].map(|name| Field::new(name, Type::Int8)).into_iter().chain(own).collect()
}

/// Endless batches. An empty one comes between commits, when nothing more is ready.
pub struct Changes {
    feed: Feed,
    interrupt: Interrupt,
    /// From before the feed.
    backlog: VecDeque<Update>,
    /// A commit, its changes, and how many of them are sent.
    sending: Option<(u64, Arc<Run>, usize)>,
    marks_progress: bool,
    is_quiet: bool,
}

impl Context<'_> {
    pub(super) fn subscribe(
        &self,
        subscription: &Subscription,
        version: &Version,
        environment: &Environment,
    ) -> Result<Changes> {
        let relation = version.catalog.relation(subscription.relation);
        let role = self.session.role(&self.settings, &version.catalog)?;
        let (version, feed) =
            self.database.subscribe(relation.clone(), role, subscription.progress)?;
        // The table may have got another key since the statement began.
        let relation = version.catalog.relation(relation.oid);
        let id = relation.indexes[0].id;
        let mut backlog = VecDeque::new();
        if let Some(after) = &subscription.after {
            let after = values::constant(after, environment)?.as_int();
            let after = after.and_then(|commit| u64::try_from(commit).ok());
            let after = after.filter(|commit| *commit <= version.commit).ok_or_else(|| {
                Error::new(
                    SqlState::INVALID_PARAMETER_VALUE,
                    "AFTER must name a commit that has happened",
                )
            })?;
            let oldest = past::oldest(relation, &version);
            if after < oldest.commit {
                return Err(past::gone(relation, oldest, &environment.zone));
            }
            let mut missed =
                History(version.snapshot.index(id.history())).changes_after(after).peekable();
            while let Some(&(commit, _)) = missed.peek() {
                let mut run = RunBuilder::new(0);
                while let Some((_, entry)) = missed.next_if(|(of, _)| *of == commit) {
                    run.push(entry.key, entry.row, entry.weight);
                }
                backlog.push_back(Update::new(commit, run.finish().into()));
            }
        }
        if backlog.back().is_none_or(|last| last.commit < version.commit) {
            let changes = if subscription.snapshot {
                version.snapshot.index(id).clone()
            } else {
                Index::default()
            };
            backlog.push_back(Update::new(version.commit, changes));
        }
        Ok(Changes {
            feed,
            interrupt: self.interrupt.clone(),
            backlog,
            sending: None,
            marks_progress: subscription.progress,
            is_quiet: false,
        })
    }
}

impl Changes {
    fn batch(&mut self) -> Result<Batch> {
        let relation = self.feed.relation();
        let cells: Vec<_> = relation.visible().map(|(at, _)| relation.cell(at)).collect();
        let stamped = |commit: u64, diffs: Vec<i64>, mut columns: Vec<_>| {
            let rows = diffs.len();
            let stamps = [
                Value::Int(commit as i64).repeat(&Type::Int8, rows),
                Value::collect(&Type::Int8, diffs.into_iter().map(Value::Int)),
            ];
            columns.splice(..0, stamps);
            Batch::new(columns, rows)
        };
        loop {
            match self.sending.take() {
                Some((commit, run, sent)) if sent < run.len() => {
                    // A reader that keeps rows by key sees the old row go before the new one comes,
                    // so the two must be in one batch.
                    let mut end = run.len().min(sent + CHUNK_ROWS);
                    end += usize::from(end < run.len() && run.key(end) == run.key(end - 1));
                    let mut entries: Vec<_> = (sent..end).map(|at| run.entry(at)).collect();
                    entries.sort_by_key(|entry| (entry.key, entry.weight > 0));
                    let (rows, diffs): (Vec<_>, _) =
                        entries.iter().map(|entry| (entry.row, entry.weight)).unzip();
                    let batch = stamped(commit, diffs, row::decode(&rows, &cells));
                    (self.sending, self.is_quiet) = (Some((commit, run, end)), false);
                    return Ok(batch);
                }
                Some((commit, ..)) if self.marks_progress => {
                    self.is_quiet = false;
                    return Ok(stamped(
                        commit,
                        vec![0],
                        cells.iter().map(|cell| Value::Null.repeat(&cell.ty, 1)).collect(),
                    ));
                }
                _ => {}
            }
            let update = match self.backlog.pop_front() {
                Some(update) => Some(update),
                // The error waits for the next call, so that a `FETCH` can first give its rows.
                None if !self.is_quiet => self.feed.take().unwrap_or_default(),
                None => {
                    self.feed.wait(&self.interrupt)?;
                    self.feed.take()?
                }
            };
            match update.filter(|update| self.marks_progress || !update.is_empty()) {
                Some(update) => self.sending = Some((update.commit, update.changes()?, 0)),
                None => {
                    self.is_quiet = true;
                    return Ok(stamped(0, Vec::new(), row::decode(&[], &cells)));
                }
            }
        }
    }
}

impl Iterator for Changes {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.batch())
    }
}
