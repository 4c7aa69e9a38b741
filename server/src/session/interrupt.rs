//! What ends a statement early: a cancel request, a timeout, or a lack of memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState};
use parking_lot::Mutex;

use crate::memory;

/// How often a sleep looks for a cancel request.
const NAP: Duration = Duration::from_millis(10);

/// Interrupts a session's running statement from another thread.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<Reasons>);

/// Shared by all of a session's statements, since a cursor is read by later ones than its own.
#[derive(Debug, Default)]
struct Reasons {
    is_cancelled: AtomicBool,
    deadline: Mutex<Option<Instant>>,
}

impl Canceller {
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Starts a statement. A request that came while the session was idle is forgotten.
    pub(crate) fn arm(
        &self,
        statement_timeout: Option<Duration>,
        lock_timeout: Option<Duration>,
    ) -> Interrupt {
        memory::begin_statement();
        self.0.is_cancelled.store(false, Ordering::Relaxed);
        *self.0.deadline.lock() = statement_timeout.map(|timeout| Instant::now() + timeout);
        Interrupt { reasons: self.0.clone(), lock_timeout, waits: true }
    }
}

/// A statement's reasons to stop.
#[derive(Clone, Debug)]
pub(crate) struct Interrupt {
    reasons: Arc<Reasons>,
    lock_timeout: Option<Duration>,
    waits: bool,
}

impl Interrupt {
    pub fn check(&self) -> Result<()> {
        if self.reasons.is_cancelled.load(Ordering::Relaxed) {
            return Err(canceled(SqlState::QUERY_CANCELED, "user request"));
        }
        if self.reasons.deadline.lock().is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(canceled(SqlState::QUERY_CANCELED, "statement timeout"));
        }
        memory::check()
    }

    /// For the engine and the executor.
    pub fn shared(&self) -> freshet_engine::Interrupt {
        let interrupt = self.clone();
        Arc::new(move || interrupt.check())
    }

    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            self.check()?;
            std::thread::sleep(left.min(NAP));
        }
        Ok(())
    }

    /// `NOWAIT`.
    pub fn impatient_if(&self, is_impatient: bool) -> Self {
        Self { waits: !is_impatient, ..self.clone() }
    }

    /// As [`Interrupt::check`], for a statement that has waited for a lock since `start`.
    pub fn check_waiting(&self, start: Instant) -> Result<()> {
        if !self.waits {
            return Err(Error::new(SqlState::LOCK_NOT_AVAILABLE, "could not obtain lock"));
        }
        if self.lock_timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
            return Err(canceled(SqlState::LOCK_NOT_AVAILABLE, "lock timeout"));
        }
        self.check()
    }
}

fn canceled(code: SqlState, reason: &str) -> Error {
    Error::new(code, format!("canceling statement due to {reason}"))
}
