//! The database: what all sessions share.

mod background;
mod counters;
mod documents;
mod draft;
pub(crate) mod history;
mod recovery;
mod sequencer;
mod version;

use std::path::PathBuf;
use std::sync::Arc;

use background::{Background, Signals};
use counters::Counters;
pub(crate) use draft::Draft;
use freshet_engine::{Snapshot, Workers};
use freshet_storage::{Options, Store};
use freshet_types::Result;
pub(crate) use history::{History, Moment};
use parking_lot::RwLock;
pub(crate) use sequencer::Commit;
use sequencer::Sequencer;
pub(crate) use version::{TableChanges, Version};

use crate::transaction::LockManager;
use crate::{STACK_BYTES, Session};

/// There is one database, whatever name a client connects with.
pub const DATABASE_NAME: &str = "freshet";

#[derive(Clone, Debug)]
pub struct Config {
    /// The folder that holds the database. It is created if it is missing.
    pub data: PathBuf,
    /// Threads for large commits and backfills.
    pub workers: usize,
}

/// A handle on an open database. It closes when the last clone and session are dropped.
#[derive(Clone)]
pub struct Database {
    pub(crate) shared: Arc<Shared>,
    background: Arc<Background>,
}

pub(crate) struct Shared {
    pub workers: Workers,
    pub locks: Arc<LockManager>,
    pub counters: Counters,
    latest: RwLock<Arc<Version>>,
    sequencer: Sequencer,
    signals: Signals,
}

impl Database {
    /// Loads the last checkpoint and replays the log after it.
    pub fn open(config: Config) -> Result<Self> {
        Self::open_with(config, Options::default())
    }

    /// As [`Database::open`], over another file system or with other limits.
    pub fn open_with(config: Config, options: Options) -> Result<Self> {
        let (store, log, recovered) = Store::open_with(&config.data, options)?;
        let workers = Workers::new(config.workers);
        // Stored plans nest as deeply as the sessions that made them allowed.
        let version = std::thread::scope(|scope| {
            let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
            let recovery = builder.spawn_scoped(scope, || recovery::recover(recovered, workers))?;
            recovery.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        let row_id_ceiling = version.documents.row_id_ceiling()?;
        let shared = Arc::new(Shared {
            workers,
            locks: Arc::default(),
            counters: Counters::new(version.catalog.next_oid(), row_id_ceiling),
            latest: RwLock::new(Arc::new(version)),
            sequencer: Sequencer::new(log, row_id_ceiling),
            signals: Signals::default(),
        });
        shared.signals.merges_are_due();
        Ok(Self { background: Arc::new(Background::start(&shared, store)?), shared })
    }

    /// Use it on a thread with a stack of [`STACK_BYTES`].
    pub fn session(&self, user: &str) -> Session {
        Session::new(self.clone(), self.shared.counters.allocate_session(), user)
    }

    /// The number of the latest commit. Transactions that commit together share one.
    pub fn commit_number(&self) -> u64 {
        self.shared.latest().commit
    }

    /// Every index at the latest commit.
    pub fn snapshot(&self) -> Snapshot {
        self.shared.latest().snapshot.clone()
    }

    /// Writes a checkpoint now, while commits go on.
    pub fn checkpoint(&self) -> Result<()> {
        self.background.checkpoint()
    }

    /// Refuses further commits, writes a checkpoint and releases the folder.
    pub fn shutdown(&self) -> Result<()> {
        self.background.shutdown()
    }
}

impl Shared {
    pub fn latest(&self) -> Arc<Version> {
        self.latest.read().clone()
    }

    /// Only the holder of the sequencer's writer may call this.
    fn publish(&self, version: Version) {
        let merges_due = version.snapshot.has_pending_merges();
        let previous = std::mem::replace(&mut *self.latest.write(), Arc::new(version));
        drop(previous);
        if merges_due {
            self.signals.merges_are_due();
        }
    }
}
