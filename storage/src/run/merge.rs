//! Reads several runs as one, and sums them into one.

use std::cmp::Ordering;
use std::ops::Range;

use super::builder::add_weights;
use super::{Entry, Run, RunBuilder, gallop};

/// The sum of ranges of runs, in order from either end. Entries that cancel are skipped.
#[derive(Clone, Debug, Default)]
pub struct Merge<'a> {
    /// Only ranges with entries left.
    parts: Vec<(&'a Run, Range<usize>)>,
}

impl<'a> Merge<'a> {
    pub fn new(parts: impl IntoIterator<Item = (&'a Run, Range<usize>)>) -> Self {
        Self { parts: parts.into_iter().filter(|(_, range)| !range.is_empty()).collect() }
    }

    /// An upper bound on the entries left.
    pub fn remaining(&self) -> usize {
        self.parts.iter().map(|(_, range)| range.len()).sum()
    }

    /// What is left of each run.
    pub fn parts(&self) -> &[(&'a Run, Range<usize>)] {
        &self.parts
    }

    /// Takes the entry at one end, whose weight may be zero.
    #[inline]
    fn take<const BACK: bool>(&mut self) -> Option<Entry<'a>> {
        let end = |range: &Range<usize>| if BACK { range.end - 1 } else { range.start };
        let (mut best, mut tied) = (0, false);
        for (part, (run, range)) in self.parts.iter().enumerate().skip(1) {
            let (best_run, best_range) = &self.parts[best];
            match compare(run, end(range), best_run, end(best_range)) {
                Ordering::Equal => tied = true,
                order if order.is_gt() == BACK => (best, tied) = (part, false),
                _ => {}
            }
        }
        let (run, range) = self.parts.get(best)?;
        let (run, position) = (*run, end(range));
        let mut entry = run.entry(position);
        for part in (best..if tied { self.parts.len() } else { best + 1 }).rev() {
            let (other, range) = &mut self.parts[part];
            if part != best {
                if compare(other, end(range), run, position).is_ne() {
                    continue;
                }
                entry.weight = add_weights(entry.weight, other.entry(end(range)).weight);
            }
            if BACK {
                range.end -= 1
            } else {
                range.start += 1
            }
            if range.start == range.end {
                self.parts.swap_remove(part);
            }
        }
        Some(entry)
    }
}

impl<'a> Iterator for Merge<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        std::iter::from_fn(|| self.take::<false>()).find(|entry| entry.weight != 0)
    }
}

impl<'a> DoubleEndedIterator for Merge<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<Entry<'a>> {
        std::iter::from_fn(|| self.take::<true>()).find(|entry| entry.weight != 0)
    }
}

#[inline]
fn compare(left: &Run, left_at: usize, right: &Run, right_at: usize) -> Ordering {
    left.slots[left_at].prefix.cmp(&right.slots[right_at].prefix).then_with(|| {
        let (left, right) = (left.entry(left_at), right.entry(right_at));
        (left.key, left.row).cmp(&(right.key, right.row))
    })
}

/// Copies whole stretches wherever one run stays ahead of all the others. A row has the same bytes
/// in every later schema version, so the sum is in the latest.
pub(super) fn merge(runs: Vec<&Run>) -> Run {
    let schema_version = runs.iter().map(|run| run.schema_version).max().unwrap_or(0);
    let mut merged = RunBuilder::new(schema_version);
    merged.reserve_exact(
        runs.iter().map(|run| run.len()).sum(),
        runs.iter().map(|run| run.bytes.len()).sum(),
    );
    // Each run's next position, least entry last.
    let mut heads: Vec<(&Run, usize)> = Vec::with_capacity(runs.len());
    for run in runs {
        enqueue(&mut heads, run, 0);
    }
    while let Some((run, from)) = heads.pop() {
        let to = match heads.last() {
            Some((next, at)) => gallop(from, run.len(), |i| compare(run, i, next, *at).is_lt()),
            None => run.len(),
        };
        if to > from {
            merged.copy(run, from, to);
            enqueue(&mut heads, run, to);
            continue;
        }
        let mut entry = run.entry(from);
        while let Some((other, at)) =
            heads.pop_if(|(other, at)| compare(other, *at, run, from).is_eq())
        {
            entry.weight = add_weights(entry.weight, other.entry(at).weight);
            enqueue(&mut heads, other, at + 1);
        }
        merged.push(entry.key, entry.row, entry.weight);
        enqueue(&mut heads, run, from + 1);
    }
    merged.finish_sorted()
}

#[inline]
fn enqueue<'a>(heads: &mut Vec<(&'a Run, usize)>, run: &'a Run, at: usize) {
    if at < run.len() {
        let place = heads.partition_point(|(other, i)| compare(other, *i, run, at).is_gt());
        heads.insert(place, (run, at));
    }
}
