//! Runs: immutable, sorted, weighted rows, in memory or [in a file](filed).
//!
//! An entry is a key, a row and a weight. Entries ascend by key and then by row, as bytes; no two
//! have the same key and row, and no weight is zero. An entry is stored as
//! `varint(key length) key varint(row length) row zigzag-varint(weight)`.

mod builder;
mod directory;
mod filed;
mod filter;
mod hashed;
mod merge;
mod parts;
mod search;
mod slot;
mod sum;
mod varint;

use std::cmp;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

pub use builder::RunBuilder;
use directory::Directory;
use filed::Filed;
pub(crate) use filter::Filter;
pub use filter::KeyHash;
use hashed::Hashed;
pub use merge::Merge;
pub(crate) use parts::for_each_of_sum;
pub use search::Probe;
use slot::Slot;
pub(crate) use slot::prefix;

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
    entries: usize,
    size_bytes: usize,
    /// These two are empty if it is filed, so the check of a position's bounds also finds that out.
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    /// The first and last prefixes. Keys that only ever grow miss most runs at one end or the other.
    ends: [u64; 2],
    directory: Directory,
    retractions: usize,
    filter: Filter,
    hashed: OnceLock<Hashed>,
    filed: Option<Box<Filed>>,
    waste: AtomicUsize,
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
        Self {
            serial: next_serial(),
            schema_version,
            entries: slots.len(),
            size_bytes: bytes.len(),
            ends: [slots.first(), slots.last()].map(|slot| slot.map_or(0, |slot| slot.prefix)),
            directory: Directory::new(&slots),
            bytes,
            slots,
            retractions,
            filter: Filter::None,
            hashed: OnceLock::new(),
            filed: None,
            waste: AtomicUsize::new(0),
        }
    }

    /// Takes back what [`Run::bytes`] gave. `None` if that is not a whole number of entries.
    pub fn from_bytes(schema_version: u32, bytes: Vec<u8>) -> Option<Self> {
        Self::parse(schema_version, bytes).map(Self::with_filter)
    }

    /// As [`Run::from_bytes`], for a run that will not last long enough to repay a filter.
    pub fn parse(schema_version: u32, bytes: Vec<u8>) -> Option<Self> {
        Self::parse_counted(schema_version, bytes, 0)
    }

    /// As [`Run::parse`], with room for so many entries from the start.
    pub(crate) fn parse_counted(
        schema_version: u32,
        bytes: Vec<u8>,
        entries: usize,
    ) -> Option<Self> {
        let (mut slots, mut retractions, mut rest) = (Vec::with_capacity(entries), 0, &bytes[..]);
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

    /// As [`Run::merge`], for two runs in memory that are not empty. It is quicker where they are very short.
    #[must_use]
    pub fn plus(&self, other: &Self) -> Self {
        sum::sum_of_two(self, other)
    }

    /// Adds a filter for [`Run::may_contain`], if the run is long enough to gain from one.
    #[must_use]
    pub fn with_filter(mut self) -> Self {
        if self.slots.len() >= filter::LONG_ENTRIES {
            self.filter = Filter::long(&self);
        }
        self
    }

    /// Tells this run from every other in the process. It stays the same when the run moves to a file.
    #[inline]
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// The version of the relation's schema that laid out the rows.
    pub fn schema_version(&self) -> u32 {
        self.schema_version
    }

    /// All entries as they are stored. A filed run is read into memory for this.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.whole().bytes
    }

    /// The length of [`Run::bytes`].
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// About how much memory it takes, without the blocks of a file.
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(&self.slots[..])
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries == 0
    }

    /// How many entries have a negative weight.
    #[inline]
    pub fn retractions(&self) -> usize {
        self.retractions
    }

    /// How many entries readers have [noted](Run::note_waste) as passed in vain.
    #[inline]
    pub fn waste(&self) -> usize {
        self.waste.load(Ordering::Relaxed)
    }

    pub fn note_waste(&self, entries: usize) {
        self.waste.fetch_add(entries, Ordering::Relaxed);
    }

    /// An entry's slot, and the bytes into which that points.
    #[inline(always)]
    fn slot(&self, position: usize) -> (Slot, &[u8]) {
        match self.slots.get(position) {
            Some(slot) => (*slot, &self.bytes),
            None => {
                let (block, at) = self.block_at(position);
                (block.slots[at], &block.bytes)
            }
        }
    }

    #[inline(always)]
    pub fn entry(&self, position: usize) -> Entry<'_> {
        let (slot, bytes) = self.slot(position);
        read_entry(&mut &bytes[slot.offset()..]).expect("a whole entry")
    }

    #[inline(always)]
    pub fn key(&self, position: usize) -> &[u8] {
        let (slot, bytes) = self.slot(position);
        varint::read_bytes(&mut &bytes[slot.offset()..]).expect("a whole key")
    }

    /// A small weight is an entry's last byte, which saves reading the rest of it.
    #[inline(always)]
    pub fn weight(&self, position: usize) -> Weight {
        let end = match self.slots.get(position + 1) {
            Some(next) => next.offset(),
            None if self.is_filed() => return self.long_weight(position),
            None => self.bytes.len(),
        };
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
            let [entries, bytes] = [self.len(), self.size_bytes].map(|all| all / count * 17 / 16);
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
    let ((left, left_bytes), (right, right_bytes)) = (left.slot(left_at), right.slot(right_at));
    left.compare(left_bytes, right, right_bytes)
}

#[inline(always)]
pub(crate) fn write_entry(out: &mut Vec<u8>, Entry { key, row, weight }: Entry) {
    varint::write_bytes(out, key);
    varint::write_bytes(out, row);
    varint::write_signed(out, weight);
}

#[inline(always)]
fn read_entry<'a>(bytes: &mut &'a [u8]) -> Option<Entry<'a>> {
    let key = varint::read_bytes(bytes)?;
    let row = varint::read_bytes(bytes)?;
    Some(Entry { key, row, weight: varint::read_signed(bytes)? })
}
