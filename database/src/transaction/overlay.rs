//! How a transaction sees its own rows in views: a private snapshot, stepped by what it has written.
//!
//! A stage's state follows from its input alone, whatever steps led there. So the snapshot is kept
//! from one read to the next, and stepped only by the difference: the transaction's new rows, the
//! opposite of those that it has rolled back, and what others have committed to the same tables.
//! It starts over from the latest commit where that is cheaper, or where a stage has memory.

use std::sync::Arc;

use freshet_engine::{Changes, Index, IndexId, Lineage, Scope, Snapshot};
use freshet_sql::catalog::CLOCK;
use freshet_storage::Run;
use freshet_types::Result;

use super::Transaction;
use crate::version::{Draft, Version, watermarks};

#[derive(Clone)]
pub(super) struct Overlay {
    /// The last commit that it has.
    base: Arc<Version>,
    /// Its clock shows the transaction's `now()`.
    snapshot: Snapshot,
    /// The indexes that are kept current, with all that they need. The others must not be read.
    scope: Vec<IndexId>,
    lineage: Arc<Lineage>,
    /// The transaction's own rows that it has.
    written: Changes,
}

impl Overlay {
    /// What others have committed to its inputs by `version`, unless it must start over.
    fn missed(&self, version: &Version) -> Option<Changes> {
        if version.commit == self.base.commit {
            return Some(Changes::default());
        }
        if version.commit < self.base.commit
            || version.catalog.version() != self.base.catalog.version()
                && !self.lineage.is_same(&version.snapshot.lineage(&self.scope))
        {
            return None;
        }
        let is_input = |id| id != CLOCK && self.lineage.has_input(id);
        let missed = version.committed_since(&self.base, is_input)?;
        let entries =
            |changes: &Changes| changes.values().map(Index::stored_entries).sum::<usize>();
        let can_follow = missed.is_empty()
            || entries(&missed) <= entries(&self.written)
                && self.lineage.takes_any_order(&self.snapshot);
        can_follow.then_some(missed)
    }
}

impl Transaction {
    /// `version`, where these indexes show the transaction's rows.
    pub(super) fn step_overlay(
        &mut self,
        version: &Version,
        mut needed: Vec<IndexId>,
    ) -> Result<Snapshot> {
        let last = self.overlay.take();
        needed.retain(|id| last.as_ref().is_none_or(|last| !last.scope.contains(id)));
        let missed = last.as_ref().filter(|_| needed.is_empty()).and_then(|it| it.missed(version));
        let (mut overlay, mut changes) = match (last, missed) {
            (Some(last), Some(missed)) => (last, missed),
            (last, _) => {
                needed.extend(last.into_iter().flat_map(|last| last.scope));
                self.new_overlay(version, needed)?
            }
        };
        if overlay.base.commit != version.commit {
            overlay.base = Arc::new(version.clone());
        }
        let mut written = self.writes.changes();
        written.retain(|id, _| overlay.lineage.has_input(*id));
        add_difference(&mut changes, &overlay.written, &written);
        overlay.written = written;
        overlay.snapshot.step(changes, Scope::For(&overlay.scope), &self.database.workers)?;
        Ok(self.overlay.insert(overlay).snapshot.clone())
    }

    /// One without the transaction's rows, and the other changes of its first step.
    fn new_overlay(&self, version: &Version, scope: Vec<IndexId>) -> Result<(Overlay, Changes)> {
        let (mut snapshot, mut changes) = (version.snapshot.clone(), Changes::default());
        for (view, successor) in self.draft.iter().flat_map(Draft::swaps) {
            changes.entry(*view).or_default().push(snapshot.swap(*view, *successor)?);
        }
        if let Some((clock, run)) = watermarks::clock(&snapshot, self.start_time) {
            changes.entry(clock).or_default().push(run);
        }
        let (base, lineage) = (Arc::new(version.clone()), Arc::new(snapshot.lineage(&scope)));
        Ok((Overlay { base, snapshot, scope, lineage, written: Changes::default() }, changes))
    }

    /// Whether the overlay can follow a rollback by itself.
    fn can_undo_overlay(&self) -> bool {
        self.draft.is_none()
            && self.overlay.as_ref().is_some_and(|overlay| {
                overlay.lineage.can_undo(&overlay.snapshot)
                    && overlay.written.keys().all(|id| id.truncated().is_none())
            })
    }

    /// What a savepoint must keep of the overlay.
    pub(super) fn marked_overlay(&self) -> Option<Overlay> {
        if self.can_undo_overlay() { None } else { self.overlay.clone() }
    }

    /// Called before the transaction goes back to the savepoint that has kept `marked`.
    pub(super) fn undo_overlay(&mut self, marked: Option<&Overlay>) {
        if !self.can_undo_overlay() {
            self.overlay = marked.cloned();
        }
    }
}

/// Adds what leads from `then` to `now`. Runs that the two share are not read, so this costs no more
/// than the writes and the merges between them did.
fn add_difference(changes: &mut Changes, then: &Changes, now: &Changes) {
    let none = Index::default();
    for id in now.keys().chain(then.keys().filter(|id| !now.contains_key(*id))) {
        let (then, now) = (then.get(id).unwrap_or(&none), now.get(id).unwrap_or(&none));
        let (mut added, removed) = (now.without_runs_of(then), then.without_runs_of(now));
        if !removed.is_empty() {
            let both = added.stacked(&removed.negated());
            added = Run::merge(both.runs().iter().map(Arc::as_ref)).into();
        }
        if !added.is_empty() {
            let change = changes.entry(*id).or_default();
            *change = change.stacked(&added);
        }
    }
}
