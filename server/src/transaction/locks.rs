//! Locks on catalog objects and on keys, held until their transaction ends.
//!
//! Keys are not locked one by one. A statement publishes a sorted run of them, after testing it
//! against the runs of the other open transactions that hold keys of the same index. So a bulk
//! load that meets no other writer pays nothing for each row.
//!
//! A transaction that must wait records whom it waits for. The one that would close a cycle fails
//! with 40P01 instead.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use freshet_engine::Index;
use freshet_sql::catalog::Oid;
use freshet_storage::{Run, RunBuilder};
use freshet_types::{Error, Result, SqlState};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::keys;
use crate::session::Interrupt;

/// How often a waiter looks for a cancel request, or for a reason to jump the queue.
const POLL: Duration = Duration::from_millis(20);

/// Names are locked as the keys of an index with this oid, which no object has.
const NAMES: Oid = 0;

/// How strongly an object is locked. Each mode excludes all that a weaker one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    /// Keeps the object from being dropped.
    Reference,
    /// Writes rows of a table, beside other such writers.
    Write,
    /// Is the table's only writer.
    SoleWriter,
    /// Drops or replaces the object.
    Exclusive,
}

impl Mode {
    fn excludes(self, other: Mode) -> bool {
        matches!(
            (self.max(other), self.min(other)),
            (Mode::Exclusive, _) | (Mode::SoleWriter, Mode::Write | Mode::SoleWriter)
        )
    }
}

/// A transaction. Numbers are never reused, so a wait for one that has ended leads nowhere.
pub(crate) type Owner = u64;

#[derive(Default)]
pub(crate) struct LockManager {
    table: Mutex<Table>,
    released: Condvar,
    owners: AtomicU64,
}

#[derive(Default)]
struct Table {
    objects: HashMap<Oid, Vec<(Owner, Mode)>>,
    /// By the oid of the index.
    keys: HashMap<Oid, Vec<(Owner, Index)>>,
    waits: HashMap<Owner, Wait>,
}

struct Wait {
    since: Instant,
    /// Those who hold what is wanted.
    holders: Vec<Owner>,
    /// Those who asked first. Giving way to them is a courtesy, so it is never a deadlock.
    ahead: Vec<Owner>,
    object: Option<(Oid, Mode)>,
}

impl Table {
    /// Whether any of `from` waits for `target`, directly or through others.
    fn leads_to(&self, from: &[Owner], target: Owner, through_queues: bool) -> bool {
        let (mut stack, mut seen) = (from.to_vec(), HashSet::default());
        while let Some(owner) = stack.pop() {
            if owner == target {
                return true;
            }
            if let Some(wait) = self.waits.get(&owner).filter(|_| seen.insert(owner)) {
                stack.extend(&wait.holders);
                stack.extend(wait.ahead.iter().filter(|_| through_queues));
            }
        }
        false
    }

    /// Who stands between `owner` and a lock. A request queues behind earlier ones that it
    /// excludes, so that a stream of writers cannot starve a `DROP`, unless they wait for `owner`.
    fn obstacles(&self, owner: Owner, oid: Oid, mode: Mode, since: Instant) -> Option<Wait> {
        let holders = self.objects.get(&oid).into_iter().flatten();
        let holders = holders.filter(|(other, held)| *other != owner && held.excludes(mode));
        let holders: Vec<Owner> = holders.map(|(other, _)| *other).collect();
        let is_ahead = |(other, wait): &(&Owner, &Wait)| {
            wait.object.is_some_and(|(wanted, how)| wanted == oid && how.excludes(mode))
                && wait.since < since
                && !self.leads_to(&[**other], owner, true)
        };
        let ahead: Vec<Owner> = self.waits.iter().filter(is_ahead).map(|(who, _)| *who).collect();
        let blocked = !holders.is_empty() || !ahead.is_empty();
        blocked.then_some(Wait { since, holders, ahead, object: Some((oid, mode)) })
    }

    /// The first of the `wanted` keys, at or after `from`, that another transaction holds.
    fn first_taken(
        &self,
        owner: Owner,
        index: Oid,
        wanted: &Run,
        from: usize,
    ) -> Option<(usize, Owner)> {
        let others = self.keys.get(&index)?.iter().filter(|(other, _)| *other != owner);
        let held =
            others.flat_map(|(other, held)| held.runs().iter().map(move |run| (*other, run)));
        held.filter_map(|(other, run)| Some((keys::matches(wanted, from, run).next()?.0, other)))
            .min()
    }
}

/// One transaction's locks. Dropping it releases them.
pub(crate) struct Locks {
    manager: Arc<LockManager>,
    owner: Owner,
    objects: HashMap<Oid, Mode>,
    keys: HashMap<Oid, Index>,
}

impl Locks {
    pub fn new(manager: Arc<LockManager>) -> Self {
        let owner = manager.owners.fetch_add(1, Ordering::Relaxed);
        Self { manager, owner, objects: HashMap::default(), keys: HashMap::default() }
    }

    pub fn owner(&self) -> Owner {
        self.owner
    }

    /// Whether no other transaction can write the table, so that its keys need no locks.
    pub fn is_sole_writer(&self, table: Oid) -> bool {
        self.objects.get(&table).is_some_and(|mode| *mode >= Mode::SoleWriter)
    }

    /// Tells whether the lock is new: what was read before it was held may be out of date.
    pub fn lock_object(&mut self, oid: Oid, mode: Mode, interrupt: &Interrupt) -> Result<bool> {
        if self.objects.get(&oid).is_some_and(|held| *held >= mode) {
            return Ok(false);
        }
        let mut table = self.manager.table.lock();
        let since = Instant::now();
        while let Some(wait) = table.obstacles(self.owner, oid, mode, since) {
            self.wait(&mut table, wait, interrupt)?;
        }
        hold(&mut table.objects, oid, self.owner, mode);
        self.objects.insert(oid, mode);
        Ok(true)
    }

    /// Locks a name in a schema, or without one a schema's name. Tells whether the lock is new.
    pub fn lock_name(
        &mut self,
        schema: Option<Oid>,
        name: &str,
        interrupt: &Interrupt,
    ) -> Result<bool> {
        let key = [&schema.unwrap_or(0).to_be_bytes(), name.as_bytes()].concat();
        if self.keys.get(&NAMES).is_some_and(|held| held.get(&key).next().is_some()) {
            return Ok(false);
        }
        let mut run = RunBuilder::new(0);
        run.push(&key, &[], 1);
        self.lock_keys(NAMES, &Arc::new(run.finish()), interrupt).map(|()| true)
    }

    /// Locks the keys of a run in ascending order. Those before a taken key are held during the
    /// wait for it, so that a large statement gets through a stream of small ones.
    pub fn lock_keys(&mut self, index: Oid, run: &Arc<Run>, interrupt: &Interrupt) -> Result<()> {
        let mut so_far = self.keys.entry(index).or_default().clone();
        // This may merge runs, which is better done before others have to wait for it.
        let mut all = so_far.clone();
        all.push(run.clone());

        let mut table = self.manager.table.lock();
        let (mut from, mut since) = (0, None);
        while let Some((position, holder)) = table.first_taken(self.owner, index, run, from) {
            if position > from {
                so_far.push(Arc::new(keys::slice(run, from..position)));
                hold(&mut table.keys, index, self.owner, so_far.clone());
                (from, since) = (position, None);
            }
            let since = *since.get_or_insert_with(Instant::now);
            let wait = Wait { since, holders: vec![holder], ahead: Vec::new(), object: None };
            self.wait(&mut table, wait, interrupt)?;
        }
        hold(&mut table.keys, index, self.owner, all.clone());
        drop(table);
        self.keys.insert(index, all);
        Ok(())
    }

    /// Sleeps until something may have changed.
    fn wait(&self, table: &mut MutexGuard<Table>, wait: Wait, interrupt: &Interrupt) -> Result<()> {
        if table.leads_to(&wait.holders, self.owner, false) {
            return Err(Error::new(SqlState::DEADLOCK_DETECTED, "deadlock detected").with_detail(
                "This transaction waits for a lock whose holder, in turn, waits for it.",
            ));
        }
        interrupt.check_waiting(wait.since)?;
        table.waits.insert(self.owner, wait);
        self.manager.released.wait_for(table, POLL);
        table.waits.remove(&self.owner);
        Ok(())
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        if self.objects.is_empty() && self.keys.is_empty() {
            return;
        }
        let mut table = self.manager.table.lock();
        release(&mut table.objects, self.objects.keys(), self.owner);
        release(&mut table.keys, self.keys.keys(), self.owner);
        if table.waits.values().any(|wait| wait.holders.contains(&self.owner)) {
            self.manager.released.notify_all();
        }
    }
}

fn hold<T>(locks: &mut HashMap<Oid, Vec<(Owner, T)>>, oid: Oid, owner: Owner, lock: T) {
    let holders = locks.entry(oid).or_default();
    holders.retain(|(other, _)| *other != owner);
    holders.push((owner, lock));
}

fn release<'a, T>(
    locks: &mut HashMap<Oid, Vec<(Owner, T)>>,
    held: impl Iterator<Item = &'a Oid>,
    owner: Owner,
) {
    for oid in held {
        let Some(holders) = locks.get_mut(oid) else { continue };
        holders.retain(|(other, _)| *other != owner);
        if holders.is_empty() {
            locks.remove(oid);
        }
    }
}
