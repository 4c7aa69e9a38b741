//! Locks on catalog objects and on keys, held until their transaction ends.
//!
//! An object, or a key that is locked by itself, has an entry in a sharded hash table, with its holders
//! and a queue of waiters. Whoever releases it hands it to the next in the queue, and wakes only them.
//!
//! A statement that locks many keys publishes them as one sorted run instead, so that a bulk load pays
//! nothing for each row. Requests of either kind look at both, and all waiting is done in the queues.
//!
//! The transaction whose wait would close a cycle fails with 40P01 instead.

mod deadlock;
mod listing;
mod manager;
mod mode;
mod mode_map;
mod queue;
mod runs;
mod scheduling;

use std::sync::Arc;

use foldhash::HashMap;
use freshet_engine::Index;
use freshet_sql::catalog::Oid;
use freshet_storage::Run;
use freshet_types::Result;
pub use listing::{Listed, Target};
pub use manager::LockManager;
use mode::Name;
pub use mode::{KeyLock, Mode, Owner, Resource};
use mode_map::ModeMap;

use crate::interrupt::Interrupt;
use crate::keys;

/// A request for more keys than this locks them as a run.
const MAX_KEYS_SINGLY: usize = 16;
/// A transaction with this many entries locks further keys as runs, which take a tenth of the memory.
const MAX_ENTRIES: usize = 1024;

/// Names are locked as the keys of an index with this oid, which no object has.
const NAMES: KeyLock = KeyLock::rows(0);

/// One transaction's locks. Dropping it releases them, on any thread.
pub struct Locks {
    manager: Arc<LockManager>,
    owner: Owner,
    objects: ModeMap<Oid>,
    /// Each entry that it has taken or strengthened, in order, with the mode that it had before.
    entries: Vec<(Name, Option<Mode>)>,
    runs: HashMap<KeyLock, Index>,
}

/// What a transaction held at some point.
#[derive(Clone, Default)]
pub struct Held {
    entries: usize,
    runs: Vec<(KeyLock, Index)>,
}

impl Locks {
    pub fn new(manager: Arc<LockManager>, owner: Owner) -> Self {
        scheduling::note_transaction();
        let (objects, runs) = Default::default();
        Self { manager, owner, objects, entries: Vec::new(), runs }
    }

    /// Whether no other transaction can write the table, so that its keys need no locks.
    pub fn is_sole_writer(&self, table: Oid) -> bool {
        self.objects.get(table).is_some_and(|mode| mode >= Mode::SoleWriter)
    }

    pub fn objects(&self) -> impl Iterator<Item = (Oid, Mode)> {
        self.objects.iter()
    }

    /// Tells whether the lock is new: what was read before it was held may be out of date.
    pub fn lock_object(&mut self, oid: Oid, mode: Mode, interrupt: &Interrupt) -> Result<bool> {
        let held = self.objects.get(oid);
        let mode = mode.added_to(held);
        if held == Some(mode) {
            return Ok(false);
        }
        self.lock_entry(Name::Whole(Resource::Object(oid)), mode, interrupt)?;
        self.objects.set(oid, Some(mode));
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
        self.lock_key(NAMES, &key, interrupt)
    }

    /// Locks one key. Gives false only if the transaction held it already.
    pub fn lock_key(&mut self, lock: KeyLock, key: &[u8], interrupt: &Interrupt) -> Result<bool> {
        if self.runs.get(&lock).is_some_and(|held| runs::contains(held, key)) {
            return Ok(false);
        }
        if self.entries.len() < MAX_ENTRIES {
            return self.lock_entry(lock.name(key), lock.mode, interrupt);
        }
        self.lock_run(lock, &keys::run_of([key]), interrupt)?;
        Ok(true)
    }

    /// Locks the keys of a run in ascending order. Those before a taken key are held during the
    /// wait for it, so that a large statement gets through a stream of small ones.
    pub fn lock_keys(
        &mut self,
        lock: KeyLock,
        run: &Arc<Run>,
        interrupt: &Interrupt,
    ) -> Result<()> {
        if run.len() > MAX_KEYS_SINGLY || self.entries.len() >= MAX_ENTRIES {
            return self.lock_run(lock, run, interrupt);
        }
        for position in 0..run.len() {
            self.lock_key(lock, run.key(position), interrupt)?;
        }
        Ok(())
    }

    fn lock_entry(&mut self, name: Name, mode: Mode, interrupt: &Interrupt) -> Result<bool> {
        let before = self.manager.lock(&name, self.owner, mode, interrupt)?;
        let is_new = before != Some(mode.added_to(before));
        if is_new {
            self.entries.push((name, before));
        }
        Ok(is_new)
    }

    fn lock_run(&mut self, lock: KeyLock, run: &Arc<Run>, interrupt: &Interrupt) -> Result<()> {
        // This may merge runs, which is better done before others have to wait for it.
        let mut all = self.runs.get(&lock).cloned().unwrap_or_default();
        all.push(run.clone());
        let mut from = 0;
        loop {
            let mut published = self.manager.runs(lock.keys).write();
            let Some(taken) = self.manager.first_taken(&published, self.owner, lock, run, from)
            else {
                published.set(lock, self.owner, Some(all.clone()));
                drop(published);
                self.runs.insert(lock, all);
                return Ok(());
            };
            if taken > from {
                let mut so_far = self.runs.get(&lock).cloned().unwrap_or_default();
                so_far.push(Arc::new(keys::slice(run, from..taken)));
                published.set(lock, self.owner, Some(so_far.clone()));
                self.runs.insert(lock, so_far);
            }
            drop(published);
            self.lock_entry(lock.name(run.key(taken)), lock.mode, interrupt)?;
            from = taken + 1;
        }
    }

    /// Gives up the keys of a transaction that is ending, and keeps its objects.
    pub(crate) fn release_keys(&mut self) {
        for (lock, _) in self.runs.drain() {
            self.manager.relax_run(lock, self.owner, None);
        }
        // Backwards, since the first entry of a key is the one that frees it.
        for position in (0..self.entries.len()).rev() {
            if matches!(self.entries[position].0, Name::Key(..)) {
                let (name, before) = self.entries.remove(position);
                self.manager.set(&name, self.owner, before);
            }
        }
    }

    pub(crate) fn held(&self) -> Held {
        let runs = self.runs.iter().map(|(lock, keys)| (*lock, keys.clone())).collect();
        Held { entries: self.entries.len(), runs }
    }

    /// Gives up all that was locked after `earlier`.
    pub(crate) fn restore(&mut self, earlier: Held) {
        if !self.runs.is_empty() {
            for (lock, _) in std::mem::replace(&mut self.runs, earlier.runs.into_iter().collect()) {
                self.manager.relax_run(lock, self.owner, self.runs.get(&lock).cloned());
            }
        }
        while self.entries.len() > earlier.entries
            && let Some((name, before)) = self.entries.pop()
        {
            self.manager.set(&name, self.owner, before);
            if let Name::Whole(Resource::Object(oid)) = name {
                self.objects.set(oid, before);
            }
        }
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        self.restore(Held::default());
    }
}
