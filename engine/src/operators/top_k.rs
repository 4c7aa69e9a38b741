//! `TopK`: `OFFSET` and `LIMIT` in each partition.
//!
//! Delta rule: the output is `top(offset + limit) - top(offset)`, where `top(n)` is a partition's
//! first `n` rows. `top(n)` changes as its input does before its boundary, and gains or loses the
//! rows that the boundary moves over.
//! State: the whole input in order, since any row may move up, unless the input only grows. For
//! each partition, also the key and rank of its `offset`th and last row.
//! Cost: one comparison for a partition whose changes all lie past its last row. Otherwise a lookup
//! per change before it, and a step per row that a boundary moves, whatever the limit and offset.

use freshet_expr::aggregate::state::{read_bytes, read_wide, write_bytes, write_wide};
use freshet_storage::{Entry, Run, Weight};
use freshet_types::{Arena, Result, Type};

use super::ordered::{Key, Mark, Ordered, Rank, extended, growth};
use super::sorting::Sorting;
use super::{Input, Operate, Outbox, Row, Spool, State, Writes};
use crate::{Delta, plan};

const ROWS: usize = 0;
const BOUNDARIES: usize = 1;

/// A key in [`ROWS`] ends with the lengths of its partition and of its order, as two of these.
type Length = u32;
const TRAILER: usize = 2 * size_of::<Length>();

pub struct TopK {
    types: Vec<Type>,
    sorting: Sorting,
    /// What is kept, and what is skipped of that. Those of no rows are left out.
    tops: Vec<Top>,
    only_grows: bool,
}

/// `top(rows)`, and whether it is added to the output or subtracted.
struct Top {
    rows: Rank,
    with_ties: bool,
    sign: Weight,
}

/// Where a [`Top`] ends: after all rows before `key`, and `copies` more at it.
struct Cut {
    key: Key,
    copies: Rank,
}

impl TopK {
    pub fn new(plan: &plan::TopK, types: Vec<Type>, only_grows: bool) -> Result<Self> {
        let sorting = Sorting::new(&plan.partition, &plan.order, types.len())?;
        let offset = Rank::from(plan.offset);
        let rows = offset + plan.limit.map_or(Rank::MAX / 4, Rank::from);
        let kept = Top { rows, with_ties: plan.with_ties, sign: 1 };
        let skipped = Top { rows: offset, with_ties: false, sign: -1 };
        let tops =
            [kept, skipped].into_iter().filter(|top| top.rows > 0 && rows > offset).collect();
        Ok(Self { types, sorting, tops, only_grows })
    }

    fn gather_batch(&self, delta: Delta, outbox: &mut Outbox) -> Result<()> {
        let keys = self.sorting.keys(&delta, &self.types);
        let (rows, mut key) = (delta.rows(), Vec::new());
        for (at, weight) in delta.weights.iter().enumerate() {
            let parts = keys.each_ref().map(|keys| keys.get(at));
            key.clear();
            parts.iter().for_each(|part| key.extend_from_slice(part));
            write_trailer([parts[0].len(), parts[1].len()], &mut key);
            outbox.push(parts[0], &key, rows.get(at), *weight);
        }
        Ok(())
    }

    fn gather_rows(&self, rows: &[Row], arena: &Arena, outbox: &mut Outbox) {
        for row in rows {
            let cells = arena.written(|out| row.write_cells(&self.types, out));
            arena.with_buffer(|key| {
                let lengths = self.sorting.write_key(row, &self.types, key);
                write_trailer(lengths, key);
                outbox.push(&key[..lengths[0]], key, cells, row.weight);
            });
        }
    }
}

impl Operate for TopK {
    fn private_indexes(&self) -> usize {
        2
    }

    fn gather(&self, input: Input, outbox: &mut Outbox) -> Result<()> {
        input.for_each_form(
            outbox,
            |delta, outbox| self.gather_batch(delta, outbox),
            Some(&|rows, arena, outbox| self.gather_rows(rows, arena, outbox)),
        )
    }

    fn apply(&self, gathered: Run, state: &State, writes: &mut Writes) -> Result<()> {
        let (mut start, mut boundaries) = (0, Vec::with_capacity(128));
        while start < gathered.len() {
            let first = gathered.key(start);
            let prefix = &first[..lengths(first)[0]];
            let partition = Ordered::new(state.private(ROWS), &gathered, start, prefix);
            start = partition.delta_end();

            let stored = state.private(BOUNDARIES).get(prefix).next().map(|entry| entry.row);
            let empty = Mark { key: partition.end(), rank: 0 };
            let (mut rest, mut has_rows) = (stored, false);
            boundaries.clear();
            for top in &self.tops {
                let read = |bytes: &mut _| Mark { key: read_bytes(bytes), rank: read_wide(bytes) };
                let old = rest.as_mut().map_or(empty, read);
                let new = top.advance(&partition, old, &mut writes.output);
                has_rows |= new != empty;
                if self.only_grows && top.sign > 0 {
                    let beaten =
                        partition.new_rows(&top.cut(&partition, new).upper(), partition.end());
                    beaten.for_each(|entry| {
                        writes.private[ROWS].push(entry.key, entry.row, -entry.weight)
                    });
                }
                write_bytes(&mut boundaries, new.key);
                write_wide(&mut boundaries, new.rank);
            }
            writes.private[BOUNDARIES].replace(prefix, stored, has_rows.then_some(&boundaries));
        }
        writes.private[ROWS].push_run(gathered);
        Ok(())
    }
}

impl Top {
    /// Writes how these rows change, and returns the new mark of the last of them. A partition
    /// with too few rows has its end for a mark.
    fn advance<'a>(&self, partition: &'a Ordered, old: Mark<'a>, output: &mut Spool) -> Mark<'a> {
        let first = partition.first_changed_key().expect("a partition that changed");
        if self
            .reach(partition, old)
            .is_some_and(|reach| first > reach && !first.starts_with(reach))
        {
            return old;
        }
        let mut from = old;
        partition.for_each_change(old.key, |_, spellings| from.rank += growth(spellings));
        if from.rank > 2 * self.rows {
            from = Mark { key: partition.prefix(), rank: 0 };
        }
        let new = partition.walk(from, self.rows - 1);

        let mut write = |key: &[u8], row: &[u8], weight: Weight| {
            output.push(&key[..key.len() - TRAILER], row, weight * self.sign);
        };
        let (old_cut, new_cut) = (self.cut(partition, old), self.cut(partition, new));
        let settled = old_cut.key.as_slice().min(&new_cut.key);
        partition.for_each_change(settled, |key, spellings| {
            spellings
                .iter()
                .for_each(|spelling| write(key, spelling.row, spelling.new - spelling.old));
        });
        let left = old_cut.trim(partition.old_rows(settled, &old_cut.upper()));
        left.for_each(|entry| write(entry.key, entry.row, -entry.weight));
        let entered = new_cut.trim(partition.new_rows(settled, &new_cut.upper()));
        entered.for_each(|entry| write(entry.key, entry.row, entry.weight));
        new
    }

    /// What the keys of the last rows begin with, if the partition has enough rows.
    fn reach<'a>(&self, partition: &Ordered, last: Mark<'a>) -> Option<&'a [u8]> {
        (last.key != partition.end()).then(|| match self.with_ties {
            true => &last.key[..lengths(last.key).iter().sum()],
            false => last.key,
        })
    }

    fn cut(&self, partition: &Ordered, last: Mark) -> Cut {
        match self.reach(partition, last) {
            None => Cut { key: Key::from_slice(last.key), copies: 0 },
            Some(tied) if self.with_ties => Cut { key: extended(tied, 0xff), copies: 0 },
            Some(key) => Cut { key: Key::from_slice(key), copies: self.rows - last.rank },
        }
    }
}

impl Cut {
    /// The least key of which nothing is taken.
    fn upper(&self) -> Key {
        if self.copies > 0 { extended(&self.key, 0) } else { Key::from_slice(&self.key) }
    }

    /// Takes the surplus off rows that end at [`Cut::upper`].
    fn trim<'a>(&self, rows: impl Iterator<Item = Entry<'a>>) -> impl Iterator<Item = Entry<'a>> {
        let mut copies = self.copies;
        rows.map(move |mut entry| {
            if entry.key == self.key.as_slice() {
                entry.weight = copies.min(entry.weight.into()) as Weight;
                copies -= Rank::from(entry.weight);
            }
            entry
        })
    }
}

#[inline]
fn write_trailer(lengths: [usize; 2], key: &mut Vec<u8>) {
    for length in lengths {
        key.extend_from_slice(&(length as Length).to_be_bytes());
    }
}

/// The lengths of a key's partition and order.
fn lengths(key: &[u8]) -> [usize; 2] {
    let (trailer, _) = key[key.len() - TRAILER..].as_chunks();
    [0, 1].map(|at| Length::from_be_bytes(trailer[at]) as usize)
}
