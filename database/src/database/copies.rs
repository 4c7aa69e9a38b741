//! Keeps a copy of the database in another place, and resumes from one.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_engine::catch_panic;
use freshet_storage::remote::{Copier, fetch, is_fenced};
use freshet_storage::{Identity, Record, Recovered};
use freshet_types::{Error, Result, SqlState, datetime, interrupt};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Shared;
use super::lease::{self, Lease};
use super::nodes::Keeper;
use crate::monitor::transfer;

/// Commits that nobody waits for are gathered for this long, since places charge by the request.
const GATHERING: Duration = Duration::from_millis(200);
/// How long a commit or a shutdown waits for the copy.
const PATIENCE: Duration = Duration::from_secs(30);
/// How often a waiting commit looks whether its statement has been stopped. A copy that is in
/// order takes less, so its commits keep their plain answer.
const INTERRUPT_POLL: Duration = Duration::from_millis(500);
/// How often an idle server looks whether its copy is still there, and the longest wait to retry.
const POLL: Duration = Duration::from_secs(5);
/// How often the place is listed, to find objects that it has lost.
const VERIFY_INTERVAL: Duration = Duration::from_secs(10);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(300);
/// Past this, the waiting records are dropped, and a checkpoint stands in for them.
const MAX_WAITING_BYTES: u64 = 64 << 20;
/// What a waiting record costs besides its body.
const RECORD_BYTES: u64 = 512;

pub struct Persistence {
    pub url: String,
    /// A commit is acknowledged only once it has been copied.
    pub is_synchronous: bool,
}

pub struct Copies {
    pub is_synchronous: bool,
    pub(super) lease: Lease,
    state: Mutex<State>,
    changed: Condvar,
    stopped: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Record>,
    waiting_bytes: u64,
    progress: Progress,
    is_stopping: bool,
}

#[derive(Clone, Default)]
pub struct Progress {
    /// The last commit that this process knows the copy to have.
    pub commit: Option<u64>,
    /// The time of a commit that it lacks, and of none before that.
    pub behind_since: Option<i64>,
    /// Why the last attempt failed, until one succeeds.
    pub error: Option<Error>,
}

impl Copies {
    pub(super) fn new(is_synchronous: bool) -> Self {
        let progress = Progress { behind_since: Some(datetime::now()), ..Progress::default() };
        Self {
            is_synchronous,
            lease: Lease::default(),
            state: Mutex::new(State { progress, ..State::default() }),
            changed: Condvar::new(),
            stopped: Condvar::new(),
        }
    }

    pub fn progress(&self) -> Progress {
        self.state.lock().progress.clone()
    }

    /// Takes each commit, once it is durable and published.
    pub(super) fn push(&self, record: Record) {
        let mut state = self.state.lock();
        if state.waiting_bytes > MAX_WAITING_BYTES {
            (state.waiting, state.waiting_bytes) = Default::default();
        }
        state.progress.behind_since.get_or_insert(record.time);
        state.waiting_bytes += RECORD_BYTES + record.body_bytes();
        state.waiting.push_back(record);
        self.changed.notify_all();
    }

    /// An interrupt ends the wait as a timeout does, since the commit cannot be taken back.
    pub(super) fn await_commit(&self, commit: u64) -> Result<()> {
        let mut state = self.state.lock();
        let is_due = |state: &mut State| {
            state.progress.commit < Some(commit)
                && !state.progress.error.as_ref().is_some_and(is_fenced)
        };
        let (start, mut outcome) = (Instant::now(), Ok(()));
        while is_due(&mut state) && outcome.is_ok() && start.elapsed() < PATIENCE {
            self.changed.wait_while_for(&mut state, is_due, INTERRUPT_POLL);
            outcome = match MutexGuard::unlocked(&mut state, interrupt::poll) {
                Err(error) if error.code() == SqlState::OUT_OF_MEMORY => Ok(()),
                polled => polled,
            };
        }
        if state.progress.commit >= Some(commit) {
            return Ok(());
        }
        let error = Error::new(
            SqlState::TRANSACTION_RESOLUTION_UNKNOWN,
            "the commit is durable here, but has not been copied",
        );
        match outcome.err().or_else(|| state.progress.error.clone()) {
            Some(cause) => Err(error.with_detail(cause.message().to_owned())),
            None => Err(error),
        }
    }

    pub(super) fn stop(&self) {
        self.state.lock().is_stopping = true;
        self.stopped.notify_all();
        self.changed.notify_all();
    }

    /// Notes why copying failed, and gives the earlier cause. Being fenced off is never forgotten.
    pub(super) fn fail(&self, error: &Error) -> Option<Error> {
        let mut state = self.state.lock();
        let earlier = state.progress.error.clone();
        if !earlier.as_ref().is_some_and(is_fenced) {
            state.progress.error = Some(error.clone());
        }
        self.changed.notify_all();
        earlier
    }

    /// Tells whether to go on.
    pub(super) fn sleep(&self, duration: Duration) -> bool {
        let mut state = self.state.lock();
        self.stopped.wait_while_for(&mut state, |state| !state.is_stopping, duration);
        !state.is_stopping
    }

    /// Tells whether to go on.
    fn wait(&self, patience: Duration, is_over: impl Fn(&State) -> bool) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while_for(
            &mut state,
            |state| !state.is_stopping && !is_over(state),
            patience,
        );
        !state.is_stopping
    }

    fn send_waiting(&self, copier: &mut Copier) -> Result<()> {
        let Some(before) = copier.commit() else { return Ok(()) };
        let waiting = Vec::from(self.state.lock().waiting.clone());
        copier.append(&waiting)?;
        let (mut state, commit) = (self.state.lock(), copier.commit().unwrap_or(before));
        while let Some(record) = state.waiting.pop_front_if(|record| record.commit <= commit) {
            state.waiting_bytes -= RECORD_BYTES + record.body_bytes();
        }
        let behind_since = match state.waiting.front() {
            Some(next) if next.commit > commit + 1 => state.progress.behind_since,
            next => next.map(|next| next.time),
        };
        let error = state.progress.error.take().filter(is_fenced);
        state.progress = Progress { commit: Some(commit), behind_since, error };
        self.changed.notify_all();
        Ok(())
    }
}

impl Shared {
    /// Returns once the remote copy has a commit, if there is a copy and it may not lag.
    pub fn await_copy(&self, commit: u64) -> Result<()> {
        match &self.copies {
            Some(copies) if copies.is_synchronous => copies.await_commit(commit),
            _ => Ok(()),
        }
    }
}

/// Becomes the place's writer. If the folder is empty, also gives what the place holds.
pub(super) fn claim(
    Persistence { url, is_synchronous }: &Persistence,
    data: &Path,
    commit: u64,
) -> Result<(Copier, Option<Recovered>)> {
    let copier = Copier::claim(freshet_connectors::place(url)?, Identity::of(data)?, commit)?;
    let claimed = Instant::now();
    let fetched = if commit == 0 { fetch(&mut *transfer::restoring(url)?)? } else { None };
    if fetched.is_some() && *is_synchronous {
        lease::await_predecessor(claimed);
    }
    Ok((copier, fetched))
}

/// The thread is never waited for, since it may be stuck on a network.
pub(super) fn start(shared: &Arc<Shared>, mut copier: Copier, url: &str) -> Result<()> {
    shared.connectors.vault.warn_that_copies_lack_key(&shared.latest().catalog);
    lease::start(shared, copier.own_claim(), freshet_connectors::place(url)?)?;
    let shared = shared.clone();
    let work =
        move || shared.copies.iter().for_each(|copies| keep_trying(&shared, copies, &mut copier));
    std::thread::Builder::new().name("copies".to_owned()).spawn(work)?;
    Ok(())
}

fn keep_trying(shared: &Shared, copies: &Copies, copier: &mut Copier) {
    let (mut outcome, mut delay) =
        (catch_panic(|| keep_current(shared, copies, copier)), GATHERING);
    while let Err(error) = outcome {
        if is_fenced(&error) {
            return shared.fence(error);
        }
        let earlier = copies.fail(&error);
        if earlier.as_ref() != Some(&error) {
            tracing::warn!("cannot copy the database: {}", error.message());
        }
        delay = if earlier.is_some() { POLL.min(2 * delay) } else { GATHERING / 4 };
        if !copies.sleep(delay) {
            return;
        }
        outcome =
            catch_panic(|| copier.reclaim().and_then(|()| keep_current(shared, copies, copier)));
    }
}

fn keep_current(shared: &Shared, copies: &Copies, copier: &mut Copier) -> Result<()> {
    let (mut saved, mut saved_at) = (None, Instant::now());
    let mut verified_at = Instant::now();
    loop {
        copies.send_waiting(copier)?;
        if verified_at.elapsed() >= VERIFY_INTERVAL {
            copier.verify()?;
            verified_at = Instant::now();
        }
        let next = copies.state.lock().waiting.front().map(|record| record.commit);
        // The copy may name pieces that have moved since.
        if copier.wants_checkpoint()
            || saved.is_none() && shared.nodes.is_some()
            || next > copier.commit().map(|commit| commit + 1)
            || saved_at.elapsed() > CHECKPOINT_INTERVAL && saved != copier.commit()
        {
            shared.save_latest(Keeper::Copy, |checkpoint| {
                copier.checkpoint(&checkpoint, &[], &mut |copier| copies.send_waiting(copier))?;
                (saved, saved_at) = (Some(checkpoint.commit), Instant::now());
                Ok(())
            })?;
            continue;
        }
        let due = Instant::now() + if copies.is_synchronous { Duration::ZERO } else { GATHERING };
        // Two go for each object that comes, so that a busy server gets rid of them too.
        let mut has_garbage = copier.sweep()? && copier.sweep()?;
        while has_garbage && Instant::now() < due {
            has_garbage = copier.sweep()?;
        }
        let idle = if has_garbage { Duration::ZERO } else { POLL };
        if !copies.sleep(due.saturating_duration_since(Instant::now()))
            || !copies.wait(idle, |state| !state.waiting.is_empty())
        {
            return Ok(());
        }
        if !has_garbage && copies.state.lock().waiting.is_empty() {
            copier.check()?;
        }
    }
}
