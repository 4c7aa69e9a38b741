//! What the database keeps for sources, sinks and models. The server runs the threads that use it.

mod endpoints;
mod groups;
mod models;
pub mod sink_notes;
mod startup;
mod trailing;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use endpoints::{max_backlog, outlet, source_of, table_of};
use foldhash::HashMap;
use freshet_engine::{Changes, IndexId, Run};
use freshet_sql::catalog::{Oid, Relation};
use freshet_types::{Error, Result, SqlState};
use models::Models;
use parking_lot::{Condvar, Mutex};
pub use sink_notes::delivered;
pub use startup::Rewind;
pub use trailing::{backlog, next_round, trailing_views};

use super::{Commit, Shared};
use crate::interrupt::Canceller;
use crate::locks::{Locks, Mode};
use crate::monitor::Statuses;
use crate::secrets::Vault;
use crate::version::{TableChanges, Version};

pub struct Connectors {
    pub vault: Vault,
    pub statuses: Statuses,
    models: Models,
    state: Mutex<State>,
    /// The catalog has changed.
    pub redefined: Condvar,
}

#[derive(Default)]
struct State {
    /// The jobs that wait for a change to each index.
    followers: HashMap<IndexId, Vec<Arc<Condvar>>>,
    is_stopping: bool,
}

impl State {
    fn check(&self) -> Result<()> {
        if self.is_stopping {
            return Err(Error::new(SqlState::ADMIN_SHUTDOWN, "the database is closing"));
        }
        Ok(())
    }
}

impl Connectors {
    pub fn new(data: &Path, vault: Vault) -> Self {
        Self {
            vault,
            models: Models::new(data),
            statuses: Statuses::default(),
            state: Mutex::default(),
            redefined: Condvar::new(),
        }
    }

    /// The threads are not waited for: one may be stuck on a network, and none can commit any more.
    pub fn stop(&self) {
        self.state.lock().is_stopping = true;
        self.wake_all();
        self.redefined.notify_all();
    }

    pub fn is_stopping(&self) -> bool {
        self.state.lock().is_stopping
    }

    /// Takes in a version's catalog, and wakes whoever depends on it.
    pub fn note_definitions(&self, version: &Version) {
        self.models.retain(&version.catalog);
        self.statuses.note_pauses(&version.catalog);
        // This takes the lock, so whoever has seen the old catalog is asleep by the next line.
        self.wake_all();
        self.redefined.notify_all();
    }

    /// Wakes the jobs that wait for a change to one of these indexes.
    pub(super) fn note_changes(&self, changes: &Changes) {
        let state = self.state.lock();
        if !state.followers.is_empty() {
            for follower in changes.keys().filter_map(|id| state.followers.get(id)).flatten() {
                follower.notify_one();
            }
        }
    }

    /// Wakes every job that waits for a change to some index.
    pub(super) fn wake_all(&self) {
        for follower in self.state.lock().followers.values().flatten() {
            follower.notify_one();
        }
    }

    /// Waits for a commit that changes one of these indexes, the catalog or an error, or for the time
    /// to pass. It returns at once if the caller `has_missed` a commit.
    pub fn await_change(
        &self,
        indexes: &[IndexId],
        patience: Duration,
        has_missed: impl Fn() -> bool,
    ) -> Result<()> {
        let (mut state, own) = (self.state.lock(), Arc::new(Condvar::new()));
        if !state.is_stopping && !has_missed() {
            for id in indexes {
                state.followers.entry(*id).or_default().push(own.clone());
            }
            own.wait_for(&mut state, patience);
            state.followers.retain(|_, followers| {
                followers.retain(|follower| !Arc::ptr_eq(follower, &own));
                !followers.is_empty()
            });
        }
        state.check()
    }

    /// Waits until `is_over`, or for the time to pass.
    pub fn wait(
        &self,
        event: &Condvar,
        patience: Duration,
        is_over: impl Fn() -> bool,
    ) -> Result<()> {
        let mut state = self.state.lock();
        if !patience.is_zero() {
            event.wait_while_for(&mut state, |state| !state.is_stopping && !is_over(), patience);
        }
        state.check()
    }
}

/// Keeps the relations' definitions as they are, while a commit that no session makes is under way.
pub fn lock(
    shared: &Shared,
    relations: impl IntoIterator<Item = Oid>,
    mode: Mode,
) -> Result<Locks> {
    let mut locks = Locks::new(shared.locks.clone(), shared.counters.allocate_owner());
    let interrupt = Canceller::default().arm(None, None);
    for oid in relations {
        locks.lock_object(oid, mode, &interrupt)?;
    }
    Ok(locks)
}

/// Commits changes to an index that goes with a relation, unless that is no longer the one meant.
pub fn commit_rows(
    shared: &Shared,
    oid: Oid,
    is_meant: impl Fn(&Relation) -> bool,
    rows: (IndexId, Arc<Run>),
) -> Result<()> {
    let _locks = lock(shared, [oid], Mode::Reference)?;
    if !shared.latest().catalog.get_relation(oid).is_some_and(|now| is_meant(now)) {
        return Err(freshet_connectors::restart());
    }
    let changes = TableChanges { rows: vec![rows], ..TableChanges::default() };
    shared.commit(Commit { changes, ..Commit::default() }).map(drop)
}
