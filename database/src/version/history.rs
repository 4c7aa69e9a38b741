//! The past of the relations that retain it: one more index each. This is a stored format.
//!
//! For each commit that changed the relation there is a mark, whose key is the commit's number and
//! whose row is its time and any error of the view. The commit's changes follow, under its number
//! and their own keys. The first mark is the oldest state that can be restored, by taking the later
//! changes off the present.

use std::sync::Arc;

use freshet_engine::{Changes, Index, IndexId, Snapshot, whole_change};
use freshet_sql::Catalog;
use freshet_storage::{Entry, RunBuilder};
use freshet_types::{Error, Result};

const COMMIT_BYTES: usize = size_of::<u64>();

/// A commit and when it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub commit: u64,
    pub time: i64,
}

/// The own index of each relation that retains history, and for how many microseconds.
pub type Retained = Arc<[(IndexId, i64)]>;

pub fn retained(catalog: &Catalog) -> impl Iterator<Item = (IndexId, i64)> {
    catalog.active_relations().filter_map(|relation| relation.retained())
}

/// Each index once, with its longest time.
pub fn combined(retained: impl Iterator<Item = (IndexId, i64)>) -> Retained {
    let mut retained: Vec<_> = retained.collect();
    retained.sort_unstable_by(|left, right| right.cmp(left));
    retained.dedup_by_key(|(id, _)| *id);
    retained.into()
}

/// Adds changes that a snapshot has already to the histories of their relations.
pub fn record(
    snapshot: &mut Snapshot,
    changes: &Changes,
    retained: &[(IndexId, i64)],
    moment: Moment,
) -> Result<()> {
    for (id, _) in retained {
        let (history, error) = (snapshot.index(id.history()), snapshot.error(*id));
        let changed = whole_change(changes, *id)?;
        let mut rows = changed.scan().peekable();
        if rows.peek().is_none() && History(history).last().is_some_and(|(_, last)| last == error) {
            continue;
        }
        let (mut run, commit) = (RunBuilder::new(0), moment.commit.to_be_bytes());
        let error = error.map(|error| serde_json::to_vec(&error).expect("an error is plain data"));
        run.push(
            &commit,
            &[&moment.time.to_le_bytes()[..], &error.unwrap_or_default()].concat(),
            1,
        );
        for entry in rows.filter(|_| !history.is_empty()) {
            run.push(&change_key(commit, entry.key), entry.row, entry.weight);
        }
        let mut history = history.clone();
        history.push(Arc::new(run.finish()));
        snapshot.set_index(id.history(), history);
    }
    Ok(())
}

/// A byte sets it apart from the mark, even if the row's own key is empty.
pub fn change_key(commit: [u8; COMMIT_BYTES], key: &[u8]) -> Vec<u8> {
    [&commit, &[0][..], key].concat()
}

/// The commit of an entry, and the row's own key unless it is a mark.
pub fn split_key(key: &[u8]) -> ([u8; COMMIT_BYTES], Option<&[u8]>) {
    let (commit, rest) = key.split_first_chunk().expect("a key of the history");
    (*commit, rest.get(1..))
}

#[derive(Clone, Copy)]
pub struct History<'a>(pub &'a Index);

type Stamp = (Moment, Option<Error>);

impl<'a> History<'a> {
    fn mark(entry: Entry) -> Stamp {
        let (time, error) = entry.row.split_first_chunk().expect("a mark has a time");
        let commit = u64::from_be_bytes(split_key(entry.key).0);
        (Moment { commit, time: i64::from_le_bytes(*time) }, serde_json::from_slice(error).ok())
    }

    pub fn first(self) -> Option<Moment> {
        self.0.scan().next().map(|entry| Self::mark(entry).0)
    }

    fn last(self) -> Option<Stamp> {
        self.at_commit(u64::MAX - 1)
    }

    /// The mark that is in force at a commit.
    pub fn at_commit(self, commit: u64) -> Option<Stamp> {
        let last = self.0.range(&[], Some(&(commit + 1).to_be_bytes())).next_back()?;
        self.0.get(&split_key(last.key).0).next().map(Self::mark)
    }

    /// The last commit that changed the relation by this time.
    pub fn at_time(self, time: i64) -> Option<Moment> {
        let (mut found, mut past) =
            (self.first().filter(|first| first.time <= time)?, self.last()?.0.commit + 1);
        let mut reached = found.commit;
        while reached + 1 < past {
            let middle = reached.midpoint(past);
            match self.at_commit(middle)?.0 {
                mark if mark.time <= time => (found, reached) = (mark, middle),
                mark => past = mark.commit,
            }
        }
        Some(found)
    }

    /// The changes of later commits, each with its commit and under its own key.
    pub fn changes_after(self, commit: u64) -> impl Iterator<Item = (u64, Entry<'a>)> {
        self.0.range(&(commit + 1).to_be_bytes(), None).filter_map(|entry| {
            let (commit, key) = split_key(entry.key);
            Some((u64::from_be_bytes(commit), Entry { key: key?, ..entry }))
        })
    }

    /// About how many changes the later commits made.
    pub fn count_after(self, commit: u64) -> usize {
        let later = (commit + 1).to_be_bytes();
        self.0.runs().iter().map(|run| run.len() - run.seek(&later)).sum()
    }

    /// Whether it holds any state but the present.
    pub fn has_past(self) -> bool {
        self.first().is_some_and(|first| self.changes_after(first.commit).next().is_some())
    }

    /// The later commits that changed the relation or its error.
    pub fn commits_after(self, commit: u64) -> impl Iterator<Item = u64> {
        let next = move |last: &u64| {
            let mark = self.0.range(&(last + 1).to_be_bytes(), None).next()?;
            Some(u64::from_be_bytes(split_key(mark.key).0))
        };
        std::iter::successors(next(&commit), next)
    }

    /// What takes the present back to a commit.
    pub fn undoing(self, commit: u64) -> Index {
        let mut undo = RunBuilder::new(0);
        self.changes_after(commit)
            .for_each(|(_, entry)| undo.push(entry.key, entry.row, -entry.weight));
        undo.finish().into()
    }

    /// What must remain to restore any state from `time` on, and from the commit `held`, if enough
    /// else has expired to repay copying that.
    pub fn trimmed(self, time: i64, held: u64) -> Option<Index> {
        let (oldest, _) = self.at_commit(self.at_time(time)?.commit.min(held))?;
        let (commit, mut kept) = (oldest.commit, RunBuilder::new(0));
        let later = (commit + 1).to_be_bytes();
        let expired = self.0.stored_entries() - self.count_after(commit) - 1;
        if expired == 0 || expired < self.0.stored_entries() / 4 {
            return None;
        }
        let entries = self.0.get(&commit.to_be_bytes()).chain(self.0.range(&later, None));
        entries.for_each(|entry| kept.push(entry.key, entry.row, entry.weight));
        Some(kept.finish().into())
    }
}
