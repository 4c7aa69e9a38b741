//! Builds a run from entries in any order.

use super::{Entry, Run, Slot, Weight, read_entry, varint};

#[derive(Debug, Default)]
pub struct RunBuilder {
    schema_version: u32,
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    retractions: usize,
}

impl RunBuilder {
    pub fn new(schema_version: u32) -> Self {
        Self { schema_version, ..Self::default() }
    }

    /// Makes room for more entries, whose keys and rows come to `bytes`.
    pub fn reserve(&mut self, entries: usize, bytes: usize) {
        self.slots.reserve(entries);
        self.bytes.reserve(bytes + 4 * entries);
    }

    pub(super) fn reserve_exact(&mut self, entries: usize, stored_bytes: usize) {
        self.slots.reserve_exact(entries);
        self.bytes.reserve_exact(stored_bytes);
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], row: &[u8], weight: Weight) {
        if weight == 0 {
            return;
        }
        freshet_types::interrupt::check();
        self.slots.push(Slot::new(key, row, self.bytes.len()));
        self.retractions += usize::from(weight < 0);
        varint::write_bytes(&mut self.bytes, key);
        varint::write_bytes(&mut self.bytes, row);
        varint::write_signed(&mut self.bytes, weight);
    }

    /// Appends entries of `run` as they are stored.
    #[inline]
    pub(super) fn copy(&mut self, run: &Run, from: usize, to: usize) {
        let start = run.slots[from].offset();
        let end = run.slots.get(to).map_or(run.bytes.len(), |slot| slot.offset());
        let base = self.bytes.len();
        self.bytes.extend_from_slice(&run.bytes[start..end]);
        self.slots.extend(run.slots[from..to].iter().map(|slot| slot.moved(start, base)));
        if run.retractions > 0 {
            self.retractions += (from..to).filter(|at| run.weight(*at) < 0).count();
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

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
            left.rank().cmp(&right.rank()).then_with(|| {
                freshet_types::interrupt::check();
                let (left, right) = (entry(left), entry(right));
                (left.key, left.row).cmp(&(right.key, right.row))
            })
        };
        if self.slots.is_sorted_by(|left, right| compare(left, right).is_lt()) {
            return self.finish_sorted();
        }
        self.slots.sort_unstable_by_key(|slot| slot.rank());
        let mut sorted = Self::new(self.schema_version);
        sorted.slots.reserve(self.slots.len());
        sorted.bytes.reserve(bytes.len());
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

    pub(super) fn finish_sorted(mut self) -> Run {
        if self.bytes.capacity() > self.bytes.len() + self.bytes.len() / 8 + 1024 {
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
