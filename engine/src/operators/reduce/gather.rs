//! The first half of `Reduce`: folds rows into a partial state per group.
//!
//! Each group is sent as a *partial*, under exactly its key, so that it sorts before the group's
//! values. A partial holds the cells of the key, the change in the number of rows, and then a part
//! for each slot that has one. Rows are grouped here by their cells, so a group has a partial for
//! each spelling of its key, and more if several workers saw it, or it came both in batches and as
//! [rows](super::gather_rows).

use std::hash::BuildHasher;

use arrow::array::UInt32Array;
use arrow::compute::take_arrays;
use foldhash::fast::RandomState;
use freshet_expr::Context;
use freshet_expr::aggregate::state::{write_bytes, write_int};
use freshet_expr::aggregate::{Arguments, Family, Totals};
use freshet_storage::Weight;
use freshet_types::key::{self, Order};
use freshet_types::{Result, Rows, row};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::{Reduce, Slot};
use crate::Delta;
use crate::operators::Outbox;

/// Beyond this many groups, partials are sent on and folding starts afresh.
const MAX_GROUPS: usize = 1 << 17;

pub struct Partials<'a> {
    reduce: &'a Reduce,
    /// Each group's hash and number.
    table: HashTable<(u64, usize)>,
    hasher: RandomState,
    cells: Rows,
    keys: Rows,
    counts: Vec<Weight>,
    parts: Vec<Part>,
    /// The group of each row of the current chunk.
    groups: Vec<usize>,
}

/// What a slot adds to each partial.
enum Part {
    Totals(Totals),
    /// The cell of a percentile's direct argument; empty if no row gave it.
    Fractions(Vec<Vec<u8>>),
    Nothing,
}

impl<'a> Partials<'a> {
    pub fn new(reduce: &'a Reduce) -> Self {
        let part = |slot: &Slot| match slot.call.function.family() {
            _ if slot.is_summed() => Part::Totals(slot.totals.clone()),
            Family::Percentile => Part::Fractions(Vec::new()),
            _ => Part::Nothing,
        };
        Self {
            reduce,
            table: HashTable::new(),
            hasher: RandomState::default(),
            cells: Rows::default(),
            keys: Rows::default(),
            counts: Vec::new(),
            parts: reduce.slots.iter().map(part).collect(),
            groups: Vec::new(),
        }
    }

    pub fn fold(&mut self, delta: &Delta, outbox: &mut Outbox, context: &Context) -> Result<()> {
        self.assign_groups(delta)?;
        let (groups, weights) = (self.groups.as_slice(), delta.weights.as_slice());
        self.counts.resize(self.keys.len(), 0);
        for (group, weight) in groups.iter().zip(weights) {
            self.counts[*group] = self.counts[*group].wrapping_add(*weight);
        }
        let mut key = Vec::new();
        for (slot, part) in self.reduce.slots.iter().zip(&mut self.parts) {
            let arguments = Arguments::evaluate(&slot.call, &delta.batch, context)?;
            match part {
                Part::Totals(totals) => {
                    totals.resize(self.keys.len());
                    totals.add(&arguments, |row| (groups[row], weights[row]));
                    continue;
                }
                Part::Fractions(fractions) => {
                    fractions.resize(self.keys.len(), Vec::new());
                    arguments.for_each(|row| {
                        if fractions[groups[row]].is_empty() {
                            fractions[groups[row]] = arguments.fraction(row);
                        }
                    });
                }
                Part::Nothing => {}
            }
            let values = arguments.keys();
            let cells = slot.keeps_cells().then(|| arguments.cells());
            arguments.for_each(|row| {
                let group = self.keys.get(groups[row]);
                key.clear();
                [group, &slot.tag, values.get(row)].iter().for_each(|part| key.extend(*part));
                outbox.push(group, &key, cells.map_or(&[], |cells| cells.get(row)), weights[row]);
            });
        }
        if self.keys.len() >= MAX_GROUPS {
            std::mem::replace(self, Self::new(self.reduce)).flush(outbox);
        }
        Ok(())
    }

    /// Finds each row's group. Only the first row of a group has its key encoded.
    fn assign_groups(&mut self, delta: &Delta) -> Result<()> {
        let types = &self.reduce.types;
        self.groups.clear();
        if types.is_empty() {
            self.groups.resize(delta.len(), 0);
            if self.keys.is_empty() {
                self.keys.push(&[]);
                self.cells.push(&[]);
            }
            return Ok(());
        }
        let columns = &delta.batch.columns[..types.len()];
        let mut firsts = Vec::new();
        self.groups.reserve(delta.len());
        for (at, cells) in row::encode(columns, delta.len()).iter().enumerate() {
            let hash = self.hasher.hash_one(cells);
            let is_same = |&(other, group): &_| other == hash && self.cells.get(group) == cells;
            self.groups.push(match self.table.entry(hash, is_same, |(hash, _)| *hash) {
                Entry::Occupied(found) => found.get().1,
                Entry::Vacant(vacant) => {
                    firsts.push(at as u32);
                    self.cells.push(cells);
                    vacant.insert((hash, self.cells.len() - 1)).get().1
                }
            });
        }
        if firsts.len() * 8 > delta.len() {
            // Encoding a few rows too many costs less than picking the others out.
            let keys = delta.ascending_keys(0..types.len(), types);
            firsts.iter().for_each(|at| self.keys.push(keys.get(*at as usize)));
        } else if !firsts.is_empty() {
            let firsts = UInt32Array::from(firsts);
            let columns = take_arrays(columns, &firsts, None)?;
            let parts = columns.iter().zip(types).map(|(column, ty)| (column, ty, Order::ASC));
            let keys = key::encode(&parts.collect::<Vec<_>>(), firsts.len());
            keys.iter().for_each(|key| self.keys.push(key));
        }
        Ok(())
    }

    pub fn flush(self, outbox: &mut Outbox) {
        let mut partial = Vec::with_capacity(256);
        for (group, key) in self.keys.iter().enumerate() {
            partial.clear();
            write_bytes(&mut partial, self.cells.get(group));
            write_int(&mut partial, self.counts[group]);
            for part in &self.parts {
                match part {
                    Part::Totals(totals) => totals.save(group, &mut partial),
                    Part::Fractions(fractions) => write_bytes(&mut partial, &fractions[group]),
                    Part::Nothing => {}
                }
            }
            outbox.push(key, key, &partial, 1);
        }
    }
}
