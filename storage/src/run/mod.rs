//! Runs: immutable, sorted, weighted rows, laid out in memory as they are on disk.
//!
//! An entry is a key, a row and a weight. Entries ascend by key and then by row, as bytes; no two
//! have the same key and row, and no weight is zero. An entry is stored as
//! `varint(key length) key varint(row length) row zigzag-varint(weight)`.

mod builder;
mod filter;
mod merge;
mod varint;

use std::sync::atomic::{AtomicU64, Ordering};

pub use builder::RunBuilder;
use filter::Filter;
pub use filter::KeyHash;
pub use merge::Merge;

/// Copies of a row; negative retracts.
pub type Weight = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub row: &'a [u8],
    pub weight: Weight,
}

/// Where an entry starts, beside enough of its key to settle most comparisons without visiting it.
#[derive(Clone, Copy, Debug)]
struct Slot {
    prefix: u64,
    offset: usize,
}

#[derive(Debug)]
pub struct Run {
    serial: u64,
    schema_version: u32,
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    retractions: usize,
    filter: Option<Filter>,
}

impl Run {
    fn new(schema_version: u32, bytes: Vec<u8>, slots: Vec<Slot>, retractions: usize) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        Self { serial, schema_version, bytes, slots, retractions, filter: None }
    }

    /// Takes back what [`Run::bytes`] gave. `None` if that is not a whole number of entries.
    pub fn from_bytes(schema_version: u32, bytes: Vec<u8>) -> Option<Self> {
        let (mut slots, mut retractions, mut rest) = (Vec::new(), 0, bytes.as_slice());
        while !rest.is_empty() {
            let offset = bytes.len() - rest.len();
            let entry = read_entry(&mut rest)?;
            slots.push(Slot { prefix: prefix(entry.key), offset });
            retractions += usize::from(entry.weight < 0);
        }
        slots.shrink_to_fit();
        Some(Self::new(schema_version, bytes, slots, retractions).with_filter())
    }

    /// Sums runs of one schema version.
    pub fn merge<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        merge::merge(runs.into_iter().collect())
    }

    /// Adds a filter for [`Run::may_contain`], if the run is long enough to gain from one.
    #[must_use]
    pub fn with_filter(mut self) -> Self {
        if self.len() >= filter::MIN_ENTRIES {
            self.filter = Some(Filter::new(self.len(), self.iter().map(|entry| entry.key)));
        }
        self
    }

    /// Tells this run from every other in the process, so that a checkpoint saves it only once.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// The version of the relation's schema that laid out the rows.
    pub fn schema_version(&self) -> u32 {
        self.schema_version
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// How many entries have a negative weight.
    pub fn retractions(&self) -> usize {
        self.retractions
    }

    #[inline]
    pub fn entry(&self, position: usize) -> Entry<'_> {
        read_entry(&mut &self.bytes[self.slots[position].offset..]).expect("a whole entry")
    }

    #[inline]
    pub fn key(&self, position: usize) -> &[u8] {
        varint::read_bytes(&mut &self.bytes[self.slots[position].offset..]).expect("a whole key")
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> + ExactSizeIterator {
        (0..self.len()).map(|position| self.entry(position))
    }

    /// False only if no entry has exactly the key that was hashed.
    #[inline]
    pub fn may_contain(&self, key: KeyHash) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.may_contain(key))
    }

    /// The first position whose key is not less than `key`.
    #[inline]
    pub fn seek(&self, key: &[u8]) -> usize {
        let wanted = prefix(key);
        let before = |slot: &Slot| self.is_before(slot, wanted, key);
        // Keys that only ever grow miss most runs at one end or the other.
        match self.slots.as_slice() {
            [.., last] if before(last) => self.len(),
            [first, ..] if !before(first) => 0,
            slots => slots.partition_point(before),
        }
    }

    /// As [`Run::seek`], at or after `from`, in time that grows with the distance moved.
    #[inline]
    pub fn seek_from(&self, from: usize, key: &[u8]) -> usize {
        let wanted = prefix(key);
        gallop(from, self.len(), |position| self.is_before(&self.slots[position], wanted, key))
    }

    /// The end of the stretch from `from` whose keys pass `test`; no later key may pass.
    #[inline]
    pub fn skip_while(&self, from: usize, test: impl Fn(&[u8]) -> bool) -> usize {
        gallop(from, self.len(), |position| test(self.key(position)))
    }

    #[inline]
    fn is_before(&self, slot: &Slot, wanted: u64, key: &[u8]) -> bool {
        if slot.prefix != wanted {
            return slot.prefix < wanted;
        }
        varint::read_bytes(&mut &self.bytes[slot.offset..]).expect("a whole key") < key
    }
}

/// The first position in `from..end` that is not `before`, found by doubling steps.
#[inline]
fn gallop(from: usize, end: usize, before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut step) = (from, 1);
    while low + step <= end && before(low + step - 1) {
        low += step;
        step *= 2;
    }
    let mut high = (low + step - 1).min(end);
    while low < high {
        let middle = low + (high - low) / 2;
        if before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

/// The first eight bytes as a number. A smaller prefix means a smaller key.
#[inline]
fn prefix(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(chunk) => u64::from_be_bytes(*chunk),
        None => key.iter().zip((0..8).rev()).map(|(byte, at)| u64::from(*byte) << (8 * at)).sum(),
    }
}

#[inline]
fn read_entry<'a>(bytes: &mut &'a [u8]) -> Option<Entry<'a>> {
    let key = varint::read_bytes(bytes)?;
    let row = varint::read_bytes(bytes)?;
    Some(Entry { key, row, weight: varint::read_signed(bytes)? })
}
