//! How a server that keeps a remote copy knows that no other has taken its place.
//!
//! A thread asks the copy every second who its writer is. Under `--persist-sync`, the answer lets
//! the server read for [`TERM`], and a successor waits for that long before it serves. So no read
//! misses a successor's commit, even on a server that is cut off from the copy or was suspended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_engine::catch_panic;
use freshet_storage::remote::{Claim, Place, is_fenced};
use freshet_types::{Error, Result, SqlState};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Database, Shared};
use crate::interrupt::Interrupt;

const RENEWAL: Duration = Duration::from_secs(1);
const TERM: Duration = Duration::from_secs(3);
/// Allows for two machines' clocks running at different rates.
const MARGIN: Duration = Duration::from_millis(100);
/// How long a statement waits for a lease that has run out to be renewed.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Lease {
    state: Mutex<State>,
    fenced: Notify,
}

#[derive(Default)]
struct State {
    expiry: Option<Instant>,
    /// Why the last renewal failed.
    error: Option<Error>,
}

impl Lease {
    /// The error of a server whose copy has been taken over.
    pub fn fence(&self) -> Option<Error> {
        self.state.lock().error.clone().filter(is_fenced)
    }

    /// `asked` is from before the request, since the answer may have been long on its way.
    fn renew(&self, asked: Instant, answer: Result<()>) {
        let mut state = self.state.lock();
        if state.error.as_ref().is_some_and(is_fenced) {
            return;
        }
        match answer {
            Ok(()) => *state = State { expiry: Some(asked + TERM), error: None },
            Err(error) => state.error = Some(error),
        }
    }
}

/// Waits until the lease of the server that had the copy until `claimed` has run out.
pub(super) fn await_predecessor(claimed: Instant) {
    std::thread::sleep((TERM + MARGIN).saturating_sub(claimed.elapsed()));
}

/// The thread has a connection of its own, so that a long upload does not hold up a renewal. It is
/// never waited for, since it may be stuck on a network.
pub(super) fn start(shared: &Arc<Shared>, claim: Claim, mut place: Box<dyn Place>) -> Result<()> {
    let shared = shared.clone();
    let work = move || {
        let Some(copies) = &shared.copies else { return };
        loop {
            let asked = Instant::now();
            match catch_panic(|| claim.confirm(&mut *place)) {
                Err(error) if is_fenced(&error) => return shared.fence(error),
                answer => copies.lease.renew(asked, answer),
            }
            if !copies.sleep(RENEWAL.saturating_sub(asked.elapsed())) {
                return;
            }
        }
    };
    std::thread::Builder::new().name("lease".to_owned()).spawn(work)?;
    Ok(())
}

impl Shared {
    /// Ends reads, commits and connectors for good, and tells the process to exit.
    pub(super) fn fence(&self, error: Error) {
        let Some(copies) = &self.copies else { return };
        *copies.lease.state.lock() = State { expiry: None, error: Some(error.clone()) };
        copies.fail(&error);
        self.connectors.stop();
        copies.lease.fenced.notify_one();
        self.close(error);
    }

    /// Returns once it is certain that no successor had committed when this was called.
    pub fn require_lease(&self, interrupt: &Interrupt) -> Result<()> {
        let Some(copies) = &self.copies else { return Ok(()) };
        let start = Instant::now();
        loop {
            if let Some(error) = copies.lease.fence() {
                return Err(error);
            }
            let state = copies.lease.state.lock();
            if !copies.is_synchronous || state.expiry > Some(start) {
                return Ok(());
            }
            if start.elapsed() > PATIENCE {
                let message = "cannot reach the remote copy, so another server may have taken over";
                let error = Error::new(SqlState::CANNOT_CONNECT_NOW, message)
                    .with_hint("With --persist-sync=false, Freshet serves without its copy.");
                let causes = state.error.iter().map(|cause| cause.message().to_owned());
                return Err(causes.fold(error, Error::with_detail));
            }
            drop(state);
            interrupt.sleep(POLL)?;
        }
    }
}

impl Database {
    /// Completes when another server has taken over the remote copy.
    pub async fn fenced(&self) {
        match &self.shared.copies {
            Some(copies) => copies.lease.fenced.notified().await,
            None => std::future::pending().await,
        }
    }
}
