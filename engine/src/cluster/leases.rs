//! Which pieces are in use. Node 0 numbers them, and tells the nodes when they may go.
//!
//! A piece leaves memory with the last snapshot that names it. Its file stays until every place that
//! keeps a checkpoint has one from after that.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use freshet_types::Result;
use serde::{Deserialize, Serialize};

use super::protocol::Request;
use super::{Cluster, lock};

pub(super) struct Leases {
    counts: BTreeMap<u64, usize>,
    next: u64,
    released: Vec<u64>,
    /// A piece has come or gone since the last census.
    has_changed: bool,
}

impl Leases {
    /// The clock keeps new numbers from those that an earlier process gave out and never recorded.
    pub fn new() -> Self {
        let next =
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(1, |since| since.as_nanos() as u64);
        Self { counts: BTreeMap::new(), next, released: Vec::new(), has_changed: true }
    }

    fn hold(&mut self, numbers: &[u64]) {
        for number in numbers {
            *self.counts.entry(*number).or_default() += 1;
            self.next = self.next.max(number + 1);
        }
    }
}

pub(super) struct Lease {
    pub cluster: Arc<Cluster>,
    pub numbers: Vec<u64>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut leases = lock(&self.cluster.leases);
        for number in &self.numbers {
            if let Entry::Occupied(mut count) = leases.counts.entry(*number) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                    leases.has_changed = true;
                    leases.released.extend((self.cluster.own() == 0).then_some(*number));
                }
            }
        }
    }
}

/// The pieces that a checkpoint may name, or the log after it, if it is taken after this.
#[derive(Clone, Serialize, Deserialize)]
pub struct Census {
    /// Ascending.
    pub(super) live: Vec<u64>,
    /// All from this number on may be named too.
    next: u64,
}

impl Census {
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        let mut live = [&self.live[..], &other.live].concat();
        live.sort_unstable();
        Self { live, next: self.next.min(other.next) }
    }

    pub(super) fn contains(&self, number: u64) -> bool {
        number >= self.next || self.live.binary_search(&number).is_ok()
    }
}

impl Cluster {
    pub(super) fn lease(self: &Arc<Self>, numbers: Vec<u64>) -> Lease {
        lock(&self.leases).hold(&numbers);
        Lease { cluster: self.clone(), numbers }
    }

    /// Numbers for pieces that are about to be made.
    pub(super) fn lease_new(self: &Arc<Self>, count: usize) -> Lease {
        let mut leases = lock(&self.leases);
        let numbers = Vec::from_iter(leases.next..leases.next + count as u64);
        leases.hold(&numbers);
        leases.has_changed = true;
        Lease { cluster: self.clone(), numbers }
    }

    /// Whether a checkpoint would free files, even though nothing was committed.
    pub fn wants_checkpoint(&self) -> bool {
        lock(&self.leases).has_changed
    }

    /// After one for node 0's own folder, no checkpoint is wanted until pieces change.
    pub fn census(&self, is_for_folder: bool) -> Census {
        let mut leases = lock(&self.leases);
        leases.has_changed &= !is_for_folder;
        Census { live: leases.counts.keys().copied().collect(), next: leases.next }
    }

    /// Has every node remove the files that the census leaves out.
    pub fn sweep(self: &Arc<Self>, census: &Census) {
        if let Err(error) = self.tell_all(|| Request::Sweep(census.clone())) {
            tracing::warn!("cannot remove unused pieces: {}", error.message());
            lock(&self.leases).has_changed = true;
        }
    }

    /// Has every node copy the pieces that it made while there was no place for copies.
    pub fn copy_pieces(self: &Arc<Self>, census: &Census) -> Result<()> {
        self.tell_all(|| Request::Sweep(Census { live: census.live.clone(), next: 0 }))
    }

    /// Has every node free the memory of the pieces that nothing names any more.
    pub fn release(self: &Arc<Self>) {
        let mut leases = lock(&self.leases);
        let mut numbers = std::mem::take(&mut leases.released);
        numbers.retain(|number| !leases.counts.contains_key(number));
        drop(leases);
        if !numbers.is_empty() {
            // A node that misses this frees them when it next sweeps.
            let _ = self.tell_all(|| Request::Release(numbers.clone()));
        }
    }

    /// One that fails keeps no other from being told.
    fn tell_all(self: &Arc<Self>, request: impl Fn() -> Request) -> Result<()> {
        let told: Vec<_> =
            (0..self.nodes()).map(|node| self.ask(node, request(), Vec::new())).collect();
        told.into_iter().try_for_each(|reply| reply.map(drop))
    }
}
