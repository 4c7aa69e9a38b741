//! A static search tree over a run's key prefixes. A binary search misses the cache at nearly every
//! step in a long run; this misses it about once for each sixteenfold of length.

use std::ops::Range;

use super::Slot;

const FAN_OUT: usize = 16;
/// A level this short is searched whole.
const TOP: usize = 64;

/// Each level has the last prefix of every full node of the level below. The lowest comes first.
#[derive(Debug, Default)]
pub struct Directory(Vec<Vec<u64>>);

impl Directory {
    #[inline]
    pub(super) fn new(slots: &[Slot]) -> Self {
        if slots.len() <= TOP { Self::default() } else { Self::build(slots) }
    }

    fn build(slots: &[Slot]) -> Self {
        fn lasts<T>(below: &[T], prefix: impl Fn(&T) -> u64) -> Option<Vec<u64>> {
            let nodes = below.as_chunks::<FAN_OUT>().0.iter();
            (below.len() > TOP).then(|| nodes.map(|node| prefix(&node[FAN_OUT - 1])).collect())
        }
        let lowest = lasts(slots, |slot| slot.prefix);
        Self(std::iter::successors(lowest, |below| lasts(below, |prefix| *prefix)).collect())
    }

    /// Where among `slots` slots to look for the first whose prefix is not less than `wanted`. If
    /// none in the range is, it is the one just after.
    #[inline]
    pub fn narrow(&self, wanted: u64, slots: usize) -> Range<usize> {
        let mut range = 0..TOP;
        for level in self.0.iter().rev() {
            let node = &level[range.start..range.end.min(level.len())];
            let child = range.start + node.partition_point(|last| *last < wanted);
            range = child * FAN_OUT..(child + 1) * FAN_OUT;
        }
        range.start..range.end.min(slots)
    }
}
