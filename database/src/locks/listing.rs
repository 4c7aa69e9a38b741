//! Who holds which locks and who waits for them, for monitoring.

use std::collections::BTreeSet;
use std::time::Instant;

use super::LockManager;
use super::mode::{Mode, Name, Owner, Resource};

/// A lock that is held or awaited.
pub struct Listed {
    pub owner: Owner,
    pub target: Target,
    /// `None` if it is held.
    pub awaited_since: Option<Instant>,
}

pub enum Target {
    Whole(Resource, Mode),
    /// All the keys that this owner holds. There may be millions, so they are not listed.
    KeysOf(Owner),
}

impl LockManager {
    pub fn list(&self) -> Vec<Listed> {
        let (waits, mut listed, mut key_holders) = (self.waits.lock(), Vec::new(), BTreeSet::new());
        for runs in &self.runs {
            key_holders.extend(runs.read().owners());
        }
        for shard in &self.shards {
            for lock in shard.lock().iter() {
                for (owner, mode) in lock.holders() {
                    if let Name::Whole(resource) = lock.name {
                        let target = Target::Whole(resource, mode);
                        listed.push(Listed { owner, target, awaited_since: None });
                    } else {
                        key_holders.insert(owner);
                    }
                }
            }
        }
        for owner in key_holders {
            listed.push(Listed { owner, target: Target::KeysOf(owner), awaited_since: None });
        }
        for waiter in waits.values().filter(|waiter| !waiter.is_granted()) {
            let target = match waiter.name {
                Name::Whole(resource) => Target::Whole(resource, waiter.mode),
                Name::Key(..) => {
                    let rivals =
                        self.with_lock(&waiter.name, |lock, runs| lock.rivals_of(waiter, runs));
                    let Some(holder) = rivals.into_iter().min() else { continue };
                    Target::KeysOf(holder)
                }
            };
            listed.push(Listed { owner: waiter.owner, target, awaited_since: Some(waiter.since) });
        }
        listed
    }

    /// Those who hold what `owner` waits for, and those whom it gives way to.
    pub fn blockers(&self, owner: Owner) -> BTreeSet<Owner> {
        let waits = self.waits.lock();
        let Some(waiter) = waits.get(&owner) else { return BTreeSet::new() };
        self.with_lock(&waiter.name, |lock, runs| {
            lock.rivals_of(waiter, runs).into_iter().chain(lock.ahead_of(waiter)).collect()
        })
    }

    /// The kind of lock that the owner waits for, by PostgreSQL's name.
    pub fn wait_event(&self, owner: Owner) -> Option<&'static str> {
        let waits = self.waits.lock();
        Some(match waits.get(&owner).filter(|waiter| !waiter.is_granted())?.name {
            Name::Whole(Resource::Object(_)) => "relation",
            Name::Whole(Resource::Advisory(..)) => "advisory",
            Name::Key(..) => "tuple",
        })
    }
}
