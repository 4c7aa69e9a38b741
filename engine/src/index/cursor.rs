//! Reading an index, and counting what was read.

use std::cell::Cell;
use std::ops::Range;

use freshet_storage::{Entry, KeyHash, Merge, Probe, Run};
use smallvec::SmallVec;

use super::Index;

thread_local! {
    static TOUCHED: Cell<u64> = const { Cell::new(0) };
}

/// How many entries this thread's finished cursors have passed, those that cancelled included.
pub(crate) fn entries_touched() -> u64 {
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

    /// What is left of each run.
    pub fn parts(&self) -> &[(&'a Run, Range<usize>)] {
        self.merge.parts()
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
        note_touched(self.initial - self.merge.remaining());
    }
}

/// Finds prefixes in any order, and quickest when each is just after the last.
pub(crate) struct Seeker<'a> {
    positions: SmallVec<[(&'a Run, Range<usize>); 8]>,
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
        // Its earlier rows may be there too, each with a retraction. Ordering them all costs more.
        let mut open: SmallVec<[Entry; 8]> = SmallVec::new();
        for (run, found) in &mut self.positions {
            *found = run.find(found.end, &probe, hash);
            note_touched(found.len());
            for entry in found.clone().map(|position| run.entry(position)) {
                match open.iter().position(|other| other.row == entry.row) {
                    Some(at) if open[at].weight + entry.weight == 0 => _ = open.swap_remove(at),
                    Some(at) => open[at].weight += entry.weight,
                    None => open.push(entry),
                }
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
