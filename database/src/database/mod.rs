//! The database: what all sessions share.

mod background;
pub mod connectors;
mod copies;
mod feeds;
mod lease;
mod nodes;
mod residence;
mod sequencer;

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use background::{Background, Signals};
use connectors::Connectors;
use copies::Copies;
pub use copies::Persistence;
pub use feeds::{Feed, Feeds, Update};
use freshet_engine::{Snapshot, Workers};
use freshet_sql::catalog::FIRST_ROLE;
use freshet_storage::{Options, Segments, Store};
use freshet_types::Result;
pub use nodes::Membership;
use nodes::Nodes;
use parking_lot::RwLock;
use sequencer::Sequencer;
pub use sequencer::{Commit, Indexed, LongStep};

use crate::counters::Counters;
use crate::locks::LockManager;
use crate::monitor::Monitor;
use crate::recovery::{self, format_1};
use crate::secrets::Vault;
use crate::version::Version;
use crate::version::sequences::Sequences;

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
    pub shared: Arc<Shared>,
    background: Arc<Background>,
}

/// Does not keep the database open.
pub struct WeakDatabase {
    pub shared: Weak<Shared>,
    background: Weak<Background>,
}

impl WeakDatabase {
    pub fn upgrade(&self) -> Option<Database> {
        Some(Database { shared: self.shared.upgrade()?, background: self.background.upgrade()? })
    }
}

pub struct Shared {
    pub workers: Workers,
    pub locks: Arc<LockManager>,
    pub counters: Counters,
    pub sequences: Sequences,
    pub feeds: Feeds,
    pub connectors: Connectors,
    pub monitor: Monitor,
    pub copies: Option<Copies>,
    pub nodes: Option<Nodes>,
    pub segments: Arc<Segments>,
    latest: RwLock<Arc<Version>>,
    sequencer: Sequencer,
    signals: Signals,
}

impl Database {
    /// Opens the last checkpoint and replays the log after it. An empty folder resumes from the
    /// copy, if there is one. Also gives the last commit that the log had.
    pub fn recover(
        config: Config,
        options: Options,
        persistence: Option<Persistence>,
        membership: Option<Membership>,
    ) -> Result<(Self, u64)> {
        let vault = Vault::new(&config.data)?;
        let (store, log, mut recovered) = Store::open_with(&config.data, options)?;
        let workers = recovery::workers(config.workers);
        let claim = |it: &Persistence| copies::claim(it, &config.data, recovered.commit());
        let (copier, fetched) = persistence.as_ref().map(claim).transpose()?.unzip();
        let fetched = fetched.flatten();
        let is_adopted = fetched.is_some();
        if let Some(fetched) = fetched {
            recovered = fetched;
            format_1::take_key(&mut recovered.checkpoint, &vault)?;
        }
        let nodes =
            membership.map(|it| it.lead(&config.data, config.workers, &recovered)).transpose()?;
        let logged = recovered.commit();
        let version = match &nodes {
            Some(nodes) => nodes.recover(move || {
                recovery::recover(recovered.clone(), workers, Some(&nodes.cluster), false)
            })?,
            None => recovery::recover(recovered, workers, None, false)?,
        };
        if is_adopted {
            vault.note_lacking_key(&version.catalog)?;
        }
        // Before anything commits, a folder gets all of a copy or of a refill at once, and names no
        // node that has left.
        if is_adopted || version.commit > logged || nodes.is_some() {
            store.checkpoint(&recovery::checkpoint(&version))?;
        }
        let version = Arc::new(version);
        let shared = Arc::new(Shared {
            workers,
            locks: Arc::default(),
            sequences: Sequences::default(),
            feeds: Feeds::default(),
            connectors: Connectors::new(&config.data, vault),
            monitor: Monitor::new(),
            counters: Counters::new(version.catalog.next_oid(), version.row_id_ceiling),
            copies: persistence.as_ref().map(|it| Copies::new(it.is_synchronous)),
            nodes,
            segments: store.segments().clone(),
            latest: RwLock::new(version.clone()),
            sequencer: Sequencer::new(log, version),
            signals: Signals::default(),
        });
        shared.signals.merges_are_due();
        let database = Self { background: Arc::new(Background::start(&shared, store)?), shared };

        if let Some((copier, persistence)) = copier.zip(persistence) {
            copies::start(&database.shared, copier, &persistence.url)?;
        }
        Ok((database, logged))
    }

    pub fn downgrade(&self) -> WeakDatabase {
        WeakDatabase {
            shared: Arc::downgrade(&self.shared),
            background: Arc::downgrade(&self.background),
        }
    }

    pub fn has_password(&self) -> bool {
        self.shared.latest().catalog.role(FIRST_ROLE).is_some_and(|role| role.verifier.is_some())
    }

    /// The number of the latest commit. Transactions that commit together share one.
    pub fn commit_number(&self) -> u64 {
        self.shared.commit_number()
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
    /// Every commit that is durable. Writers build on [`Shared::sequenced`] instead.
    pub fn latest(&self) -> Arc<Version> {
        self.latest.read().clone()
    }

    pub fn commit_number(&self) -> u64 {
        self.latest.read().commit
    }
}
