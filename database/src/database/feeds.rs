//! The changes that wait for each subscriber. A commit only adds pointers to them.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use freshet_engine::{Changes, Index};
use freshet_sql::catalog::{Oid, Privilege, Relation};
use freshet_types::{Error, Result, SqlState};
use parking_lot::{Condvar, Mutex};

use super::{Shared, Version};

/// A subscriber may be this far behind before the next commit ends its subscription.
const BUFFER_BYTES: usize = 64 << 20;
/// What a waiting commit costs besides its rows.
const UPDATE_BYTES: usize = 256;

#[derive(Default)]
pub struct Feeds(Mutex<Vec<Weak<Feed>>>);

pub struct Feed {
    pub relation: Arc<Relation>,
    role: Oid,
    state: Mutex<State>,
    arrived: Condvar,
}

pub struct Update {
    pub commit: u64,
    pub changes: Index,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Update>,
    bytes: usize,
    /// What follows the waiting updates.
    end: Option<Error>,
    /// The version of the catalog that was last found to allow the subscription.
    catalog: u64,
}

impl Feeds {
    pub(super) fn open(&self) -> Vec<Arc<Feed>> {
        let mut feeds = self.0.lock();
        feeds.retain(|feed| feed.strong_count() > 0);
        feeds.iter().filter_map(Weak::upgrade).collect()
    }
}

impl Shared {
    /// The latest version, and a feed of every commit after it.
    pub fn subscribe(
        &self,
        relation: Arc<Relation>,
        role: Oid,
    ) -> Result<(Arc<Version>, Arc<Feed>)> {
        let feed =
            Arc::new(Feed { relation, role, state: Mutex::default(), arrived: Condvar::new() });
        let _no_commits = self.sequencer.writer.lock();
        let version = self.latest();
        feed.check_definition(&version)?;
        self.feeds.0.lock().push(Arc::downgrade(&feed));
        Ok((version, feed))
    }
}

impl Feed {
    pub(super) fn push(&self, version: &Version, changes: &Changes) {
        let mut state = self.state.lock();
        if state.end.is_none() {
            let resume = || {
                format!(
                    "Resume with SUBSCRIBE ... AFTER {}, if the relation retains history.",
                    version.commit - 1
                )
            };
            state.end =
                self.add(&mut state, version, changes).err().map(|error| error.with_hint(resume()));
            self.arrived.notify_one();
        }
    }

    fn add(&self, state: &mut State, version: &Version, changes: &Changes) -> Result<()> {
        if std::mem::replace(&mut state.catalog, version.catalog.version())
            != version.catalog.version()
        {
            self.check_definition(version)?;
        }
        let id = version.catalog.relation(self.relation.oid).indexes[0].id;
        if let Some(error) = version.snapshot.error(id) {
            return Err(version.catalog.view_error(self.role, self.relation.oid, error));
        }
        // An update without changes only marks progress, which the next one does as well.
        if state.waiting.pop_back_if(|last| last.changes.is_empty()).is_some() {
            state.bytes -= UPDATE_BYTES;
        }
        let changes = changes.get(&id).cloned().unwrap_or_default();
        if state.bytes > BUFFER_BYTES && !changes.is_empty() {
            let message = format!(
                "the subscriber is more than {} MB behind: resume after commit {}",
                BUFFER_BYTES >> 20,
                version.commit - 1
            );
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        let update = Update { commit: version.commit, changes };
        state.bytes += update.bytes();
        state.waiting.push_back(update);
        Ok(())
    }

    /// The subscriber's columns must still be where they were.
    fn check_definition(&self, version: &Version) -> Result<()> {
        let then = &self.relation;
        let is_same = |now: &&Arc<Relation>| {
            now.indexes.first().is_some_and(|own| own.origin() == then.indexes[0].origin())
                && then.visible().all(|(at, old)| {
                    now.attributes.get(at).is_some_and(|new| !new.hidden && new.ty == old.ty)
                })
        };
        version.catalog.get_relation(then.oid).filter(is_same).ok_or_else(|| {
            let message = format!(
                "\"{}\" was dropped, has changed its columns, or is not committed",
                then.name
            );
            Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        })?;
        version.catalog.require(self.role, then.oid, Privilege::Select)
    }

    pub fn next(&self, patience: Duration) -> Result<Option<Update>> {
        let mut state = self.state.lock();
        self.arrived.wait_while_for(
            &mut state,
            |state| state.waiting.is_empty() && state.end.is_none(),
            patience,
        );
        let Some(update) = state.waiting.pop_front() else {
            return state.end.clone().map_or(Ok(None), Err);
        };
        state.bytes -= update.bytes();
        Ok(Some(update))
    }
}

impl Update {
    fn bytes(&self) -> usize {
        UPDATE_BYTES + if self.changes.is_empty() { 0 } else { self.changes.size_bytes() }
    }
}
