//! The threads that run sources and sinks: one for each sink, source or group of sources.
//!
//! A thread reads its definition from the catalog, and runs a connector until that fails or the
//! definition changes. Then it starts over from what was last committed. The same goes for the other
//! work that commits without a client: that of views that call models, and of timers.

mod definition;
mod deliveries;
mod fitness;
mod groups;
mod host;
mod job;
mod key_checks;
mod keys;
mod models;
mod notes;
mod pending;
mod refills;
mod rejected;
mod sink;
mod sink_notes;
mod source;
mod startup;
mod status;
mod supervise;
mod timers;
mod trailing;
mod vault;

use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use definition::Definition;
use foldhash::HashSet;
use freshet_engine::{IndexId, Run};
use freshet_sql::catalog::{Oid, Relation};
use freshet_types::{Error, Result, SqlState};
use job::Job;
pub(crate) use keys::KEY_FILE;
use models::Models;
pub(crate) use notes::{Note, is_note};
use parking_lot::{Condvar, Mutex};
pub(crate) use sink::{max_backlog, outlet};
pub(crate) use sink_notes::delivered;
pub(crate) use source::table_of;
pub(crate) use startup::Rewind;
pub(crate) use status::Statuses;
use supervise::supervise;
pub(crate) use trailing::{backlog, next_round, trailing_views};
pub(crate) use vault::{Opened, Vault};

use crate::database::{Commit, Shared, TableChanges, Version, WeakDatabase};
use crate::transaction::{Locks, Mode};
use crate::{Canceller, Database, STACK_BYTES};

pub(crate) struct Links {
    pub vault: Vault,
    pub statuses: Statuses,
    models: Models,
    database: OnceLock<WeakDatabase>,
    state: Mutex<State>,
    redefined: Condvar,
    /// A relation that has history has changed, or a view that calls models may have a backlog.
    changed: Condvar,
}

#[derive(Default)]
struct State {
    running: HashSet<Job>,
    is_stopping: bool,
}

impl Links {
    pub fn new(data: &Path, vault: Vault) -> Self {
        Self {
            vault,
            models: Models::new(data),
            statuses: Statuses::default(),
            database: OnceLock::new(),
            state: Mutex::default(),
            redefined: Condvar::new(),
            changed: Condvar::new(),
        }
    }

    pub fn start(&self, database: &Database) {
        self.database.get_or_init(|| database.downgrade());
        self.note_definitions(&database.shared.latest());
    }

    fn database(&self) -> Option<Database> {
        self.database.get()?.upgrade()
    }

    /// The threads are not waited for: one may be stuck on a network, and none can commit any more.
    pub fn stop(&self) {
        self.state.lock().is_stopping = true;
        self.redefined.notify_all();
        self.changed.notify_all();
    }

    /// Starts what a version's catalog has that is not running.
    pub fn note_definitions(&self, version: &Version) {
        let Some(shared) =
            self.database.get().map(|database| &database.shared).and_then(Weak::upgrade)
        else {
            return;
        };
        self.models.retain(&version.catalog);
        self.statuses.note_pauses(&version.catalog);
        let mut state = self.state.lock();
        for job in Job::all(version) {
            if !state.is_stopping && !state.running.contains(&job) {
                let (shared, own) = (shared.clone(), job.clone());
                let builder = std::thread::Builder::new()
                    .name("connector".to_owned())
                    .stack_size(STACK_BYTES);
                match builder.spawn(move || supervise(&shared, &own)) {
                    Ok(_) => _ = state.running.insert(job),
                    Err(cause) => tracing::error!("cannot start a background task: {cause}"),
                }
            }
        }
        self.redefined.notify_all();
        self.changed.notify_all();
    }

    /// Wakes whoever may have work: sinks if a history grew, and views that call models.
    pub fn note_changes(&self, has_history_grown: bool) {
        let state = self.state.lock();
        if has_history_grown || state.running.iter().any(|job| matches!(job, Job::Trailing(_))) {
            self.changed.notify_all();
        }
    }

    /// Waits until `is_over`, or for the time to pass.
    fn wait(&self, event: &Condvar, patience: Duration, is_over: impl Fn() -> bool) -> Result<()> {
        let mut state = self.state.lock();
        if !patience.is_zero() {
            event.wait_while_for(&mut state, |state| !state.is_stopping && !is_over(), patience);
        }
        if state.is_stopping {
            Err(Error::new(SqlState::ADMIN_SHUTDOWN, "the database is closing"))
        } else {
            Ok(())
        }
    }
}

/// Keeps the relations' definitions as they are, while a commit that no session makes is under way.
fn lock(shared: &Shared, relations: impl IntoIterator<Item = Oid>, mode: Mode) -> Result<Locks> {
    let mut locks = Locks::new(shared.locks.clone(), shared.counters.allocate_owner());
    let interrupt = Canceller::default().arm(None, None);
    for oid in relations {
        locks.lock_object(oid, mode, &interrupt)?;
    }
    Ok(locks)
}

/// Commits changes to an index that goes with a relation, unless that is no longer the one meant.
fn commit_rows(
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
