//! What the database is doing: its long work, its connectors, and counts of what it has done.
//! None of this outlasts the process.

mod progress;
mod status;
pub mod transfer;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use foldhash::{HashMap, HashSet};
use freshet_engine::{IndexId, Run};
use freshet_sql::Catalog;
use freshet_types::datetime;
use parking_lot::Mutex;
pub use progress::{Pace, Task, Work};
pub use status::{Statuses, is_lasting};

pub struct Monitor {
    pub started: i64,
    pub has_checkpoint_failed: AtomicBool,
    tasks: Mutex<Vec<Weak<Task>>>,
    changes: Mutex<HashMap<IndexId, u64>>,
}

impl Monitor {
    pub(crate) fn new() -> Self {
        Self {
            started: datetime::now(),
            has_checkpoint_failed: AtomicBool::new(false),
            tasks: Mutex::default(),
            changes: Mutex::default(),
        }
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
            changes.retain(|id, _| catalog.has_root(*id));
            let room = changes.len().max(64) + rows.len();
            changes.reserve(room);
        }
        rows.iter().for_each(|(id, run)| *changes.entry(*id).or_default() += run.len() as u64);
    }

    pub fn changes(&self, table: IndexId) -> u64 {
        self.changes.lock().get(&table).copied().unwrap_or(0)
    }
}

/// Where one relation's stages end, and another's begin.
pub fn named_indexes(catalog: &Catalog) -> HashSet<IndexId> {
    catalog.relations().flat_map(|relation| &relation.indexes).map(|index| index.id).collect()
}
