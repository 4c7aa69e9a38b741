//! What one session is doing. A statement lasts until the next one starts, the session syncs, or
//! it fails, so its time includes sending its rows and the commit that follows it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use freshet_database::built_in::DATABASE_NAME;
use freshet_database::interrupt::Canceller;
use freshet_database::version::Dependencies;
use freshet_sql::{Catalog, Parsed};
use freshet_types::{Error, Result, SqlState, datetime};
use parking_lot::{Mutex, MutexGuard};

use super::{SessionState, Sessions};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    InBlock,
    Failed,
}

pub struct Activity {
    pub started: i64,
    pub canceller: Canceller,
    pub is_committing: AtomicBool,
    pub dependencies: Arc<Dependencies>,
    doing: Mutex<Doing>,
}

#[derive(Clone, Default)]
pub struct Doing {
    pub client: Option<SocketAddr>,
    pub is_encrypted: bool,
    /// The client asked for the database `postgres`, from which PostgreSQL's tools manage the others.
    pub is_outside_database: bool,
    /// As `pg_stat_activity` has it. `None` until the client has logged in.
    pub state: Option<&'static str>,
    pub state_change: Option<i64>,
    pub transaction_start: Option<i64>,
    pub query_start: Option<i64>,
    pub query: String,
    /// When the running statement started, unless it waits for changes and so cannot be slow.
    clock: Option<i64>,
}

impl Activity {
    pub(crate) fn new() -> Self {
        Self {
            started: datetime::now(),
            canceller: Canceller::default(),
            is_committing: AtomicBool::new(false),
            dependencies: Arc::default(),
            doing: Mutex::default(),
        }
    }

    pub fn doing(&self) -> Doing {
        self.doing.lock().clone()
    }

    pub(super) fn is_listed(&self) -> bool {
        self.doing.lock().state.is_some()
    }

    pub fn note_encryption(&self, is_encrypted: bool) {
        self.doing.lock().is_encrypted = is_encrypted;
    }

    pub fn note_database(&self, name: &str) {
        self.doing.lock().is_outside_database = name == "postgres";
    }

    pub fn note_endless(&self) {
        self.doing.lock().clock = None;
    }
}

impl Sessions {
    /// Lists a client's session, unless its role or the database has as many as its `CONNECTION LIMIT`.
    pub fn log_in(
        &self,
        session: &SessionState,
        client: SocketAddr,
        catalog: &Catalog,
    ) -> Result<()> {
        // Holding the list keeps two clients from taking one place.
        let sessions = self.sessions.lock();
        if let Some(role) = catalog.role(session.login.1).filter(|role| !role.is_superuser) {
            let listed = || sessions.values().filter(|other| other.activity.is_listed());
            let own = || listed().filter(|other| other.login.1 == role.oid);
            if role.connection_limit.is_some_and(|limit| own().count() >= limit as usize) {
                return Err(too_many_connections("role", &role.name));
            }
            let limit = catalog.database_connection_limit();
            if limit.is_some_and(|limit| listed().count() >= limit as usize) {
                return Err(too_many_connections("database", DATABASE_NAME));
            }
        }
        let mut doing = session.activity.doing.lock();
        (doing.client, doing.state, doing.state_change) =
            (Some(client), Some("idle"), Some(datetime::now()));
        Ok(())
    }

    pub fn begin_statement(&self, session: &SessionState, parsed: &Parsed, is_new_block: bool) {
        let (now, mut doing) = (datetime::now(), session.activity.doing.lock());
        self.stop_clock(session, &mut doing, now, false);
        let now = Some(now);
        doing.transaction_start = doing.transaction_start.filter(|_| !is_new_block).or(now);
        (doing.state, doing.state_change, doing.query_start) = (Some("active"), now, now);
        doing.query.clear();
        doing.query.push_str(&parsed.shown());
        doing.clock = now;
    }

    pub fn end_statement(&self, session: &SessionState, status: TransactionStatus, failed: bool) {
        let state = match status {
            TransactionStatus::Idle => "idle",
            TransactionStatus::InBlock => "idle in transaction",
            TransactionStatus::Failed => "idle in transaction (aborted)",
        };
        let mut doing = session.activity.doing.lock();
        // A statement's clock runs only while the state is "active".
        if doing.state != Some(state) {
            let now = datetime::now();
            self.stop_clock(session, &mut doing, now, failed);
            (doing.state, doing.state_change) = (Some(state), Some(now));
        }
        doing.transaction_start.take_if(|_| status == TransactionStatus::Idle);
    }

    fn stop_clock(
        &self,
        session: &SessionState,
        doing: &mut MutexGuard<Doing>,
        now: i64,
        failed: bool,
    ) {
        let Some(start) = doing.clock.take() else { return };
        // The system's clock may have been set back.
        let micros = u64::try_from(now - start).unwrap_or(0);
        self.statements.add(micros, failed);
        if self.slow.get().is_some_and(|slow| Duration::from_micros(micros) >= *slow) {
            let statement = freshet_sql::without_strings(&doing.query);
            MutexGuard::unlocked(doing, || {
                tracing::warn!(
                    duration_ms = micros / 1000,
                    pid = session.id,
                    user = session.login.0,
                    failed,
                    statement,
                    "slow statement"
                );
            });
        }
    }
}

fn too_many_connections(noun: &str, name: &str) -> Error {
    Error::new(
        SqlState::TOO_MANY_CONNECTIONS,
        format!("too many connections for {noun} \"{name}\""),
    )
}
