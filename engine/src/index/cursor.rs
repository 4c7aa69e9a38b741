//! Reading an index, and counting what was read.

use std::cell::Cell;
use std::ops::Range;

use freshet_storage::{Entry, Merge, Run};

use super::Index;

thread_local! {
    static TOUCHED: Cell<u64> = const { Cell::new(0) };
}

/// How many entries this thread's finished cursors have passed, those that cancelled included.
pub(crate) fn entries_touched() -> u64 {
    TOUCHED.get()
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
        TOUCHED.set(TOUCHED.get() + (self.initial - self.merge.remaining()) as u64);
    }
}

/// Finds ascending prefixes, each from where the last one ended.
pub(crate) struct Seeker<'a> {
    positions: Vec<(&'a Run, usize)>,
}

impl<'a> Seeker<'a> {
    pub fn new(index: &'a Index) -> Self {
        Self { positions: index.runs.iter().map(|run| (&**run, 0)).collect() }
    }

    #[inline]
    pub fn prefix(&mut self, prefix: &[u8]) -> Cursor<'a> {
        Cursor::new(self.positions.iter_mut().map(|(run, position)| {
            let start = match *position {
                0 => run.seek(prefix),
                from => run.seek_from(from, prefix),
            };
            *position = run.skip_while(start, |key| key.starts_with(prefix));
            (*run, start..*position)
        }))
    }
}
