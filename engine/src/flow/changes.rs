//! Reads an index's changes, leaving out updates to cells that the reader ignores.
//!
//! Flows are linear, so runs are read one after another, and not merged. Many stages read the same
//! changes, so each column of a chunk is decoded once for them all.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, BooleanArray};
use freshet_storage::{Entry, Keep, Run, Weight};
use freshet_types::row::{self, Cell};
use freshet_types::{Batch, Result};

use super::Sink;
use crate::index::note_touched;
use crate::runtime::{Share, Step};
use crate::{CHUNK_ROWS, Cursor, Delta, Index, IndexId};

/// Decoded columns are kept for the length of a step, so only for changes up to this size.
const MAX_SHARED_BYTES: usize = 32 << 20;

pub fn read(step: &Step, index: IndexId, cells: &[Cell], share: Share, sink: Sink) -> Result<()> {
    let Some(changed) = step.changes(index) else { return Ok(()) };
    let fetched = changed.is_divided().then(|| changed.whole()).transpose()?;
    let changed = fetched.as_ref().unwrap_or(changed);
    // Rows that were deleted long ago must not be fed to a new view, even to be retracted again.
    if step.is_filling() && changed.retractions() > 0 {
        return read_sum(changed, cells, share, sink);
    }
    if step.is_filling() || changed.size_bytes() > MAX_SHARED_BYTES {
        let read = |(run, span): &(&Arc<Run>, Range<usize>)| {
            Chunk::new(&run.reopened(Some(Keep::Passing)), span.clone()).read(cells)
        };
        return share.of(&spans(changed)).iter().filter_map(read).try_for_each(sink);
    }
    let chunks = step.chunks(index, changed);
    share.of(&chunks.0).iter().filter_map(|chunk| chunk.read(cells)).try_for_each(sink)
}

/// Reads this worker's part of an index, with the weights of its runs added.
fn read_sum(index: &Index, cells: &[Cell], share: Share, sink: Sink) -> Result<()> {
    let mut positions: Vec<_> =
        index.part(share.worker, share.workers).positions(index.runs()).collect();
    loop {
        let reopened = index.reopened(Some(Keep::Passing));
        let mut entries = Cursor::new(reopened.runs().iter().map(Arc::as_ref).zip(positions));
        let Some(delta) = Delta::read(&mut entries, cells) else { return Ok(()) };
        positions = entries.positions(index.runs()).collect();
        sink(delta)?;
    }
}

/// This worker's entries of a change that is read as rows. The halves of an update are neighbours.
pub fn entries(changed: &Index, share: Share) -> impl Iterator<Item = Entry<'_>> {
    let (mut runs, mut at) = (changed.runs(), 0);
    std::iter::from_fn(move || {
        loop {
            let (run, later) = runs.split_first()?;
            if at == run.len() {
                (runs, at) = (later, 0);
                continue;
            }
            let entry = run.entry(at);
            at += 1;
            if share.owner(entry.key) == share.worker {
                note_touched(1);
                return Some(entry);
            }
        }
    })
}

pub(crate) struct Chunks(Vec<Chunk>);

impl Chunks {
    pub fn new(changed: &Index) -> Self {
        Self(spans(changed).into_iter().map(|(run, span)| Chunk::new(run, span)).collect())
    }
}

/// Cuts runs into chunks, though not between the halves of an update.
fn spans(index: &Index) -> Vec<(&Arc<Run>, Range<usize>)> {
    let mut spans = Vec::new();
    for run in index.runs() {
        let mut start = 0;
        while start < run.len() {
            let mut end = run.len().min(start + CHUNK_ROWS);
            end -= usize::from(
                end < run.len() && run.retractions() > 0 && run.key(end - 1) == run.key(end),
            );
            spans.push((run, start..end));
            start = end;
        }
    }
    spans
}

struct Chunk {
    run: Arc<Run>,
    span: Range<usize>,
    weights: Vec<Weight>,
    /// An update is a retraction and an insert under one key, so the two are neighbours. These are
    /// the first of each pair, and the cells in which they differ.
    updates: Vec<(usize, CellSet)>,
    decoded: Mutex<Vec<(Cell, ArrayRef)>>,
}

/// A bit for each cell. The last stands for all later ones too.
type CellSet = u128;

fn bit(position: usize) -> CellSet {
    1 << position.min(CellSet::BITS as usize - 1)
}

fn differences(left: &[u8], right: &[u8]) -> CellSet {
    let (mut left, mut right, mut differences) = (row::cells(left), row::cells(right), 0);
    for position in 0.. {
        match (left.next(), right.next()) {
            (None, None) => break,
            (left, right) if left != right => differences |= bit(position),
            _ => {}
        }
    }
    differences
}

impl Chunk {
    fn new(run: &Arc<Run>, span: Range<usize>) -> Self {
        let weights: Vec<Weight> = span.clone().map(|at| run.weight(at)).collect();
        let (mut updates, mut first) = (Vec::new(), 0);
        while run.retractions() > 0 && first + 1 < weights.len() {
            if weights[first] == weights[first + 1].wrapping_neg()
                && let [left, right] = [0, 1].map(|side| run.entry(span.start + first + side))
                && left.key == right.key
            {
                updates.push((first, differences(left.row, right.row)));
                first += 1;
            }
            first += 1;
        }
        Self { run: run.clone(), span, weights, updates, decoded: Mutex::default() }
    }

    fn read(&self, cells: &[Cell]) -> Option<Delta> {
        note_touched(self.weights.len());
        let of_cell =
            |cell: &Cell| if cell.is_whole_row() { CellSet::MAX } else { bit(cell.position) };
        let read = cells.iter().fold(0, |read, cell| read | of_cell(cell));
        let ignored = self.updates.iter().filter(|(_, differences)| differences & read == 0);
        let hidden = 2 * ignored.clone().count();
        let delta = (hidden < self.weights.len()).then(|| self.decode(cells))?;
        if hidden == 0 {
            return Some(delta);
        }
        let mut keep = vec![true; self.weights.len()];
        ignored.for_each(|(first, _)| keep[*first..first + 2].fill(false));
        Some(delta.filter(&BooleanArray::from(keep)))
    }

    fn decode(&self, cells: &[Cell]) -> Delta {
        let mut decoded = self.decoded.lock().unwrap_or_else(PoisonError::into_inner);
        let find = |decoded: &[(Cell, ArrayRef)], cell: &Cell| {
            decoded.iter().position(|(other, _)| other == cell)
        };
        let new: Vec<Cell> =
            cells.iter().filter(|cell| find(&decoded, cell).is_none()).cloned().collect();
        if !new.is_empty() {
            let rows: Vec<&[u8]> = self.span.clone().map(|at| self.run.entry(at).row).collect();
            let columns = row::decode(&rows, &new);
            decoded.extend(new.into_iter().zip(columns));
        }
        let column = |cell| decoded[find(&decoded, cell).expect("it is decoded")].1.clone();
        Delta {
            batch: Batch::new(cells.iter().map(column).collect(), self.weights.len()),
            weights: self.weights.clone(),
        }
    }
}
