//! A Bloom filter that touches one word per key, so that a probe skips most runs at one cache miss.

/// Below this, searching a run costs no more than asking a filter.
pub const MIN_ENTRIES: usize = 2048;

const KEYS_PER_WORD: usize = 5;

/// A key's hash, taken once and shown to the filter of every run.
#[derive(Clone, Copy, Debug)]
pub struct KeyHash(u64);

impl KeyHash {
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(key))
    }

    #[inline]
    fn bits(self) -> u64 {
        (0..4).fold(0, |bits, part| bits | 1 << (self.0 >> (6 * part) & 63))
    }

    #[inline]
    fn word(self, words: usize) -> usize {
        ((u128::from(self.0) * words as u128) >> 64) as usize
    }
}

#[derive(Debug)]
pub struct Filter(Vec<u64>);

impl Filter {
    pub fn new<'a>(count: usize, keys: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut words = vec![0; count.div_ceil(KEYS_PER_WORD)];
        for hash in keys.map(KeyHash::of) {
            let word = hash.word(words.len());
            words[word] |= hash.bits();
        }
        Self(words)
    }

    #[inline]
    pub fn may_contain(&self, hash: KeyHash) -> bool {
        self.0[hash.word(self.0.len())] & hash.bits() == hash.bits()
    }
}
