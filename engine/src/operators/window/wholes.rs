//! Aggregates over whole partitions, which give every row the same result.
//!
//! Under a partition and a call's number, the index holds either the totals, or an entry for each
//! candidate of a `min` or `max`, the best first.

use freshet_expr::Context;
use freshet_expr::window::{Carry, Ordered, Summary};
use freshet_storage::{Entry, Run, RunBuilder};
use freshet_types::{Result, Value};

use super::position::partition;
use super::{WHOLES, Window, updated};
use crate::Index;
use crate::operators::{State, Writes};

pub struct Wholes<'a> {
    /// As it is after the commit.
    pub index: Index,
    /// The partitions in which a result has changed.
    pub changed: Vec<&'a [u8]>,
}

fn key(call: usize, partition: &[u8]) -> Vec<u8> {
    [partition, &(call as u16).to_be_bytes()].concat()
}

fn saved(carry: &Carry) -> Vec<u8> {
    let mut bytes = Vec::new();
    carry.save(&mut bytes);
    bytes
}

impl Window {
    fn totals(&self, call: usize, stored: Option<Entry>) -> Carry {
        let mut totals = self.calls[call].carry();
        stored.into_iter().for_each(|Entry { mut row, .. }| totals.restore(&mut row));
        totals
    }

    /// A call's result for every row of a partition, if it is an aggregate over the whole of it.
    pub(super) fn whole_result(
        &self,
        call: usize,
        partition: &[u8],
        index: &Index,
        context: &Context,
    ) -> Option<Result<Value>> {
        let first = || index.prefix(&key(call, partition)).next();
        match self.summaries[call]? {
            Summary::Total => Some(self.totals(call, first()).total(context)),
            Summary::Best => Some(Ok(
                first().map_or(Value::Null, |best| self.calls[call].candidate_value(best.row))
            )),
            Summary::Before | Summary::After => None,
        }
    }

    pub(super) fn summarise_wholes<'a>(
        &self,
        gathered: &'a Run,
        state: &State,
        writes: &mut Writes,
    ) -> Result<Wholes<'a>> {
        let calls: Vec<_> =
            self.summarised(Summary::Total).chain(self.summarised(Summary::Best)).collect();
        if calls.is_empty() {
            return Ok(Wholes { index: Index::default(), changed: Vec::new() });
        }
        let entries: Vec<Entry> = gathered.iter().collect();
        let partitions =
            || entries.chunk_by(|one, other| partition(one.key) == partition(other.key));
        let batch = self.decode(&entries);
        let ordered = Ordered::new(&self.calls, &self.order, &batch, state.context)?;
        let (old, mut changes) = (state.private(WHOLES), RunBuilder::default());
        for (number, call) in &calls {
            let (bound, mut at) = (call.bind(&ordered)?, 0..);
            // The totals of no rows are not stored, so that nothing outlives its partition.
            let nothing = saved(&call.carry());
            for entries in partitions() {
                let key = key(*number, partition(entries[0].key));
                let rows = entries.iter().zip(at.by_ref());
                if self.summaries[*number] == Some(Summary::Best) {
                    for (entry, at) in rows {
                        bound
                            .candidate(at)
                            .into_iter()
                            .for_each(|bytes| changes.push(&key, bytes, entry.weight));
                    }
                    continue;
                }
                let stored = old.get(&key).next();
                let mut totals = self.totals(*number, stored);
                rows.for_each(|(entry, at)| bound.add_copies(&mut totals, at, entry.weight));
                stored.into_iter().for_each(|stored| changes.push(&key, stored.row, -1));
                let totals = saved(&totals);
                changes.push(&key, &totals, (totals != nothing).into());
            }
        }
        let index = updated(WHOLES, changes.finish(), state, writes);
        let changed = partitions().map(|entries| partition(entries[0].key)).filter(|partition| {
            let result = |call: usize, index: &Index| {
                self.whole_result(call, partition, index, state.context)
            };
            calls.iter().any(|(call, _)| result(*call, old) != result(*call, &index))
        });
        Ok(Wholes { changed: changed.collect(), index })
    }
}
