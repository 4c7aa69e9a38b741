//! The levels above `READ COMMITTED`.
//!
//! Both read one commit throughout, and fail on writing a row that has changed since. `SERIALIZABLE`
//! also notes the ranges of keys that it reads, in tables and views alike, and commits its writes
//! only if none of those has changed. Such transactions therefore act as if run at their commits.

use std::sync::Arc;

use freshet_engine::{Snapshot, past_prefix};
use freshet_sql::Catalog;
use freshet_sql::catalog::{Oid, RelationKind};
use freshet_types::{Error, Result, SqlState};

use super::Transaction;
use crate::interrupt::Interrupt;
use crate::locks::Mode;
use crate::version::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

impl Transaction {
    /// The first statement settles the level.
    pub fn begin_statement(&mut self, isolation: Isolation) -> Result<()> {
        if *self.isolation.get_or_insert(isolation) != isolation {
            let message = "SET TRANSACTION ISOLATION LEVEL must be called before any query";
            return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message));
        }
        if isolation != Isolation::ReadCommitted && self.pinned.is_none() {
            self.begin_at(self.database.latest(), isolation);
        }
        Ok(())
    }

    /// Every statement will read this version. The level is above `READ COMMITTED`.
    pub fn begin_at(&mut self, version: Arc<Version>, isolation: Isolation) {
        (self.isolation, self.pinned) = (Some(isolation), Some(version));
        self.reads = (isolation == Isolation::Serializable).then(Arc::default);
    }

    pub fn pinned(&self) -> Option<Arc<Version>> {
        self.pinned.clone()
    }

    pub fn has_begun(&self) -> bool {
        self.isolation.is_some()
    }

    pub fn is_pinned(&self) -> bool {
        self.pinned.is_some()
    }

    /// What constraints on a locked table are checked against, whatever the level.
    pub fn newest(&mut self, table: Oid) -> Result<Arc<Version>> {
        match self.is_pinned() && !self.locks.is_sole_writer(table) {
            true => self.sequenced(),
            false => self.latest(),
        }
    }

    /// Tells whether the lock is new: what was read before it was held may be out of date.
    pub fn lock_object(&mut self, oid: Oid, mode: Mode, interrupt: &Interrupt) -> Result<bool> {
        let is_new = self.locks.lock_object(oid, mode, interrupt)?;
        if let Some(pinned) = self.pinned.as_ref().filter(|_| is_new) {
            let table = pinned.catalog.get_relation(oid).filter(|_| self.locks.is_sole_writer(oid));
            let latest = self.database.latest();
            let (then, now) = (&pinned.catalog, &latest.catalog);
            let is_redefined =
                then.version() != now.version() && then.object(oid) != now.object(oid);
            let own = table.and_then(|table| table.indexes.first());
            if is_redefined
                || own.map_or(Ok(false), |own| latest.is_written_since(pinned, own.id))?
            {
                return Err(concurrent_update());
            }
        }
        Ok(is_new)
    }

    /// Makes a snapshot note what is read of it.
    pub(super) fn watch(
        &self,
        snapshot: &mut Snapshot,
        catalog: &Catalog,
        relations: impl IntoIterator<Item = Oid>,
    ) {
        let Some(reads) = &self.reads else {
            if let Some(ranges) = self.dependencies.ranges() {
                snapshot.record_reads(ranges);
            }
            return;
        };
        self.dependencies.note_everything();
        snapshot.record_reads(reads.clone());
        // Another's rows may meet this transaction's in a view, and no commit shows that change.
        let is_view =
            |oid: &Oid| matches!(catalog.relation(*oid).kind, RelationKind::MaterializedView(_));
        for view in relations.into_iter().filter(is_view) {
            let below = catalog.foundations([view]);
            let tables = below.iter().filter_map(|oid| catalog.get_relation(*oid));
            let tables = tables.filter(|table| table.kind == RelationKind::Table);
            if self.draft.is_some() || tables.clone().any(|table| self.has_written(table)) {
                tables.for_each(|table| {
                    snapshot.note_read(
                        table.indexes[0].id,
                        std::iter::once(Vec::new()..past_prefix(&[])),
                    )
                });
            }
        }
    }
}

pub fn concurrent_update() -> Error {
    Error::new(
        SqlState::SERIALIZATION_FAILURE,
        "could not serialize access due to concurrent update",
    )
}
