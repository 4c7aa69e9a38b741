//! What ends a statement early: a cancel request, a timeout, a lack of memory, a client that has
//! left, or the end of its session. [`freshet_types::interrupt`] takes these to the running code.

mod sockets;
mod waiting;

use std::fmt;
use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

use freshet_types::interrupt::{self, Scope};
use freshet_types::{Error, Result, SqlState};
use parking_lot::Mutex;

use crate::memory;

/// How often a running statement looks whether its client is still there.
const PROBE: Duration = Duration::from_millis(200);
/// A statement without a timeout reads no clock in its first checks, which are all that a short one has.
const UNTIMED_CHECKS: u8 = 3;

/// Interrupts a session's running statement, or ends the session, from another thread.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<Handle>);

/// The reasons, and the function that asks them, which is made once so that no statement has to.
struct Handle {
    reasons: Arc<Reasons>,
    ask: interrupt::Interrupt,
}

impl Default for Handle {
    fn default() -> Self {
        let reasons = Arc::<Reasons>::default();
        Self { reasons: reasons.clone(), ask: Arc::new(move || reasons.check()) }
    }
}

impl Deref for Handle {
    type Target = Reasons;

    fn deref(&self) -> &Reasons {
        &self.reasons
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.reasons.fmt(f)
    }
}

/// Shared by all of a session's statements, since a cursor is read by later ones than its own.
#[derive(Debug, Default)]
struct Reasons {
    statement: Mutex<Statement>,
    /// Why the session must end.
    ending: OnceLock<Error>,
    client: OnceLock<Weak<TcpStream>>,
    /// The thread that last slept for one of its statements.
    sleeper: Mutex<Option<Thread>>,
}

#[derive(Debug, Default)]
struct Statement {
    deadline: Option<Instant>,
    next_probe: Option<Instant>,
    untimed_checks: u8,
    /// Why it must stop. The reason stays, so that every thread that works for it finds it.
    cause: Option<Error>,
}

impl Canceller {
    pub fn cancel(&self) {
        let cause = canceled(SqlState::QUERY_CANCELED, "user request");
        self.0.statement.lock().cause.get_or_insert(cause);
        self.0.wake();
    }

    /// Fails the running statement and all later ones, and ends the session's connection.
    pub fn terminate(&self) {
        self.0.ending.get_or_init(terminated);
        self.0.wake();
        // Ending the reading half wakes an idle connection, and lets it tell its client why.
        if let Some(stream) = self.0.stream() {
            stream.shutdown(Shutdown::Read).ok();
        }
    }

    /// Makes the session end with this error, for the thread that serves it.
    pub fn end(&self, error: Error) {
        self.0.ending.get_or_init(|| error);
    }

    /// From now on, a statement stops when this connection's client leaves.
    pub fn watch(&self, client: &Arc<TcpStream>) {
        self.0.client.get_or_init(|| Arc::downgrade(client));
    }

    /// Fails if the last statement must stop.
    pub fn check_statement(&self) -> Result<()> {
        self.0.check()
    }

    /// Fails if the session must end.
    pub fn check_session(&self) -> Result<()> {
        self.0.check_session()
    }

    /// Starts a statement. A cancel request that came while the session was idle is forgotten.
    pub fn arm(
        &self,
        statement_timeout: Option<Duration>,
        lock_timeout: Option<Duration>,
    ) -> Interrupt {
        memory::begin_statement();
        *self.0.statement.lock() = Statement {
            deadline: statement_timeout.map(|timeout| Instant::now() + timeout),
            next_probe: None,
            untimed_checks: if statement_timeout.is_some() { 0 } else { UNTIMED_CHECKS },
            cause: None,
        };
        Interrupt { reasons: self.0.clone(), lock_timeout, waits: true }
    }
}

impl Reasons {
    fn stream(&self) -> Option<Arc<TcpStream>> {
        self.client.get()?.upgrade()
    }

    fn check_session(&self) -> Result<()> {
        self.ending.get().cloned().map_or(Ok(()), Err)
    }

    /// Ends the session if its client has left.
    fn probe(&self) {
        if self.stream().is_some_and(|stream| has_left(&stream)) {
            let lost = Error::new(SqlState::CONNECTION_FAILURE, "connection to client lost");
            self.ending.get_or_init(|| lost);
        }
    }

    fn check(&self) -> Result<()> {
        let (mut statement, mut is_late) = (self.statement.lock(), false);
        if statement.untimed_checks > 0 {
            statement.untimed_checks -= 1;
        } else {
            let now = Instant::now();
            is_late = statement.deadline.is_some_and(|deadline| now >= deadline);
            if now >= *statement.next_probe.get_or_insert_with(|| now + PROBE) {
                statement.next_probe = Some(now + PROBE);
                self.probe();
            }
        }
        self.check_session()?;
        if statement.cause.is_none() {
            statement.cause = match is_late {
                true => Some(canceled(SqlState::QUERY_CANCELED, "statement timeout")),
                false => memory::check().err(),
            };
        }
        statement.cause.clone().map_or(Ok(()), Err)
    }
}

/// A statement's reasons to stop.
#[derive(Clone, Debug)]
pub struct Interrupt {
    reasons: Arc<Handle>,
    lock_timeout: Option<Duration>,
    waits: bool,
}

impl Interrupt {
    pub fn check(&self) -> Result<()> {
        self.reasons.check()
    }

    /// For other threads that work for the statement.
    pub fn shared(&self) -> interrupt::Interrupt {
        self.reasons.ask.clone()
    }

    /// Until the scope is dropped, these reasons stop whatever this thread does, by unwinding.
    pub fn enter(&self) -> Scope {
        interrupt::enter_lazily(self.shared())
    }

    pub fn sleep(&self, duration: Duration) -> Result<()> {
        interrupt::sleep(&self.shared(), duration)
    }

    /// `NOWAIT`.
    pub fn impatient_if(&self, is_impatient: bool) -> Self {
        Self { waits: !is_impatient, ..self.clone() }
    }
}

/// Whether the peer has closed the connection, even behind messages that are still unread.
fn has_left(stream: &TcpStream) -> bool {
    #[cfg(target_os = "linux")]
    let events = libc::POLLRDHUP;
    #[cfg(not(target_os = "linux"))]
    let events = libc::POLLHUP;
    let mut watched = libc::pollfd { fd: stream.as_raw_fd(), events, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`, which outlives the call.
    unsafe { libc::poll(&raw mut watched, 1, 0) > 0 }
}

fn canceled(code: SqlState, reason: &str) -> Error {
    Error::new(code, format!("canceling statement due to {reason}"))
}

pub fn terminated() -> Error {
    Error::new(SqlState::ADMIN_SHUTDOWN, "terminating connection due to administrator command")
}
