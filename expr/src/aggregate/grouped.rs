//! Any aggregate call over groups that only gain rows, as in a one-off `GROUP BY`.

use arrow::array::ArrayRef;
use freshet_types::row::Cell;
use freshet_types::{Batch, Result, Value, interrupt, row};

use super::bag::{Bag, Member};
use super::{Arguments, Family, Percentiles, Totals, collect, decode_value};
use crate::{AggregateCall, Context};

/// One call, with its `DISTINCT`, `FILTER` and `ORDER BY`, for any number of groups.
pub struct Grouped {
    call: AggregateCall,
    state: State,
}

enum State {
    Totals(Totals),
    Winners(Vec<Winner>),
    /// A percentile also has the cell of each group's fraction.
    Values {
        bag: Bag,
        fractions: Vec<Vec<u8>>,
    },
}

/// The least key and cells so far, in one buffer; empty before the first.
#[derive(Clone, Default)]
pub(super) struct Winner {
    bytes: Vec<u8>,
    key_length: usize,
}

impl Winner {
    pub(super) fn get(&self) -> Option<(&[u8], &[u8])> {
        (!self.bytes.is_empty()).then(|| self.bytes.split_at(self.key_length))
    }

    /// Most rows lose on their key, and are never asked for their cells.
    #[inline]
    pub(super) fn offer<'a>(&mut self, key: &[u8], cells: impl Fn() -> &'a [u8]) {
        let beats =
            |best: (&[u8], &[u8])| key.cmp(best.0).then_with(|| cells().cmp(best.1)).is_lt();
        if self.get().is_none_or(beats) {
            self.bytes.clear();
            self.bytes.reserve_exact(key.len() + cells().len());
            self.bytes.extend_from_slice(key);
            self.bytes.extend_from_slice(cells());
            self.key_length = key.len();
        }
    }
}

impl Grouped {
    /// The call's expressions name columns by position.
    pub fn new(call: &AggregateCall) -> Self {
        let state = match call.function.family() {
            Family::Linear if !call.distinct => State::Totals(Totals::new(call)),
            Family::Extreme => State::Winners(Vec::new()),
            _ => State::Values { bag: Bag::default(), fractions: Vec::new() },
        };
        Self { call: call.clone(), state }
    }

    fn resize(&mut self, group_count: usize) {
        match &mut self.state {
            State::Totals(totals) => totals.resize(group_count),
            State::Winners(winners) => winners.resize(group_count, Winner::default()),
            State::Values { fractions, .. } => {
                if self.call.function.family() == Family::Percentile {
                    fractions.resize(group_count, Vec::new());
                }
            }
        }
    }

    /// Adds row `i` of `batch` to group `groups[i]`, which is less than `group_count`. Gives
    /// the bytes of values that it keeps in addition.
    pub fn update(
        &mut self,
        batch: &Batch,
        groups: &[u32],
        group_count: usize,
        context: &Context,
    ) -> Result<usize> {
        let arguments = Arguments::evaluate(&self.call, batch, context)?;
        self.resize(group_count);
        let mut added = 0;
        match &mut self.state {
            State::Totals(totals) => totals.add(&arguments, |row| (groups[row] as usize, 1)),
            State::Winners(winners) => {
                let keys = arguments.keys();
                arguments.for_each(|row| {
                    let cells = || arguments.cells().get(row);
                    let winner = &mut winners[groups[row] as usize];
                    let before = winner.bytes.capacity();
                    winner.offer(keys.get(row), cells);
                    added += winner.bytes.capacity() - before;
                });
            }
            State::Values { bag, fractions } => {
                let (keys, cells) = (arguments.keys(), arguments.cells());
                arguments.for_each(|row| {
                    added += bag.add(groups[row], keys.get(row), cells.get(row), 1);
                    if let Some(fraction) = fractions.get_mut(groups[row] as usize)
                        && fraction.is_empty()
                    {
                        *fraction = arguments.fraction(row);
                    }
                });
            }
        }
        Ok(added)
    }

    /// Takes in another thread's rows; its group `i` is `groups[i]` here.
    pub fn merge(&mut self, mut other: Self, groups: &[u32], group_count: usize) {
        self.resize(group_count);
        other.resize(groups.len());
        let targets = groups.iter().map(|group| *group as usize);
        match (&mut self.state, other.state) {
            (State::Totals(totals), State::Totals(other)) => {
                let mut saved = Vec::new();
                for (from, to) in targets.enumerate() {
                    saved.clear();
                    other.save(from, &mut saved);
                    totals.add_saved(to, &mut saved.as_slice());
                }
            }
            (State::Winners(winners), State::Winners(others)) => {
                for (other, to) in others.iter().zip(targets) {
                    if let Some((key, cells)) = other.get() {
                        winners[to].offer(key, || cells);
                    }
                }
            }
            (State::Values { bag, fractions }, State::Values { bag: other, fractions: others }) => {
                for Member { group, key, cells, copies, .. } in other.iter() {
                    bag.add(groups[group as usize], key, cells, copies);
                }
                for (other, to) in others.into_iter().zip(targets) {
                    if !other.is_empty() {
                        fractions[to] = other;
                    }
                }
            }
            _ => unreachable!("both sides compute the same call"),
        }
    }

    /// A result for each group, including those that were given no row.
    pub fn finish(mut self, group_count: usize, context: &Context) -> Result<ArrayRef> {
        self.resize(group_count);
        let call = &self.call;
        let column = |result: &mut dyn FnMut(usize) -> Result<Value>| {
            let values =
                interrupt::interruptible(0..group_count).map(result).collect::<Result<Vec<_>>>()?;
            Ok(Value::collect(&call.ty, values))
        };
        match &self.state {
            State::Totals(totals) => column(&mut |group| totals.result(group, call)),
            State::Winners(winners) => {
                let cells =
                    winners.iter().map(|winner| winner.get().map_or(&[row::NULL][..], |won| won.1));
                Ok(row::decode(&cells.collect::<Vec<_>>(), &[Cell::new(0, call.ty.clone())])
                    .remove(0))
            }
            State::Values { bag, .. } if call.function.family() == Family::Linear => {
                let totals = distinct_totals(call, bag, group_count);
                column(&mut |group| totals.result(group, call))
            }
            State::Values { bag, fractions } => {
                let members = bag.sorted();
                let mut groups = members.chunk_by(|a, b| a.group == b.group).peekable();
                column(&mut |group| {
                    let found = groups.next_if(|members| members[0].group as usize == group);
                    let Some(members) = found else {
                        return collect(call, std::iter::empty(), context);
                    };
                    match call.function.family() {
                        Family::Percentile => percentile(call, &fractions[group], members),
                        Family::Mode => Ok(mode(call, members)),
                        _ => collect(
                            call,
                            members.iter().map(|m| (m.key, m.cells, m.copies)),
                            context,
                        ),
                    }
                })
            }
        }
    }
}

fn distinct_totals(call: &AggregateCall, bag: &Bag, group_count: usize) -> Totals {
    let members = if call.arguments.iter().any(|argument| argument.ty().has_spellings()) {
        let mut members = bag.sorted();
        members.dedup_by_key(|member| (member.group, member.key));
        members
    } else {
        bag.iter().collect()
    };
    let cells: Vec<_> = members.iter().map(|member| member.cells).collect();
    let mut totals = Totals::new(call);
    totals.resize(group_count);
    totals.add(&Arguments::decode(call, &cells), |row| (members[row].group as usize, 1));
    totals
}

fn percentile(call: &AggregateCall, fraction: &[u8], members: &[Member]) -> Result<Value> {
    let percentiles = Percentiles::new(call, fraction, copies(members))?;
    let (mut at, mut before) = (0, 0);
    let cells = percentiles.ranks().into_iter().map(|rank| {
        while before + members[at].copies <= rank {
            before += members[at].copies;
            at += 1;
        }
        members[at].cells
    });
    percentiles.result(&cells.collect::<Vec<_>>())
}

/// The first of the most frequent values.
fn mode(call: &AggregateCall, members: &[Member]) -> Value {
    let most = members.chunk_by(|a, b| a.key == b.key).min_by_key(|equal| -copies(equal));
    most.map_or(Value::Null, |equal| decode_value(equal[0].cells, call.ty.clone()))
}

fn copies(members: &[Member]) -> i64 {
    members.iter().map(|member| member.copies).sum()
}
