//! Telling subscribers and jobs of the commits that concern them.
//!
//! Each is listed under the indexes that it follows, so a commit looks only at those that it changed,
//! and adds only pointers to their queues. All are looked at when the catalog or a view's error changes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, Thread, ThreadId};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use freshet_engine::{Changes, Index, IndexId, Run};
use freshet_sql::catalog::{Oid, Privilege, Relation};
use freshet_types::{Error, Result, SqlState};
use parking_lot::Mutex;

use super::Shared;
use crate::interrupt::Interrupt;
use crate::version::Version;

/// A subscriber may be this far behind before the next commit ends its subscription.
const BUFFER_BYTES: usize = 64 << 20;
/// What a waiting commit costs besides its rows.
const UPDATE_BYTES: usize = 256;
/// Commits that change nothing for a subscriber are reported as progress at most this often.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Feeds(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    /// By the own index of their relation.
    inboxes: HashMap<IndexId, Vec<Arc<Inbox>>>,
    /// The subscribers that report progress, and have reported the last commit.
    awaiting_any: HashMap<ThreadId, Thread>,
    /// The last commit that was announced, the version of its catalog, and its failing indexes.
    commit: u64,
    catalog: u64,
    failures: Vec<(IndexId, Error)>,
}

/// One subscriber's changes, commit by commit.
pub struct Feed {
    inbox: Arc<Inbox>,
    registry: Arc<Mutex<Registry>>,
    /// If it reports progress, the last commit that it has given, and when it may give the next
    /// one that has no changes.
    progress: Option<(u64, Instant)>,
}

#[derive(Clone)]
pub struct Update {
    pub commit: u64,
    changes: Index,
    /// The rows that a truncation took, which only the subscriber's thread turns into retractions.
    gone: Index,
}

struct Inbox {
    relation: Arc<Relation>,
    role: Oid,
    /// The commit at which the subscription began.
    start: u64,
    state: Mutex<State>,
}

struct State {
    /// What the inbox is listed under.
    index: IndexId,
    waiting: VecDeque<Update>,
    bytes: usize,
    /// What follows the waiting updates.
    end: Option<Error>,
    sleeper: Option<Thread>,
}

impl Shared {
    /// The latest version, and a feed of every commit after it.
    pub fn subscribe(
        &self,
        relation: Arc<Relation>,
        role: Oid,
        reports_progress: bool,
    ) -> Result<(Arc<Version>, Feed)> {
        // A commit is the latest before it is announced, so none can fall between the two.
        let mut registry = self.feeds.0.lock();
        let version = self.latest();
        let index = index_of(&relation, role, &version)?;
        let state = State { index, waiting: VecDeque::new(), bytes: 0, end: None, sleeper: None };
        let inbox = Arc::new(Inbox { relation, role, start: version.commit, state: state.into() });
        registry.inboxes.entry(index).or_default().push(inbox.clone());
        let progress = reports_progress.then(|| (version.commit, Instant::now()));
        Ok((version, Feed { inbox, registry: self.feeds.0.clone(), progress }))
    }

    /// Called once for each commit, in their order, after it is durable and [`Shared::latest`] has it.
    pub(super) fn notify_followers(&self, version: &Version, changes: &Changes) {
        let mut registry = self.feeds.0.lock();
        let is_redefined = registry.catalog != version.catalog.version();
        let known = registry.failures.iter().map(|(id, error)| (*id, error));
        let has_other_failures = version.snapshot.failures().ne(known);
        if is_redefined || has_other_failures {
            registry.check_all(version);
        }
        registry.deliver(version.commit, changes);
        drop(registry);
        if is_redefined {
            self.connectors.note_definitions(version);
        } else if has_other_failures {
            self.connectors.wake_all();
        } else {
            self.connectors.note_changes(changes);
        }
    }
}

impl Registry {
    /// Ends the subscriptions that cannot go on, and lists the others under their present indexes.
    fn check_all(&mut self, version: &Version) {
        self.catalog = version.catalog.version();
        self.failures = version.snapshot.failures().map(|(id, it)| (id, it.clone())).collect();
        for inbox in std::mem::take(&mut self.inboxes).into_values().flatten() {
            let mut state = inbox.state.lock();
            if inbox.start < version.commit && state.end.is_none() {
                match index_of(&inbox.relation, inbox.role, version) {
                    Ok(index) => state.index = index,
                    Err(error) => state.end(error, version.commit),
                }
            }
            self.inboxes.entry(state.index).or_default().push(inbox.clone());
        }
    }

    fn deliver(&mut self, commit: u64, changes: &Changes) {
        self.commit = commit;
        if self.inboxes.is_empty() {
            return;
        }
        for (id, change) in changes {
            let Some(inboxes) = self.inboxes.get(id) else { continue };
            let gone = changes.get(&id.truncation()).cloned().unwrap_or_default();
            let update = Update { commit, changes: change.clone(), gone };
            for inbox in inboxes.iter().filter(|it| it.start < commit && !update.is_empty()) {
                inbox.state.lock().add(update.clone());
            }
        }
        if !self.awaiting_any.is_empty() {
            self.awaiting_any.drain().for_each(|(_, sleeper)| sleeper.unpark());
        }
    }
}

/// The index that now has the rows of a subscriber's relation. Fails if its columns are no longer
/// where they were, or if the role cannot read it.
fn index_of(then: &Relation, role: Oid, version: &Version) -> Result<IndexId> {
    let is_same = |now: &&Arc<Relation>| {
        now.indexes.first().is_some_and(|own| own.origin() == then.indexes[0].origin())
            && then.visible().all(|(at, old)| {
                now.attributes.get(at).is_some_and(|new| !new.hidden && new.ty == old.ty)
            })
    };
    let Some(now) = version.catalog.get_relation(then.oid).filter(is_same) else {
        let message =
            format!("\"{}\" was dropped, has changed its columns, or is not committed", then.name);
        return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message));
    };
    version.catalog.require(role, then.oid, Privilege::Select)?;
    match version.snapshot.error(now.indexes[0].id) {
        Some(error) => Err(version.catalog.view_error(role, then.oid, error)),
        None => Ok(now.indexes[0].id),
    }
}

impl State {
    fn add(&mut self, update: Update) {
        if self.end.is_some() {
            return;
        }
        if self.bytes > BUFFER_BYTES {
            let message = format!(
                "the subscriber is more than {} MB behind: resume after commit {}",
                BUFFER_BYTES >> 20,
                update.commit - 1
            );
            return self.end(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message), update.commit);
        }
        self.bytes += update.bytes();
        self.waiting.push_back(update);
        self.wake();
    }

    /// The subscriber will have had all before this commit.
    fn end(&mut self, error: Error, commit: u64) {
        let last = commit - 1;
        self.end = Some(error.with_hint(format!(
            "Resume with SUBSCRIBE ... AFTER {last}, if the relation retains history."
        )));
        self.wake();
    }

    fn wake(&mut self) {
        if let Some(sleeper) = self.sleeper.take() {
            sleeper.unpark();
        }
    }
}

impl Feed {
    /// As it was when the subscription began.
    pub fn relation(&self) -> &Relation {
        &self.inbox.relation
    }

    /// The next commit that is ready. One without changes only marks progress.
    pub fn take(&mut self) -> Result<Option<Update>> {
        // All changes up to the commit that is read here are in the inbox by now.
        let announced = self.progress.map_or(0, |_| self.registry.lock().commit);
        let mut state = self.inbox.state.lock();
        if let Some(update) = state.waiting.pop_front() {
            state.bytes -= update.bytes();
            if let Some((given, _)) = &mut self.progress {
                *given = update.commit;
            }
            return Ok(Some(update));
        }
        if let Some(error) = &state.end {
            return Err(error.clone());
        }
        match self.progress {
            Some((given, due)) if given < announced && due <= Instant::now() => {
                self.progress = Some((announced, Instant::now() + PROGRESS_INTERVAL));
                Ok(Some(Update::new(announced, Index::default())))
            }
            _ => Ok(None),
        }
    }

    /// Sleeps until [`Feed::take`] may have more, or the client needs attention.
    pub fn wait(&self, interrupt: &Interrupt) -> Result<()> {
        let own = thread::current();
        self.inbox.state.lock().sleeper = Some(own.clone());
        let has_mail = || {
            let state = self.inbox.state.lock();
            !state.waiting.is_empty() || state.end.is_some()
        };
        match self.progress {
            None => interrupt.wait_or_listen(None, has_mail),
            Some((_, due)) if Instant::now() < due => interrupt.wait_or_listen(Some(due), has_mail),
            Some((given, _)) => {
                let waited = interrupt.wait_or_listen(None, || {
                    let mut registry = self.registry.lock();
                    registry.awaiting_any.insert(own.id(), own.clone());
                    let has_progress = registry.commit > given;
                    drop(registry);
                    has_progress || has_mail()
                });
                self.registry.lock().awaiting_any.remove(&own.id());
                waited
            }
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut registry = self.registry.lock();
        let index = self.inbox.state.lock().index;
        if let Some(inboxes) = registry.inboxes.get_mut(&index) {
            inboxes.retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
            if inboxes.is_empty() {
                registry.inboxes.remove(&index);
            }
        }
    }
}

impl Update {
    pub fn new(commit: u64, changes: Index) -> Self {
        Self { commit, changes, gone: Index::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.gone.is_empty()
    }

    pub fn changes(&self) -> Result<Arc<Run>> {
        Ok(match self.changes.whole()?.stacked(&self.gone.whole()?.negated()).runs() {
            [only] => only.clone(),
            runs => Arc::new(Run::merge(runs.iter().map(Arc::as_ref))),
        })
    }

    fn bytes(&self) -> usize {
        UPDATE_BYTES + self.changes.size_bytes() + self.gone.size_bytes()
    }
}
