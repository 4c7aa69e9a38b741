//! One partition of an ordered index, on both sides of a commit.
//!
//! Only positive weights are rows here. A total can be negative while something upstream is in
//! error, and state must come out the same whether or not it ever was.

use std::ops::Range;

use freshet_storage::{Entry, Run, Weight};
use smallvec::SmallVec;

use crate::{Cursor, Index};

/// A number of rows: wide enough for any sum of weights, offsets and limits.
pub type Rank = i128;

/// A key that takes no allocation unless it is long.
pub type Key = SmallVec<[u8; 48]>;

/// The key with one more byte: 0 gives the least key after it, and `0xff` the least key after all
/// that begin with its parts.
#[inline]
pub fn extended(key: &[u8], byte: u8) -> Key {
    let mut key = Key::from_slice(key);
    key.push(byte);
    key
}

/// A place in a partition: a key, and how many rows come before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark<'a> {
    pub key: &'a [u8],
    pub rank: Rank,
}

/// One of the rows under a changed key, with its copies before and after. Neither is negative.
#[derive(Clone, Copy)]
pub struct Spelling<'a> {
    pub row: &'a [u8],
    pub old: Weight,
    pub new: Weight,
}

/// The entries whose keys begin with a prefix.
pub struct Ordered<'a> {
    index: &'a Index,
    delta: &'a Run,
    /// Where in `delta` the partition is.
    changed: Range<usize>,
    /// The prefix, and one more byte that puts it past all the partition's keys.
    end: Key,
}

impl<'a> Ordered<'a> {
    /// `index` is as it was before `delta`, whose entries for this prefix are not before `from`.
    pub fn new(index: &'a Index, delta: &'a Run, from: usize, prefix: &[u8]) -> Self {
        let start = delta.seek_from(from, prefix);
        let changed = start..delta.skip_while(start, |key| key.starts_with(prefix));
        Self { index, delta, changed, end: extended(prefix, 0xff) }
    }

    pub fn prefix(&self) -> &[u8] {
        &self.end[..self.end.len() - 1]
    }

    pub fn end(&self) -> &[u8] {
        &self.end
    }

    /// The position in the delta at which the next partition starts.
    pub fn delta_end(&self) -> usize {
        self.changed.end
    }

    pub fn first_changed_key(&self) -> Option<&'a [u8]> {
        (!self.changed.is_empty()).then(|| self.delta.key(self.changed.start))
    }

    /// Visits each changed key that is less than `upper`, with all the rows that it had or has.
    pub fn for_each_change(&self, upper: &[u8], mut visit: impl FnMut(&'a [u8], &[Spelling<'a>])) {
        let mut spellings = SmallVec::<[Spelling; 2]>::new();
        let mut entries = self.changed.clone().map(|at| self.delta.entry(at)).peekable();
        while let Some(key) = entries.peek().map(|entry| entry.key).filter(|key| *key < upper) {
            spellings.clear();
            if !self.index.is_empty() {
                let held = |Entry { row, weight, .. }| Spelling { row, old: weight, new: weight };
                spellings.extend(self.index.get(key).map(held));
            }
            while let Some(Entry { row, weight, .. }) = entries.next_if(|entry| entry.key == key) {
                match spellings.binary_search_by_key(&row, |spelling| spelling.row) {
                    Ok(at) => spellings[at].new = spellings[at].new.wrapping_add(weight),
                    Err(at) => spellings.insert(at, Spelling { row, old: 0, new: weight }),
                }
            }
            for spelling in &mut spellings {
                (spelling.old, spelling.new) = (spelling.old.max(0), spelling.new.max(0));
            }
            visit(key, &spellings);
        }
    }

    /// The rows from `lower` and below `upper` before the commit.
    pub fn old_rows(&self, lower: &[u8], upper: &[u8]) -> Present<'a> {
        positive(if lower < upper { self.index.range(lower, Some(upper)) } else { Cursor::new([]) })
    }

    /// The same after the commit.
    pub fn new_rows(&self, lower: &[u8], upper: &[u8]) -> Present<'a> {
        if lower >= upper {
            return positive(Cursor::new([]));
        }
        let start = self.delta.seek_from(self.changed.start, lower);
        let changed = (self.delta, start..self.delta.seek_from(start, upper));
        let held = self.index.range(lower, Some(upper));
        positive(Cursor::new(held.parts().iter().cloned().chain([changed])))
    }

    /// The key that holds row number `target` after the commit, or the end if there is no such
    /// row. Walks there from a mark that is right after the commit.
    pub fn walk<'s>(&'s self, from: Mark<'s>, target: Rank) -> Mark<'s> {
        let mut rank = from.rank;
        if target < rank {
            for entry in self.new_rows(self.prefix(), from.key).rev() {
                rank -= Rank::from(entry.weight);
                if rank <= target {
                    let equal = self.new_rows(entry.key, &extended(entry.key, 0));
                    let earlier = equal.take_while(|other| other.row < entry.row);
                    rank -= earlier.map(|other| Rank::from(other.weight)).sum::<Rank>();
                    return Mark { key: entry.key, rank };
                }
            }
            unreachable!("a mark's rank counts the rows before it");
        }
        let mut mark = from;
        for entry in self.new_rows(from.key, &self.end) {
            if entry.key != mark.key {
                mark = Mark { key: entry.key, rank };
            }
            rank += Rank::from(entry.weight);
            if rank > target {
                return mark;
            }
        }
        Mark { key: &self.end, rank }
    }
}

/// The entries that are rows.
pub type Present<'a> = std::iter::Filter<Cursor<'a>, fn(&Entry) -> bool>;

fn positive(entries: Cursor<'_>) -> Present<'_> {
    entries.filter(|entry| entry.weight > 0)
}

/// How many rows a key gained.
pub fn growth(spellings: &[Spelling]) -> Rank {
    spellings.iter().map(|spelling| Rank::from(spelling.new - spelling.old)).sum()
}

/// The rows that stand for a key before and after the commit: the least that are present.
pub fn representatives<'a>(spellings: &[Spelling<'a>]) -> [Option<&'a [u8]>; 2] {
    let old = spellings.iter().find(|spelling| spelling.old > 0);
    let new = spellings.iter().find(|spelling| spelling.new > 0);
    [old, new].map(|spelling| Some(spelling?.row))
}
