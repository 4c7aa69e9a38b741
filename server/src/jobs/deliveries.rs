//! Cuts a relation's history into deliveries for a sink.
//!
//! A commit at which the view cannot be read, or at which its rows are not [fit](Fitness) for the
//! sink, is sent as part of the next one that has neither fault.

use freshet_connectors::{EventNumber, Events, Outlet, Sink};
use freshet_database::version::{History, Version};
use freshet_engine::{Delta, Entry, IndexId};
use freshet_storage::{Run, RunBuilder};
use freshet_types::row::Cell;
use freshet_types::{Error, Result};

use super::fitness::Fitness;

/// A delivery ends with the commit that brings it to this many changes.
const DELIVERY_ROWS: usize = 100_000;

/// The sink's columns of its relation, at one version.
pub(super) struct Input<'a> {
    pub version: &'a Version,
    pub index: IndexId,
    pub cells: Vec<Cell>,
}

impl<'a> Input<'a> {
    pub fn history(&self) -> History<'a> {
        History(self.version.snapshot.index(self.index.history()))
    }

    /// Whether the changes after a commit have all been kept.
    pub fn has_history_after(&self, commit: u64) -> bool {
        self.history().first().is_none_or(|first| first.commit <= commit)
    }

    /// Visits entries in chunks, each with its rows decoded.
    fn decode<'e>(
        &self,
        mut entries: impl Iterator<Item = Entry<'e>>,
        visit: &mut impl FnMut(&[Entry], &Delta),
    ) {
        loop {
            let mut chunk = Vec::new();
            let mut kept = entries.by_ref().inspect(|entry| chunk.push(*entry));
            let Some(delta) = Delta::read(&mut kept, &self.cells) else { return };
            visit(&chunk, &delta);
        }
    }

    fn rows_at(&self, commit: u64, mut visit: impl FnMut(&[Entry], &Delta)) -> Result<()> {
        let rows = self.version.snapshot.index(self.index).stacked(&self.history().undoing(commit));
        for page in rows.pages() {
            self.decode(page?.entries(), &mut visit);
        }
        Ok(())
    }

    fn changes_of(&self, commit: u64, mut visit: impl FnMut(&[Entry], &Delta)) {
        let changes = self.history().changes_after(commit - 1);
        self.decode(changes.map_while(|(of, entry)| (of == commit).then_some(entry)), &mut visit);
    }
}

pub(super) struct Deliveries {
    /// The last commit that has been read.
    reached: u64,
    /// The relation's rows at that commit have yet to be read.
    owes_rows: bool,
    /// The changes of the commits that could not be sent by themselves.
    open: RunBuilder,
    /// What keeps the last commit that was read from being sent.
    pub error: Option<Error>,
    fitness: Fitness,
}

impl Deliveries {
    /// All the rows at a commit, and then the changes after it.
    pub fn from_rows_at(commit: u64, outlet: &Outlet, sink: &dyn Sink) -> Self {
        let (open, fitness) = (RunBuilder::new(0), Fitness::new(outlet, sink));
        Self { reached: commit, owes_rows: true, open, error: None, fitness }
    }

    /// The changes after a commit. It has an error from the start if a key was repeated then.
    pub fn after(commit: u64, input: &Input, outlet: &Outlet, sink: &dyn Sink) -> Result<Self> {
        let mut new = Self { owes_rows: false, ..Self::from_rows_at(commit, outlet, sink) };
        if new.fitness.counts_keys() {
            input.rows_at(commit, |_, delta| new.fitness.count_keys(delta))?;
            new.error = new.fitness.end_commit();
        }
        Ok(new)
    }

    /// The next commits that are ready, all of one epoch, each with its changes.
    pub fn next(
        &mut self,
        input: &Input,
        outlet: &Outlet,
        sink: &dyn Sink,
    ) -> Result<Vec<(u64, Run)>> {
        let (history, mut commits, mut rows) = (input.history(), Vec::new(), 0);
        let mut epoch_end = u64::MAX;
        let first = Some(self.reached).filter(|_| self.owes_rows);
        for commit in first.into_iter().chain(history.commits_after(self.reached)) {
            if rows >= DELIVERY_ROWS || commit >= epoch_end {
                break;
            }
            let add = |entries: &[Entry], delta: &Delta| {
                self.fitness.add(delta, sink);
                for (entry, row) in entries.iter().zip(delta.rows().iter()) {
                    self.open.push(entry.key, row, entry.weight);
                }
            };
            if self.owes_rows {
                input.rows_at(commit, add)?;
            } else {
                input.changes_of(commit, add);
            }
            (self.reached, self.owes_rows) = (commit, false);
            self.error = match history.at_commit(commit).and_then(|(_, error)| error) {
                Some(error) => Some(error.with_hint("The sink goes on once its view can be read.")),
                None => self.fitness.end_commit(),
            };
            if self.error.is_none() {
                rows += 1 + self.open.len();
                commits.push((commit, std::mem::take(&mut self.open).finish()));
                let next_epoch = outlet.epochs.range(commit + 1..).next();
                epoch_end = next_epoch.map_or(u64::MAX, |(first, _)| *first);
            }
        }
        Ok(commits)
    }
}

/// A commit's events, but for those up to the one that has `arrived`.
pub(super) fn events<'a>(
    commit: u64,
    run: &'a Run,
    cells: &'a [Cell],
    arrived: Option<EventNumber>,
) -> impl Iterator<Item = Events> + 'a {
    let mut sent = match arrived {
        Some((of, last)) if of == commit => last + 1,
        Some((of, _)) if of > commit => run.len(),
        _ => 0,
    };
    let side =
        move |is_retraction| run.iter().filter(move |entry| (entry.weight < 0) == is_retraction);
    let mut entries = side(true).chain(side(false)).skip(sent);
    std::iter::from_fn(move || {
        let Delta { batch, weights } = Delta::read(&mut entries, cells)?;
        sent += weights.len();
        Some(Events { commit, first: sent - weights.len(), rows: batch, diffs: weights })
    })
}
