//! A hash table over a run's keys, for readers that jump among keys of eight bytes at random. It
//! misses the cache once where the directory and the slots miss it four times or more.

use std::num::NonZeroUsize;

use super::slot::Slot;
use super::{Entry, Run, read_entry};

/// Open addressing, at most half full. Beside each key is one more than its first entry's offset.
#[derive(Debug)]
pub struct Hashed(Box<[Option<(u64, NonZeroUsize)>]>);

impl Hashed {
    fn new(slots: &[Slot]) -> Self {
        let mut table = Self(vec![None; 2 * slots.len() + 1].into());
        for slot in slots {
            let at = table.place(slot.prefix);
            let past = NonZeroUsize::MIN.saturating_add(slot.offset());
            table.0[at].get_or_insert((slot.prefix, past));
        }
        table
    }

    #[inline]
    fn home(&self, key: u64) -> usize {
        ((u128::from(key.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * self.0.len() as u128) >> 64)
            as usize
    }

    /// Where the key is, or would go.
    #[inline]
    fn place(&self, key: u64) -> usize {
        let mut at = self.home(key);
        while self.0[at].is_some_and(|(other, _)| other != key) {
            at = if at + 1 == self.0.len() { 0 } else { at + 1 };
        }
        at
    }
}

/// An entry that has been found, and not yet read.
#[derive(Clone, Copy)]
pub struct Located<'a>(&'a [u8]);

impl<'a> Located<'a> {
    /// Reads a byte from each of the first cache lines. Nothing waits for them, so the misses overlap.
    #[inline]
    pub fn prefetch(self, bytes: usize) {
        self.0.iter().take(bytes).step_by(64).for_each(|byte| _ = std::hint::black_box(*byte));
    }

    #[inline]
    pub fn entry(mut self) -> Entry<'a> {
        read_entry(&mut self.0).expect("a whole entry")
    }
}

impl Run {
    #[inline]
    fn hashed(&self) -> &Hashed {
        self.hashed.get_or_init(|| Hashed::new(&self.whole().slots))
    }

    /// Starts to bring into the cache what [`Run::locate`] will read.
    #[inline]
    pub fn prefetch_key(&self, key: u64) {
        let table = self.hashed();
        std::hint::black_box(table.0[table.home(key)]);
    }

    /// The first entry whose key begins with these big-endian bytes. The first call reads all keys.
    #[inline]
    pub fn locate(&self, key: u64) -> Option<Located<'_>> {
        let table = self.hashed();
        table.0[table.place(key)].map(|(_, past)| Located(&self.bytes()[past.get() - 1..]))
    }
}
