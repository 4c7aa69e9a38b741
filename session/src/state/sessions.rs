//! The sessions of one database, and what they share apart from its data.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use freshet_database::database::Database;
use parking_lot::Mutex;

use super::SessionState;
use crate::settings::SystemDefaults;

/// In seconds, the bounds of the histogram of statements. A last bucket has the rest.
pub const BUCKETS: [f64; 10] = [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 10.0];

pub struct Sessions {
    pub statements: Statements,
    /// From this long, statements are logged.
    pub slow: OnceLock<Duration>,
    pub(crate) system_defaults: SystemDefaults,
    pub(super) sessions: Mutex<BTreeMap<u32, Arc<SessionState>>>,
}

/// Those that have ended, other than subscriptions.
#[derive(Default)]
pub struct Statements {
    pub by_duration: [AtomicU64; BUCKETS.len() + 1],
    pub micros: AtomicU64,
    pub failed: AtomicU64,
    /// Those that ran on encoded rows.
    pub by_key: AtomicU64,
}

impl Statements {
    pub(super) fn add(&self, micros: u64, has_failed: bool) {
        let seconds = micros as f64 / 1e6;
        let bucket = BUCKETS.iter().take_while(|bound| **bound < seconds).count();
        self.by_duration[bucket].fetch_add(1, Relaxed);
        self.micros.fetch_add(micros, Relaxed);
        self.failed.fetch_add(has_failed.into(), Relaxed);
    }
}

impl Sessions {
    pub fn new(database: &Database) -> Self {
        Self {
            statements: Statements::default(),
            slow: OnceLock::new(),
            system_defaults: SystemDefaults::new(&database.shared.latest().catalog),
            sessions: Mutex::default(),
        }
    }

    pub(crate) fn add(&self, session: &Arc<SessionState>) {
        self.sessions.lock().insert(session.id, session.clone());
    }

    pub(crate) fn remove(&self, id: u32) {
        self.sessions.lock().remove(&id);
    }

    /// `None` too while its client has yet to log in.
    pub(crate) fn get(&self, id: u32) -> Option<Arc<SessionState>> {
        self.sessions.lock().get(&id).filter(|session| session.activity.is_listed()).cloned()
    }

    /// Without those whose clients have yet to log in.
    pub fn listed(&self) -> Vec<Arc<SessionState>> {
        let mut sessions: Vec<_> = self.sessions.lock().values().cloned().collect();
        sessions.retain(|session| session.activity.is_listed());
        sessions
    }
}
