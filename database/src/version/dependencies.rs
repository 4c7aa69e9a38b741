//! What a session has seen of commits that are sequenced but not durable.
//!
//! A writer builds on such commits, so that it never waits for a sync while it holds a row's lock.
//! Each of its statements notes which commits were *pending*, and which keys it read. The two are
//! compared only when it matters: before an answer leaves for the client, and when a commit is lost
//! or overtaken. A statement whose keys no pending commit changed has the answer that it would have
//! had on the durable version, so its client need not wait.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, PoisonError};
use std::time::Duration;

use freshet_engine::{Index, IndexId, Reads};
use freshet_storage::Run;
use freshet_types::Result;
use parking_lot::{Condvar, Mutex};

use super::{TableChanges, Version};

/// How often a wait for a sync looks for a reason to stop.
const POLL: Duration = Duration::from_millis(50);

/// A version that writers build on, and the commits in it that are not durable.
#[derive(Clone)]
pub struct Head {
    pub version: Arc<Version>,
    pub(crate) pending: Option<Arc<[Arc<Pending>]>>,
    /// How often pending commits have been lost since the database opened.
    pub(crate) losses: u64,
}

/// A commit that is sequenced, and whose fate is open until its sync has ended.
pub(crate) struct Pending {
    /// Only `derived` and its truncations count here.
    pub changes: Arc<TableChanges>,
    kind: Kind,
    fate: OnceLock<Result<()>>,
    waiters: (Mutex<()>, Condvar),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// One transaction's rows, which are in its tables and their indexes, but not in views yet.
    Unstepped,
    Stepped,
    /// It is stepped, and has changed the catalog, on which every answer depends.
    Redefinition,
}

impl Pending {
    pub fn new(changes: Arc<TableChanges>, kind: Kind) -> Arc<Self> {
        Arc::new(Self { changes, kind, fate: OnceLock::new(), waiters: Default::default() })
    }

    pub fn settle(&self, fate: Result<()>) {
        let _ = self.fate.set(fate);
        // A waiter holds the lock from its last look until it sleeps.
        drop(self.waiters.0.lock());
        self.waiters.1.notify_all();
    }

    fn is_durable(&self) -> bool {
        matches!(self.fate.get(), Some(Ok(())))
    }

    fn wait(&self, check: &dyn Fn() -> Result<()>) -> Result<()> {
        let mut lock = self.waiters.0.lock();
        loop {
            if let Some(fate) = self.fate.get() {
                return fate.clone();
            }
            if self.waiters.1.wait_for(&mut lock, POLL).timed_out() {
                check()?;
            }
        }
    }
}

/// One session's. While no commit is pending, each method is one load of a flag.
#[derive(Default)]
pub struct Dependencies {
    has_any: AtomicBool,
    is_waiting: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Those that saw pending commits, oldest first.
    statements: Vec<Statement>,
    /// [`Head::losses`] when the first of them ran.
    losses: u64,
}

#[derive(Default)]
struct Statement {
    /// The pending commits of each head that it read.
    seen: Vec<Arc<[Arc<Pending>]>>,
    /// What its scans have read. They may go on after it has ended.
    ranges: Option<Arc<Reads>>,
    /// The keys that it has looked up for locks and constraints.
    keys: Vec<(IndexId, Arc<Run>)>,
    /// It reads more than tables, so `ranges` and `keys` do not tell all.
    sees_everything: bool,
    /// Set if its answer depends only on which keys exist, among `keys` and in these indexes.
    counted: Option<Arc<[IndexId]>>,
    has_ended: bool,
    has_transaction_ended: bool,
    /// Its answer may be sent.
    is_cleared: bool,
}

impl Dependencies {
    pub fn is_empty(&self) -> bool {
        !self.has_any.load(Relaxed)
    }

    /// Whether the session is waiting for the sync of another's commit.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting.load(Relaxed)
    }

    /// Notes that the running statement reads a head. Fails if the transaction has built on a commit
    /// that this head has lost.
    pub(crate) fn see(&self, head: &Head, sees_everything: bool) -> Result<()> {
        if head.pending.is_none() && self.is_empty() {
            return Ok(());
        }
        let mut state = self.state.lock();
        state.check(head.losses)?;
        let Some(pending) = &head.pending else { return Ok(()) };
        if state.statements.is_empty() {
            state.losses = head.losses;
            self.has_any.store(true, Relaxed);
        }
        if state.running().is_none() {
            state.statements.push(Statement::default());
        }
        let statement = state.running().expect("it has been added");
        statement.sees_everything |= sees_everything;
        statement.is_cleared = false;
        if statement.seen.last().is_none_or(|last| !Arc::ptr_eq(last, pending)) {
            // A long statement does not keep all that was committed while it ran.
            statement.seen.retain(|earlier| !earlier.iter().all(|it| it.is_durable()));
            if statement.seen.is_empty() {
                statement.keys.clear();
            }
            statement.seen.push(pending.clone());
        }
        Ok(())
    }

    /// Where the running statement's scans must note what they read, if it has seen a pending commit.
    pub(crate) fn ranges(&self) -> Option<Arc<Reads>> {
        self.with_running(|statement| statement.ranges.get_or_insert_default().clone())
    }

    /// Says that the running statement reads without noting where.
    pub(crate) fn note_everything(&self) {
        self.with_running(|statement| statement.sees_everything = true);
    }

    /// Notes keys that the running statement looks up in the head that it has just seen.
    pub(crate) fn note_keys(&self, index: IndexId, keys: impl FnOnce() -> Arc<Run>) {
        self.with_running(|statement| statement.keys.push((index, keys())));
    }

    fn with_running<T>(&self, change: impl FnOnce(&mut Statement) -> T) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let mut state = self.state.lock();
        let statement = state.running()?;
        statement.is_cleared = false;
        Some(change(statement))
    }

    /// Follows a statement that has succeeded. With `counted`, its answer is only a count of rows,
    /// which does not depend on the values under the keys of these indexes.
    pub(crate) fn end_statement(&self, counted: Option<&Arc<[IndexId]>>) {
        if self.is_empty() {
            return;
        }
        let mut state = self.state.lock();
        if let Some(statement) = state.running() {
            (statement.has_ended, statement.counted) = (true, counted.cloned());
        }
        let is_past = |statement: &&Statement| statement.pending().all(|it| it.is_durable());
        let past = state.statements.iter().take_while(is_past).count();
        state.statements.drain(..past);
        self.has_any.store(!state.statements.is_empty(), Relaxed);
    }

    /// Follows a rollback, or a commit. Answers that have not been sent must still wait.
    pub fn end_transaction(&self) {
        if self.is_empty() {
            return;
        }
        let mut state = self.state.lock();
        state.statements.retain_mut(|statement| {
            (statement.has_ended, statement.has_transaction_ended) = (true, true);
            !statement.is_done() && !statement.pending().all(|it| it.is_durable())
        });
        self.has_any.store(!state.statements.is_empty(), Relaxed);
    }

    /// Returns once no answer so far tells of a commit that a crash could take back. If such a commit
    /// is lost instead, this fails with its error, and the answers must not be sent.
    pub fn await_answers(&self, check: &dyn Fn() -> Result<()>) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut awaited = Vec::new();
        for statement in &mut self.state.lock().statements {
            if !statement.is_cleared {
                let before = awaited.len();
                let is_told = |it: &&Arc<Pending>| !it.is_durable() && statement.tells_of(it);
                awaited.extend(statement.pending().filter(is_told).cloned());
                statement.is_cleared = awaited.len() == before && !statement.is_still_reading();
            }
        }
        self.wait(&awaited, check)?;
        let mut state = self.state.lock();
        state.statements.retain(|statement| {
            let is_past = statement.has_ended && statement.pending().all(|it| it.is_durable());
            !(is_past || statement.has_transaction_ended && statement.is_done())
        });
        self.has_any.store(!state.statements.is_empty(), Relaxed);
        Ok(())
    }

    /// For a caller that hands rows out as they are computed, and so cannot wait between the two.
    pub fn await_unread_rows(&self, check: &dyn Fn() -> Result<()>) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut awaited = Vec::new();
        for statement in self.state.lock().statements.iter().filter(|it| it.is_still_reading()) {
            awaited.extend(statement.pending().cloned());
        }
        self.wait(&awaited, check)
    }

    /// Says that the answers of the transactions that have ended were dropped.
    pub fn forget_answers(&self) {
        let mut state = self.state.lock();
        state.statements.retain(|statement| !statement.has_transaction_ended);
        state.statements.iter_mut().for_each(|statement| statement.is_cleared = true);
    }

    /// Returns once all that the transaction has built on is durable.
    pub(crate) fn await_transaction(&self, check: &dyn Fn() -> Result<()>) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut awaited = Vec::new();
        for statement in self.state.lock().of_transaction() {
            let is_used = |it: &&Arc<Pending>| !it.is_durable() && statement.uses(it);
            awaited.extend(statement.pending().filter(is_used).cloned());
        }
        self.wait(&awaited, check)
    }

    /// Fails if the transaction has built on a commit that is lost.
    pub(crate) fn check(&self, losses: u64) -> Result<()> {
        if self.is_empty() { Ok(()) } else { self.state.lock().check(losses) }
    }

    /// Whether the transaction has built on a commit, and so may not overtake it.
    pub(crate) fn includes(&self, pending: &Arc<Pending>) -> bool {
        self.state.lock().of_transaction().any(|statement| {
            statement.pending().any(|seen| Arc::ptr_eq(seen, pending)) && statement.uses(pending)
        })
    }

    fn wait(&self, awaited: &[Arc<Pending>], check: &dyn Fn() -> Result<()>) -> Result<()> {
        self.is_waiting.store(!awaited.is_empty(), Relaxed);
        let outcome = awaited.iter().try_for_each(|pending| pending.wait(check));
        self.is_waiting.store(false, Relaxed);
        outcome
    }
}

impl State {
    fn running(&mut self) -> Option<&mut Statement> {
        self.statements.last_mut().filter(|statement| !statement.has_ended)
    }

    fn of_transaction(&self) -> impl Iterator<Item = &Statement> {
        self.statements.iter().filter(|statement| !statement.has_transaction_ended)
    }

    /// The loss of a stepped commit takes with it every version that had it, whatever was read there.
    fn check(&self, losses: u64) -> Result<()> {
        if losses == self.losses {
            return Ok(());
        }
        for statement in self.of_transaction() {
            for pending in statement.pending() {
                if let Some(Err(error)) = pending.fate.get()
                    && (pending.kind != Kind::Unstepped || statement.uses(pending))
                {
                    return Err(error.clone());
                }
            }
        }
        Ok(())
    }
}

impl Statement {
    fn pending(&self) -> impl Iterator<Item = &Arc<Pending>> {
        self.seen.iter().flat_map(|pending| pending.iter())
    }

    fn is_still_reading(&self) -> bool {
        self.ranges.as_ref().is_some_and(|ranges| Arc::strong_count(ranges) > 1)
    }

    fn is_done(&self) -> bool {
        self.is_cleared && !self.is_still_reading()
    }

    /// Whether what the statement did may depend on a commit.
    fn uses(&self, pending: &Pending) -> bool {
        self.meets(pending, None)
    }

    /// Whether its answer may.
    fn tells_of(&self, pending: &Pending) -> bool {
        self.meets(pending, self.counted.as_deref())
    }

    fn meets(&self, pending: &Pending, counted: Option<&[IndexId]>) -> bool {
        if self.sees_everything || pending.kind == Kind::Redefinition || pending.changes.truncates()
        {
            return true;
        }
        let changes = &pending.changes.derived;
        for (id, keys) in &self.keys {
            let Some(change) = changes.get(id) else { continue };
            let is_changed = |key: &[u8]| match counted {
                Some(_) => change.get(key).map(|entry| entry.weight).sum::<i64>() != 0,
                None => change.get(key).next().is_some(),
            };
            if change.is_divided() || keys.iter().any(|entry| is_changed(entry.key)) {
                return true;
            }
        }
        let Some(ranges) = &self.ranges else { return false };
        let ranges = ranges.lock().unwrap_or_else(PoisonError::into_inner);
        // Its one scan may go through an index, and then fetch from the table the rows that it chose.
        let is_counted = counted.is_some_and(|ids| ids.iter().any(|id| ranges.contains_key(id)));
        for (id, ranges) in ranges.iter() {
            let Some(change) = changes.get(id) else { continue };
            if change.is_divided() || ranges.iter().any(|it| is_changed(change, it, is_counted)) {
                return true;
            }
        }
        false
    }
}

/// Whether a change touches a range. With `is_counted`, only if it alters how many rows a key has.
fn is_changed(change: &Index, range: &Range<Vec<u8>>, is_counted: bool) -> bool {
    let (mut key, mut weight) = (None, 0);
    for entry in change.range(&range.start, Some(&range.end)) {
        if !is_counted || key != Some(entry.key) && weight != 0 {
            return true;
        }
        (key, weight) = (Some(entry.key), weight + entry.weight);
    }
    weight != 0
}
