//! A mode for each of a few owners or objects.

use smallvec::SmallVec;

use super::mode::Mode;

/// A sorted list, which unlike a hash table allocates nothing for its usual one or two items.
#[derive(Default)]
pub(super) struct ModeMap<K>(SmallVec<[(K, Mode); 2]>);

impl<K: Copy + Ord> ModeMap<K> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, Mode)> {
        self.0.iter().copied()
    }

    pub fn get(&self, key: K) -> Option<Mode> {
        self.search(key).ok().map(|position| self.0[position].1)
    }

    /// Gives the mode that the key had before.
    pub fn set(&mut self, key: K, mode: Option<Mode>) -> Option<Mode> {
        match (self.search(key), mode) {
            (Ok(position), Some(mode)) => Some(std::mem::replace(&mut self.0[position].1, mode)),
            (Ok(position), None) => Some(self.0.remove(position).1),
            (Err(position), Some(mode)) => {
                self.0.insert(position, (key, mode));
                None
            }
            (Err(_), None) => None,
        }
    }

    fn search(&self, key: K) -> Result<usize, usize> {
        self.0.binary_search_by_key(&key, |(other, _)| *other)
    }
}
