//! Sums several runs into one.
//!
//! Wherever one run stays ahead of all the others, that stretch is copied whole, and its entries
//! are not read. So the cost follows how often the runs alternate more than how long they are.

use std::cmp::Ordering;

use freshet_types::interrupt;
use smallvec::SmallVec;

use super::builder::add_weights;
use super::search::gallop;
use super::{Filter, Run, RunBuilder, Slot, Weight, for_each_of_sum};

/// A run's next entry.
#[derive(Clone, Copy)]
struct Head<'a> {
    slot: Slot,
    run: &'a Run,
    at: usize,
}

impl<'a> Head<'a> {
    #[inline(always)]
    fn new(run: &'a Run, at: usize) -> Option<Self> {
        Some(Self { slot: *run.slots.get(at)?, run, at })
    }

    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        self.slot.compare(&self.run.bytes, other.slot, &other.run.bytes)
    }

    /// Where this run stops being ahead of `rival`, which it is to begin with.
    #[inline(always)]
    fn lead_over(&self, rival: &Self) -> usize {
        let slots = &self.run.slots[..];
        gallop(self.at + 1, slots.len(), |at| {
            slots[at].prefix < rival.slot.prefix
                || slots[at].prefix == rival.slot.prefix
                    && Head { slot: slots[at], at, ..*self }.cmp(rival).is_lt()
        })
    }
}

/// A row has the same bytes in every later schema version, so the sum is in the latest.
#[inline]
pub(super) fn sum<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Run {
    let mut heads: SmallVec<[Head; 8]> = SmallVec::new();
    let mut runs = runs.into_iter();
    while let Some(run) = runs.next() {
        match Head::new(run, 0) {
            Some(head) => heads.push(head),
            None if run.is_filed() => {
                let earlier = heads.iter().map(|head| head.run);
                return sum_by_blocks(&Vec::from_iter(earlier.chain([run]).chain(runs)));
            }
            None => {}
        }
    }
    sum_from(&mut heads)
}

#[cold]
fn sum_by_blocks(runs: &[&Run]) -> Run {
    let mut sum = RunBuilder::with_capacity(
        runs.iter().map(|run| run.schema_version).max().unwrap_or(0),
        runs.iter().map(|run| run.len()).sum(),
        runs.iter().map(|run| run.size_bytes).sum(),
    );
    let summed = for_each_of_sum(runs, |entry| {
        sum.push(entry.key, entry.row, entry.weight);
        Ok(())
    });
    summed.unwrap_or_else(|error| error.unwind());
    sum.finish_sorted()
}

/// The sum of two short runs. It has no filter, as suits an index in which every row is hot.
pub(super) fn sum_of_two(one: &Run, other: &Run) -> Run {
    let (entries, bytes) = (one.len() + other.len(), one.bytes.len() + other.bytes.len());
    let mut sum =
        RunBuilder::with_capacity(one.schema_version.max(other.schema_version), entries, bytes);
    sum.retractions = one.retractions + other.retractions;
    let head = |run| Head::new(run, 0).expect("neither is empty");
    add_two(&mut sum, head(one), head(other));
    sum.finish_sorted()
}

fn sum_from(heads: &mut [Head]) -> Run {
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
    add_all(&mut sum, heads);
    let filter = Filter::of_sum(heads.iter().map(|head| head.run), sum.len());
    Run { filter, ..sum.finish_sorted() }
}

/// It leaves a head of each run in `heads`, in some order.
#[inline]
fn add_all(sum: &mut RunBuilder, mut heads: &mut [Head]) {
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
        let mut weight = take_weight(sum, head.run, head.at);
        heads = advance(heads, head.at + 1);
        loop {
            let equal = heads[0];
            weight = add_weights(weight, take_weight(sum, equal.run, equal.at));
            heads = advance(heads, equal.at + 1);
            if heads.first().is_none_or(|next| next.cmp(&head).is_ne()) {
                break;
            }
        }
        push_weighted(sum, head.run, head.at, weight);
    }
    match *heads {
        [left, right] => add_two(sum, left, right),
        [only] => sum.copy_uncounted(only.run, only.at, only.run.len()),
        _ => {}
    }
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
fn add_two<'a>(sum: &mut RunBuilder, mut one: Head<'a>, mut other: Head<'a>) {
    let rest = loop {
        interrupt::check();
        let order = one.cmp(&other);
        if order.is_eq() {
            let weight = take_weight(sum, one.run, one.at);
            let weight = add_weights(weight, take_weight(sum, other.run, other.at));
            push_weighted(sum, one.run, one.at, weight);
            match (Head::new(one.run, one.at + 1), Head::new(other.run, other.at + 1)) {
                (Some(next), Some(other_next)) => (one, other) = (next, other_next),
                (Some(rest), None) | (None, Some(rest)) => break rest,
                (None, None) => return,
            }
            continue;
        }
        if order.is_gt() {
            (one, other) = (other, one);
        }
        let end = one.lead_over(&other);
        sum.copy_uncounted(one.run, one.at, end);
        let Some(next) = Head::new(one.run, end) else { break other };
        one = next;
    };
    sum.copy_uncounted(rest.run, rest.at, rest.run.len());
}

/// The weight of an entry that is not copied as it is.
#[inline(always)]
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
