//! Sums several runs into one.
//!
//! Wherever one run stays ahead of all the others, that stretch is copied whole, and its entries
//! are not read. So the cost follows how often the runs alternate more than how long they are.

use std::cmp::Ordering;

use freshet_types::interrupt;
use smallvec::SmallVec;

use super::builder::add_weights;
use super::search::gallop;
use super::{Run, RunBuilder, Weight, compare, compare_tied};

/// A run's next entry.
#[derive(Clone, Copy)]
struct Head<'a> {
    rank: u128,
    run: &'a Run,
    at: usize,
}

impl<'a> Head<'a> {
    #[inline(always)]
    fn new(run: &'a Run, at: usize) -> Option<Self> {
        Some(Self { rank: run.slots.get(at)?.rank(), run, at })
    }

    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank
            .cmp(&other.rank)
            .then_with(|| compare_tied(self.run, self.at, other.run, other.at))
    }

    /// Where this run stops being ahead of `rival`, which it is to begin with.
    #[inline(always)]
    fn lead_over(&self, rival: &Self) -> usize {
        let run = self.run;
        gallop(self.at + 1, run.len(), |at| {
            let rank = run.slots[at].rank();
            rank < rival.rank
                || rank == rival.rank && compare_tied(run, at, rival.run, rival.at).is_lt()
        })
    }
}

/// A row has the same bytes in every later schema version, so the sum is in the latest.
#[inline]
pub(super) fn sum<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Run {
    let mut heads: SmallVec<[Head; 8]> = SmallVec::new();
    for run in runs {
        if let Some(head) = Head::new(run, 0) {
            heads.push(head);
        }
    }
    sum_from(&mut heads)
}

fn sum_from(mut heads: &mut [Head]) -> Run {
    let (mut schema_version, mut entries, mut bytes, mut retractions) = (0, 0, 0, 0);
    for Head { run, .. } in heads.iter() {
        schema_version = run.schema_version.max(schema_version);
        entries += run.len();
        bytes += run.bytes.len();
        retractions += run.retractions;
    }
    let mut sum = RunBuilder::with_capacity(schema_version, entries, bytes);
    // All retractions are counted now. Only those that meet an equal entry are taken off again.
    sum.retractions = retractions;
    if heads.len() > 2 {
        heads.sort_unstable_by(Head::cmp);
    }
    while let [head, rival, _, ..] = *heads {
        interrupt::check();
        if head.cmp(&rival).is_lt() {
            let end = head.lead_over(&rival);
            sum.copy_uncounted(head.run, head.at, end);
            heads = advance(heads, end);
            continue;
        }
        let mut weight = take_weight(&mut sum, head.run, head.at);
        heads = advance(heads, head.at + 1);
        loop {
            let equal = heads[0];
            weight = add_weights(weight, take_weight(&mut sum, equal.run, equal.at));
            heads = advance(heads, equal.at + 1);
            if heads.first().is_none_or(|next| next.cmp(&head).is_ne()) {
                break;
            }
        }
        push_weighted(&mut sum, head.run, head.at, weight);
    }
    match *heads {
        [left, right] => add_two(&mut sum, left, right),
        [only] => sum.copy_uncounted(only.run, only.at, only.run.len()),
        _ => {}
    }
    sum.finish_sorted()
}

/// Moves the first of some ascending heads on to a later position, and keeps them ascending.
#[inline(always)]
fn advance<'h, 'a>(heads: &'h mut [Head<'a>], to: usize) -> &'h mut [Head<'a>] {
    let Some(head) = Head::new(heads[0].run, to) else { return &mut heads[1..] };
    let mut place = 0;
    while place + 1 < heads.len() && heads[place + 1].cmp(&head).is_lt() {
        heads[place] = heads[place + 1];
        place += 1;
    }
    heads[place] = head;
    heads
}

/// Adds the rest of two runs, which need not be kept in order. A small commit needs no more.
#[inline]
fn add_two(sum: &mut RunBuilder, left: Head, right: Head) {
    let ((mut one, mut one_at), (mut other, mut other_at)) =
        ((left.run, left.at), (right.run, right.at));
    while one_at < one.len() && other_at < other.len() {
        interrupt::check();
        let order = compare(one, one_at, other, other_at);
        if order.is_eq() {
            let weights = (take_weight(sum, one, one_at), take_weight(sum, other, other_at));
            push_weighted(sum, one, one_at, add_weights(weights.0, weights.1));
            (one_at, other_at) = (one_at + 1, other_at + 1);
            continue;
        }
        if order.is_gt() {
            (one, one_at, other, other_at) = (other, other_at, one, one_at);
        }
        let end = gallop(one_at + 1, one.len(), |at| compare(one, at, other, other_at).is_lt());
        sum.copy_uncounted(one, one_at, end);
        one_at = end;
    }
    let (run, at) = if one_at < one.len() { (one, one_at) } else { (other, other_at) };
    if at < run.len() {
        sum.copy_uncounted(run, at, run.len());
    }
}

/// The weight of an entry that is not copied as it is.
#[inline]
fn take_weight(sum: &mut RunBuilder, run: &Run, at: usize) -> Weight {
    let weight = run.weight(at);
    sum.retractions -= usize::from(weight < 0);
    weight
}

#[inline]
fn push_weighted(sum: &mut RunBuilder, run: &Run, at: usize, weight: Weight) {
    if weight != 0 {
        let entry = run.entry(at);
        sum.push(entry.key, entry.row, weight);
    }
}
