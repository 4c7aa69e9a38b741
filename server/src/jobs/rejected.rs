//! The changes that a source has made to its [rejections](crate::database::rejections), and not committed.
//!
//! A statement may dismiss a rejection meanwhile. So a retraction is only noted here, and finds its
//! rows at the commit, under the source's lock.

use std::collections::BTreeMap;

use freshet_database::version::rejections::Rejection;
use freshet_engine::Index;
use freshet_storage::{Run, RunBuilder};

#[derive(Default)]
pub(super) struct Rejected {
    /// Every committed rejection is retracted.
    is_cleared: bool,
    origins: BTreeMap<Vec<u8>, Origin>,
    count: u64,
}

#[derive(Default)]
struct Origin {
    /// How many of its committed rejections are retracted, at most.
    retracted: usize,
    added: Vec<Vec<u8>>,
}

impl Rejected {
    pub fn is_empty(&self) -> bool {
        !self.is_cleared && self.origins.is_empty()
    }

    pub fn add(&mut self, origin: &[u8], rejection: &Rejection) {
        self.count += 1;
        self.origins.entry(origin.to_vec()).or_default().added.push(rejection.row(self.count));
    }

    /// Retracts one rejection of an origin, and tells whether there was one.
    pub fn retract(&mut self, committed: &Index, origin: &[u8]) -> bool {
        let mut retracted = 0;
        if let Some(known) = self.origins.get_mut(origin) {
            if known.added.pop().is_some() {
                return true;
            }
            retracted = known.retracted;
        }
        if self.is_cleared || committed.get(origin).nth(retracted).is_none() {
            return false;
        }
        self.origins.entry(origin.to_vec()).or_default().retracted += 1;
        true
    }

    /// Retracts the rejections of one origin, or of all.
    pub fn clear(&mut self, origin: Option<&[u8]>) {
        match origin {
            Some(origin) => {
                let cleared = Origin { retracted: usize::MAX, added: Vec::new() };
                self.origins.insert(origin.to_vec(), cleared);
            }
            None => *self = Self { is_cleared: true, ..Self::default() },
        }
    }

    /// The change to the committed rejections, unless there is none.
    pub fn take(&mut self, committed: &Index) -> Option<Run> {
        let (Self { is_cleared, origins, .. }, mut run) =
            (std::mem::take(self), RunBuilder::new(0));
        if is_cleared {
            for entry in committed.scan() {
                run.push(entry.key, entry.row, -entry.weight);
            }
        }
        for (origin, Origin { retracted, added }) in origins {
            for entry in committed.get(&origin).take(if is_cleared { 0 } else { retracted }) {
                run.push(entry.key, entry.row, -entry.weight);
            }
            for row in added {
                run.push(&origin, &row, 1);
            }
        }
        Some(run.finish()).filter(|run| !run.is_empty())
    }
}
