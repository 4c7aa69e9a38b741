//! Locks on catalog objects and on keys, held until their transaction ends.
//!
//! Keys are not locked one by one. A statement publishes a sorted run of them, after testing it
//! against the runs of the other open transactions that hold keys of the same index. So a bulk
//! load that meets no other writer pays nothing for each row.
//!
//! A transaction that must wait records whom it waits for. The one that would close a cycle fails
//! with 40P01 instead.

mod listing;

use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use freshet_engine::Index;
use freshet_sql::catalog::Oid;
use freshet_storage::Run;
use freshet_types::{Error, Result, SqlState};
pub use listing::{Listed, Target};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::interrupt::Interrupt;
use crate::keys;

/// How often a waiter looks for a cancel request, or for a reason to jump the queue.
const POLL: Duration = Duration::from_millis(20);

/// Names are locked as the keys of an index with this oid, which no object has.
const NAMES: KeyLock = KeyLock::rows(0);

/// What is held of some keys of an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyLock {
    index: Oid,
    /// Only that the key exists, which is all that a foreign key relies on.
    is_existence: bool,
    is_exclusive: bool,
}

impl KeyLock {
    pub const fn rows(index: Oid) -> Self {
        Self { index, is_existence: false, is_exclusive: true }
    }

    pub fn existence(index: Oid) -> Self {
        Self { is_existence: true, ..Self::rows(index) }
    }

    pub fn exclusive_if(self, is_exclusive: bool) -> Self {
        Self { is_exclusive, ..self }
    }
}

/// What is locked whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    Object(Oid),
    /// An advisory lock's key. Its two forms do not meet.
    Advisory(i64, Option<i64>),
}

/// How strongly an object is locked. Each mode excludes all that a weaker one does, except that
/// `Share` does not exclude itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// Keeps the object from being dropped.
    Reference,
    /// Writes rows of a table, beside other such writers.
    Write,
    /// Keeps the table from being written, beside others who do so.
    Share,
    /// Is the table's only writer.
    SoleWriter,
    /// Drops or replaces the object.
    Exclusive,
}

impl Mode {
    fn excludes(self, other: Mode) -> bool {
        match (self.max(other), self.min(other)) {
            (Mode::Exclusive, _) | (Mode::Share, Mode::Write) => true,
            (Mode::SoleWriter, weaker) => weaker != Mode::Reference,
            _ => false,
        }
    }

    /// The mode that comes to holding both.
    fn with(self, other: Mode) -> Mode {
        match (self.max(other), self.min(other)) {
            (Mode::Share, Mode::Write) => Mode::SoleWriter,
            (stronger, _) => stronger,
        }
    }
}

/// A session's id, or past those the number of a commit that no session makes.
pub type Owner = u64;

#[derive(Default)]
pub struct LockManager {
    table: Mutex<Table>,
    released: Condvar,
}

#[derive(Default)]
struct Table {
    objects: HashMap<Resource, Vec<(Owner, Mode)>>,
    keys: HashMap<KeyLock, Vec<(Owner, Index)>>,
    waits: HashMap<Owner, Wait>,
}

struct Wait {
    since: Instant,
    /// Those who hold what is wanted.
    holders: Vec<Owner>,
    /// Those who asked first. Giving way to them is a courtesy, so it is never a deadlock.
    ahead: Vec<Owner>,
    object: Option<(Resource, Mode)>,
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
    fn obstacles(&self, owner: Owner, oid: Resource, mode: Mode, since: Instant) -> Option<Wait> {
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
        lock: KeyLock,
        wanted: &Run,
        from: usize,
    ) -> Option<(usize, Owner)> {
        let rivals =
            [Some(lock.exclusive_if(true)), lock.is_exclusive.then(|| lock.exclusive_if(false))];
        let others = rivals.into_iter().filter_map(|rival| self.keys.get(&rival?)).flatten();
        let others = others.filter(|(other, _)| *other != owner);
        let held =
            others.flat_map(|(other, held)| held.runs().iter().map(move |run| (*other, run)));
        held.filter_map(|(other, run)| Some((keys::matches(wanted, from, run).next()?.0, other)))
            .min()
    }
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
        let (mut table, since) = (self.table.lock(), Instant::now());
        while let Some(wait) = table.obstacles(owner, resource, mode, since) {
            let Some(interrupt) = waiting else { return Ok(false) };
            self.wait(&mut table, owner, wait, interrupt)?;
        }
        hold(&mut table.objects, resource, owner, Some(mode));
        Ok(true)
    }

    /// Weakens a lock, or with `None` gives it up.
    pub fn relax(&self, owner: Owner, resource: Resource, mode: Option<Mode>) {
        let mut table = self.table.lock();
        hold(&mut table.objects, resource, owner, mode);
        self.wake(&mut table, owner);
    }

    /// Sleeps until something may have changed.
    fn wait(
        &self,
        table: &mut MutexGuard<Table>,
        owner: Owner,
        wait: Wait,
        interrupt: &Interrupt,
    ) -> Result<()> {
        interrupt.check_waiting(wait.since)?;
        if table.leads_to(&wait.holders, owner, false) {
            return Err(Error::new(SqlState::DEADLOCK_DETECTED, "deadlock detected").with_detail(
                "This transaction waits for a lock whose holder, in turn, waits for it.",
            ));
        }
        table.waits.insert(owner, wait);
        self.released.wait_for(table, POLL);
        table.waits.remove(&owner);
        Ok(())
    }

    /// Those who waited for `owner` no longer count as doing so until they have looked again.
    fn wake(&self, table: &mut Table, owner: Owner) {
        for wait in table.waits.values_mut().filter(|wait| wait.holders.contains(&owner)) {
            wait.holders.retain(|holder| *holder != owner);
            self.released.notify_all();
        }
    }
}

/// One transaction's locks. Dropping it releases them.
pub struct Locks {
    manager: Arc<LockManager>,
    owner: Owner,
    held: Held,
}

#[derive(Clone, Default)]
pub struct Held {
    objects: HashMap<Oid, Mode>,
    keys: HashMap<KeyLock, Index>,
}

impl Locks {
    pub fn new(manager: Arc<LockManager>, owner: Owner) -> Self {
        Self { manager, owner, held: Held::default() }
    }

    /// Whether no other transaction can write the table, so that its keys need no locks.
    pub fn is_sole_writer(&self, table: Oid) -> bool {
        self.held.objects.get(&table).is_some_and(|mode| *mode >= Mode::SoleWriter)
    }

    pub fn objects(&self) -> impl Iterator<Item = (Oid, Mode)> {
        self.held.objects.iter().map(|(oid, mode)| (*oid, *mode))
    }

    /// Tells whether the lock is new: what was read before it was held may be out of date.
    pub fn lock_object(&mut self, oid: Oid, mode: Mode, interrupt: &Interrupt) -> Result<bool> {
        let held = self.held.objects.get(&oid).copied();
        let mode = held.map_or(mode, |held| held.with(mode));
        if held == Some(mode) {
            return Ok(false);
        }
        self.manager.acquire(self.owner, Resource::Object(oid), mode, Some(interrupt))?;
        self.held.objects.insert(oid, mode);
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
        if self.held.keys.get(&NAMES).is_some_and(|held| held.get(&key).next().is_some()) {
            return Ok(false);
        }
        self.lock_keys(NAMES, &keys::run_of([&key[..]]), interrupt).map(|()| true)
    }

    /// Locks the keys of a run in ascending order. Those before a taken key are held during the
    /// wait for it, so that a large statement gets through a stream of small ones.
    pub fn lock_keys(
        &mut self,
        lock: KeyLock,
        run: &Arc<Run>,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let mut so_far = self.held.keys.entry(lock).or_default().clone();
        // This may merge runs, which is better done before others have to wait for it.
        let mut all = so_far.clone();
        all.push(run.clone());

        let mut table = self.manager.table.lock();
        let (mut from, mut since) = (0, None);
        while let Some((position, holder)) = table.first_taken(self.owner, lock, run, from) {
            if position > from {
                so_far.push(Arc::new(keys::slice(run, from..position)));
                hold(&mut table.keys, lock, self.owner, Some(so_far.clone()));
                (from, since) = (position, None);
            }
            let since = *since.get_or_insert_with(Instant::now);
            let wait = Wait { since, holders: vec![holder], ahead: Vec::new(), object: None };
            self.manager.wait(&mut table, self.owner, wait, interrupt)?;
        }
        hold(&mut table.keys, lock, self.owner, Some(all.clone()));
        drop(table);
        self.held.keys.insert(lock, all);
        Ok(())
    }

    pub(super) fn held(&self) -> Held {
        self.held.clone()
    }

    /// Gives up all that was locked after `earlier`.
    pub(super) fn restore(&mut self, earlier: Held) {
        if self.held.objects.is_empty() && self.held.keys.is_empty() {
            return;
        }
        let mut table = self.manager.table.lock();
        for oid in self.held.objects.keys() {
            hold(
                &mut table.objects,
                Resource::Object(*oid),
                self.owner,
                earlier.objects.get(oid).copied(),
            );
        }
        for lock in self.held.keys.keys() {
            hold(&mut table.keys, *lock, self.owner, earlier.keys.get(lock).cloned());
        }
        self.manager.wake(&mut table, self.owner);
        drop(table);
        self.held = earlier;
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        self.restore(Held::default());
    }
}

fn hold<K: Copy + Eq + Hash, T>(
    locks: &mut HashMap<K, Vec<(Owner, T)>>,
    key: K,
    owner: Owner,
    lock: Option<T>,
) {
    let holders = locks.entry(key).or_default();
    holders.retain(|(other, _)| *other != owner);
    holders.extend(lock.map(|lock| (owner, lock)));
    if holders.is_empty() {
        locks.remove(&key);
    }
}
