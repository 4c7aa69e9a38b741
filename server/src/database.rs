//! An open database, with its sessions and its background jobs.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use freshet_database::database::{self, Config, Membership, Persistence};
use freshet_session::{PlanCache, Session, Sessions, scram};
use freshet_storage::Options;
use freshet_types::Result;

use crate::jobs;

/// A handle on an open database. It closes when the last clone and session are dropped.
#[derive(Clone)]
pub struct Database {
    database: database::Database,
    pub(crate) sessions: Arc<Sessions>,
    plans: Arc<PlanCache>,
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
        let database = database::Database::open(config, options, persistence, membership)?;
        let sessions = Arc::new(Sessions::new(&database));
        jobs::start(&database, sessions.clone())?;
        Ok(Self { database, sessions, plans: Arc::default() })
    }

    /// Gives the first superuser a password. From then on, every client needs one.
    pub fn set_password(&self, password: &str) -> Result<()> {
        self.database.set_verifier(scram::make_verifier(password)?)
    }

    /// Asks for no password, and a name that is no role's acts as the first superuser. Use it on a
    /// thread with a stack of [`STACK_BYTES`](crate::STACK_BYTES). The empty name is for the
    /// server's own work, which takes no stored defaults of settings.
    pub fn session(&self, user: &str) -> Session {
        Session::new(self.database.clone(), &self.sessions, user)
            .with_plan_cache(self.plans.clone())
    }

    /// The plans that its sessions share.
    pub fn plan_cache(&self) -> &PlanCache {
        &self.plans
    }

    /// From now on, logs the statements and the views that take this long.
    pub(crate) fn log_slow(&self, threshold: Duration) -> std::io::Result<()> {
        self.sessions.slow.get_or_init(|| threshold);
        jobs::slow_views::watch(Arc::downgrade(&self.shared), threshold)
    }
}

impl Deref for Database {
    type Target = database::Database;

    fn deref(&self) -> &Self::Target {
        &self.database
    }
}
