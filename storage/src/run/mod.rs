//! Runs: immutable, sorted, weighted rows, laid out in memory as they are on disk.
//!
//! An entry is a key, a row and a weight. Entries ascend by key and then by row, as bytes; no two
//! have the same key and row, and no weight is zero. An entry is stored as
//! `varint(key length) key varint(row length) row zigzag-varint(weight)`.

mod builder;
mod directory;
mod filter;
mod hashed;
mod merge;
mod search;
mod slot;
mod sum;
mod varint;

use std::cmp;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

pub use builder::RunBuilder;
use directory::Directory;
use filter::Filter;
pub use filter::KeyHash;
use hashed::Hashed;
pub use merge::Merge;
pub use search::Probe;
use slot::Slot;

/// Copies of a row; negative retracts.
pub type Weight = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub row: &'a [u8],
    pub weight: Weight,
}

#[derive(Debug)]
pub struct Run {
    serial: u64,
    schema_version: u32,
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    /// The first and last prefixes. Keys that only ever grow miss most runs at one end or the other.
    ends: [u64; 2],
    directory: Directory,
    retractions: usize,
    filter: Filter,
    hashed: OnceLock<Hashed>,
}

pub(crate) fn next_serial() -> u64 {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    SERIAL.fetch_add(1, Ordering::Relaxed)
}

impl Run {
    pub const MAX_BYTES: u64 = slot::MAX_BYTES;

    #[inline]
    fn new(schema_version: u32, bytes: Vec<u8>, slots: Vec<Slot>, retractions: usize) -> Self {
        assert!(bytes.len() as u64 <= Self::MAX_BYTES, "a run is too large");
        let serial = next_serial();
        let ends = [slots.first(), slots.last()].map(|slot| slot.map_or(0, |slot| slot.prefix));
        let directory = Directory::new(&slots);
        let (filter, hashed) = (Filter::None, OnceLock::new());
        Self { serial, schema_version, bytes, slots, ends, directory, retractions, filter, hashed }
    }

    /// Takes back what [`Run::bytes`] gave. `None` if that is not a whole number of entries.
    pub fn from_bytes(schema_version: u32, bytes: Vec<u8>) -> Option<Self> {
        Self::parse(schema_version, bytes).map(Self::with_filter)
    }

    /// As [`Run::from_bytes`], for a run that will not last long enough to repay a filter.
    pub fn parse(schema_version: u32, bytes: Vec<u8>) -> Option<Self> {
        let (mut slots, mut retractions, mut rest) = (Vec::new(), 0, bytes.as_slice());
        while !rest.is_empty() {
            let offset = bytes.len() - rest.len();
            let entry = read_entry(&mut rest)?;
            slots.push(Slot::new(entry.key, entry.row, offset));
            retractions += usize::from(entry.weight < 0);
        }
        slots.shrink_to_fit();
        Some(Self::new(schema_version, bytes, slots, retractions))
    }

    /// The sum, in the latest of their schema versions.
    pub fn merge<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        sum::sum(runs)
    }

    /// As [`Run::merge`], for two runs that are not empty. It is quicker where they are very short.
    #[must_use]
    pub fn plus(&self, other: &Self) -> Self {
        sum::sum_of_two(self, other)
    }

    /// Adds a filter for [`Run::may_contain`], if the run is long enough to gain from one.
    #[must_use]
    pub fn with_filter(mut self) -> Self {
        if self.len() >= filter::LONG_ENTRIES {
            self.filter = Filter::long(&self);
        }
        self
    }

    /// For a run that had its serial before it was read.
    pub(crate) fn with_serial(self, serial: u64) -> Self {
        Self { serial, ..self }
    }

    /// Tells this run from every other in the process, so that a checkpoint saves it only once.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// The version of the relation's schema that laid out the rows.
    pub fn schema_version(&self) -> u32 {
        self.schema_version
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The entries that add rows, less those that retract them.
    pub fn net_entries(&self) -> i64 {
        self.len() as i64 - 2 * self.retractions as i64
    }

    /// How many entries have a negative weight.
    #[inline]
    pub fn retractions(&self) -> usize {
        self.retractions
    }

    #[inline(always)]
    pub fn entry(&self, position: usize) -> Entry<'_> {
        read_entry(&mut &self.bytes[self.slots[position].offset()..]).expect("a whole entry")
    }

    #[inline(always)]
    pub fn key(&self, position: usize) -> &[u8] {
        varint::read_bytes(&mut &self.bytes[self.slots[position].offset()..]).expect("a whole key")
    }

    /// A small weight is an entry's last byte, which saves reading the rest of it.
    #[inline(always)]
    pub fn weight(&self, position: usize) -> Weight {
        let end = self.slots.get(position + 1).map_or(self.bytes.len(), |next| next.offset());
        match self.bytes[end - 2..end] {
            // A longer one would have set the top bit of the byte before.
            [..0x80, last] => varint::signed(last.into()),
            _ => self.long_weight(position),
        }
    }

    #[inline(never)]
    fn long_weight(&self, position: usize) -> Weight {
        self.entry(position).weight
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> + ExactSizeIterator {
        (0..self.len()).map(|position| self.entry(position))
    }

    /// Whether one run ends where the other begins, or before, as far as prefixes tell.
    #[inline]
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let precedes = |[first, last]: [u64; 2], [next, _]: [u64; 2]| first < next && last <= next;
        precedes(self.ends, other.ends) || precedes(other.ends, self.ends)
    }

    /// A copy of the entries whose keys are not less than `key`.
    pub fn suffix(&self, key: &[u8]) -> Self {
        self.pick(std::iter::once(self.seek(key)..self.len()))
    }

    /// A copy of the entries at these positions, which ascend.
    pub fn pick(&self, ranges: impl Iterator<Item = Range<usize>>) -> Self {
        let mut picked = RunBuilder::new(self.schema_version);
        ranges
            .filter(|range| !range.is_empty())
            .for_each(|range| picked.copy(self, range.start, range.end));
        picked.finish_sorted()
    }

    /// A copy of each entry, in the one of `count` runs that its key is for.
    pub fn split(&self, count: usize, choose: impl Fn(&[u8]) -> usize) -> Vec<Self> {
        let part = |_| {
            let [entries, bytes] = [self.len(), self.bytes.len()].map(|all| all / count * 17 / 16);
            RunBuilder::with_capacity(self.schema_version, entries, bytes)
        };
        let mut parts: Vec<_> = (0..count).map(part).collect();
        (0..self.len()).for_each(|at| parts[choose(self.key(at))].copy(self, at, at + 1));
        parts.into_iter().map(RunBuilder::finish_sorted).collect()
    }
}

/// Orders two entries by key and then by row.
#[inline(always)]
fn compare(left: &Run, left_at: usize, right: &Run, right_at: usize) -> cmp::Ordering {
    left.slots[left_at].compare(&left.bytes, right.slots[right_at], &right.bytes)
}

#[inline(always)]
fn read_entry<'a>(bytes: &mut &'a [u8]) -> Option<Entry<'a>> {
    let key = varint::read_bytes(bytes)?;
    let row = varint::read_bytes(bytes)?;
    Some(Entry { key, row, weight: varint::read_signed(bytes)? })
}
