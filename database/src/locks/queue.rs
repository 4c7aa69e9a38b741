//! One lock: who holds it, and who waits for it, first come first served.
//!
//! A request for an object also waits for earlier requests that it excludes, so that a stream of
//! writers cannot starve a `DROP`. As in PostgreSQL, a request for a key waits only for its holders.
//!
//! A hot key that is handed to a sleeper stays idle until that thread runs, and meanwhile all others
//! join the queue, which so never empties. So its first waiter is only *invited* to take it, and a
//! running transaction may get there before.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::mode::{Mode, Name, Owner};
use super::mode_map::ModeMap;
use super::runs::RunHolders;

/// A key is hot if it comes free again within this time.
const HOT: Duration = Duration::from_millis(1);
/// A waiter that has found the key taken this many times is handed it the next time.
const MAX_MISSES: u8 = 4;

pub(super) struct Lock {
    pub name: Name,
    holders: ModeMap<Owner>,
    /// How many holders have each mode, so that a request need not look at each of them.
    counts: [u32; Mode::ALL.len()],
    queue: VecDeque<Arc<Waiter>>,
    /// When it last came free for a waiter.
    freed: Option<Instant>,
}

pub(super) struct Waiter {
    pub name: Name,
    pub owner: Owner,
    pub mode: Mode,
    pub since: Instant,
    /// It waits only for holders, and not for those ahead of it.
    passes: AtomicBool,
    is_granted: AtomicBool,
    /// It has been woken to take a key that was free, and has not tried yet.
    is_invited: AtomicBool,
    misses: AtomicU8,
    thread: Thread,
}

impl Waiter {
    pub fn is_granted(&self) -> bool {
        self.is_granted.load(Ordering::Acquire)
    }

    pub fn is_invited(&self) -> bool {
        self.is_invited.load(Ordering::Relaxed)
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
        Self {
            name,
            holders: ModeMap::default(),
            counts: [0; _],
            queue: VecDeque::new(),
            freed: None,
        }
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
            is_invited: false.into(),
            misses: 0.into(),
            thread: thread::current(),
        });
        self.queue.push_back(waiter.clone());
        waiter
    }

    /// Gives an invited waiter the key, unless another has taken it meanwhile.
    pub fn accept(&mut self, waiter: &Waiter, runs: RunHolders) {
        waiter.is_invited.store(false, Ordering::Relaxed);
        if waiter.is_granted() {
            return;
        }
        if self.try_take(waiter.owner, waiter.mode, runs) {
            waiter.is_granted.store(true, Ordering::Release);
            self.withdraw(waiter.owner);
        } else {
            waiter.misses.fetch_add(1, Ordering::Relaxed);
            // Those behind it may be able to share the key with its new holder.
            self.grant(runs);
        }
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
            } else if matches!(self.name, Name::Key(..))
                && waiter.mode == Mode::Exclusive
                && self.freed.replace(Instant::now()).is_some_and(|before| before.elapsed() < HOT)
                && waiter.misses.load(Ordering::Relaxed) < MAX_MISSES
            {
                if !waiter.is_invited.swap(true, Ordering::Relaxed) {
                    waiter.thread.unpark();
                }
                return;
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
