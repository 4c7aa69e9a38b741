//! Which version a transaction reads, and how it builds on commits that are not durable yet.
//!
//! One that holds no lock reads the durable version. One that does may have got a row's lock from a
//! commit that is only sequenced, so it reads the sequenced version, and notes in its
//! [`Dependencies`](crate::version::Dependencies) what it has read there.

use std::sync::Arc;

use freshet_engine::{Changes, Index, IndexId};
use freshet_sql::catalog::Relation;
use freshet_storage::Run;
use freshet_types::Result;

use super::writes::rekey;
use super::{Transaction, concurrent_update};
use crate::database::Indexed;
use crate::locks::Mode;
use crate::version::{Head, TableChanges, Version};

/// A commit with more rows is stepped before it is sequenced.
const MAX_UNSTEPPED_ROWS: usize = 256;

/// What a statement's answer may depend on.
#[derive(Clone, Default)]
pub enum Reach {
    /// The rows that it reads in tables.
    #[default]
    Tables,
    /// Only how many rows each key has: those that it locks or checks, and those that it reads in
    /// these indexes.
    Counts(Arc<[IndexId]>),
    /// Also views, or anything else that a step changes.
    Everything,
}

impl Transaction {
    /// Says what the running statement needs. Tells whether the version that it has read may lack that.
    pub fn reach(&mut self, reach: &Reach) -> bool {
        let is_wider =
            matches!(reach, Reach::Everything) && !matches!(self.reach, Reach::Everything);
        self.reach = reach.clone();
        is_wider && !self.dependencies.is_empty()
    }

    /// Follows a statement that has succeeded.
    pub fn end_statement(&mut self) {
        match std::mem::take(&mut self.reach) {
            Reach::Counts(indexes) => self.dependencies.end_statement(Some(&indexes)),
            _ => self.dependencies.end_statement(None),
        }
    }

    /// The commit that a statement reads.
    pub(super) fn base(&self) -> Result<Arc<Version>> {
        if let Some(pinned) = &self.pinned {
            return Ok(pinned.clone());
        }
        if self.draft.is_none() && self.locks.objects().next().is_none() {
            return Ok(self.database.latest());
        }
        if self.draft.is_some() || matches!(self.reach, Reach::Everything) {
            return self.see_whole(self.database.await_steps()?);
        }
        self.sequenced()
    }

    /// Every table as the last holder of each lock has left it.
    pub(super) fn sequenced(&self) -> Result<Arc<Version>> {
        let head = self.database.sequenced();
        self.dependencies.see(&head, false)?;
        Ok(head.version)
    }

    pub(super) fn see_whole(&self, head: Head) -> Result<Arc<Version>> {
        self.dependencies.see(&head, true)?;
        Ok(head.version)
    }

    /// Whether no commit has followed a version, so that nothing read there is stale.
    pub fn is_newest(&self, version: &Version) -> bool {
        self.database.is_last_sequenced(version)
    }

    /// Whether rows that were read at `version` and are now locked must be read again.
    pub fn is_stale(&self, version: &Version, table: &Relation, keys: &Arc<Run>) -> Result<bool> {
        // Its lock was granted only once the other writers' commits were durable.
        if self.locks.is_sole_writer(table.oid) {
            return Ok(false);
        }
        let (own, sequenced) = (table.indexes[0].id, self.sequenced()?);
        self.dependencies.note_keys(own, || keys.clone());
        match &self.pinned {
            Some(pinned) if sequenced.has_changed_since(pinned, own, keys)? => {
                Err(concurrent_update())
            }
            Some(_) => Ok(false),
            None => sequenced.has_changed_since(version, own, keys),
        }
    }

    /// What lets a commit be sequenced before its step. It is worked out only while other commits are
    /// under way, and only for a few plain rows, which nothing can make fail or change any more.
    pub(super) fn indexed(&self, changes: &TableChanges) -> Option<Indexed> {
        let version = self.database.sequenced_if_ahead()?;
        let rows: usize = changes.rows.iter().map(|(_, run)| run.len()).sum();
        if rows > MAX_UNSTEPPED_ROWS || !changes.moves.is_empty() || self.database.nodes.is_some() {
            return None;
        }
        let (mut indexed, mut runs) = (Changes::default(), 0);
        for (oid, _) in self.locks.objects().filter(|(_, mode)| *mode == Mode::Write) {
            let table = version.catalog.get_relation(oid)?;
            let own = table.indexes.first()?.id;
            let written = changes.rows.iter().filter(|(id, _)| *id == own);
            let rows = Index::from_runs(written.map(|(_, run)| run.clone()));
            if rows.is_empty() {
                continue;
            }
            if table.timing.watermark.is_some() {
                return None;
            }
            for index in table.indexes[1..].iter().filter(|index| index.id != own) {
                if index.hnsw.is_some() {
                    return None;
                }
                indexed.insert(index.id, rekey(&rows, table, index).ok()?.into());
            }
            runs += rows.runs().len();
            indexed.insert(own, rows);
        }
        (runs == changes.rows.len())
            .then(|| Indexed { catalog: version.catalog.version(), changes: indexed })
    }
}
