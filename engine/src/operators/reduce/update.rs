//! The second half of `Reduce`: applies what was gathered, a group at a time.
//!
//! A group's state is the number of rows with each spelling of its key, then a part for each slot,
//! then its error. A group without rows has a state of zeros, which is not stored.

use std::cell::Cell;

use freshet_expr::aggregate::Totals;
use freshet_expr::aggregate::state::{read_bytes, read_int, write_bytes, write_int};
use freshet_storage::{Run, Weight};
use freshet_types::{Error, Result, row};
use smallvec::SmallVec;

use super::slot::{Group, Outcome};
use super::{GROUPS, Reduce, VALUES};
use crate::index::Seeker;
use crate::operators::{State, Writes};

/// A thread keeps the buffers of its last update, unless they have grown beyond this.
const KEPT_BYTES: usize = 4 << 10;

thread_local! {
    static SPARE: Cell<[Vec<u8>; 2]> = const { Cell::new([Vec::new(), Vec::new()]) };
}

/// Buffers that are reused from one group to the next.
pub struct Update<'a> {
    reduce: &'a Reduce,
    gathered: &'a Run,
    state: &'a State<'a>,
    states: Seeker<'a>,
    rows: Seeker<'a>,
    /// What is left to read of each of the group's partials.
    partials: SmallVec<[&'a [u8]; 4]>,
    spellings: SmallVec<[(&'a [u8], Weight); 4]>,
    totals: SmallVec<[Totals; 4]>,
    outcomes: SmallVec<[Outcome<'a>; 4]>,
    new_state: Vec<u8>,
    new_row: Vec<u8>,
}

impl<'a> Update<'a> {
    #[inline]
    pub fn new(reduce: &'a Reduce, gathered: &'a Run, state: &'a State<'a>) -> Self {
        let [new_state, new_row] = SPARE.take();
        Self {
            reduce,
            gathered,
            state,
            states: Seeker::new(state.private(GROUPS)),
            rows: Seeker::new(state.output()),
            partials: SmallVec::new(),
            spellings: SmallVec::new(),
            totals: SmallVec::new(),
            outcomes: SmallVec::new(),
            new_state,
            new_row,
        }
    }

    /// Updates the group whose entries begin at `start`, and returns where they end.
    pub fn group(&mut self, key: &'a [u8], start: usize, writes: &mut Writes) -> Result<usize> {
        let gathered = self.gathered;
        let values = gathered.skip_while(start, |other| other == key);
        let end = gathered.skip_while(values, |other| other.starts_with(key));
        self.partials.clear();
        for entry in (start..values).map(|at| gathered.entry(at)) {
            for _ in 0..entry.weight {
                self.partials.push(entry.row);
            }
        }
        if values == end && !self.state.initial && self.partials.iter().all(|row| is_idle(row)) {
            return Ok(end);
        }

        let old_state = self.states.only_row(key);
        let mut old = old_state;
        self.new_state.clear();
        let lasting = self.lasting_cells(old_state.is_some());
        let cells = self.count_rows(&mut old).or(lasting);
        let mut group = Group {
            key,
            gathered,
            values,
            state: self.state,
            partials: &mut self.partials,
            old: &mut old,
            new: &mut self.new_state,
            is_gone: cells.is_none(),
        };
        self.outcomes.clear();
        for (number, slot) in self.reduce.slots.iter().enumerate() {
            if number == self.totals.len() {
                self.totals.push(slot.totals.of_one_group());
            }
            self.outcomes.push(slot.update(&mut group, &mut self.totals[number], writes));
        }
        for entry in (values..end).map(|at| gathered.entry(at)) {
            let slot = &self.reduce.slots[read_int(&mut &entry.key[key.len()..]) as usize];
            if !slot.forgets_values {
                writes.private[VALUES].push(entry.key, entry.row, entry.weight);
            }
        }

        let error = cells.and_then(|cells| self.write_row(cells));
        self.replace_error(old.as_mut().map_or(&[], read_bytes), error, writes)?;
        let is_empty = self.new_state.iter().all(|byte| *byte == 0);
        writes.private[GROUPS].replace(key, old_state, (!is_empty).then_some(&self.new_state));
        // Only the one group of no keys has a row without having a state.
        let old_row =
            old_state.or(key.is_empty().then_some(key)).and_then(|_| self.rows.only_row(key));
        writes.output.replace(key, old_row, cells.map(|_| &self.new_row[..]));
        Ok(end)
    }

    /// The cells of the key, if a group that has been there stays without its rows.
    fn lasting_cells(&self, was_there: bool) -> Option<&'a [u8]> {
        let stays = was_there && self.reduce.outlives_rows;
        self.partials.first().filter(|_| stays).map(|partial| read_bytes(&mut &**partial))
    }

    /// Updates the counts. If the group now has a row, returns the cells of its key.
    fn count_rows(&mut self, old: &mut Option<&'a [u8]>) -> Option<&'a [u8]> {
        if self.reduce.has_spellings {
            return self.count_spellings(old);
        }
        // A key with only one spelling is not stored: every partial brings it.
        let (mut cells, mut count): (&[u8], Weight) = (&[], 0);
        while let Some(old) = old
            && let stored = read_int(old)
            && stored != 0
        {
            read_bytes(old);
            count = stored;
        }
        for partial in &mut self.partials {
            cells = read_bytes(partial);
            count = count.wrapping_add(read_int(partial));
        }
        if count != 0 {
            write_int(&mut self.new_state, count);
            write_bytes(&mut self.new_state, &[]);
        }
        write_int(&mut self.new_state, 0);
        (count > 0 || self.reduce.types.is_empty()).then_some(cells)
    }

    /// As [`Update::count_rows`], with a count for each spelling. The least that has rows is shown.
    fn count_spellings(&mut self, old: &mut Option<&'a [u8]>) -> Option<&'a [u8]> {
        self.spellings.clear();
        while let Some(old) = old
            && let count = read_int(old)
            && count != 0
        {
            self.spellings.push((read_bytes(old), count));
        }
        for partial in &mut self.partials {
            self.spellings.push((read_bytes(partial), read_int(partial)));
        }
        self.spellings.sort_unstable();
        let mut least = None;
        for equal in self.spellings.chunk_by(|left, right| left.0 == right.0) {
            let count = equal.iter().fold(0, |sum: Weight, (_, count)| sum.wrapping_add(*count));
            if count != 0 {
                write_int(&mut self.new_state, count);
                write_bytes(&mut self.new_state, equal[0].0);
            }
            if count > 0 {
                least.get_or_insert(equal[0].0);
            }
        }
        write_int(&mut self.new_state, 0);
        least
    }

    /// Builds the group's row, and returns the first error among its results.
    fn write_row(&mut self, cells: &[u8]) -> Option<Error> {
        let (out, mut first_error) = (&mut self.new_row, None);
        out.clear();
        out.extend_from_slice(cells);
        for (call, slot) in &self.reduce.calls {
            let total;
            let result = match &self.outcomes[*slot] {
                Outcome::Cell(cell) => {
                    out.extend_from_slice(cell.unwrap_or(&[row::NULL]));
                    continue;
                }
                Outcome::Value(result) => result,
                Outcome::Totals => {
                    total = self.totals[*slot].result(0, call);
                    &total
                }
            };
            match result {
                Ok(value) => row::write_value(value, &call.ty, out),
                Err(error) => {
                    first_error.get_or_insert_with(|| error.clone());
                    out.push(row::NULL);
                }
            }
        }
        first_error
    }

    fn replace_error(&mut self, old: &[u8], new: Option<Error>, writes: &mut Writes) -> Result<()> {
        if !old.is_empty() {
            writes.errors.add(&serde_json::from_slice(old).map_err(Error::internal)?, -1);
        }
        let mut saved = Vec::new();
        if let Some(error) = new {
            writes.errors.add(&error, 1);
            serde_json::to_writer(&mut saved, &error).map_err(Error::internal)?;
        }
        write_bytes(&mut self.new_state, &saved);
        Ok(())
    }
}

impl Drop for Update<'_> {
    fn drop(&mut self) {
        if self.new_state.capacity() + self.new_row.capacity() <= KEPT_BYTES {
            SPARE.set([&mut self.new_state, &mut self.new_row].map(std::mem::take));
        }
    }
}

/// Whether the rows that a partial folded cancel.
pub fn is_idle(mut partial: &[u8]) -> bool {
    read_bytes(&mut partial);
    partial.iter().all(|byte| *byte == 0)
}
