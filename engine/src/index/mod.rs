//! Indexes: the sum of a few immutable runs.
//!
//! Weights add, so the order of runs means nothing, and any of them may be replaced by their sum.

mod cursor;
mod id;
mod list;
mod map;
mod merging;

use std::sync::Arc;

pub use cursor::entries_touched;
pub use cursor::{Cursor, Found};
pub(crate) use cursor::{Seeker, note_touched};
use freshet_storage::{Keep, KeyHash, Probe, Run, RunBuilder};
pub use id::IndexId;
use list::RunList;
pub(crate) use map::IdMap;
pub(crate) use merging::{LONG_ENTRIES, are_apart, due_group, length};

use crate::cluster::{Piece, Placed};

/// What a commit adds to each index that it changes.
pub type Changes = hashbrown::HashMap<IndexId, Index>;

/// The least key that is greater than every key that begins with these whole parts.
pub fn past_prefix(prefix: &[u8]) -> Vec<u8> {
    [prefix, &[0xff]].concat()
}

/// The least key that is greater than `key`.
#[inline]
pub(crate) fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// Cloning it is one reference count. One that is divided among nodes cannot be read as it is: see [`Index::fetch`].
#[derive(Clone, Debug, Default)]
pub struct Index {
    runs: RunList,
    placed: Option<Arc<Placed>>,
    /// Whether its long runs are due to be merged, if that is known. Small commits leave them alone.
    is_due: Option<bool>,
}

impl Index {
    pub const EMPTY: &'static Self = &Self { runs: RunList::Empty, placed: None, is_due: None };

    /// Takes the runs as they are, merging none.
    pub fn from_runs(runs: impl IntoIterator<Item = Arc<Run>>) -> Self {
        Self { runs: runs.into_iter().collect(), ..Self::default() }
    }

    /// Every reader comes through here, so none can take a part for the whole.
    #[inline]
    pub fn runs(&self) -> &[Arc<Run>] {
        assert!(!self.is_divided(), "a divided index was read without being fetched");
        &self.runs
    }

    #[inline]
    pub fn is_divided(&self) -> bool {
        self.placed.is_some()
    }

    /// The runs that are not in pieces.
    pub(crate) fn top(&self) -> &[Arc<Run>] {
        &self.runs
    }

    #[inline]
    pub(crate) fn placed(&self) -> Option<&Arc<Placed>> {
        self.placed.as_ref()
    }

    /// With `sum` in the place of these runs and pieces, unless one of them has gone meanwhile.
    pub(crate) fn moved(
        &self,
        runs: &[Arc<Run>],
        pieces: &[Piece],
        sum: &Arc<Placed>,
    ) -> Option<Self> {
        if self.placed().is_some_and(|own| !own.layout.is_like(&sum.layout)) {
            return None;
        }
        let mut kept = self.placed.as_ref().map(|it| it.layout.pieces.clone()).unwrap_or_default();
        for piece in pieces {
            kept.swap_remove(kept.iter().position(|other| other == piece)?);
        }
        kept.extend(&sum.layout.pieces);
        let placed = (!kept.is_empty()).then(|| sum.cluster().placed(sum.layout.with(kept)));
        Some(Self { placed, ..Self::from_runs(self.top_without(runs)?) })
    }

    fn top_without(&self, runs: &[Arc<Run>]) -> Option<Vec<Arc<Run>>> {
        let mut others = self.runs.to_vec();
        for run in runs {
            others.remove(others.iter().position(|other| other.serial() == run.serial())?);
        }
        Some(others)
    }

    fn in_pieces(&self, figure: impl Fn(&Piece) -> usize) -> usize {
        self.placed.as_ref().map_or(0, |placed| placed.sum(figure))
    }

    /// Whether there is no run. Runs that cancel each other still count.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && !self.is_divided()
    }

    /// The sum of both, with no merging.
    #[must_use]
    pub fn stacked(&self, other: &Self) -> Self {
        let runs = match (&*self.runs, &*other.runs) {
            (_, []) => self.runs.clone(),
            ([], _) => other.runs.clone(),
            (own, [only]) => RunList::with(own, only.clone()),
            (own, others) => own.iter().chain(others).cloned().collect(),
        };
        Self { runs, placed: Placed::stacked(self.placed(), other.placed()), is_due: None }
    }

    /// Without the runs that another index has too. It reads none of them, and leaves pieces alone.
    #[must_use]
    pub fn without_runs_of(&self, other: &Self) -> Self {
        let is_own = |run: &&Arc<Run>| !other.top().iter().any(|it| it.serial() == run.serial());
        self.with_top(self.top().iter().filter(is_own).cloned())
    }

    fn with_top(&self, runs: impl IntoIterator<Item = Arc<Run>>) -> Self {
        Self { placed: self.placed.clone(), ..Self::from_runs(runs) }
    }

    #[inline]
    pub fn has_filed_runs(&self) -> bool {
        self.runs.iter().any(|run| run.is_filed())
    }

    /// The same index with no block pinned, so that those read through it are free when it is dropped.
    /// See [`Run::reopened`].
    #[must_use]
    pub fn reopened(&self, keep: Option<Keep>) -> Self {
        if self.has_filed_runs() { self.map_runs(|run| run.reopened(keep)) } else { self.clone() }
    }

    /// `form` gives each run in another form, with the same entries.
    pub(crate) fn map_runs(&self, form: impl Fn(&Arc<Run>) -> Arc<Run>) -> Self {
        self.with_top(self.runs.iter().map(form))
    }

    /// The index whose sum with this one is empty.
    #[must_use]
    pub fn negated(&self) -> Self {
        let mut run = RunBuilder::new(0);
        self.scan().for_each(|entry| run.push(entry.key, entry.row, entry.weight.wrapping_neg()));
        run.finish().into()
    }

    /// Entries in all runs, those that cancel included.
    pub fn stored_entries(&self) -> usize {
        self.runs.iter().map(|run| run.len()).sum::<usize>() + self.in_pieces(|it| it.entries)
    }

    pub fn size_bytes(&self) -> usize {
        self.runs.iter().map(|run| run.size_bytes()).sum::<usize>() + self.in_pieces(|it| it.bytes)
    }

    /// Exact when no row has a weight above one.
    pub fn estimated_rows(&self) -> u64 {
        self.stored_entries().saturating_sub(2 * self.retractions()) as u64
    }

    pub(crate) fn retractions(&self) -> usize {
        self.runs.iter().map(|run| run.retractions()).sum::<usize>()
            + self.in_pieces(|it| it.retractions)
    }

    pub fn scan(&self) -> Cursor<'_> {
        Cursor::new(self.runs().iter().map(|run| (&**run, 0..run.len())))
    }

    pub fn first_key(&self) -> Option<&[u8]> {
        self.scan().next().map(|entry| entry.key)
    }

    /// The entries with exactly this key. [`Index::lookup`] is quicker where there are few.
    pub fn get(&self, key: &[u8]) -> Cursor<'_> {
        let (hash, probe) = (KeyHash::of(key), Probe::new(key));
        Cursor::new(self.runs().iter().map(|run| (&**run, run.find(0, &probe, hash))))
    }

    /// The entries whose keys begin with these bytes.
    pub fn prefix(&self, prefix: &[u8]) -> Cursor<'_> {
        let probe = Probe::new(prefix);
        Cursor::new(self.runs().iter().map(|run| (&**run, run.find_prefix(0, &probe))))
    }

    /// The entries with keys from `lower`, and less than `upper`.
    pub fn range(&self, lower: &[u8], upper: Option<&[u8]>) -> Cursor<'_> {
        Cursor::new(self.runs().iter().map(|run| {
            let start = run.seek(lower);
            (&**run, start..upper.map_or(run.len(), |upper| run.seek_from(start, upper)))
        }))
    }

    /// One of `parts` ranges of keys, which are about equally long and together cover the index.
    pub(crate) fn part(&self, part: usize, parts: usize) -> Cursor<'_> {
        let Some(longest) = self.runs.first().filter(|_| parts > 1) else { return self.scan() };
        let boundary = |part: usize| longest.key(longest.len() * part / parts);
        let lower = if part == 0 { &[] } else { boundary(part) };
        self.range(lower, (part + 1 < parts).then(|| boundary(part + 1)))
    }
}

impl From<Run> for Index {
    #[inline]
    fn from(run: Run) -> Self {
        Arc::new(run).into()
    }
}

impl From<Arc<Run>> for Index {
    #[inline]
    fn from(run: Arc<Run>) -> Self {
        Self { runs: RunList::with(&[], run), placed: None, is_due: None }
    }
}

impl From<Arc<Placed>> for Index {
    fn from(placed: Arc<Placed>) -> Self {
        Self { placed: Some(placed).filter(|it| !it.layout.pieces.is_empty()), ..Self::default() }
    }
}
