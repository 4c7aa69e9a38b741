//! The database at one commit, and the way from there to later commits.
//!
//! What has changed since a version is read from its [`LaterCommits`]. Once that has been cut, or across a
//! truncation, the two versions' indexes are compared instead. That is slower, and does not notice a
//! change that was undone.

pub(crate) mod apply;
pub(crate) mod dependencies;
pub(crate) mod documents;
pub(crate) mod draft;
pub mod history;
pub mod inheritance;
pub mod late_rows;
pub(crate) mod later_commits;
pub mod notes;
pub mod rejections;
pub mod semantics;
pub(crate) mod sequences;
pub mod watermarks;

use std::ops::Range;
use std::sync::{Arc, PoisonError};

pub use dependencies::{Dependencies, Head};
pub use documents::Edit;
use documents::{Documents, Layout};
pub use draft::Draft;
use freshet_engine::{Changes, Index, IndexId, Keep, Reads, Snapshot};
use freshet_sql::Catalog;
use freshet_sql::catalog::{CLOCK, Oid};
use freshet_storage::{Run, RunBuilder};
use freshet_types::Result;
use history::Retained;
pub use history::{History, Moment};
use later_commits::LaterCommits;
pub use sequences::{Counter, Sequences};
use watermarks::Watermarked;

use crate::keys;

#[derive(Clone)]
pub struct Version {
    pub commit: u64,
    /// When that was made, or else when the server started.
    pub time: i64,
    pub catalog: Catalog,
    pub snapshot: Snapshot,
    /// Its tables and their indexes also have the rows of later commits, which its views lack.
    pub(crate) has_unstepped_rows: bool,
    /// Above every hidden row id that it has.
    pub(crate) row_id_ceiling: i64,
    pub(crate) documents: Documents,
    pub(crate) retained: Retained,
    pub(crate) watermarked: Watermarked,
    pub(crate) later: Arc<LaterCommits<TableChanges>>,
    /// The later commits that changed keys. No comparison could find these, so they are kept apart and longer.
    pub(crate) moves: Arc<LaterCommits<Moves>>,
}

/// What a transaction or a commit did to tables.
#[derive(Default)]
pub struct TableChanges {
    pub rows: Vec<(IndexId, Arc<Run>)>,
    pub moves: Moves,
    /// Once it is stepped, what a commit did to every index.
    pub derived: Changes,
}

/// In the order of the statements, runs that give the new key of each row whose key changed.
pub type Moves = Vec<(IndexId, Arc<Run>)>;

impl TableChanges {
    pub(crate) fn truncates(&self) -> bool {
        self.rows.iter().any(|(id, _)| id.truncated().is_some())
    }

    pub(crate) fn size_bytes(&self) -> usize {
        size_of_runs(&self.rows) + self.derived.values().map(Index::size_bytes).sum::<usize>()
    }
}

pub(crate) fn size_of_runs(runs: &[(IndexId, Arc<Run>)]) -> usize {
    runs.iter().map(|(_, run)| run.size_bytes()).sum()
}

impl Version {
    /// What a checkpoint of this commit is loaded into.
    pub(crate) fn empty(commit: u64) -> Self {
        Self {
            commit,
            time: 0,
            catalog: Catalog::empty(),
            snapshot: Snapshot::default(),
            has_unstepped_rows: false,
            row_id_ceiling: 0,
            documents: Documents::empty(),
            retained: Retained::default(),
            watermarked: Watermarked::default(),
            later: Arc::default(),
            moves: Arc::default(),
        }
    }

    /// The committed schema versions of a relation, in order.
    pub fn layouts(&self, relation: Oid) -> Vec<(u32, Layout)> {
        self.documents.layouts_of(relation)
    }

    pub fn document(&self, name: &str) -> Option<&[u8]> {
        self.documents.get(name)
    }

    /// Those whose names begin with `prefix`, by the rest of their names.
    pub fn documents<'a>(
        &'a self,
        prefix: &str,
    ) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
        self.documents.below(prefix)
    }

    /// The commits after `earlier`, unless they are forgotten, or one of them does not list its rows.
    fn commits_since(&self, earlier: &Version) -> Option<Vec<Arc<TableChanges>>> {
        let commits = earlier.later.until(&self.later)?;
        (!commits.iter().any(|commit| commit.truncates())).then_some(commits)
    }

    /// Whether a commit since `earlier` has changed a row of the table that has one of these keys.
    pub fn has_changed_since(
        &self,
        earlier: &Version,
        table: IndexId,
        wanted: &Run,
    ) -> Result<bool> {
        if std::ptr::eq(self, earlier) {
            return Ok(false);
        }
        // The future has only commits that are stepped.
        if !earlier.has_unstepped_rows
            && let Some(commits) = self.commits_since(earlier)
        {
            let mut runs = commits.iter().flat_map(|commit| &commit.rows);
            if runs.any(|(id, run)| *id == table && keys::matches(wanted, 0, run).next().is_some())
            {
                return Ok(true);
            }
            if !self.has_unstepped_rows {
                return Ok(false);
            }
        }
        let keys = || wanted.iter().map(|entry| entry.key);
        let then = earlier.snapshot.index(table).fetch(keys())?;
        let now = self.snapshot.index(table).fetch(keys())?;
        Ok(keys().any(|key| then.get(key).ne(now.get(key))))
    }

    pub fn is_written_since(&self, earlier: &Version, table: IndexId) -> Result<bool> {
        if let Some(commits) = self.commits_since(earlier) {
            return Ok(commits.iter().flat_map(|commit| &commit.rows).any(|(id, _)| *id == table));
        }
        let [then, now] = self.unshared(earlier, table)?;
        Ok(then.scan().ne(now.scan()))
    }

    /// Whether what was read here still reads the same at `latest`.
    pub(crate) fn still_holds(&self, reads: &Reads, latest: &Version) -> bool {
        let reads = reads.lock().unwrap_or_else(PoisonError::into_inner);
        let is_kept = self.catalog.version() == latest.catalog.version()
            || reads.keys().all(|id| latest.catalog.has_root(*id) || !self.catalog.has_root(*id));
        let Some(commits) = latest.commits_since(self) else {
            return is_kept && reads.iter().all(|(id, ranges)| latest.reads_as(self, *id, ranges));
        };
        let mut changed = commits.iter().flat_map(|commit| &commit.derived);
        is_kept
            && !changed.any(|(id, changes)| {
                let mut ranges = reads.get(id).into_iter().flatten();
                // A change so large that it is divided counts as one to every key.
                ranges.any(|range| {
                    changes.is_divided()
                        || changes.range(&range.start, Some(&range.end)).next().is_some()
                })
            })
    }

    /// Whether an index is known to hold in these ranges what it held at `earlier`. Commits wait for
    /// the answer, so no other node is asked.
    fn reads_as(&self, earlier: &Version, id: IndexId, ranges: &[Range<Vec<u8>>]) -> bool {
        let is_here = |version: &Version| !version.snapshot.index(id).is_divided();
        is_here(earlier)
            && is_here(self)
            && self.unshared(earlier, id).is_ok_and(|[then, now]| {
                ranges.iter().all(|Range { start, end }| {
                    then.range(start, Some(end)).eq(now.range(start, Some(end)))
                })
            })
    }

    /// The keys here of the rows that had these keys at `earlier`, if that can still be told.
    pub fn follow_keys(
        &self,
        earlier: &Version,
        table: IndexId,
        wanted: &Arc<Run>,
    ) -> Option<Arc<Run>> {
        if wanted.is_empty() {
            return Some(wanted.clone());
        }
        let commits = earlier.moves.until(&self.moves)?;
        let moves = commits.iter().flat_map(|moves| moves.iter()).filter(|(id, _)| *id == table);
        Some(moves.fold(wanted.clone(), |wanted, (_, moves)| {
            if keys::matches(&wanted, 0, moves).next().is_none() {
                return wanted;
            }
            let mut followed = RunBuilder::new(0);
            for entry in wanted.iter() {
                let key = keys::find(moves, entry.key).map_or(entry.key, |at| moves.entry(at).row);
                followed.push(key, &[], 1);
            }
            Arc::new(followed.finish())
        }))
    }

    /// What the commits since `earlier` did to some tables, if those commits are still known.
    pub fn committed_since(
        &self,
        earlier: &Version,
        is_wanted: impl Fn(IndexId) -> bool,
    ) -> Option<Changes> {
        let commits = self.commits_since(earlier)?;
        let runs = commits.iter().flat_map(|commit| &commit.rows);
        Some(sum(runs.filter(|(id, _)| is_wanted(*id)).cloned()))
    }

    /// The sum of the commits between `earlier` and this version, at least for the tables that the
    /// indexes which were `built` on `earlier` are derived from.
    pub fn changes_since(&self, earlier: &Version, built: &[IndexId]) -> Result<Changes> {
        if let Some(changes) = self.committed_since(earlier, |_| true) {
            return Ok(changes);
        }
        let mut changes = Changes::default();
        for id in roots(&self.catalog).chain([CLOCK]) {
            let is_input = !earlier.snapshot.has_stage(id) && !built.contains(&id);
            if is_input && built.iter().any(|root| earlier.snapshot.follows(*root, id)) {
                let [then, now] = self.unshared(earlier, id)?;
                let both = now.stacked(&then.negated());
                changes.insert(id, Run::merge(both.runs().iter().map(Arc::as_ref)).into());
            }
        }
        changes.retain(|_, change| !change.is_empty());
        Ok(changes)
    }

    /// An index at `earlier` and here, each without the runs that the other has too.
    fn unshared(&self, earlier: &Version, id: IndexId) -> Result<[Index; 2]> {
        let here = |version: &Version| match version.snapshot.index(id) {
            divided if divided.is_divided() => divided.whole(),
            index => Ok(index.reopened(Some(Keep::Passing))),
        };
        let (then, now) = (here(earlier)?, here(self)?);
        Ok([then.without_runs_of(&now), now.without_runs_of(&then)])
    }
}

pub(crate) fn sum(runs: impl IntoIterator<Item = (IndexId, Arc<Run>)>) -> Changes {
    // A step adds the changes of a few stages, for which the map then need not grow.
    let mut changes = Changes::with_capacity(14);
    runs.into_iter().for_each(|(table, run)| changes.entry(table).or_default().push(run));
    changes
}

/// Drops all but `roots` and what they need. A view that is still being built may follow the clock.
pub(crate) fn retain(snapshot: &mut Snapshot, roots: impl Iterator<Item = IndexId>) {
    snapshot.retain(roots.chain([CLOCK]));
}

/// Every index that the catalog names: the engine keeps these, and what they are derived from.
pub(crate) fn roots(catalog: &Catalog) -> impl Iterator<Item = IndexId> {
    catalog.relations().flat_map(|relation| relation.roots())
}
