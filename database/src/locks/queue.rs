//! One lock: who holds it, and who waits for it, first come first served.
//!
//! A request for an object also waits for earlier requests that it excludes, so that a stream of
//! writers cannot starve a `DROP`. As in PostgreSQL, a request for a key waits only for its holders.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::Instant;

use super::mode::{Mode, Name, Owner};
use super::mode_map::ModeMap;
use super::runs::RunHolders;

pub(super) struct Lock {
    pub name: Name,
    holders: ModeMap<Owner>,
    /// How many holders have each mode, so that a request need not look at each of them.
    counts: [u32; Mode::ALL.len()],
    queue: VecDeque<Arc<Waiter>>,
}

pub(super) struct Waiter {
    pub name: Name,
    pub owner: Owner,
    pub mode: Mode,
    pub since: Instant,
    /// It waits only for holders, and not for those ahead of it.
    passes: AtomicBool,
    is_granted: AtomicBool,
    thread: Thread,
}

impl Waiter {
    pub fn is_granted(&self) -> bool {
        self.is_granted.load(Ordering::Acquire)
    }

    pub fn let_pass(&self) {
        self.passes.store(true, Ordering::Relaxed);
    }

    fn passes(&self) -> bool {
        self.passes.load(Ordering::Relaxed)
    }
}

impl Lock {
    pub fn new(name: Name) -> Self {
        Self { name, holders: ModeMap::default(), counts: [0; _], queue: VecDeque::new() }
    }

    pub fn is_unused(&self) -> bool {
        self.holders.is_empty() && self.queue.is_empty()
    }

    pub fn mode_of(&self, owner: Owner) -> Option<Mode> {
        self.holders.get(owner)
    }

    pub fn holders(&self) -> impl Iterator<Item = (Owner, Mode)> {
        self.holders.iter()
    }

    /// Whether another holder's mode excludes this one.
    pub fn is_held_against(&self, owner: Owner, mode: Mode) -> bool {
        if self.holders.is_empty() {
            return false;
        }
        let own = self.mode_of(owner);
        let others = |held: Mode| self.counts[held as usize] - u32::from(own == Some(held));
        Mode::ALL.into_iter().any(|held| others(held) > 0 && held.excludes(mode))
    }

    fn is_free_for(&self, owner: Owner, mode: Mode, runs: RunHolders) -> bool {
        !self.is_held_against(owner, mode) && runs.against(owner, mode).next().is_none()
    }

    /// Those in the queue may be waiting for a holder, so a holder does not wait for them.
    fn may_pass(&self, owner: Owner) -> bool {
        matches!(self.name, Name::Key(..)) || self.mode_of(owner).is_some()
    }

    /// Adds a mode to what the owner holds, unless it would have to wait.
    pub fn try_take(&mut self, owner: Owner, mode: Mode, runs: RunHolders) -> bool {
        let mode = mode.added_to(self.mode_of(owner));
        let is_behind = !self.queue.is_empty()
            && !self.may_pass(owner)
            && self.queue.iter().any(|waiter| waiter.mode.excludes(mode));
        if is_behind || !self.is_free_for(owner, mode, runs) {
            return false;
        }
        self.hold(owner, Some(mode));
        true
    }

    pub fn hold(&mut self, owner: Owner, mode: Option<Mode>) {
        if let Some(mode) = mode {
            self.counts[mode as usize] += 1;
        }
        if let Some(before) = self.holders.set(owner, mode) {
            self.counts[before as usize] -= 1;
        }
    }

    /// Puts the calling thread at the end of the queue.
    pub fn enqueue(&mut self, owner: Owner, mode: Mode, since: Instant) -> Arc<Waiter> {
        let waiter = Arc::new(Waiter {
            name: self.name.clone(),
            owner,
            mode: mode.added_to(self.mode_of(owner)),
            since,
            passes: self.may_pass(owner).into(),
            is_granted: false.into(),
            thread: thread::current(),
        });
        self.queue.push_back(waiter.clone());
        waiter
    }

    pub fn withdraw(&mut self, owner: Owner) {
        self.queue.retain(|waiter| waiter.owner != owner);
    }

    /// Hands the lock to the waiters that can now have it, in their order, and wakes them.
    pub fn grant(&mut self, runs: RunHolders) {
        let (mut position, mut is_awaited) = (0, [false; Mode::ALL.len()]);
        while self.counts[Mode::Exclusive as usize] == 0
            && let Some(waiter) = self.queue.get(position)
        {
            let is_behind = |mode: Mode| is_awaited[mode as usize] && mode.excludes(waiter.mode);
            if !waiter.passes() && Mode::ALL.into_iter().any(is_behind)
                || !self.is_free_for(waiter.owner, waiter.mode, runs)
            {
                is_awaited[waiter.mode as usize] = true;
                position += 1;
            } else if let Some(waiter) = self.queue.remove(position) {
                self.hold(waiter.owner, Some(waiter.mode));
                waiter.is_granted.store(true, Ordering::Release);
                waiter.thread.unpark();
            }
        }
    }

    /// The holders that a waiter waits for.
    pub fn rivals_of(&self, waiter: &Waiter, runs: RunHolders) -> Vec<Owner> {
        if waiter.is_granted() {
            return Vec::new();
        }
        let mut rivals: Vec<Owner> = runs.against(waiter.owner, waiter.mode).collect();
        for (owner, mode) in self.holders() {
            if owner != waiter.owner && mode.excludes(waiter.mode) {
                rivals.push(owner);
            }
        }
        rivals
    }

    /// The earlier requests that a waiter gives way to.
    pub fn ahead_of(&self, waiter: &Waiter) -> Vec<Owner> {
        if waiter.is_granted() || waiter.passes() {
            return Vec::new();
        }
        let earlier = self.queue.iter().take_while(|other| other.owner != waiter.owner);
        earlier.filter(|other| other.mode.excludes(waiter.mode)).map(|other| other.owner).collect()
    }
}
