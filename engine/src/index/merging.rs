//! Which runs to merge, and when.
//!
//! A run's *length* is what it costs to copy: its entries, or its kibibytes if those are more. Runs are
//! merged in groups in which none is longer than 1.5 times the shorter ones together. Short runs are
//! merged as they are pushed, which bounds that work per commit. Long ones are merged in the
//! background, and by the writer if that falls behind. A writer reads no file for this, so a push cannot fail.
//!
//! Writes pay for all merging. Unless entries cancel, a merge puts each in a run at least 5/3 as long
//! as it was in, so among `n` it is copied at most `log n / log (5/3)` times. All runs are merged once
//! retractions are a sixth of their length, which costs each of those retractions six copies, once.
//!
//! Readers pay for the rest. The head of a queue is a few dead entries that every reader passes, so all
//! runs are also merged once readers have spent as much on such entries as that merge costs.
//!
//! The runs of small commits wait until a few can be merged at once. But one that changes a row of
//! the waiting runs joins them straight away, so that the versions of a hot row never pile up.

use std::ops::Range;
use std::sync::Arc;

use freshet_storage::{KeyHash, Probe, Run};

use super::{Index, RunList};

/// Runs below this length are short.
pub const LONG_ENTRIES: usize = 256;
/// Runs that are no longer are tiny. So many of them are merged at once, whatever their lengths.
const TINY_ENTRIES: usize = 16;
const TINY_GROUP_RUNS: usize = 6;
/// So many bytes count as one entry.
const ENTRY_BYTES: usize = 1024;
/// Other runs are merged in groups of at least this many.
const MIN_GROUP_RUNS: usize = 3;
/// Where keys only grow, a lookup passes over the other runs at once, so more of them may wait.
const MIN_DISJOINT_RUNS: usize = 8;
/// For the cost of passing one dead entry, a merge copies so many in memory. In a file, each costs several.
const COPIES_PER_WASTE: usize = 8;
const WASTE_PER_FILED_ENTRY: usize = 4;
/// Less is not worth waking a thread for.
const MIN_WASTE: usize = 1 << 14;
/// With this many runs, nobody is merging in the background fast enough, and the writer helps.
const MAX_RUNS: usize = 40;

impl Index {
    /// Whether no key is in two runs, so that nothing can cancel. Unlike `are_apart`, it is exact.
    pub fn is_disjoint(&self) -> bool {
        let precedes = |low: &Run, high: &Run| low.key(low.len() - 1) < high.key(0);
        all_pairs(self.runs(), |one, other| precedes(one, other) || precedes(other, one))
    }

    /// Adds a run, and merges what is cheap to merge.
    #[inline]
    pub fn push(&mut self, run: Arc<Run>) {
        if run.is_empty() {
            return;
        }
        let only = match &self.runs {
            RunList::Empty => run,
            // In an index that is tiny altogether, every row is hot.
            RunList::One(own) if length(own).max(length(&run)) <= TINY_ENTRIES => {
                Arc::new(own.plus(&run))
            }
            _ => return self.push_beside_others(run),
        };
        (self.runs, self.is_due) = (RunList::with(&[], only), Some(false));
    }

    fn push_beside_others(&mut self, run: Arc<Run>) {
        let (kept, joined) = self.runs.split_at(first_to_join(&self.runs, &run));
        let sum = match joined {
            [] => run,
            _ => Arc::new(Run::merge(joined.iter().chain([&run]).map(|run| &**run))),
        };
        let is_long = length(&sum) >= LONG_ENTRIES;
        self.runs = RunList::with(kept, sum);
        if self.runs.len() > MAX_RUNS {
            self.help_merge();
        } else if is_long || self.is_due.is_none() || self.is_wasteful() {
            self.is_due = Some(self.due_runs().is_some());
        }
    }

    #[cold]
    fn help_merge(&mut self) {
        let mut long = self.runs[..self.long_runs()].to_vec();
        long.retain(|run| !run.is_filed());
        if let Some(group) = similar_group(&long, figures, is_worth_it) {
            let runs = &long[group];
            self.replace(runs, Arc::new(Run::merge(runs.iter().map(|run| &**run))));
        }
        self.is_due = None;
    }

    /// Counts entries that a reader has passed, and that cancelled.
    pub fn note_waste(&self, entries: usize) {
        if let Some(longest) = self.runs.first().filter(|_| entries >= LONG_ENTRIES) {
            longest.note_waste(entries);
        }
    }

    #[inline]
    fn is_wasteful(&self) -> bool {
        self.runs.first().is_some_and(|longest| {
            longest.waste() >= MIN_WASTE
                && longest.waste()
                    >= match longest.is_filed() {
                        true => length(longest) * WASTE_PER_FILED_ENTRY,
                        false => length(longest) / COPIES_PER_WASTE,
                    }
        })
    }

    /// Whether [`Index::due_runs`] gives any.
    #[inline]
    pub(crate) fn has_due_runs(&self) -> bool {
        self.is_due.unwrap_or_else(|| self.due_runs().is_some())
    }

    /// The long runs that are due to be merged, if any.
    pub(crate) fn due_runs(&self) -> Option<&[Arc<Run>]> {
        let long = &self.runs[..self.long_runs()];
        if long.len() > 1 && self.is_wasteful() && total(long, figures)[2] as u64 <= Run::MAX_BYTES
        {
            return Some(long);
        }
        due_group(long, figures, is_worth_it).map(|group| &long[group])
    }

    /// As [`Index::due_runs`], unless their merge would fail.
    pub(crate) fn sound_due_runs(&self) -> Option<&[Arc<Run>]> {
        self.due_runs().filter(|runs| !runs.iter().any(|run| run.is_damaged()))
    }

    /// Puts `sum` in the place of `runs`, unless one of them has gone meanwhile.
    pub(crate) fn replace(&mut self, runs: &[Arc<Run>], sum: Arc<Run>) {
        let Some(others) = self.top_without(runs) else { return };
        (self.runs, self.is_due) = (RunList::with(&others, sum), None);
    }

    fn long_runs(&self) -> usize {
        self.runs.partition_point(|run| length(run) >= LONG_ENTRIES)
    }
}

/// Where the runs begin that are merged with a pushed one. All from there on are short.
#[inline]
fn first_to_join(runs: &[Arc<Run>], pushed: &Run) -> usize {
    let (mut first, mut entries) = (runs.len(), length(pushed));
    if entries >= LONG_ENTRIES || entries <= TINY_ENTRIES && may_wait(runs, pushed) {
        return first;
    }
    while let [.., run] = &runs[..first]
        && length(run) <= TINY_ENTRIES
    {
        first -= 1;
        entries += length(run);
    }
    let mut similar = first;
    while let [.., run] = &runs[..similar]
        && length(run) < LONG_ENTRIES
        && length(run) <= entries + entries / 2
    {
        similar -= 1;
        entries += length(run);
    }
    if first - similar + 1 >= MIN_GROUP_RUNS { similar } else { first }
}

/// Whether few tiny runs are waiting, and none has a key under which the pushed run retracts a row.
#[inline]
fn may_wait(runs: &[Arc<Run>], pushed: &Run) -> bool {
    let tiny = runs.iter().rev().take_while(|run| length(run) <= TINY_ENTRIES).count();
    if tiny + 1 >= TINY_GROUP_RUNS || tiny == runs.len() {
        return false;
    }
    if tiny == 0 || pushed.retractions() == 0 {
        return true;
    }
    for at in (0..pushed.len()).filter(|at| pushed.weight(*at) < 0) {
        let (hash, probe) = (KeyHash::of(pushed.key(at)), Probe::new(pushed.key(at)));
        if runs[runs.len() - tiny..].iter().any(|run| !run.find(0, &probe, hash).is_empty()) {
            return false;
        }
    }
    true
}

/// A run's entries, retractions and bytes.
type Figures = [usize; 3];

fn figures(run: &Arc<Run>) -> Figures {
    [run.len(), run.retractions(), run.size_bytes()]
}

/// A filed run counts as long, whatever it holds.
#[inline]
pub(crate) fn length(run: &Run) -> usize {
    let least = if run.is_filed() { LONG_ENTRIES } else { 0 };
    run.len().max(run.size_bytes() / ENTRY_BYTES).max(least)
}

/// The same figures, with the entries and the retractions counted as length.
fn weighed([entries, retractions, bytes]: Figures) -> Figures {
    let length = entries.max(bytes / ENTRY_BYTES);
    [length, retractions * length.div_ceil(entries.max(1)), bytes]
}

fn is_worth_it(group: &[Arc<Run>]) -> bool {
    group.len() >= MIN_DISJOINT_RUNS || !are_apart(group)
}

fn total<T>(runs: &[T], figures: fn(&T) -> Figures) -> Figures {
    runs.iter()
        .map(figures)
        .map(weighed)
        .fold([0; 3], |sum, own| [0, 1, 2].map(|at| sum[at] + own[at]))
}

/// Which of some runs, the longest first, are due to be merged.
pub(crate) fn due_group<T>(
    runs: &[T],
    figures: fn(&T) -> Figures,
    is_worth_it: fn(&[T]) -> bool,
) -> Option<Range<usize>> {
    let [entries, retractions, bytes] = total(runs, figures);
    // Each retraction hides two dead entries from every scan until it meets its row.
    if runs.len() > 1 && retractions * 6 > entries && bytes as u64 <= Run::MAX_BYTES {
        return Some(0..runs.len());
    }
    similar_group(runs, figures, is_worth_it)
}

/// The shortest group in which no run is much longer than the shorter ones together.
fn similar_group<T>(
    runs: &[T],
    figures: fn(&T) -> Figures,
    is_worth_it: fn(&[T]) -> bool,
) -> Option<Range<usize>> {
    let (mut end, length) = (runs.len(), |at: usize| weighed(figures(&runs[at]))[0]);
    while end >= MIN_GROUP_RUNS {
        let mut start = end - 1;
        let mut entries = length(start);
        while start > 0 && length(start - 1) <= entries + entries / 2 {
            start -= 1;
            entries += length(start);
        }
        let group = &runs[start..end];
        if group.len() >= MIN_GROUP_RUNS
            && is_worth_it(group)
            && total(group, figures)[2] as u64 <= Run::MAX_BYTES
        {
            return Some(start..end);
        }
        end = start;
    }
    None
}

/// Whether the runs follow each other, as far as their keys' first bytes tell. Neighbours may still
/// share a key, so this can decide what is worth doing, but not what is right.
pub(crate) fn are_apart(runs: &[Arc<Run>]) -> bool {
    all_pairs(runs, Run::is_apart_from)
}

fn all_pairs(runs: &[Arc<Run>], test: impl Fn(&Run, &Run) -> bool) -> bool {
    runs.iter().enumerate().all(|(at, run)| runs[..at].iter().all(|other| test(run, other)))
}
