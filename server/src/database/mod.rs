//! The database: what all sessions share.

mod background;
mod copies;
mod counters;
mod documents;
mod draft;
mod feeds;
mod format_1;
mod future;
pub(crate) mod history;
pub(crate) mod inheritance;
pub(crate) mod late_rows;
mod lease;
pub(crate) mod marks;
mod nodes;
mod recovery;
pub(crate) mod refill;
pub(crate) mod rejections;
pub mod semantics;
mod sequencer;
mod sequences;
pub(crate) mod upkeep;
mod version;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use background::{Background, Signals};
use copies::Copies;
pub(crate) use copies::Persistence;
use counters::Counters;
pub(crate) use documents::Edit;
pub(crate) use draft::Draft;
pub(crate) use feeds::{Feed, Feeds, Update};
use freshet_engine::{Snapshot, Workers};
use freshet_sql::Catalog;
use freshet_sql::catalog::{CatalogChange, FIRST_ROLE, Object, Role, TEMPORARY_PREFIX};
use freshet_storage::{Options, Store};
use freshet_types::Result;
pub(crate) use history::{History, Moment};
pub(crate) use nodes::Membership;
use nodes::Nodes;
use parking_lot::RwLock;
pub(crate) use sequencer::Commit;
use sequencer::Sequencer;
pub(crate) use sequences::{Counter, Sequences};
pub(crate) use version::{TableChanges, Version};

use crate::links::{Links, Vault};
use crate::monitor::Monitor;
use crate::session::SystemDefaults;
use crate::transaction::{LockManager, Transaction};
use crate::{Canceller, Session, scram};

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

/// Does not keep the database open.
pub(crate) struct WeakDatabase {
    pub shared: Weak<Shared>,
    background: Weak<Background>,
}

impl WeakDatabase {
    pub fn upgrade(&self) -> Option<Database> {
        Some(Database { shared: self.shared.upgrade()?, background: self.background.upgrade()? })
    }
}

pub(crate) struct Shared {
    pub workers: Workers,
    pub locks: Arc<LockManager>,
    pub counters: Counters,
    pub sequences: Sequences,
    pub feeds: Feeds,
    pub links: Links,
    pub monitor: Monitor,
    pub system_defaults: SystemDefaults,
    pub copies: Option<Copies>,
    pub nodes: Option<Nodes>,
    /// Every index has been read from this folder, so no step can meet damage there.
    is_loaded: AtomicBool,
    latest: RwLock<Arc<Version>>,
    sequencer: Sequencer,
    signals: Signals,
}

impl Database {
    /// Opens the last checkpoint and replays the log after it.
    pub fn open(config: Config) -> Result<Self> {
        Self::open_with(config, Options::default())
    }

    /// As [`Database::open`], over another file system or with other limits.
    pub fn open_with(config: Config, options: Options) -> Result<Self> {
        Self::open_persisted(config, options, None, None)
    }

    /// An empty folder resumes from the copy, if there is one.
    pub(crate) fn open_persisted(
        config: Config,
        options: Options,
        persistence: Option<Persistence>,
        membership: Option<Membership>,
    ) -> Result<Self> {
        let vault = Vault::new(&config.data)?;
        let (store, log, mut recovered) = Store::open_with(&config.data, options)?;
        let workers = Workers::new(config.workers);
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
        let row_id_ceiling = version.documents.row_id_ceiling()?;
        let shared = Arc::new(Shared {
            workers,
            locks: Arc::default(),
            sequences: Sequences::default(),
            feeds: Feeds::default(),
            links: Links::new(&config.data, vault),
            monitor: Monitor::new(),
            system_defaults: SystemDefaults::new(&version.catalog),
            counters: Counters::new(version.catalog.next_oid(), row_id_ceiling),
            copies: persistence.as_ref().map(|it| Copies::new(it.is_synchronous)),
            nodes,
            is_loaded: AtomicBool::new(false),
            latest: RwLock::new(Arc::new(version)),
            sequencer: Sequencer::new(log, row_id_ceiling),
            signals: Signals::default(),
        });
        shared.signals.merges_are_due();
        let database = Self { background: Arc::new(Background::start(&shared, store)?), shared };

        if let Some((copier, persistence)) = copier.zip(persistence) {
            copies::start(&database.shared, copier, &persistence.url)?;
        }
        database.drop_schemas(|name| name.starts_with(TEMPORARY_PREFIX))?;
        let (changes, documents) =
            database.shared.links.changes_at_start(&database.shared.latest(), logged)?;
        database.administer(|transaction, _| {
            transaction.documents = documents;
            if changes.is_empty() { Ok(()) } else { transaction.change_catalog(&changes) }
        })?;
        database.shared.links.start(&database);
        Ok(database)
    }

    pub(crate) fn downgrade(&self) -> WeakDatabase {
        WeakDatabase {
            shared: Arc::downgrade(&self.shared),
            background: Arc::downgrade(&self.background),
        }
    }

    /// Gives the first superuser a password. From then on, every client needs one.
    pub fn set_password(&self, password: &str) -> Result<()> {
        let verifier = Some(scram::make_verifier(password)?);
        self.administer(|transaction, catalog| {
            let role = catalog.role(FIRST_ROLE).expect("it cannot be dropped").clone();
            transaction.change_catalog(&[CatalogChange::Put(Object::Role(Arc::new(Role {
                verifier,
                ..role
            })))])
        })
    }

    pub(crate) fn has_password(&self) -> bool {
        self.shared.latest().catalog.role(FIRST_ROLE).is_some_and(|role| role.verifier.is_some())
    }

    pub(crate) fn drop_schemas(&self, is_doomed: impl Fn(&str) -> bool) -> Result<()> {
        self.administer(|transaction, catalog| {
            let schemas = catalog.objects().filter(
                |object| matches!(object, Object::Schema(schema) if is_doomed(&schema.name)),
            );
            transaction.drop_objects(
                &schemas.map(Object::oid).collect::<Vec<_>>(),
                &Canceller::default().arm(None, None),
            )
        })
    }

    /// Runs a transaction of the server's own.
    fn administer(
        &self,
        work: impl FnOnce(&mut Transaction, &Catalog) -> Result<()>,
    ) -> Result<()> {
        let mut transaction =
            Transaction::new(self.shared.clone(), self.shared.counters.allocate_session());
        transaction.is_housekeeping = true;
        work(&mut transaction, &self.shared.latest().catalog)?;
        transaction.commit(Vec::new()).map(drop)
    }

    /// Asks for no password, and a name that is no role's acts as the first superuser. Use it on a
    /// thread with a stack of [`STACK_BYTES`](crate::STACK_BYTES). The empty name is for the
    /// server's own work, which takes no stored defaults of settings.
    pub fn session(&self, user: &str) -> Session {
        Session::new(self.clone(), self.shared.counters.allocate_session(), user)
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
    pub fn latest(&self) -> Arc<Version> {
        self.latest.read().clone()
    }

    pub fn commit_number(&self) -> u64 {
        self.latest.read().commit
    }

    /// Whether commits fail until a restart. It does not wait for one that is being written.
    pub fn refuses_writes(&self) -> bool {
        let writer = self.sequencer.writer.try_lock_for(std::time::Duration::from_millis(100));
        writer.is_some_and(|writer| writer.log.is_err())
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
