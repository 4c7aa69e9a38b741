//! The lock table that all transactions share.
//!
//! Its mutexes are taken in this order: the waits, the runs of an index, a shard. A request that does
//! not wait needs only the last two, and only reads the runs. So while a transaction has the runs of an
//! index for writing, no key of that index is locked or handed on.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Instant;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use freshet_engine::Index;
use freshet_storage::Run;
use freshet_types::Result;
use hashbrown::HashTable;
use parking_lot::{Mutex, MutexGuard, RwLock};

use super::mode::{KeyLock, Keys, Mode, Name, Owner, Resource};
use super::queue::{Lock, Waiter};
use super::runs::{RunHolders, RunLocks};
use super::scheduling;
use crate::interrupt::Interrupt;
use crate::keys;

const SHARDS: usize = 16;
/// A shard that has become empty keeps room for this many entries.
const SPARE_ENTRIES: usize = 64;

/// What each waiting transaction waits for. It stays here for a moment after it has been granted.
pub(super) type Waits = HashMap<Owner, Arc<Waiter>>;

#[derive(Default)]
pub struct LockManager {
    pub(super) waits: Mutex<Waits>,
    pub(super) runs: [RwLock<RunLocks>; SHARDS],
    pub(super) shards: [Mutex<HashTable<Lock>>; SHARDS],
    hasher: RandomState,
}

impl LockManager {
    /// Without an interrupt, tells at once if the lock is not to be had.
    pub fn acquire(
        &self,
        owner: Owner,
        resource: Resource,
        mode: Mode,
        waiting: Option<&Interrupt>,
    ) -> Result<bool> {
        let name = Name::Whole(resource);
        match waiting {
            Some(interrupt) => self.lock(&name, owner, mode, interrupt).and(Ok(true)),
            None => Ok(self.with_lock(&name, |lock, runs| lock.try_take(owner, mode, runs))),
        }
    }

    /// Weakens a lock, or with `None` gives it up.
    pub fn relax(&self, owner: Owner, resource: Resource, mode: Option<Mode>) {
        self.set(&Name::Whole(resource), owner, mode);
    }

    /// Adds a mode to what the owner holds, and gives what it held before.
    pub(super) fn lock(
        &self,
        name: &Name,
        owner: Owner,
        mode: Mode,
        interrupt: &Interrupt,
    ) -> Result<Option<Mode>> {
        let (before, is_taken) = self
            .with_lock(name, |lock, runs| (lock.mode_of(owner), lock.try_take(owner, mode, runs)));
        if !is_taken {
            self.wait(name, owner, mode, interrupt)?;
        }
        Ok(before)
    }

    #[cold]
    fn wait(&self, name: &Name, owner: Owner, mode: Mode, interrupt: &Interrupt) -> Result<()> {
        interrupt.check_may_wait()?;
        let (since, mut waits) = (Instant::now(), self.waits.lock());
        let waiter = self.with_lock(name, |lock, runs| {
            (!lock.try_take(owner, mode, runs)).then(|| lock.enqueue(owner, mode, since))
        });
        let Some(waiter) = waiter else { return Ok(()) };
        waits.insert(owner, waiter.clone());
        let outcome = self.break_cycles(&waits, owner).and_then(|()| {
            MutexGuard::unlocked(&mut waits, || {
                interrupt.wait_for_lock(since, || {
                    if waiter.is_invited() {
                        self.with_lock(name, |lock, runs| lock.accept(&waiter, runs));
                        scheduling::note_hot_key();
                    }
                    waiter.is_granted()
                })
            })
        });
        waits.remove(&owner);
        outcome.or_else(|error| {
            self.with_lock(name, |lock, runs| {
                // The lock came after all. The caller must learn that, or nobody would release it.
                if waiter.is_granted() {
                    return Ok(());
                }
                lock.withdraw(owner);
                lock.grant(runs);
                Err(error)
            })
        })
    }

    /// Gives the owner a weaker mode, or none.
    pub(super) fn set(&self, name: &Name, owner: Owner, mode: Option<Mode>) {
        self.with_lock(name, |lock, runs| {
            lock.hold(owner, mode);
            lock.grant(runs);
        });
    }

    /// Leaves the owner only these of the keys that it holds as runs.
    pub(super) fn relax_run(&self, lock: KeyLock, owner: Owner, kept: Option<Index>) {
        self.runs(lock.keys).write().set(lock, owner, kept);
        let waits = self.waits.lock();
        let names = waits.values().map(|waiter| &waiter.name);
        let awaited: HashSet<&Name> =
            names.filter(|name| matches!(name, Name::Key(keys, _) if *keys == lock.keys)).collect();
        for name in awaited {
            self.with_lock(name, Lock::grant);
        }
    }

    /// The position of the first of the `wanted` keys, at or after `from`, that the owner cannot have.
    pub(super) fn first_taken(
        &self,
        runs: &RunLocks,
        owner: Owner,
        lock: KeyLock,
        wanted: &Run,
        from: usize,
    ) -> Option<usize> {
        let mut first = runs.first_taken(owner, lock, wanted, from);
        let rest = from..first.unwrap_or(wanted.len());
        // Either each key is looked up among the entries, or each entry among the keys.
        let entries = || self.shards.iter().map(|shard| shard.lock().len()).sum();
        if rest.len() <= SHARDS || rest.len() <= entries() {
            let is_taken = |position: &usize| {
                let name = lock.name(wanted.key(*position));
                let (hash, shard) = self.shard(&name);
                let found = shard.find(hash, |entry| entry.name == name);
                found.is_some_and(|entry| entry.is_held_against(owner, lock.mode))
            };
            return rest.into_iter().find(is_taken).or(first);
        }
        for shard in &self.shards {
            for entry in shard.lock().iter() {
                if let Name::Key(keys, key) = &entry.name
                    && *keys == lock.keys
                    && entry.is_held_against(owner, lock.mode)
                    && let Some(position) = keys::find(wanted, key)
                    && (from..first.unwrap_or(wanted.len())).contains(&position)
                {
                    first = Some(position);
                }
            }
        }
        first
    }

    pub(super) fn runs(&self, keys: Keys) -> &RwLock<RunLocks> {
        &self.runs[keys.index as usize % SHARDS]
    }

    /// The name's hash, and its shard.
    fn shard(&self, name: &Name) -> (u64, MutexGuard<'_, HashTable<Lock>>) {
        let hash = self.hasher.hash_one(name);
        // The table itself goes by the lowest bits and the highest.
        (hash, self.shards[(hash >> 32) as usize % SHARDS].lock())
    }

    /// Works on a lock, which has an entry only while somebody holds it or waits for it.
    pub(super) fn with_lock<T>(
        &self,
        name: &Name,
        work: impl FnOnce(&mut Lock, RunHolders) -> T,
    ) -> T {
        let runs;
        let holders = match name {
            Name::Key(keys, key) => {
                runs = self.runs(*keys).read();
                runs.holders(*keys, key)
            }
            Name::Whole(_) => RunHolders::default(),
        };
        let (hash, mut shard) = self.shard(name);
        let rehash = |lock: &Lock| self.hasher.hash_one(&lock.name);
        let entry = shard.entry(hash, |lock| lock.name == *name, rehash);
        let mut entry = entry.or_insert_with(|| Lock::new(name.clone()));
        let result = work(entry.get_mut(), holders);
        if entry.get().is_unused() {
            entry.remove();
            if shard.is_empty() && shard.capacity() > SPARE_ENTRIES {
                *shard = HashTable::new();
            }
        }
        result
    }
}
