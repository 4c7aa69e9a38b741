//! Reading an index, and counting what was read.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use freshet_storage::{Entry, KeyHash, Merge, Probe, Run};
use freshet_types::{Error, Result, SqlState};
use smallvec::SmallVec;

use super::Index;

thread_local! {
    static TOUCHED: Cell<u64> = const { Cell::new(0) };
}

/// How many entries this thread's finished cursors have passed, those that cancelled included.
pub fn entries_touched() -> u64 {
    TOUCHED.get()
}

#[inline]
pub(crate) fn note_touched(entries: usize) {
    TOUCHED.set(TOUCHED.get() + entries as u64);
}

/// Entries in order of key and row, from either end, with the weights of all runs added.
#[derive(Debug)]
pub struct Cursor<'a> {
    merge: Merge<'a>,
    initial: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(parts: impl IntoIterator<Item = (&'a Run, Range<usize>)>) -> Self {
        let merge = Merge::new(parts);
        Self { initial: merge.remaining(), merge }
    }

    /// How many entries it has gone past, those that cancelled included.
    #[inline]
    pub fn passed(&self) -> usize {
        self.initial - self.merge.remaining()
    }

    /// What is left of each run.
    pub fn parts(&self) -> &[(&'a Run, Range<usize>)] {
        self.merge.parts()
    }

    /// What is left of each of these runs, for a later cursor to go on from.
    pub fn positions(&self, runs: &[Arc<Run>]) -> impl Iterator<Item = Range<usize>> {
        runs.iter().map(|run| {
            let part = self.parts().iter().find(|(part, _)| part.serial() == run.serial());
            part.map_or(0..0, |(_, positions)| positions.clone())
        })
    }
}

impl<'a> Iterator for Cursor<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        self.merge.next()
    }
}

impl<'a> DoubleEndedIterator for Cursor<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<Entry<'a>> {
        self.merge.next_back()
    }
}

impl Drop for Cursor<'_> {
    #[inline]
    fn drop(&mut self) {
        note_touched(self.passed());
    }
}

/// The entries under one key, with the weights of all runs added, in no particular order.
pub type Found<'a> = SmallVec<[Entry<'a>; 6]>;

/// Adding entries up pair by pair pays while a key has no more rows than this.
const FEW_ROWS: usize = 16;

impl Index {
    /// The entries with exactly this key, as [`Index::get`] gives them, but in any order. It
    /// allocates nothing for a key of one row, however many of its old versions the runs hold.
    pub fn lookup(&self, key: &[u8]) -> Found<'_> {
        let (hash, probe) = (KeyHash::of(key), Probe::new(key));
        let mut found = Found::new();
        for run in self.runs() {
            let range = run.find(0, &probe, hash);
            if range.is_empty() {
                continue;
            }
            if found.len() + range.len() > FEW_ROWS {
                return self.get(key).collect();
            }
            add_entries(&mut found, run, range);
        }
        found
    }

    /// A table's row under a key that one of its narrow indexes has given.
    pub fn row(&self, key: &[u8]) -> Result<&[u8]> {
        match self.lookup(key)[..] {
            [Entry { row, weight: 1, .. }] => Ok(row),
            _ => Err(Error::new(
                SqlState::DATA_CORRUPTED,
                "an index names a row that its table does not have",
            )),
        }
    }
}

/// Adds entries of one key to those of other runs. A row's earlier versions may be there too, each
/// with a retraction, and finding equal rows costs less than ordering them all.
#[inline]
fn add_entries<'a>(found: &mut Found<'a>, run: &'a Run, range: Range<usize>) {
    note_touched(range.len());
    // Entries of one run differ, so each is compared only with those before `others`.
    let mut others = found.len();
    for position in range {
        let entry = run.entry(position);
        let Some(at) = found[..others].iter().position(|other| other.row == entry.row) else {
            found.push(entry);
            continue;
        };
        found[at].weight = found[at].weight.wrapping_add(entry.weight);
        if found[at].weight == 0 {
            others -= 1;
            found.swap(at, others);
            found.swap_remove(others);
        }
    }
}

/// Finds prefixes in any order, and quickest when each is just after the last.
pub(crate) struct Seeker<'a> {
    positions: SmallVec<[(&'a Run, Range<usize>); 16]>,
}

impl<'a> Seeker<'a> {
    pub fn new(index: &'a Index) -> Self {
        Self { positions: index.runs().iter().map(|run| (&**run, 0..0)).collect() }
    }

    /// Tells whether any run has entries under the prefix.
    #[inline]
    pub fn seek(&mut self, prefix: &[u8]) -> bool {
        let (probe, mut is_found) = (Probe::new(prefix), false);
        for (run, found) in &mut self.positions {
            *found = run.find_prefix(found.end, &probe);
            is_found |= found.start < found.end;
        }
        is_found
    }

    /// The row under exactly this key, in an index that has at most one under each.
    #[inline]
    pub fn only_row(&mut self, key: &[u8]) -> Option<&'a [u8]> {
        let (hash, probe) = (KeyHash::of(key), Probe::new(key));
        let mut open = Found::new();
        for (run, found) in &mut self.positions {
            *found = run.find(found.end, &probe, hash);
            if found.start < found.end {
                add_entries(&mut open, run, found.clone());
            }
        }
        open.first().map(|entry| entry.row)
    }

    /// The entries under the prefix that was sought last.
    #[inline]
    pub fn try_for_each<E>(
        &self,
        mut visit: impl FnMut(Entry<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut found = self.positions.iter().filter(|(_, range)| range.start < range.end);
        match (found.next(), found.next()) {
            (Some((run, range)), None) => {
                note_touched(range.len());
                range.clone().try_for_each(|position| visit(run.entry(position)))
            }
            _ => Cursor::new(self.positions.iter().cloned()).try_for_each(visit),
        }
    }
}
