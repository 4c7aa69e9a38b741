//! Finding the cycles that a new wait closes.
//!
//! Only a new wait can close one, since whoever is handed a lock is no longer waiting. So the search
//! runs once, and follows only what the new waiter waits for. No other wait begins meanwhile, and a
//! waiting transaction releases nothing, so a cycle that is found one shard at a time is a real one.

use foldhash::HashSet;
use freshet_types::{Error, Result, SqlState};

use super::manager::{LockManager, Waits};
use super::mode::{Mode, Owner};
use super::queue::{Lock, Waiter};

/// Transactions that wait for each other in a circle.
struct Cycle<'a> {
    /// One of them that is giving way to an earlier request, and not waiting for a holder.
    giving_way: Option<&'a Waiter>,
}

impl LockManager {
    /// Giving way is a courtesy, so a waiter passes those ahead of it rather than deadlock. Fails if
    /// `owner` is left in a cycle of holders.
    pub(super) fn break_cycles(&self, waits: &Waits, owner: Owner) -> Result<()> {
        while let Some(cycle) = self.find_cycle(waits, owner) {
            let Some(waiter) = cycle.giving_way else {
                let detail =
                    "This transaction waits for a lock whose holder, in turn, waits for it.";
                let error = Error::new(SqlState::DEADLOCK_DETECTED, "deadlock detected");
                return Err(error.with_detail(detail));
            };
            waiter.let_pass();
            self.with_lock(&waiter.name, Lock::grant);
        }
        Ok(())
    }

    fn find_cycle<'a>(&self, waits: &'a Waits, start: Owner) -> Option<Cycle<'a>> {
        let (mut open, mut seen) = (vec![(start, None)], HashSet::default());
        while let Some((owner, giving_way)) = open.pop() {
            let Some(waiter) = waits.get(&owner) else { continue };
            if !seen.insert(owner) {
                if owner == start {
                    return Some(Cycle { giving_way });
                }
                continue;
            }
            self.with_lock(&waiter.name, |lock, runs| {
                // An exclusive request waits for every holder, so those ahead lead to nobody else.
                if waiter.mode != Mode::Exclusive {
                    let giving_way = giving_way.or(Some(&**waiter));
                    open.extend(lock.ahead_of(waiter).into_iter().map(|next| (next, giving_way)));
                }
                open.extend(
                    lock.rivals_of(waiter, runs).into_iter().map(|next| (next, giving_way)),
                );
            });
        }
        None
    }
}
