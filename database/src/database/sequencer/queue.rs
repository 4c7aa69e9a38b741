//! The commits that are not durable yet, in order, and whose turn it is to work on them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::Thread;
use std::time::{Duration, Instant};

use freshet_engine::Changes;
use freshet_storage::Record;
use freshet_types::{Error, Result, SqlState};

use super::attempt::{Aside, Attempt};
use super::proposal::Proposal;
use super::{Few, Indexed, Ticket};
use crate::version::apply::{Applied, Redefinition};
use crate::version::dependencies::{Head, Kind, Pending};
use crate::version::later_commits::Tail;
use crate::version::watermarks::Late;
use crate::version::{Moves, TableChanges, Version, size_of_runs};

/// A group takes no more rows than this, since a long step can only be set aside if it is one commit's.
const GROUP_ROWS: usize = 4096;
/// Commits gather until a sync ends, unless a step is more than one part in so many of a sync.
const STEP_SHARE: u32 = 2;
/// They always do if a step is quicker than this, since waking a thread for it would gain nothing.
const QUICK_STEP: Duration = Duration::from_micros(250);

pub(super) struct Queue {
    /// The version of the last group that was stepped.
    pub stepped: Arc<Version>,
    /// That, with the rows of the waiting commits that are sequenced.
    sequenced: Arc<Version>,
    /// The commits whose step has not ended.
    pub waiting: VecDeque<Waiting>,
    /// The groups that are stepped. The sync that is under way covers the first of them.
    unsynced: VecDeque<Group>,
    /// The step whose result is to follow `stepped`.
    pub step: Option<Arc<Attempt>>,
    pub asides: Vec<Aside>,
    /// Threads that have the next turn, before any group.
    pub claimants: Vec<Thread>,
    sync_started: Option<Instant>,
    last_sync: Duration,
    last_step: Duration,
    /// How many commits have come, which numbers them.
    arrivals: u64,
    /// The commits up to this number do not wait for the sync to end before their step.
    hurried: u64,
    losses: u64,
    /// Why nothing more may be committed.
    pub refusal: Option<Error>,
    later: Tail<TableChanges>,
    moves: Tail<Moves>,
}

pub(super) struct Waiting {
    pub ticket: Arc<Ticket>,
    number: u64,
    rows: usize,
    /// Set if it is sequenced already.
    pub pending: Option<Arc<Pending>>,
    /// It is in an attempt.
    pub is_taken: bool,
    /// It is stepped in a group of its own.
    pub is_alone: bool,
    /// It has been slow, so it leaves the clock alone, which all commits would share with it.
    pub skips_clock: bool,
    /// DDL has wasted a step of it, so later DDL waits.
    pub is_redone: bool,
}

pub(super) struct Group {
    /// It is handed to the sync.
    record: Option<Record>,
    pub version: Arc<Version>,
    pub pending: Arc<Pending>,
    pub redefinition: Redefinition,
    pub members: Few<(Waiting, Late)>,
}

pub(super) enum Turn {
    Step(Arc<Attempt>),
    Sync(Vec<Record>),
    Sleep,
}

/// The threads that have a turn. Dropping this wakes them, which is best done with the queue unlocked.
pub(super) struct Wakes([Option<Thread>; 2]);

impl Drop for Wakes {
    fn drop(&mut self) {
        self.0.iter().flatten().for_each(Thread::unpark);
    }
}

impl Queue {
    pub fn new(version: Arc<Version>) -> Self {
        Self {
            stepped: version.clone(),
            sequenced: version,
            waiting: VecDeque::new(),
            unsynced: VecDeque::new(),
            step: None,
            asides: Vec::new(),
            claimants: Vec::new(),
            sync_started: None,
            last_sync: Duration::ZERO,
            last_step: Duration::ZERO,
            arrivals: 0,
            hurried: 0,
            losses: 0,
            refusal: None,
            later: Tail::default(),
            moves: Tail::default(),
        }
    }

    pub fn head(&self) -> Head {
        if !self.sequenced.has_unstepped_rows {
            return self.stepped_head();
        }
        let stepped = self.unsynced.iter().map(|group| &group.pending);
        let unstepped = self.waiting.iter().filter_map(|waiting| waiting.pending.as_ref());
        let mut pending = Vec::with_capacity(self.unsynced.len() + self.waiting.len());
        pending.extend(stepped.chain(unstepped).cloned());
        Head { version: self.sequenced.clone(), pending: Some(pending.into()), losses: self.losses }
    }

    pub fn stepped_head(&self) -> Head {
        let mut pending = None;
        if !self.unsynced.is_empty() {
            pending = Some(self.unsynced.iter().map(|group| group.pending.clone()).collect());
        }
        Head { version: self.stepped.clone(), pending, losses: self.losses }
    }

    pub fn is_stepping(&self) -> bool {
        self.step.is_some()
    }

    pub fn is_syncing(&self) -> bool {
        self.sync_started.is_some()
    }

    pub fn position(&self, ticket: &Arc<Ticket>) -> Option<usize> {
        self.waiting.iter().position(|waiting| Arc::ptr_eq(&waiting.ticket, ticket))
    }

    /// Adds a commit. Tells whether it is sequenced at once, as it is if it has its `indexed` changes.
    pub fn push(&mut self, ticket: &Arc<Ticket>, indexed: Option<Indexed>) -> Result<bool> {
        self.admit(ticket)?;
        let commit = &ticket.commit;
        let mut pending = None;
        if let Some(Indexed { catalog, changes }) = indexed
            && self.asides.is_empty()
            && catalog == self.stepped.catalog.version()
            // DDL may add an index, which `changes` would lack.
            && self.waiting.iter().all(|waiting| waiting.ticket.commit.draft.is_none())
        {
            self.sequenced = laid_over(&self.sequenced, [&changes]);
            let changes = TableChanges { derived: changes, ..TableChanges::default() };
            pending = Some(Pending::new(Arc::new(changes), Kind::Unstepped));
            ticket.is_sequenced.store(true, Relaxed);
        }
        let (rows, is_sequenced) =
            (commit.changes.rows.iter().map(|(_, run)| run.len()).sum(), pending.is_some());
        self.arrivals += 1;
        self.waiting.push_back(Waiting {
            ticket: ticket.clone(),
            number: self.arrivals,
            rows,
            pending,
            is_taken: false,
            is_alone: commit.draft.is_some(),
            skips_clock: false,
            is_redone: false,
        });
        Ok(is_sequenced)
    }

    fn admit(&self, ticket: &Ticket) -> Result<()> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        ticket.commit.dependencies.iter().try_for_each(|it| it.check(self.losses))
    }

    /// Lets all that is waiting be stepped at once. Gives the number of the last of it.
    pub fn hurry(&mut self) -> u64 {
        self.hurried = self.arrivals;
        self.hurried
    }

    /// Whether a commit up to this number is sequenced but not stepped.
    pub fn has_unstepped(&self, last: u64) -> bool {
        self.waiting.iter().any(|waiting| waiting.number <= last && waiting.pending.is_some())
    }

    /// What a committing thread is to do now. It only ever steps a group that it is in.
    pub fn turn(&mut self, ticket: &Arc<Ticket>, may_overtake: bool) -> Turn {
        if let Some(own) = self.position(ticket) {
            if may_overtake {
                self.overtake_long_step();
            }
            let group = self.next_group();
            if let Some(leader) = group.iter().position(|position| *position == own) {
                return Turn::Step(self.begin_step(&group, leader));
            }
        } else if self.is_sync_due() && ticket.outcome.get().is_none() {
            self.sync_started = Some(Instant::now());
            return Turn::Sync(
                self.unsynced.iter_mut().filter_map(|it| it.record.take()).collect(),
            );
        }
        Turn::Sleep
    }

    /// Whoever steps a group goes on to sync it, so a second thread is woken only if steps are slow.
    pub fn wakes(&self) -> Wakes {
        let stepper = match self.claimants.first() {
            Some(claimant) => Some(claimant).filter(|_| !self.is_stepping()),
            None => self.next_group().first().map(|first| &self.waiting[*first].ticket.thread),
        };
        let mut syncer = None;
        if self.is_sync_due() {
            let is_stepped_first = stepper.is_some() && self.claimants.is_empty();
            if !is_stepped_first || self.are_steps_slow() {
                syncer = Some(&self.unsynced[0].members[0].0.ticket.thread);
            }
        }
        Wakes([stepper.cloned(), syncer.cloned()])
    }

    fn is_sync_due(&self) -> bool {
        !self.is_syncing() && !self.unsynced.is_empty() && self.refusal.is_none()
    }

    fn is_gathering(&self) -> bool {
        self.is_syncing() && !self.are_steps_slow()
    }

    /// Whether overlapping a step with a sync gains more than a larger group would.
    fn are_steps_slow(&self) -> bool {
        let least_sync = self.last_step * STEP_SHARE;
        self.last_step >= QUICK_STEP
            && self.last_sync < least_sync
            && self.sync_started.is_none_or(|it| it.elapsed() < least_sync)
    }

    /// The positions of the commits to step now, if any.
    fn next_group(&self) -> Few<usize> {
        let mut group = Few::new();
        if self.waiting.is_empty() || self.is_stepping() || !self.claimants.is_empty() {
            return group;
        }
        // One that is not sequenced still holds its row locks.
        let is_urgent = |it: &Waiting| it.pending.is_none() || it.number <= self.hurried;
        if !self.waiting.iter().any(is_urgent) && self.is_gathering() {
            return group;
        }
        let (mut passed, mut rows) = (Vec::new(), 0);
        for (position, waiting) in self.waiting.iter().enumerate() {
            if waiting.is_taken || self.is_blocked(waiting, &passed) {
                passed.extend(&waiting.pending);
                continue;
            }
            rows += waiting.rows;
            // Reads are checked against stepped commits, so a commit that has any starts a group.
            let starts_group = waiting.is_alone || waiting.ticket.commit.read.is_some();
            if !group.is_empty() && (starts_group || rows > GROUP_ROWS) {
                break;
            }
            group.push(position);
            if waiting.is_alone {
                break;
            }
        }
        group
    }

    /// Whether a commit must wait for a step that is set aside, or for an earlier commit that does.
    fn is_blocked(&self, waiting: &Waiting, passed: &[&Arc<Pending>]) -> bool {
        let commit = &waiting.ticket.commit;
        let builds_on = |pending: &&Arc<Pending>| {
            commit.draft.is_some() || commit.dependencies.iter().any(|it| it.includes(pending))
        };
        self.asides.iter().any(|aside| aside.blocks(commit, &self.stepped))
            || passed.iter().any(builds_on)
    }

    /// Makes a step's result the stepped version, and its commits a group that waits for a sync.
    pub fn install(&mut self, attempt: &Attempt, proposal: Proposal, applied: Option<Applied>) {
        (self.step, self.last_step) = (None, attempt.started.elapsed());
        let Proposal { record, rows, moves, admitted, .. } = proposal;
        let mut members = Few::with_capacity(admitted.len());
        for (ticket, admitted) in attempt.tickets.iter().zip(admitted) {
            let position = self.position(ticket).expect("the attempt is not abandoned");
            let waiting = self.waiting.remove(position).expect("it has a position");
            match admitted {
                Ok(late) => members.push((waiting, late)),
                Err(error) => fail(&waiting, &error, &error),
            }
        }
        let Some(applied) = applied else { return };
        self.abandon_outdated(&record, &applied);
        let Applied { version: mut next, changes: derived, redefinition } = applied;
        let version = Arc::make_mut(&mut next);
        let changes = Arc::new(TableChanges { rows, moves: Moves::new(), derived });
        version.later =
            self.later.extend(&self.stepped.later, changes.clone(), changes.size_bytes());
        if !moves.is_empty() {
            let bytes = size_of_runs(&moves);
            version.moves = self.moves.extend(&self.stepped.moves, Arc::new(moves), bytes);
        }
        for (Waiting { ticket, .. }, _) in &members {
            // It has row locks to release.
            if !ticket.is_sequenced.swap(true, Relaxed) && !Arc::ptr_eq(ticket, attempt.leader()) {
                ticket.thread.unpark();
            }
        }
        let kind =
            if redefinition.has_changed_catalog { Kind::Redefinition } else { Kind::Stepped };
        self.stepped = next;
        self.unsynced.push_back(Group {
            record: Some(record),
            version: self.stepped.clone(),
            pending: Pending::new(changes, kind),
            redefinition,
            members,
        });
        self.lay_over_stepped();
    }

    /// Takes a version with the same contents. Tells whether it is durable.
    pub fn replace_stepped(&mut self, version: Arc<Version>) -> bool {
        if let Some(last) = self.unsynced.back_mut() {
            last.version = version.clone();
        }
        self.stepped = version;
        self.lay_over_stepped();
        self.unsynced.is_empty()
    }

    fn lay_over_stepped(&mut self) {
        let pending = self.waiting.iter().filter_map(|waiting| waiting.pending.as_ref());
        let mut changes = pending.map(|pending| &pending.changes.derived).peekable();
        self.sequenced = match changes.peek() {
            Some(_) => laid_over(&self.stepped, changes),
            None => self.stepped.clone(),
        };
    }

    /// Ends a sync, and gives the groups that it has made durable.
    pub fn end_sync(&mut self, groups: usize) -> Few<Group> {
        self.last_sync = self.sync_started.take().expect("one is under way").elapsed();
        let mut synced = Few::with_capacity(groups);
        for _ in 0..groups {
            synced.push(self.unsynced.pop_front().expect("its record was synced"));
        }
        synced
    }

    /// Goes back to the durable version. Every stepped commit fails, and so does each that built on one.
    pub fn roll_back(&mut self, durable: Arc<Version>, error: &Error) {
        self.abandon_all();
        for group in self.unsynced.drain(..) {
            group.pending.settle(Err(error.clone()));
            group.members.iter().for_each(|(waiting, _)| fail(waiting, error, error));
        }
        self.later.rewind(&durable.later);
        self.moves.rewind(&durable.moves);
        self.stepped = durable;
        self.fail_dependents();
    }

    /// Fails a commit that is in no attempt, and each that built on it.
    pub fn withdraw(&mut self, ticket: &Arc<Ticket>, error: Error) {
        let Some(waiting) = self.position(ticket).and_then(|at| self.waiting.remove(at)) else {
            return;
        };
        let message = "could not serialize access, as a commit that this one built on has failed";
        let loss = Error::new(SqlState::SERIALIZATION_FAILURE, message)
            .with_hint("The transaction might succeed if retried.");
        fail(&waiting, &error, &loss);
        if waiting.pending.is_some() {
            self.fail_dependents();
        }
    }

    /// A commit builds only on earlier ones, so one pass finds all.
    fn fail_dependents(&mut self) {
        self.losses += 1;
        let mut position = 0;
        while let Some(waiting) = self.waiting.get(position) {
            let Err(error) = self.admit(&waiting.ticket) else {
                position += 1;
                continue;
            };
            if waiting.is_taken {
                self.abandon_all();
            }
            fail(&self.waiting.remove(position).expect("it was found"), &error, &error);
        }
        self.lay_over_stepped();
    }
}

/// Those who built on the commit are given `loss`.
fn fail(waiting: &Waiting, error: &Error, loss: &Error) {
    if let Some(pending) = &waiting.pending {
        pending.settle(Err(loss.clone()));
    }
    waiting.ticket.answer(Err(error.clone()));
}

/// A version with changes to tables and their indexes, from which nothing is derived.
fn laid_over<'a>(
    version: &Version,
    changes: impl IntoIterator<Item = &'a Changes>,
) -> Arc<Version> {
    let mut version = Version { has_unstepped_rows: true, ..version.clone() };
    for (id, change) in changes.into_iter().flatten() {
        version.snapshot.add_rows(*id, change);
    }
    Arc::new(version)
}
