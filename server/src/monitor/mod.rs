//! What the database is doing: its sessions, its long work, and counts of what it has done.
//! None of this outlasts the process.

mod activity;
mod progress;
mod slow_views;
pub(crate) mod transfer;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

pub(crate) use activity::Activity;
use foldhash::{HashMap, HashSet};
use freshet_engine::{IndexId, Run};
use freshet_sql::Catalog;
use freshet_types::datetime;
use parking_lot::Mutex;
pub(crate) use progress::{Pace, Task, Work};

use crate::Database;
use crate::session::SessionState;

/// In seconds, the bounds of the histogram of statements. A last bucket has the rest.
pub const BUCKETS: [f64; 10] = [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 10.0];

pub(crate) struct Monitor {
    pub started: i64,
    pub statements: Statements,
    pub has_checkpoint_failed: AtomicBool,
    /// From this long, statements and views are logged.
    slow: OnceLock<Duration>,
    sessions: Mutex<BTreeMap<u32, Arc<SessionState>>>,
    tasks: Mutex<Vec<Weak<Task>>>,
    changes: Mutex<HashMap<IndexId, u64>>,
}

/// Those that have ended, other than subscriptions.
#[derive(Default)]
pub(crate) struct Statements {
    pub by_duration: [AtomicU64; BUCKETS.len() + 1],
    pub micros: AtomicU64,
    pub failed: AtomicU64,
}

impl Statements {
    fn add(&self, duration: Duration, has_failed: bool) {
        let bucket = BUCKETS.partition_point(|bound| *bound < duration.as_secs_f64());
        self.by_duration[bucket].fetch_add(1, Relaxed);
        self.micros.fetch_add(duration.as_micros() as u64, Relaxed);
        self.failed.fetch_add(has_failed.into(), Relaxed);
    }
}

impl Monitor {
    pub fn new() -> Self {
        Self {
            started: datetime::now(),
            statements: Statements::default(),
            has_checkpoint_failed: AtomicBool::new(false),
            slow: OnceLock::new(),
            sessions: Mutex::default(),
            tasks: Mutex::default(),
            changes: Mutex::default(),
        }
    }

    pub fn add_session(&self, session: &Arc<SessionState>) {
        self.sessions.lock().insert(session.id, session.clone());
    }

    pub fn remove_session(&self, id: u32) {
        self.sessions.lock().remove(&id);
    }

    /// `None` too while its client has yet to log in.
    pub fn session(&self, id: u32) -> Option<Arc<SessionState>> {
        self.sessions.lock().get(&id).filter(|session| session.activity.is_listed()).cloned()
    }

    /// Without those whose clients have yet to log in.
    pub fn sessions(&self) -> Vec<Arc<SessionState>> {
        let mut sessions: Vec<_> = self.sessions.lock().values().cloned().collect();
        sessions.retain(|session| session.activity.is_listed());
        sessions
    }

    /// It is listed for as long as it is held.
    pub fn start(&self, work: Work, relation: &str, session: Option<u32>) -> Arc<Task> {
        let (relation, started) = (relation.to_owned(), datetime::now());
        let task = Arc::new(Task { work, relation, session, started, progress: Arc::default() });
        let mut tasks = self.tasks.lock();
        tasks.retain(|task| task.strong_count() > 0);
        tasks.push(Arc::downgrade(&task));
        task
    }

    pub fn tasks(&self) -> Vec<Arc<Task>> {
        self.tasks.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Counts the rows that a commit added to tables and took from them.
    pub fn note_commit(&self, rows: &[(IndexId, Arc<Run>)], catalog: &Catalog) {
        let mut changes = self.changes.lock();
        // Dropped tables are forgotten when the map would have to grow.
        if changes.len() + rows.len() > changes.capacity() {
            let named = named_indexes(catalog);
            changes.retain(|id, _| named.contains(id));
            let room = changes.len().max(64) + rows.len();
            changes.reserve(room);
        }
        rows.iter().for_each(|(id, run)| *changes.entry(*id).or_default() += run.len() as u64);
    }

    pub fn changes(&self, table: IndexId) -> u64 {
        self.changes.lock().get(&table).copied().unwrap_or(0)
    }
}

impl Database {
    /// From now on, logs the statements and the views that take this long.
    pub(crate) fn log_slow(&self, threshold: Duration) -> std::io::Result<()> {
        self.shared.monitor.slow.get_or_init(|| threshold);
        slow_views::watch(Arc::downgrade(&self.shared), threshold)
    }
}

/// Where one relation's stages end, and another's begin.
pub(crate) fn named_indexes(catalog: &Catalog) -> HashSet<IndexId> {
    catalog.relations().flat_map(|relation| &relation.indexes).map(|index| index.id).collect()
}
