//! Reads several runs as one, and sums them into one.

use std::cmp::Ordering;
use std::ops::Range;

use smallvec::SmallVec;

use super::builder::add_weights;
use super::search::gallop;
use super::{Entry, Run, RunBuilder};

/// The sum of ranges of runs, in order from either end. Entries that cancel are skipped.
#[derive(Clone, Debug, Default)]
pub struct Merge<'a> {
    /// Only ranges with entries left.
    parts: SmallVec<[(&'a Run, Range<usize>); 4]>,
}

impl<'a> Merge<'a> {
    #[inline]
    pub fn new(parts: impl IntoIterator<Item = (&'a Run, Range<usize>)>) -> Self {
        let mut merge = Self::default();
        for part in parts.into_iter().filter(|(_, range)| !range.is_empty()) {
            merge.parts.push(part);
        }
        merge
    }

    /// An upper bound on the entries left.
    #[inline]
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
        if let [(run, range)] = self.parts.as_mut_slice()
            && range.len() > 1
        {
            return range.next().map(|position| run.entry(position));
        }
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
    left.slots[left_at].rank().cmp(&right.slots[right_at].rank()).then_with(|| {
        let (left, right) = (left.entry(left_at), right.entry(right_at));
        (left.key, left.row).cmp(&(right.key, right.row))
    })
}

/// A run's next entry.
#[derive(Clone, Copy)]
struct Head<'a> {
    rank: u128,
    run: &'a Run,
    at: usize,
}

impl Head<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank).then_with(|| compare(self.run, self.at, other.run, other.at))
    }
}

/// The heads of the runs that have entries left, least last.
struct Heads<'a>(SmallVec<[Head<'a>; 8]>);

impl<'a> Heads<'a> {
    #[inline]
    fn add(&mut self, run: &'a Run, at: usize) {
        let Some(slot) = run.slots.get(at) else { return };
        let head = Head { rank: slot.rank(), run, at };
        self.0.push(head);
        let (heads, mut place) = (self.0.as_mut_slice(), 0);
        while let [.., other, _] = heads[..heads.len() - place]
            && other.cmp(&head).is_lt()
        {
            heads[heads.len() - 1 - place] = other;
            place += 1;
        }
        heads[heads.len() - 1 - place] = head;
    }
}

/// Copies whole stretches wherever one run stays ahead of all the others. A row has the same bytes
/// in every later schema version, so the sum is in the latest.
pub(super) fn merge<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Run {
    let mut heads = Heads(SmallVec::new());
    runs.into_iter().for_each(|run| heads.add(run, 0));
    let runs = || heads.0.iter().map(|head| head.run);
    let mut merged = RunBuilder::new(runs().map(|run| run.schema_version).max().unwrap_or(0));
    merged.reserve_exact(runs().map(Run::len).sum(), runs().map(|run| run.bytes.len()).sum());
    while let Some(head @ Head { run, at: from, .. }) = heads.0.pop() {
        freshet_types::interrupt::check();
        let to = match heads.0.last() {
            Some(next) if next.cmp(&head).is_eq() => from,
            Some(next) => gallop(from + 1, run.len(), |at| {
                Head { rank: run.slots[at].rank(), run, at }.cmp(next).is_lt()
            }),
            None => run.len(),
        };
        if to > from {
            merged.copy(run, from, to);
            heads.add(run, to);
            continue;
        }
        let mut entry = run.entry(from);
        while let Some(&equal) = heads.0.last() {
            entry.weight = add_weights(entry.weight, equal.run.entry(equal.at).weight);
            heads.0.pop();
            let is_last = heads.0.last().is_none_or(|next| next.cmp(&head).is_ne());
            heads.add(equal.run, equal.at + 1);
            if is_last {
                break;
            }
        }
        merged.push(entry.key, entry.row, entry.weight);
        heads.add(run, from + 1);
    }
    merged.finish_sorted()
}
