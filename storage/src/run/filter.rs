//! A Bloom filter that touches one word per key, so that a probe skips most runs at one cache miss.
//!
//! A long run's filter grows with it, and is built on request. Short runs all have filters of one
//! size, so the filter of their sum is the union of theirs, and a key is hashed once however often
//! small commits merge it. A key whose rows have cancelled stays in such a filter, which is harmless.
//!
//! Segments store long filters, so their hash and their layout are a stored format.

use super::Run;

/// From this many entries, a run is too long for a short filter.
pub const LONG_ENTRIES: usize = 512;
/// Below this, the prefixes at a run's ends rule out about as much as a filter would.
const MIN_ENTRIES: usize = 4;

const KEYS_PER_WORD: usize = 5;
const SHORT_WORDS: usize = 8;

/// A key's hash, taken once and shown to the filter of every run.
#[derive(Clone, Copy, Debug)]
pub struct KeyHash {
    hash: u64,
    /// What the key sets in its word.
    bits: u64,
}

impl KeyHash {
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_64(key);
        Self { hash, bits: (0..4).fold(0, |bits, part| bits | 1 << (hash >> (6 * part) & 63)) }
    }

    #[inline]
    fn word(self, words: usize) -> usize {
        ((u128::from(self.hash) * words as u128) >> 64) as usize
    }

    #[inline]
    fn add_to(self, words: &mut [u64]) {
        words[self.word(words.len())] |= self.bits;
    }
}

#[derive(Debug)]
pub enum Filter {
    /// It lets every key pass.
    None,
    Short([u64; SHORT_WORDS]),
    Long(Box<[u64]>),
}

impl Filter {
    pub(super) fn long(run: &Run) -> Self {
        let mut words = vec![0; run.len().div_ceil(KEYS_PER_WORD)];
        add_keys(&mut words, run);
        Self::Long(words.into())
    }

    /// Appends the long filter of some keys, as a segment stores it.
    pub fn write(keys: &[KeyHash], out: &mut Vec<u8>) {
        let mut words = vec![0u64; keys.len().div_ceil(KEYS_PER_WORD)];
        keys.iter().for_each(|key| key.add_to(&mut words));
        out.extend(words.into_iter().flat_map(u64::to_le_bytes));
    }

    pub fn read(bytes: &[u8]) -> Self {
        Self::Long(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
    }

    /// For the sum of these runs, which has so many entries, if it and they are short.
    #[inline]
    pub(super) fn of_sum<'a>(runs: impl Iterator<Item = &'a Run>, entries: usize) -> Self {
        if !(MIN_ENTRIES..LONG_ENTRIES).contains(&entries) {
            return Self::None;
        }
        let mut words = [0; SHORT_WORDS];
        for run in runs {
            match &run.filter {
                Self::Short(own) => words.iter_mut().zip(own).for_each(|(word, own)| *word |= own),
                _ if run.len() < LONG_ENTRIES => add_keys(&mut words, run),
                _ => return Self::None,
            }
        }
        Self::Short(words)
    }

    #[inline(always)]
    pub fn may_contain(&self, key: KeyHash) -> bool {
        let word = match self {
            Self::None => return true,
            Self::Short(words) => words[key.word(SHORT_WORDS)],
            Self::Long(words) => words[key.word(words.len())],
        };
        word & key.bits == key.bits
    }
}

fn add_keys(words: &mut [u64], run: &Run) {
    for (at, slot) in run.slots.iter().enumerate() {
        // The halves of an update have one key, which their slots often show.
        if at == 0 || !slot.has_key_of(run.slots[at - 1]) {
            KeyHash::of(run.key(at)).add_to(words);
        }
    }
}
