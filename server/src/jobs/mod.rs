//! The work that commits without a client: sources, sinks, views that call models, timers and refills.
//!
//! Each job has a thread, which reads its definition from the catalog, and runs until it fails or the
//! definition changes. Then it starts over from what was last committed.

mod definition;
mod deliveries;
mod fitness;
mod host;
mod job;
mod pending;
mod refills;
mod rejected;
mod sink;
pub(crate) mod slow_views;
mod source;
mod supervise;
mod timers;
mod trailing;

use std::sync::Arc;
use std::time::Duration;

use definition::Definition;
use foldhash::HashSet;
use freshet_database::STACK_BYTES;
use freshet_database::database::{Database, Shared, WeakDatabase};
use freshet_session::{Session, Sessions};
use freshet_types::Result;
use job::Job;
use parking_lot::Mutex;
use supervise::supervise;

/// How soon a job whose thread could not be started is tried again.
const RETRY: Duration = Duration::from_secs(10);

/// What the jobs of one database share. It does not keep the database open.
pub(crate) struct Jobs {
    shared: Arc<Shared>,
    database: WeakDatabase,
    sessions: Arc<Sessions>,
    running: Mutex<HashSet<Job>>,
}

/// Runs the jobs that the catalog needs, now and after each change, until the database closes.
pub(crate) fn start(database: &Database, sessions: Arc<Sessions>) -> Result<()> {
    let jobs = Arc::new(Jobs {
        shared: database.shared.clone(),
        database: database.downgrade(),
        sessions,
        running: Mutex::default(),
    });
    let follow_catalog = move || {
        let (shared, connectors) = (&jobs.shared, &jobs.shared.connectors);
        loop {
            let catalog = jobs.start_missing();
            let is_redefined = || shared.latest().catalog.version() != catalog;
            if connectors.wait(&connectors.redefined, RETRY, is_redefined).is_err() {
                return;
            }
        }
    };
    std::thread::Builder::new().name("jobs".to_owned()).spawn(follow_catalog)?;
    Ok(())
}

impl Jobs {
    /// Gives the version of the catalog whose jobs are now running.
    fn start_missing(self: &Arc<Self>) -> u64 {
        let mut running = self.running.lock();
        let version = self.shared.latest();
        for job in Job::all(&version) {
            if running.contains(&job) {
                continue;
            }
            let (jobs, own) = (self.clone(), job.clone());
            let builder =
                std::thread::Builder::new().name("connector".to_owned()).stack_size(STACK_BYTES);
            match builder.spawn(move || supervise(&jobs, &own)) {
                Ok(_) => _ = running.insert(job),
                Err(cause) => tracing::error!("cannot start a background task: {cause}"),
            }
        }
        version.catalog.version()
    }

    /// A session of the server's own, unless the database has closed.
    fn session(&self) -> Option<Session> {
        Some(Session::new(self.database.upgrade()?, &self.sessions, ""))
    }
}
