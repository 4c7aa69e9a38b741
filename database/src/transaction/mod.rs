//! Transactions: private deltas, private DDL and locks.
//!
//! Nothing that a transaction does touches shared state before it commits, apart from its locks. So
//! a rollback is a drop. Each statement reads a commit, with the transaction's own definitions and
//! rows on top: the latest one, or above `READ COMMITTED` the one that the first statement read.

mod constraints;
mod deferred;
mod isolation;
mod late_rows;
mod overlay;
mod rejections;
mod rekey;
mod replaced;
mod row_program;
mod row_writes;
mod rows;
mod sequenced;
mod truncation;
mod writes;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use constraints::{WriteError, check_row, check_rule, describe_key, naming};
pub use deferred::{Deferred, KeyCheck};
use freshet_engine::{Changes, Index, IndexId, Program, Reads, Snapshot, Watcher};
use freshet_sql::Catalog;
use freshet_sql::catalog::{CLOCK, CatalogChange, Oid, Relation, RelationKind};
use freshet_storage::Run;
use freshet_types::{Result, SqlState, datetime, interrupt};
pub use isolation::{Isolation, concurrent_update};
use overlay::Overlay;
use replaced::Replaced;
pub use replaced::Since;
pub use row_program::{KeyProgram, RowProgram};
pub use row_writes::{RowRules, RowWriter, Stored};
pub use rows::{EncodedRows, Targets, claims, encode_keys};
pub use sequenced::Reach;
use writes::Writes;

use crate::database::{Commit, Shared};
use crate::interrupt::Interrupt;
use crate::locks::{Held, Locks, Mode};
use crate::version::inheritance::Inheritance;
use crate::version::watermarks::{Late, Rewritten};
use crate::version::{Counter, Dependencies, Draft, Edit, Version};

/// New indexes catch up outside the sequencer until a round is this quick, or rounds run out.
const QUICK_ROUND: Duration = Duration::from_millis(2);
const CATCH_UP_ROUNDS: usize = 16;

/// The guess for a relation whose rows are computed when it is read.
const UNKNOWN_ROWS: u64 = 1000;

pub struct Transaction {
    database: Arc<Shared>,
    session: u32,
    pub locks: Locks,
    dependencies: Arc<Dependencies>,
    /// Of the running statement.
    reach: Reach,
    start_time: i64,
    writes: Writes,
    draft: Option<Draft>,
    overlay: Option<Overlay>,
    /// `None` until the first statement.
    isolation: Option<Isolation>,
    /// What every statement reads, above `READ COMMITTED`.
    pinned: Option<Arc<Version>>,
    /// At `SERIALIZABLE`.
    reads: Option<Arc<Reads>>,
    pub deferred: Deferred,
    pub replaced: Replaced,
    /// Committed with its changes.
    pub documents: Vec<Edit>,
    /// It is the server's own, and deletes rows whose time to live is over.
    pub is_expiring: bool,
    /// See [`Commit::is_housekeeping`].
    pub is_housekeeping: bool,
}

/// A state to go back to.
#[derive(Clone)]
pub struct RestorePoint {
    writes: Writes,
    draft: Option<Draft>,
    deferred: Deferred,
    replaced: Replaced,
    overlay: Option<Overlay>,
    locks: Held,
}

impl Transaction {
    /// The session keeps `dependencies`, since its answers may be sent after the transaction has ended.
    pub fn new(database: Arc<Shared>, session: u32, dependencies: Arc<Dependencies>) -> Self {
        Self {
            session,
            dependencies,
            reach: Reach::default(),
            locks: Locks::new(database.locks.clone(), session.into()),
            database,
            start_time: datetime::now(),
            writes: Writes::default(),
            draft: None,
            overlay: None,
            isolation: None,
            pinned: None,
            reads: None,
            deferred: Deferred::default(),
            replaced: Replaced::default(),
            documents: Vec::new(),
            is_expiring: false,
            is_housekeeping: false,
        }
    }

    pub fn mark(&self) -> RestorePoint {
        let Self { writes, draft, deferred, locks, .. } = self;
        RestorePoint {
            writes: writes.clone(),
            draft: draft.clone(),
            deferred: deferred.clone(),
            replaced: self.replaced.clone(),
            overlay: self.marked_overlay(),
            locks: locks.held(),
        }
    }

    /// Takes back what was written since, and keeps the locks.
    pub fn undo(&mut self, mark: &RestorePoint) {
        self.undo_overlay(mark.overlay.as_ref());
        RestorePoint { writes: self.writes, draft: self.draft, deferred: self.deferred, .. } =
            mark.clone();
        self.replaced = mark.replaced.clone();
    }

    pub fn roll_back_to(&mut self, mark: &RestorePoint) {
        self.undo(mark);
        self.reach = Reach::default();
        self.locks.restore(mark.locks.clone());
    }

    pub fn has_changes(&self) -> bool {
        !self.writes.is_empty() || self.draft.is_some()
    }

    pub fn has_definitions(&self) -> bool {
        self.draft.is_some()
    }

    pub fn start_time(&self) -> i64 {
        self.start_time
    }

    /// The commit that a statement reads, with this transaction's DDL but without its rows.
    pub fn latest(&mut self) -> Result<Arc<Version>> {
        let latest = self.base()?;
        match &mut self.draft {
            Some(draft) => draft.rebase(&latest, &self.database.workers).cloned(),
            None => Ok(latest),
        }
    }

    pub fn estimated_rows(&self, version: &Version, relation: Oid) -> u64 {
        let Some(relation) =
            version.catalog.get_relation(relation).filter(|read| read.kind.is_stored())
        else {
            return UNKNOWN_ROWS;
        };
        let written = self.writes.rows(relation).map_or(0, Index::estimated_rows);
        if self.has_truncated(relation) {
            return written;
        }
        version.snapshot.estimated_rows(relation.indexes[0].id) + written
    }

    pub fn has_written(&self, table: &Relation) -> bool {
        self.writes.rows(table).is_some()
    }

    /// Whether a version shows a table just as this transaction sees it, with no read to be noted, and no
    /// block that it would keep pinned until the transaction ends.
    pub fn reads_as_committed(&self, table: &Relation) -> bool {
        let is_filed = |version: &Arc<Version>| {
            table.indexes.iter().any(|index| version.snapshot.index(index.id).has_filed_runs())
        };
        self.reads.is_none()
            && self.dependencies.is_empty()
            && !self.has_written(table)
            && !self.pinned.as_ref().is_some_and(is_filed)
    }

    /// `version`, where these relations and their indexes also show this transaction's rows.
    pub fn snapshot(
        &mut self,
        version: &Version,
        relations: impl IntoIterator<Item = Oid> + Clone,
    ) -> Result<Snapshot> {
        let mut snapshot = self.with_own_rows(version, relations.clone())?;
        if self.pinned.is_some() {
            let read = relations.clone().into_iter().map(|oid| version.catalog.relation(oid));
            read.flat_map(|it| &it.indexes).for_each(|index| snapshot.reopen_index(index.id));
        }
        self.watch(&mut snapshot, &version.catalog, relations);
        Ok(snapshot)
    }

    fn with_own_rows(
        &mut self,
        version: &Version,
        relations: impl IntoIterator<Item = Oid> + Clone,
    ) -> Result<Snapshot> {
        let mut snapshot = version.snapshot.clone();
        let follows_clock = |oid| {
            version
                .catalog
                .relation(oid)
                .indexes
                .iter()
                .any(|index| snapshot.follows(index.id, CLOCK))
        };
        if self.writes.is_empty()
            && !(snapshot.has_readers(CLOCK) && relations.clone().into_iter().any(follows_clock))
            && self.draft.as_ref().is_none_or(|draft| draft.swaps().is_empty())
        {
            return Ok(snapshot);
        }
        let read: Vec<_> = relations.into_iter().map(|oid| version.catalog.relation(oid)).collect();
        if read.iter().any(|relation| matches!(relation.kind, RelationKind::MaterializedView(_))) {
            let indexes = read.iter().flat_map(|relation| &relation.indexes);
            return self.step_overlay(version, indexes.map(|index| index.id).collect());
        }
        let mut stacked = Vec::new();
        for table in read {
            for index in &table.indexes {
                // Indexes with the same key are one and the same.
                if self.has_written(table) && index.hnsw.is_some() {
                    // A search that finds nothing gives way to a scan.
                    snapshot.set_index(index.id, Index::default());
                } else if self.has_truncated(table) {
                    snapshot.set_index(index.id, self.writes.delta(table, index)?.clone());
                } else if self.has_written(table) && !stacked.contains(&index.id) {
                    snapshot.overlay(index.id, self.writes.delta(table, index)?);
                    stacked.push(index.id);
                }
            }
        }
        Ok(snapshot)
    }

    /// Changes the private catalog. The objects concerned are locked.
    pub fn change_catalog(&mut self, changes: &[CatalogChange]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let before = self.latest()?;
        let catalog = self.draft().change_catalog(changes)?.clone();
        // The rows of a table that was dropped or rewritten have nowhere to go.
        let own = |catalog: &Catalog, oid| Some(catalog.get_relation(oid)?.indexes.first()?.id);
        for change in changes {
            let oid = match change {
                CatalogChange::Put(object) => object.oid(),
                CatalogChange::Remove(oid) => *oid,
                _ => continue,
            };
            let old = own(&before.catalog, oid).filter(|old| Some(*old) != own(&catalog, oid));
            let is_dropped = catalog.object(oid).is_none();
            let beside = [IndexId::late_rows(oid), IndexId::rejections(oid)];
            let is_old = |id: IndexId| old.is_some_and(|old| id == old || id == old.truncation());
            self.writes.retain(|id| !(is_old(id) || is_dropped && beside.contains(&id)));
        }
        Ok(())
    }

    /// Drops objects and all that depends on them, whoever owns it.
    pub fn drop_objects(&mut self, objects: &[Oid], interrupt: &Interrupt) -> Result<()> {
        let order = self.latest()?.catalog.drop_order(objects, true)?;
        for oid in &order {
            self.lock_object(*oid, Mode::Exclusive, interrupt)?;
        }
        self.change_catalog(&order.into_iter().map(CatalogChange::Remove).collect::<Vec<_>>())
    }

    /// Fills an index that the private catalog names, while other transactions go on committing.
    pub fn build(&mut self, program: &Program, watcher: Watcher) -> Result<()> {
        let workers = self.database.workers;
        self.draft().build(program, &workers, watcher)
    }

    pub fn install_rows(&mut self, indexes: Vec<(IndexId, Index)>) {
        indexes.into_iter().for_each(|(id, rows)| self.draft().install_rows(id, rows));
    }

    /// Before a rewrite takes in this transaction's own rows, notes them for the table's watermark.
    pub fn note_rewrite(&mut self, table: &Relation, version: &Version) -> Result<()> {
        let Some(changes) = self.writes.rows(table) else { return Ok(()) };
        let rewritten = Rewritten::new(table, changes, &version.snapshot)?;
        self.draft().rewritten.extend(rewritten);
        Ok(())
    }

    /// Moves on the gate of a view that has just been built.
    pub fn advance(&mut self, changes: Changes, root: IndexId) -> Result<()> {
        let workers = self.database.workers;
        self.draft().advance(changes, root, &workers)
    }

    pub fn inherit(&mut self, inheritance: &Inheritance, root: IndexId) -> Result<()> {
        let workers = self.database.workers;
        self.draft().inherit(inheritance, root, &workers)
    }

    /// The stage that maintains a view, as this transaction has defined it.
    pub fn stage_of(&self, view: IndexId) -> IndexId {
        self.draft.as_ref().map_or(view, |draft| draft.stage_of(view))
    }

    /// Redefines a view as a stage that has been built.
    pub fn swap(&mut self, view: IndexId, successor: IndexId) {
        self.draft().swap(view, successor);
    }

    /// Returns once the commit is durable and visible. Its rows are unlocked as soon as it is sequenced.
    /// Its objects stay locked, so whoever gets a stronger lock on one finds all its commits durable.
    pub fn commit(mut self, sequences: Vec<Counter>) -> Result<Late> {
        self.overlay = None;
        let changes = std::mem::take(&mut self.writes).finish();
        let has_changes = !changes.rows.is_empty() || self.draft.is_some();
        let read = self.pinned.take().zip(self.reads.take()).filter(|_| has_changes);
        if self.draft.is_some() {
            for _ in 0..CATCH_UP_ROUNDS {
                let start = Instant::now();
                self.latest()?;
                if start.elapsed() < QUICK_ROUND {
                    break;
                }
            }
        } else if !has_changes && sequences.is_empty() && self.documents.is_empty() {
            if !self.dependencies.is_empty() {
                self.locks.release_keys();
                self.dependencies.await_transaction(&interrupt::poll)?;
            }
            return Ok(Late::new());
        }
        let (draft, documents) = (self.draft.take(), std::mem::take(&mut self.documents));
        let (defines, is_checked) = (draft.is_some(), read.is_some());
        let is_plain = !defines && !is_checked && documents.is_empty();
        let commit = Commit {
            indexed: if is_plain { self.indexed(&changes) } else { None },
            changes,
            draft,
            documents,
            sequences,
            read,
            dependencies: (!self.dependencies.is_empty()).then(|| self.dependencies.clone()),
            session: Some(self.session),
            is_expiring: self.is_expiring,
            is_housekeeping: self.is_housekeeping,
            moves_watermarks: false,
        };
        // The keys of DDL are names, which others look up in the durable catalog.
        let outcome = self.database.commit_releasing(commit, || {
            if !defines {
                self.locks.release_keys();
            }
        });
        // A conflict tells of another's commit, which a retry would meet again until it is durable.
        if is_checked
            && outcome.as_ref().is_err_and(|it| it.code() == SqlState::SERIALIZATION_FAILURE)
        {
            self.see_whole(self.database.stepped())?;
        }
        outcome
    }

    fn draft(&mut self) -> &mut Draft {
        self.overlay = None;
        self.draft.get_or_insert_with(|| {
            Draft::new(self.pinned.clone().unwrap_or_else(|| {
                let head = self.database.stepped();
                // If the transaction has lost what it built on, its next read or its commit fails too.
                let _ = self.dependencies.see(&head, true);
                head.version
            }))
        })
    }

    fn record(&mut self, table: &Relation, delta: Run) {
        if !delta.is_empty() {
            self.writes.record(table, &Arc::new(delta));
        }
    }
}
