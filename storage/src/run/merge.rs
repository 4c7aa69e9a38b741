//! Reads several runs as one.
//!
//! Each entry costs a comparison with every run, until one run has given several in a row. Then the
//! stretch by which it leads is measured, and read with no comparisons. So a long run beside a few
//! short ones is read about as quickly as it is alone.

use std::cmp::Ordering;
use std::ops::Range;

use smallvec::SmallVec;

use super::builder::add_weights;
use super::search::gallop;
use super::{Entry, Run, compare};

/// After so many entries in a row from one run, its lead is measured.
const STREAK: u32 = 4;

/// The sum of ranges of runs, in order from either end. Entries that cancel are skipped.
#[derive(Clone, Debug, Default)]
pub struct Merge<'a> {
    /// Only ranges with entries left.
    parts: SmallVec<[(&'a Run, Range<usize>); 4]>,
    /// The part that gave the last entry, and how many it has given in a row.
    leader: usize,
    streak: u32,
    /// How many of the leader's entries come before all others, from the front and from the back.
    /// They never include the last that it has left.
    lead: [usize; 2],
}

impl<'a> Merge<'a> {
    #[inline]
    pub fn new(parts: impl IntoIterator<Item = (&'a Run, Range<usize>)>) -> Self {
        let mut merge = Self::default();
        for part in parts.into_iter().filter(|(_, range)| !range.is_empty()) {
            merge.parts.push(part);
        }
        if let [(_, only)] = merge.parts.as_slice() {
            merge.lead[0] = only.len() - 1;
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

    /// Takes the entry at one end, past those that cancel.
    #[inline(never)]
    fn take_live<const BACK: bool>(&mut self) -> Option<Entry<'a>> {
        std::iter::from_fn(|| self.take::<BACK>()).find(|entry| entry.weight != 0)
    }

    /// Takes the entry at one end, whose weight may be zero.
    #[inline]
    fn take<const BACK: bool>(&mut self) -> Option<Entry<'a>> {
        let end = |range: &Range<usize>| if BACK { range.end - 1 } else { range.start };
        let (mut best, mut tied) = (0, false);
        self.lead = [0; 2];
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
        let is_streak = best == self.leader && !tied && range.len() > 1;
        (self.leader, self.streak) = (best, if is_streak { self.streak + 1 } else { 0 });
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
        if self.streak == STREAK {
            self.measure_lead::<BACK>();
        }
        Some(entry)
    }

    #[inline(never)]
    fn measure_lead<const BACK: bool>(&mut self) {
        self.streak = 0;
        let nth = |range: &Range<usize>, n| if BACK { range.end - 1 - n } else { range.start + n };
        let sooner = if BACK { Ordering::Greater } else { Ordering::Less };
        let mut rival: Option<(&Run, usize)> = None;
        for (part, (run, range)) in self.parts.iter().enumerate() {
            if part != self.leader
                && rival.is_none_or(|(other, at)| compare(run, nth(range, 0), other, at) == sooner)
            {
                rival = Some((run, nth(range, 0)));
            }
        }
        let (run, range) = &self.parts[self.leader];
        let leads =
            |n| rival.is_none_or(|(other, at)| compare(run, nth(range, n), other, at) == sooner);
        self.lead[usize::from(BACK)] = gallop(0, range.len() - 1, leads);
    }
}

impl<'a> Iterator for Merge<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        if self.lead[0] > 0 {
            self.lead[0] -= 1;
            let (run, range) = &mut self.parts[self.leader];
            return range.next().map(|position| run.entry(position));
        }
        self.take_live::<false>()
    }
}

impl<'a> DoubleEndedIterator for Merge<'a> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Entry<'a>> {
        if self.lead[1] > 0 {
            self.lead[1] -= 1;
            let (run, range) = &mut self.parts[self.leader];
            return range.next_back().map(|position| run.entry(position));
        }
        self.take_live::<true>()
    }
}
