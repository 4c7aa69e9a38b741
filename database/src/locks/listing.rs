//! Who holds which locks and who waits for them, for monitoring.

use std::collections::BTreeSet;
use std::time::Instant;

use super::{LockManager, Mode, Owner, Resource};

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
        let (table, mut listed) = (self.table.lock(), Vec::new());
        for (resource, holders) in &table.objects {
            for (owner, mode) in holders {
                let target = Target::Whole(*resource, *mode);
                listed.push(Listed { owner: *owner, target, awaited_since: None });
            }
        }
        let holders = table.keys.values().flatten().filter(|(_, keys)| !keys.is_empty());
        for owner in holders.map(|(owner, _)| *owner).collect::<BTreeSet<_>>() {
            listed.push(Listed { owner, target: Target::KeysOf(owner), awaited_since: None });
        }
        for (owner, wait) in &table.waits {
            let target = match (wait.object, wait.holders.first()) {
                (Some((resource, mode)), _) => Target::Whole(resource, mode),
                (None, Some(holder)) => Target::KeysOf(*holder),
                (None, None) => continue,
            };
            listed.push(Listed { owner: *owner, target, awaited_since: Some(wait.since) });
        }
        listed
    }

    /// Those who hold what `owner` waits for, and those who are ahead of it in the queue.
    pub fn blockers(&self, owner: Owner) -> BTreeSet<Owner> {
        let table = self.table.lock();
        let wait = table.waits.get(&owner).into_iter();
        wait.flat_map(|wait| wait.holders.iter().chain(&wait.ahead)).copied().collect()
    }

    /// The kind of lock that the owner waits for, by PostgreSQL's name.
    pub fn wait_event(&self, owner: Owner) -> Option<&'static str> {
        Some(match self.table.lock().waits.get(&owner)?.object {
            Some((Resource::Object(_), _)) => "relation",
            Some(_) => "advisory",
            None => "tuple",
        })
    }
}
