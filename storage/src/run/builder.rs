//! Builds a run from entries in any order.

use std::cmp::Ordering;

use super::{Entry, Run, Slot, Weight, read_entry, write_entry};

/// The first entry makes room for this many like it, so that a small commit's run never grows.
const FIRST_ENTRIES: usize = 4;
/// That room ends here, unless the entry alone is larger.
const FIRST_BYTES: usize = 1024;
/// What lengths and a weight add to the key and the row of an ordinary entry, at most.
const FRAMING_BYTES: usize = 8;

#[derive(Debug, Default)]
pub struct RunBuilder {
    schema_version: u32,
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    pub(super) retractions: usize,
}

impl RunBuilder {
    #[inline]
    pub fn new(schema_version: u32) -> Self {
        Self { schema_version, ..Self::default() }
    }

    /// Makes room for more entries, whose keys and rows come to `bytes`.
    pub fn reserve(&mut self, entries: usize, bytes: usize) {
        self.slots.reserve(entries);
        self.bytes.reserve(bytes + 4 * entries);
    }

    /// With room for so many entries, which come to `stored_bytes` with their framing.
    #[inline]
    pub(super) fn with_capacity(schema_version: u32, entries: usize, stored_bytes: usize) -> Self {
        let (bytes, slots) = (Vec::with_capacity(stored_bytes), Vec::with_capacity(entries));
        Self { schema_version, bytes, slots, retractions: 0 }
    }

    #[inline(never)]
    fn allocate_for(&mut self, entry_bytes: usize) {
        let bytes = (FIRST_ENTRIES * entry_bytes).min(FIRST_BYTES).max(entry_bytes);
        *self = Self::with_capacity(self.schema_version, FIRST_ENTRIES, bytes);
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], row: &[u8], weight: Weight) {
        if weight == 0 {
            return;
        }
        freshet_types::interrupt::check();
        if self.slots.capacity() == 0 {
            self.allocate_for(key.len() + row.len() + FRAMING_BYTES);
        }
        self.slots.push(Slot::new(key, row, self.bytes.len()));
        self.retractions += usize::from(weight < 0);
        write_entry(&mut self.bytes, Entry { key, row, weight });
    }

    /// Exchanges one row under a key for another, either of which may be none. The two entries are
    /// pushed in order, so that a run of ascending keys needs no sorting.
    #[inline]
    pub fn replace(&mut self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) {
        let changes = match old.cmp(&new) {
            Ordering::Less => [(old, -1), (new, 1)],
            Ordering::Equal => return,
            Ordering::Greater => [(new, 1), (old, -1)],
        };
        for (row, weight) in changes {
            if let Some(row) = row {
                self.push(key, row, weight);
            }
        }
    }

    /// Appends entries of `run` as they are stored.
    #[inline]
    pub(super) fn copy(&mut self, run: &Run, mut from: usize, to: usize) {
        while from < to {
            let (part, start) = if run.is_filed() { run.block_at(from) } else { (run, from) };
            let end = part.len().min(start + to - from);
            self.copy_uncounted(part, start, end);
            if part.retractions > 0 {
                self.retractions += (start..end).filter(|at| part.weight(*at) < 0).count();
            }
            from += end - start;
        }
    }

    /// As [`RunBuilder::copy`], for a run in memory whose retractions the caller has counted already.
    #[inline(always)]
    pub(super) fn copy_uncounted(&mut self, run: &Run, from: usize, to: usize) {
        let start = run.slots[from].offset();
        let end = run.slots.get(to).map_or(run.bytes.len(), |slot| slot.offset());
        let base = self.bytes.len();
        self.bytes.extend_from_slice(&run.bytes[start..end]);
        self.slots.extend(run.slots[from..to].iter().map(|slot| slot.moved(start, base)));
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Sorts the entries, adds the weights of equal ones and drops what cancels.
    pub fn finish(mut self) -> Run {
        let bytes = &self.bytes;
        let entry = |slot: &Slot| -> Entry {
            read_entry(&mut &bytes[slot.offset()..]).expect("a whole entry")
        };
        let compare = |left: &Slot, right: &Slot| {
            if left.prefix == right.prefix {
                freshet_types::interrupt::check();
            }
            left.compare(bytes, *right, bytes)
        };
        if let [first, second] = self.slots[..] {
            // The two halves of an update are put in order where they are.
            match first.compare(bytes, second, bytes) {
                Ordering::Less => return self.finish_sorted(),
                Ordering::Equal => {}
                Ordering::Greater => {
                    let (split, end) = (second.offset(), self.bytes.len());
                    self.bytes.rotate_left(split);
                    self.slots[0] = second.moved(split, 0);
                    self.slots[1] = first.moved(0, end - split);
                    return self.finish_sorted();
                }
            }
        } else if self.slots.is_sorted_by(|left, right| compare(left, right).is_lt()) {
            return self.finish_sorted();
        }
        self.slots.sort_unstable_by_key(|slot| slot.rank());
        let mut sorted = Self::with_capacity(self.schema_version, self.slots.len(), bytes.len());
        for tied in self.slots.chunk_by_mut(|left, right| left.rank() == right.rank()) {
            freshet_types::interrupt::check();
            if let [only] = tied {
                let mut rest = &bytes[only.offset()..];
                sorted.retractions +=
                    usize::from(read_entry(&mut rest).is_some_and(|it| it.weight < 0));
                sorted.slots.push(only.moved(only.offset(), sorted.bytes.len()));
                sorted.bytes.extend_from_slice(&bytes[only.offset()..bytes.len() - rest.len()]);
                continue;
            }
            tied.sort_unstable_by(compare);
            for equal in tied.chunk_by(|left, right| compare(left, right).is_eq()) {
                let first = entry(&equal[0]);
                let others = equal[1..].iter().map(|slot| entry(slot).weight);
                sorted.push(first.key, first.row, others.fold(first.weight, add_weights));
            }
        }
        sorted.finish_sorted()
    }

    #[inline]
    pub(super) fn finish_sorted(mut self) -> Run {
        if self.bytes.capacity() > self.bytes.len() + self.bytes.len() / 8 + FIRST_BYTES {
            self.bytes.shrink_to_fit();
            self.slots.shrink_to_fit();
        }
        Run::new(self.schema_version, self.bytes, self.slots, self.retractions)
    }
}

/// Wraps, so that sums stay the same in any order and a retraction always undoes its insert.
#[inline]
pub(super) fn add_weights(left: Weight, right: Weight) -> Weight {
    left.wrapping_add(right)
}
