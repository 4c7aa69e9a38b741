//! What ends a statement early: a cancel request or a timeout.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState};

/// Interrupts a session's running statement from another thread.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<AtomicBool>);

impl Canceller {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Starts a statement. A request that came while the session was idle is forgotten.
    pub(crate) fn arm(
        &self,
        statement_timeout: Option<Duration>,
        lock_timeout: Option<Duration>,
    ) -> Interrupt {
        self.0.store(false, Ordering::Relaxed);
        let deadline = statement_timeout.map(|timeout| Instant::now() + timeout);
        Interrupt { canceller: self.clone(), deadline, lock_timeout }
    }
}

/// One statement's reasons to stop.
#[derive(Clone, Debug)]
pub(crate) struct Interrupt {
    canceller: Canceller,
    deadline: Option<Instant>,
    lock_timeout: Option<Duration>,
}

impl Interrupt {
    pub fn check(&self) -> Result<()> {
        if self.canceller.0.load(Ordering::Relaxed) {
            return Err(canceled(SqlState::QUERY_CANCELED, "user request"));
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(canceled(SqlState::QUERY_CANCELED, "statement timeout"));
        }
        Ok(())
    }

    /// As [`Interrupt::check`], for a statement that has waited for a lock since `start`.
    pub fn check_waiting(&self, start: Instant) -> Result<()> {
        if self.lock_timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
            return Err(canceled(SqlState::LOCK_NOT_AVAILABLE, "lock timeout"));
        }
        self.check()
    }
}

fn canceled(code: SqlState, reason: &str) -> Error {
    Error::new(code, format!("canceling statement due to {reason}"))
}
