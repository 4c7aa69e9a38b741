//! Flows over a few encoded rows, with no Arrow array.
//!
//! The rows are decoded into an arena, and go through the pipes' compiled programs together. Where
//! a pipe has no form for rows, or a lookup finds many matches, they become a batch and go on as one.

use freshet_expr::program::Evaluator;
use freshet_storage::{Entry, Weight};
use freshet_types::key::{self, Order};
use freshet_types::row::{self, Cell};
use freshet_types::{Arena, Batch, Datum, Result, Type};
use smallvec::SmallVec;

use super::pipeline::Pipe;
use super::{Input, lookup};
use crate::{CHUNK_ROWS, Delta};

/// A weighted row, whose values borrow from an index, a plan or an arena.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub columns: &'a [Datum<'a>],
    pub weight: Weight,
}

pub(super) type RowList<'a> = SmallVec<[Row<'a>; 4]>;

impl<'a> Row<'a> {
    #[inline]
    pub(super) fn read(entry: Entry<'a>, cells: &'a [Cell], arena: &'a Arena) -> Self {
        Self { columns: row::read(entry.row, cells, arena), weight: entry.weight }
    }

    /// Whether the two add up to nothing.
    #[inline]
    pub(super) fn cancels(&self, other: &Row) -> bool {
        self.weight == other.weight.wrapping_neg()
            && self.columns.iter().zip(other.columns).all(|(own, theirs)| own.is_identical(theirs))
    }

    /// Appends the key over these columns. `types` has every column's.
    #[inline]
    pub fn write_key(
        &self,
        key: impl IntoIterator<Item = (usize, Order)>,
        types: &[Type],
        out: &mut Vec<u8>,
    ) {
        for (column, order) in key {
            key::write(self.columns[column], &types[column], order, out);
        }
    }

    /// The same, where every column ascends.
    #[inline]
    pub fn write_ascending_key(
        &self,
        key: impl IntoIterator<Item = usize>,
        types: &[Type],
        out: &mut Vec<u8>,
    ) {
        self.write_key(key.into_iter().map(|column| (column, Order::ASC)), types, out);
    }

    /// Appends the cells of as many leading columns as there are `types`.
    #[inline(always)]
    pub fn write_cells(&self, types: &[Type], out: &mut Vec<u8>) {
        for (datum, ty) in self.columns.iter().zip(types) {
            row::write(*datum, ty, out);
        }
    }
}

/// The rows as a batch with columns of these types.
pub(super) fn to_delta(rows: &[Row], types: &[Type], arena: &Arena) -> Delta {
    let encoded: Vec<_> =
        rows.iter().map(|row| arena.written(|out| row.write_cells(types, out))).collect();
    let columns = row::decode(&encoded, &Cell::leading(types.iter().cloned()));
    Delta {
        batch: Batch::new(columns, rows.len()),
        weights: rows.iter().map(|row| row.weight).collect(),
    }
}

impl<'a> Input<'a> {
    /// Sends rows through a pipe and all after it, as far as they can go as rows. Returns the pipe
    /// that they must enter as a batch, if there is one.
    #[inline(never)]
    pub(super) fn push_rows<'r>(
        &self,
        mut position: Option<usize>,
        rows: &mut RowList<'r>,
        arena: &'r Arena,
    ) -> Result<Option<usize>>
    where
        'a: 'r,
    {
        let context = self.context();
        while let Some(at) = position.filter(|_| !rows.is_empty()) {
            let (pipe, next) = &self.flow.pipes[at];
            match pipe {
                Pipe::Filter { program, picks, .. } => {
                    self.retain(rows, |row| program.passes(row.columns, &context, arena))?;
                    if let Some(picks) = picks {
                        pick(rows, picks, arena);
                    }
                }
                Pipe::Pick(picks) => pick(rows, picks, arena),
                Pipe::Project { program, .. } => self.retain(rows, |row| {
                    row.columns = program.run(row.columns, &context, arena)?;
                    Ok(true)
                })?,
                Pipe::Repeat { program, .. } => self.retain(rows, |row| {
                    let [Datum::Int(count)] = program.run(row.columns, &context, arena)? else {
                        return Ok(false);
                    };
                    row.weight = row.weight.wrapping_mul((*count).max(0));
                    Ok(row.weight != 0)
                })?,
                Pipe::Negate => {
                    rows.iter_mut().for_each(|row| row.weight = row.weight.wrapping_neg())
                }
                Pipe::Expand { .. } => return Ok(position),
                Pipe::Lookup { lookup, .. } => {
                    let (index, limit) = (self.looked_up(lookup), self.most_matches());
                    let Some(joined) = lookup::join_rows(rows, lookup, index, limit, arena) else {
                        return Ok(position);
                    };
                    self.budget.count_rows(joined.len())?;
                    *rows = joined;
                }
            }
            position = *next;
        }
        Ok(None)
    }

    /// How many rows a lookup may give before it is done as a batch instead. There is a limit even
    /// where rows are forced, since the arena holds them all at once.
    fn most_matches(&self) -> usize {
        match self.step.evaluator {
            Evaluator::Rows => 16 * CHUNK_ROWS,
            _ => 4 * Evaluator::BATCH_ROWS,
        }
    }

    /// Keeps the rows for which `keep` is true, as it has changed them. A row for which it fails
    /// becomes an error of the stage.
    #[inline]
    fn retain<'r>(
        &self,
        rows: &mut RowList<'r>,
        mut keep: impl FnMut(&mut Row<'r>) -> Result<bool>,
    ) -> Result<()> {
        let (all, mut kept) = (rows.as_mut_slice(), 0);
        for at in 0..all.len() {
            let mut row = all[at];
            match keep(&mut row) {
                Ok(true) => (all[kept], kept) = (row, kept + 1),
                Ok(false) => {}
                Err(error) if super::is_of_row(&error)? => {
                    self.errors.borrow_mut().add(&error, row.weight)
                }
                Err(_) => {}
            }
        }
        rows.truncate(kept);
        Ok(())
    }
}

fn pick<'r>(rows: &mut [Row<'r>], picks: &[usize], arena: &'r Arena) {
    for row in rows {
        row.columns = arena.collect(picks.iter().map(|column| row.columns[*column]));
    }
}
