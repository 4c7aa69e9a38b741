//! The pipeline of commits.
//!
//! A commit is *sequenced* once other writers build on it, and then releases its row locks. It is
//! *durable* once its record is synced, and only then do readers see it and its client hear of it.
//! In between it is *stepped*, with others as one group: one commit number, one record, one step.
//!
//! There is no thread for this. Each committing thread asks the [`Queue`] for its turn, which is to
//! step a group that it is in, to sync what has been stepped, or to sleep. One group is stepped while
//! another is synced. A lone commit does both on its own thread, and wakes nobody.
//!
//! While others are under way, a small commit is sequenced without a step: its rows are only laid over
//! its tables. So nobody waits for a hot row during a step, and all that update it during one sync
//! are one change to its views.
//!
//! A step comes before its record is logged, so it can be cancelled. One that takes long is
//! [set aside](attempt), and commits that do not share its views pass it.

mod attempt;
mod durability;
mod proposal;
mod queue;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};

pub use attempt::LongStep;
use attempt::PATIENCE;
use freshet_engine::{Changes, Reads, Snapshot};
use freshet_storage::Log;
use freshet_types::{Error, Result, interrupt};
use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};
use queue::{Queue, Turn};
use smallvec::SmallVec;

use super::Shared;
use crate::version::dependencies::{Dependencies, Head};
use crate::version::draft::{Draft, is_removal};
use crate::version::watermarks::Late;
use crate::version::{Counter, Edit, TableChanges, Version};

/// A list of the commits of a group, or of the groups of a sync. A lone commit allocates none.
type Few<T> = SmallVec<[T; 1]>;

/// What a transaction hands over.
#[derive(Default)]
pub struct Commit {
    pub changes: TableChanges,
    /// With this, it may be sequenced before it is stepped.
    pub indexed: Option<Indexed>,
    pub draft: Option<Draft>,
    /// What a source or a sink notes with them.
    pub documents: Vec<Edit>,
    /// The sequences that it drew from.
    pub sequences: Vec<Counter>,
    /// At `SERIALIZABLE`, what it read and where.
    pub read: Option<(Arc<Version>, Arc<Reads>)>,
    /// What it has seen of other commits that were not durable.
    pub dependencies: Option<Arc<Dependencies>>,
    pub session: Option<u32>,
    /// It deletes rows whose time to live is over, even behind a watermark.
    pub is_expiring: bool,
    /// The next start would do the same again, so it does not wait for the remote copy.
    pub is_housekeeping: bool,
    /// It moves every watermark that has rows whose time has come, and not only those of its tables.
    pub moves_watermarks: bool,
}

/// A transaction's changes to every index of the tables that it wrote.
pub struct Indexed {
    /// The version of the catalog that names those indexes.
    pub catalog: u64,
    pub changes: Changes,
}

/// A commit on its way, and the thread that waits for it.
struct Ticket {
    commit: Commit,
    thread: Thread,
    interrupt: Option<interrupt::Interrupt>,
    is_sequenced: AtomicBool,
    outcome: OnceLock<Result<Late>>,
}

impl Ticket {
    fn answer(&self, outcome: Result<Late>) {
        let _ = self.outcome.set(outcome);
        self.thread.unpark();
    }
}

pub(super) struct Sequencer {
    /// It is never held during a step or a sync.
    queue: Mutex<Queue>,
    /// Tells those who are not committing that a step or a sync has ended.
    progressed: Condvar,
    head: RwLock<Head>,
    /// `None` once the database is closed.
    log: Mutex<Option<Log>>,
    /// Held while commits become the latest and their followers are told, which keeps them in order.
    publication: Mutex<()>,
}

impl Sequencer {
    pub fn new(log: Log, version: Arc<Version>) -> Self {
        let queue = Queue::new(version);
        Self {
            head: RwLock::new(queue.head()),
            queue: Mutex::new(queue),
            progressed: Condvar::new(),
            log: Mutex::new(Some(log)),
            publication: Mutex::default(),
        }
    }

    /// Lets writers see what the queue has now.
    fn show(&self, queue: &Queue) {
        let head = queue.head();
        let _previous = std::mem::replace(&mut *self.head.write(), head);
        self.progressed.notify_all();
    }

    /// Waits, ahead of all commits, until no group is being stepped.
    fn await_turn(&self, queue: &mut MutexGuard<Queue>, may_overtake: bool) {
        let own = thread::current();
        queue.claimants.push(own.clone());
        while queue.is_stepping() {
            MutexGuard::unlocked(queue, || thread::park_timeout(PATIENCE));
            if may_overtake {
                queue.overtake_long_step();
            }
        }
        queue.claimants.retain(|thread| thread.id() != own.id());
    }
}

impl Shared {
    /// Every commit that is sequenced. Only tables and their indexes are sure to show them all.
    pub fn sequenced(&self) -> Head {
        self.sequencer.head.read().clone()
    }

    /// The same, unless all of them are durable.
    pub fn sequenced_if_ahead(&self) -> Option<Arc<Version>> {
        let head = self.sequencer.head.read();
        head.pending.is_some().then(|| head.version.clone())
    }

    pub fn is_last_sequenced(&self, version: &Version) -> bool {
        std::ptr::eq(&*self.sequencer.head.read().version, version)
    }

    /// Every commit that is stepped.
    pub fn stepped(&self) -> Head {
        self.sequencer.queue.lock().stepped_head()
    }

    /// As [`Shared::stepped`], once all that is sequenced now has been. No sync is waited for.
    pub fn await_steps(&self) -> Result<Head> {
        let head = self.sequenced();
        if !head.version.has_unstepped_rows {
            return Ok(head);
        }
        let mut queue = self.sequencer.queue.lock();
        let last = queue.hurry();
        while queue.has_unstepped(last) {
            drop(queue.wakes());
            self.sequencer.progressed.wait_for(&mut queue, PATIENCE);
            MutexGuard::unlocked(&mut queue, interrupt::poll)?;
        }
        Ok(queue.stepped_head())
    }

    /// Returns once the commit is durable and visible, and copied if that is synchronous.
    pub fn commit(&self, commit: Commit) -> Result<Late> {
        self.commit_releasing(commit, || {})
    }

    /// As [`Shared::commit`], and calls `release` as soon as the commit is sequenced.
    pub fn commit_releasing(&self, mut commit: Commit, release: impl FnOnce()) -> Result<Late> {
        let interrupt = interrupt::current();
        // This thread may come to work for others, so its interrupt is asked only where that is safe.
        let scope = interrupt::enter(None);
        let indexed = commit.indexed.take();
        let ticket = Arc::new(Ticket {
            commit,
            thread: thread::current(),
            interrupt,
            is_sequenced: AtomicBool::new(false),
            outcome: OnceLock::new(),
        });
        let outcome = self.see_through(&ticket, indexed, release);
        drop(scope);
        let Commit { draft, is_housekeeping, .. } = &ticket.commit;
        let is_housekeeping = *is_housekeeping;
        if draft.as_ref().is_some_and(|draft| draft.changes().iter().any(is_removal)) {
            self.signals.discard(ticket);
        }
        if outcome.is_ok() && !is_housekeeping && self.copies.is_some() {
            self.await_copy(self.commit_number())?;
        }
        outcome
    }

    /// Takes turns until the commit has an outcome.
    fn see_through(
        &self,
        ticket: &Arc<Ticket>,
        indexed: Option<Indexed>,
        release: impl FnOnce(),
    ) -> Result<Late> {
        let (mut queue, mut release) = (self.sequencer.queue.lock(), Some(release));
        if queue.push(ticket, indexed)? {
            self.sequencer.show(&queue);
        }
        loop {
            let turn = queue.turn(ticket, self.nodes.is_none());
            // The queue stays locked from the sequencing of a commit until the head shows it. Read
            // later, the flag could free rows whose changes the next writer would not see yet.
            let is_sequenced = ticket.is_sequenced.load(Ordering::Relaxed);
            let wakes = queue.wakes();
            drop(queue);
            drop(wakes);
            if let Some(release) = release.take_if(|_| is_sequenced) {
                release();
            }
            match turn {
                Turn::Step(attempt) => {
                    queue = self.step(&attempt);
                    continue;
                }
                Turn::Sync(records) => self.sync(records),
                Turn::Sleep if ticket.outcome.get().is_none() => thread::park_timeout(PATIENCE),
                Turn::Sleep => {}
            }
            if let Some(outcome) = ticket.outcome.get() {
                return outcome.clone();
            }
            queue = self.sequencer.queue.lock();
            if queue.is_behind_long_step(ticket)
                && let Some(Err(error)) = ticket.interrupt.as_ref().map(|interrupt| interrupt())
            {
                queue.withdraw(ticket, error);
                self.sequencer.show(&queue);
            }
        }
    }

    /// For a change to how indexes are kept, and none to what they hold. It is no commit, so it is
    /// visible with the last one that is stepped.
    pub(super) fn rearrange(&self, change: impl FnOnce(&mut Snapshot)) {
        let mut queue = self.sequencer.queue.lock();
        self.sequencer.await_turn(&mut queue, false);
        let previous = queue.stepped.clone();
        let mut next = Version::clone(&previous);
        change(&mut next.snapshot);
        let next = Arc::new(next);
        if queue.replace_stepped(next.clone()) {
            *self.latest.write() = next.clone();
        }
        self.sequencer.show(&queue);
        let wakes = queue.wakes();
        drop(queue);
        drop(wakes);
        self.note_merges(&next);
    }

    /// Whether commits fail until a restart.
    pub fn refuses_writes(&self) -> bool {
        self.sequencer.queue.lock().refusal.is_some()
    }

    /// How much log a restart would replay, unless commits are refused.
    pub(super) fn bytes_since_checkpoint(&self) -> Option<u64> {
        if self.refuses_writes() {
            return None;
        }
        self.sequencer.log.lock().as_ref().map(Log::bytes_since_checkpoint)
    }

    /// Waits for the sync that is under way, fails all other commits for good, and closes the log.
    pub(super) fn close(&self, error: Error) {
        let mut queue = self.sequencer.queue.lock();
        queue.refusal = Some(error.clone());
        while queue.is_syncing() {
            self.sequencer.progressed.wait(&mut queue);
        }
        queue.roll_back(self.latest(), &error);
        self.sequencer.show(&queue);
        drop(queue);
        drop(self.sequencer.publication.lock());
        *self.sequencer.log.lock() = None;
    }

    fn note_merges(&self, version: &Version) {
        if version.snapshot.has_pending_merges() {
            self.signals.merges_are_due();
        }
    }
}
