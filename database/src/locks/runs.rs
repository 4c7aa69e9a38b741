//! The keys that transactions have locked as runs.

use foldhash::HashMap;
use freshet_engine::Index;
use freshet_storage::Run;

use super::mode::{KeyLock, Keys, Mode, Owner};
use crate::keys;

#[derive(Default)]
pub(super) struct RunLocks(HashMap<Keys, Vec<RunLock>>);

struct RunLock {
    owner: Owner,
    mode: Mode,
    keys: Index,
}

/// Those whose runs may have one key.
#[derive(Clone, Copy, Default)]
pub(super) struct RunHolders<'a> {
    locks: &'a [RunLock],
    key: &'a [u8],
}

impl RunHolders<'_> {
    /// The other transactions that hold the key in a mode that excludes this one.
    pub fn against(self, owner: Owner, mode: Mode) -> impl Iterator<Item = Owner> {
        let rivals = self.locks.iter().filter(move |lock| lock.is_against(owner, mode));
        rivals.filter(move |lock| contains(&lock.keys, self.key)).map(|lock| lock.owner)
    }
}

impl RunLock {
    fn is_against(&self, owner: Owner, mode: Mode) -> bool {
        self.owner != owner && self.mode.excludes(mode)
    }
}

impl RunLocks {
    fn of(&self, keys: Keys) -> &[RunLock] {
        self.0.get(&keys).map_or(&[], Vec::as_slice)
    }

    pub fn holders<'a>(&'a self, keys: Keys, key: &'a [u8]) -> RunHolders<'a> {
        RunHolders { locks: self.of(keys), key }
    }

    pub fn owners(&self) -> impl Iterator<Item = Owner> {
        self.0.values().flatten().filter(|lock| !lock.keys.is_empty()).map(|lock| lock.owner)
    }

    /// Replaces all the keys that the owner holds in this way.
    pub fn set(&mut self, KeyLock { keys, mode }: KeyLock, owner: Owner, held: Option<Index>) {
        let locks = self.0.entry(keys).or_default();
        locks.retain(|lock| (lock.owner, lock.mode) != (owner, mode));
        locks.extend(held.map(|keys| RunLock { owner, mode, keys }));
        if locks.is_empty() {
            self.0.remove(&keys);
        }
    }

    /// The position of the first of the `wanted` keys, at or after `from`, that a rival's run has.
    pub fn first_taken(
        &self,
        owner: Owner,
        lock: KeyLock,
        wanted: &Run,
        from: usize,
    ) -> Option<usize> {
        let rivals = self.of(lock.keys).iter().filter(|other| other.is_against(owner, lock.mode));
        let runs = rivals.flat_map(|rival| rival.keys.runs());
        runs.filter_map(|run| Some(keys::matches(wanted, from, run).next()?.0)).min()
    }
}

pub(super) fn contains(held: &Index, key: &[u8]) -> bool {
    held.runs().iter().any(|run| keys::find(run, key).is_some())
}
