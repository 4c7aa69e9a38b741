//! Where an entry starts, beside enough of it to settle most comparisons without visiting it.

use std::cmp::Ordering;

use super::varint;

/// The bytes of a key that a slot holds whole.
pub const PREFIX_BYTES: usize = size_of::<u64>();

const OFFSET_BITS: u32 = 36;
/// The most that one run can hold.
pub const MAX_BYTES: u64 = 1 << OFFSET_BITS;

/// `rest` holds, from its top: the key's length, counted up to nine; the three bytes after the
/// prefix, which are the row's unless the key goes on; and the offset.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub prefix: u64,
    rest: u64,
}

impl Slot {
    #[inline]
    pub fn new(key: &[u8], row: &[u8], offset: usize) -> Self {
        let (length, next) = match key.get(PREFIX_BYTES..) {
            Some(more @ [_, ..]) => (PREFIX_BYTES + 1, more),
            _ => (key.len(), row),
        };
        let tie = (length as u64) << 24 | prefix(next) >> 40;
        Self { prefix: prefix(key), rest: tie << OFFSET_BITS | offset as u64 }
    }

    /// A smaller rank means a smaller key and row.
    #[inline]
    pub fn rank(self) -> u128 {
        u128::from(self.prefix) << 64 | u128::from(self.rest >> OFFSET_BITS)
    }

    /// Orders two entries by key and then by row. Each slot is followed by the bytes of its run.
    #[inline(always)]
    pub fn compare(self, bytes: &[u8], other: Self, other_bytes: &[u8]) -> Ordering {
        if self.prefix != other.prefix {
            return self.prefix.cmp(&other.prefix);
        }
        let ties = (self.rest >> OFFSET_BITS).cmp(&(other.rest >> OFFSET_BITS));
        ties.then_with(|| {
            let (own, others) = (&bytes[self.offset()..], &other_bytes[other.offset()..]);
            compare_stored(own, others, self.short_length())
        })
    }

    #[inline]
    pub fn offset(self) -> usize {
        (self.rest % MAX_BYTES) as usize
    }

    /// The key's length, if the prefix is all of it.
    #[inline]
    pub fn short_length(self) -> Option<usize> {
        Some((self.rest >> 60) as usize).filter(|length| *length <= PREFIX_BYTES)
    }

    /// Whether the slots alone show that both entries have one key.
    #[inline]
    pub fn has_key_of(self, other: Self) -> bool {
        self.prefix == other.prefix
            && self.short_length().is_some()
            && self.short_length() == other.short_length()
    }

    /// The same entry, when the bytes at `from` have been copied to `to`.
    #[inline]
    pub fn moved(self, from: usize, to: usize) -> Self {
        Self { rest: self.rest - from as u64 + to as u64, ..self }
    }
}

/// Orders the entries that these bytes begin with. Their keys are equal if `key_length` is given.
#[inline(never)]
fn compare_stored(mut left: &[u8], mut right: &[u8], key_length: Option<usize>) -> Ordering {
    #[inline(always)]
    fn compare_next(left: &mut &[u8], right: &mut &[u8]) -> Ordering {
        let left = varint::read_bytes(left).expect("a whole entry");
        left.cmp(varint::read_bytes(right).expect("a whole entry"))
    }
    match key_length {
        Some(length) => compare_next(&mut &left[1 + length..], &mut &right[1 + length..]),
        None => {
            compare_next(&mut left, &mut right).then_with(|| compare_next(&mut left, &mut right))
        }
    }
}

/// The first eight bytes as a number. A smaller prefix means a smaller key.
#[inline]
pub fn prefix(key: &[u8]) -> u64 {
    if let Some(chunk) = key.first_chunk() {
        return u64::from_be_bytes(*chunk);
    }
    // Shorter keys are read as pieces that may overlap, which needs no loop.
    let placed = |piece: u32, end: usize| u64::from(piece) << (64 - 8 * end);
    match (key.first_chunk().zip(key.last_chunk()), key.len()) {
        (Some((first, last)), length) => {
            placed(u32::from_be_bytes(*first), 4) | placed(u32::from_be_bytes(*last), length)
        }
        (None, 0) => 0,
        (None, length) => {
            let byte = |at: usize| placed(key[at].into(), at + 1);
            byte(0) | byte(length / 2) | byte(length - 1)
        }
    }
}
