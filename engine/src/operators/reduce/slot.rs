//! How each family of aggregates keeps its part of a group's state.
//!
//! | Family | Part | Cost of a changed value |
//! |---|---|---|
//! | linear | totals | none beyond the group's |
//! | linear, `DISTINCT` | totals of the values that are present | a lookup |
//! | `min`, `max` | the winner | a comparison; a seek from the change if it reaches the winner |
//! | percentiles | the count, and a mark at each rank | a lookup, and a step for each mark |
//! | `mode` | the winner by frequency | a lookup, then as for `min` |
//! | collections | nothing | reading the group, as far as it is in the result |
//! | users' | the state | a step or its inverse; failing that, reading the group |

use freshet_expr::AggregateCall;
use freshet_expr::aggregate::state::{read_bytes, read_wide, write_bytes, write_int, write_wide};
use freshet_expr::aggregate::{
    AggregateFunction, Family, Percentiles, Totals, collect, decode_value,
};
use freshet_storage::{Run, RunBuilder, Weight};
use freshet_types::{Result, Value};

use super::{FREQUENCIES, VALUES, fold};
use crate::index::successor;
use crate::operators::ordered::{Key, Mark, Ordered, Rank, growth, representatives};
use crate::operators::{State, Writes};

/// The state behind one call, or behind several that share their totals.
pub struct Slot {
    pub call: AggregateCall,
    /// Sets this slot's values apart from the others of their group.
    pub tag: Vec<u8>,
    /// Of no groups. Only linear calls add to them.
    pub totals: Totals,
    /// A value is needed only in the step that brings it.
    pub forgets_values: bool,
}

/// One group in the middle of its update. Slots read and write their parts in turn.
pub struct Group<'a, 'b> {
    pub key: &'a [u8],
    pub gathered: &'a Run,
    /// Where the group's values begin in `gathered`.
    pub values: usize,
    pub state: &'a State<'a>,
    pub partials: &'b mut [&'a [u8]],
    pub old: &'b mut Option<&'a [u8]>,
    pub new: &'b mut Vec<u8>,
    /// It has no row now.
    pub is_gone: bool,
}

/// Where a slot's result is.
pub enum Outcome<'a> {
    Totals,
    Cell(Option<&'a [u8]>),
    Value(Result<Value>),
}

impl<'a> Group<'a, '_> {
    fn old_bytes(&mut self) -> &'a [u8] {
        self.old.as_mut().map_or(&[], read_bytes)
    }

    fn old_rank(&mut self) -> Rank {
        self.old.as_mut().map_or(0, read_wide)
    }
}

impl Slot {
    pub fn new(call: &AggregateCall, number: usize, only_grows: bool) -> Self {
        let mut tag = Vec::new();
        write_int(&mut tag, number as i64);
        let forgets_values =
            call.has_memory() || only_grows && call.function.family() == Family::Extreme;
        Self { call: call.clone(), tag, totals: Totals::new(call), forgets_values }
    }

    /// Whether its rows are summed as they are gathered. Other slots send their values on.
    pub fn is_summed(&self) -> bool {
        self.call.function.family() == Family::Linear && !self.call.distinct
    }

    /// Whether its values go with their cells. A count needs only their keys.
    pub fn keeps_cells(&self) -> bool {
        self.call.function != AggregateFunction::Count
    }

    pub fn serves(&self, call: &AggregateCall) -> bool {
        match [&self.call, call].map(|call| call.function.family()) {
            [Family::Linear, Family::Linear] => Totals::are_shared(&self.call, call),
            _ => self.call == *call,
        }
    }

    /// Moves this slot's part from the old state to the new. A linear call leaves it in `totals`.
    #[inline]
    pub fn update<'a>(
        &self,
        group: &mut Group<'a, '_>,
        totals: &mut Totals,
        writes: &mut Writes,
    ) -> Outcome<'a> {
        if !self.is_summed() {
            return self.update_from_values(group, totals, writes);
        }
        totals.clear();
        if let Some(old) = group.old {
            totals.add_saved(0, old);
        }
        group.partials.iter_mut().for_each(|partial| totals.add_saved(0, partial));
        totals.save(0, group.new);
        Outcome::Totals
    }

    #[inline(never)]
    fn update_from_values<'a>(
        &self,
        group: &mut Group<'a, '_>,
        totals: &mut Totals,
        writes: &mut Writes,
    ) -> Outcome<'a> {
        match self.call.function.family() {
            Family::Linear => {
                self.update_distinct_totals(group, totals);
                Outcome::Totals
            }
            Family::Extreme => {
                Outcome::Cell(winner(&self.values(group), group, self.forgets_values))
            }
            Family::Percentile => Outcome::Value(self.percentile(group)),
            Family::Mode => Outcome::Value(Ok(self.mode(group, writes))),
            Family::Collection if let Some(reducer) = &self.call.reducer => {
                let (values, old) = (self.values(group), group.old_bytes());
                let (part, result) = match group.is_gone {
                    true => (Vec::new(), Ok(Value::Null)),
                    false => fold::update(&self.call, reducer, old, &values, group.state),
                };
                write_bytes(group.new, &part);
                Outcome::Value(result)
            }
            Family::Collection => {
                let values = self.values(group);
                let entries = values.new_rows(values.prefix(), values.end());
                let entries = entries.map(|entry| (entry.key, entry.row, entry.weight));
                Outcome::Value(collect(&self.call, entries, group.state.context))
            }
        }
    }

    fn values<'a>(&self, group: &Group<'a, '_>) -> Ordered<'a> {
        let mut prefix = Key::from_slice(group.key);
        prefix.extend_from_slice(&self.tag);
        Ordered::new(group.state.private(VALUES), group.gathered, group.values, &prefix)
    }

    fn update_distinct_totals(&self, group: &mut Group, totals: &mut Totals) {
        totals.clear();
        if let Some(old) = group.old {
            totals.add_saved(0, old);
        }
        let values = self.values(group);
        values.for_each_change(values.end(), |_, spellings| {
            let [old, new] = representatives(spellings);
            if old != new {
                old.inspect(|cells| totals.add_cells(&self.call, cells, -1));
                new.inspect(|cells| totals.add_cells(&self.call, cells, 1));
            }
        });
        totals.save(0, group.new);
    }

    /// The part is the fraction's cell, and marks: one at each rank that is read, then the end.
    fn percentile(&self, group: &mut Group) -> Result<Value> {
        let values = self.values(group);
        let given = group.partials.iter_mut().map(read_bytes).filter(|cell| !cell.is_empty()).min();
        let stored = group.old_bytes();
        let fraction = given.unwrap_or(stored);
        let mut marks: Vec<_> = (0..group.old_rank())
            .map(|_| Mark { key: group.old_bytes(), rank: group.old_rank() })
            .collect();
        if marks.is_empty() {
            marks.push(Mark { key: values.end(), rank: 0 });
        }
        shift(&mut marks, &values);

        let end = marks[marks.len() - 1];
        if end.rank == 0 {
            write_bytes(group.new, &[]);
            write_wide(group.new, 0);
            return Ok(Value::Null);
        }
        let count = end.rank.try_into().unwrap_or(Weight::MAX);
        let percentiles = Percentiles::new(&self.call, fraction, count);
        let (mut placed, mut cells) = (Vec::new(), Vec::new());
        for target in percentiles.iter().flat_map(Percentiles::ranks).map(Rank::from) {
            let above = marks.partition_point(|mark| mark.rank <= target);
            let start = Mark { key: values.prefix(), rank: 0 };
            let known = [marks.get(above), marks[..above].last(), placed.last()];
            let known = known.into_iter().flatten().copied().chain([start]);
            let nearest = known.min_by_key(|mark| mark.rank.abs_diff(target)).unwrap_or(start);
            let mark = values.walk(nearest, target);
            let mut rank = mark.rank;
            let spelled = values.new_rows(mark.key, &successor(mark.key)).find(|entry| {
                rank += Rank::from(entry.weight);
                rank > target
            });
            cells.push(spelled.expect("a rank below the count").row);
            placed.push(mark);
        }
        placed.push(end);
        write_bytes(group.new, fraction);
        write_wide(group.new, placed.len() as Rank);
        for mark in placed {
            write_bytes(group.new, mark.key);
            write_wide(group.new, mark.rank);
        }
        percentiles?.result(&cells)
    }

    fn mode(&self, group: &mut Group, writes: &mut Writes) -> Value {
        let (values, mut changes) = (self.values(group), RunBuilder::default());
        let prefix = values.prefix();
        values.for_each_change(values.end(), |key, spellings| {
            let old = spellings.iter().map(|spelling| Rank::from(spelling.old)).sum::<Rank>();
            let sides = [(old, -1), (old + growth(spellings), 1)];
            for (row, (count, weight)) in representatives(spellings).into_iter().zip(sides) {
                let Some(row) = row else { continue };
                let rarity = Weight::MAX - count.try_into().unwrap_or(Weight::MAX);
                let key = [prefix, &rarity.to_be_bytes(), &key[prefix.len()..]].concat();
                changes.push(&key, row, weight);
            }
        });
        let changes = changes.finish();
        for entry in changes.iter() {
            writes.private[FREQUENCIES].push(entry.key, entry.row, entry.weight);
        }
        let frequencies = Ordered::new(group.state.private(FREQUENCIES), &changes, 0, prefix);
        let most = winner(&frequencies, group, false);
        most.map_or(Value::Null, |cell| decode_value(cell, self.call.ty.clone()))
    }
}

/// Keeps the first of `values` as a part: its key after the prefix, and its cell.
///
/// Nothing is present before the old winner, so the search starts at the first change, and never
/// passes again over the retracted values that earlier winners left behind. The old winner
/// `is_unseen` if it stays, but is not among `values`.
fn winner<'a: 'b, 'b>(
    values: &Ordered<'b>,
    group: &mut Group<'a, '_>,
    is_unseen: bool,
) -> Option<&'b [u8]> {
    let skipped = values.prefix().len();
    let (mut key, mut cell): (&[u8], &[u8]) = (group.old_bytes(), group.old_bytes());
    if let Some(changed) = values.first_changed_key()
        && (key.is_empty() || &changed[skipped..] <= key)
    {
        let first = values.new_rows(changed, values.end()).next();
        let first = first.map(|entry| (&entry.key[skipped..], entry.row));
        let old = (is_unseen && !key.is_empty()).then_some((key, cell));
        (key, cell) = first.into_iter().chain(old).min().unwrap_or_default();
    }
    write_bytes(group.new, key);
    write_bytes(group.new, cell);
    (!key.is_empty()).then_some(cell)
}

/// Brings the ranks of ascending marks from before the commit to after it.
fn shift(marks: &mut [Mark], values: &Ordered) {
    let (mut passed, mut gained) = (0, 0);
    values.for_each_change(values.end(), |key, spellings| {
        while marks[passed].key <= key {
            marks[passed].rank += gained;
            passed += 1;
        }
        gained += growth(spellings);
    });
    marks[passed..].iter_mut().for_each(|mark| mark.rank += gained);
}
