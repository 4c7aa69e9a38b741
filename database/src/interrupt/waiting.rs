//! Sleeping until another thread says that a wait is over, or the statement must stop. Nothing here polls.

use std::thread;
use std::time::Instant;

use freshet_types::{Error, Result, SqlState};

use super::sockets::Watched;
use super::{Interrupt, PROBE, Reasons, canceled};

impl Reasons {
    /// Makes a sleeping statement look at its reasons again.
    pub(super) fn wake(&self) {
        if let Some(sleeper) = &*self.sleeper.lock() {
            sleeper.unpark();
        }
    }
}

impl Interrupt {
    /// Fails for `NOWAIT`, or if the statement must stop.
    pub(crate) fn check_may_wait(&self) -> Result<()> {
        if !self.waits {
            return Err(Error::new(SqlState::LOCK_NOT_AVAILABLE, "could not obtain lock"));
        }
        self.check()
    }

    /// Sleeps until a lock that was asked for at `since` is granted. The granter unparks this thread.
    pub(crate) fn wait_for_lock(
        &self,
        since: Instant,
        is_granted: impl Fn() -> bool,
    ) -> Result<()> {
        let deadline = self.lock_timeout.map(|timeout| since + timeout);
        if self.wait(deadline, |_| is_granted())? {
            return Ok(());
        }
        Err(canceled(SqlState::LOCK_NOT_AVAILABLE, "lock timeout"))
    }

    /// Sleeps until the thread is unparked and `is_over`, the deadline has come, or the client has sent
    /// something. Without a socket to watch, it returns soon, so that the caller can look for itself.
    pub fn wait_or_listen(
        &self,
        mut deadline: Option<Instant>,
        is_over: impl Fn() -> bool,
    ) -> Result<()> {
        if self.reasons.stream().is_none() {
            deadline = deadline.into_iter().chain([Instant::now() + PROBE]).min();
        }
        self.wait(deadline, |has_input| has_input || is_over()).map(drop)
    }

    /// Tells whether the wait was over by the deadline. `is_over` is told whether the client has sent anything.
    fn wait(&self, deadline: Option<Instant>, is_over: impl Fn(bool) -> bool) -> Result<bool> {
        *self.reasons.sleeper.lock() = Some(thread::current());
        let timeout = self.reasons.statement.lock().deadline;
        // Most waits are short, and are spared the system calls that watch the socket.
        let mut watch_at = Some(Instant::now() + PROBE);
        let mut socket: Option<Watched> = None;
        loop {
            let has_input = socket.as_ref().is_some_and(Watched::has_stirred);
            if is_over(has_input) {
                return Ok(true);
            }
            if has_input {
                self.reasons.probe();
            }
            self.check()?;
            let now = Instant::now();
            if deadline.is_some_and(|deadline| now >= deadline) {
                return Ok(false);
            }
            if watch_at.take_if(|time| now >= *time).is_some()
                && let Some(stream) = self.reasons.stream()
            {
                socket = Watched::new(stream).ok();
                // If the system has no room for one more watch, the next probe must do.
                watch_at = socket.is_none().then(|| now + PROBE);
            }
            match [deadline, timeout, watch_at].into_iter().flatten().min() {
                Some(time) => thread::park_timeout(time.saturating_duration_since(now)),
                None => thread::park(),
            }
        }
    }
}
