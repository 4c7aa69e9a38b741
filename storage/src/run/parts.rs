//! Reads runs from end to end, a block at a time, and pins none.

use std::ops::Deref;
use std::sync::Arc;

use freshet_types::Result;
use smallvec::SmallVec;

use super::search::gallop;
use super::{Entry, Merge, Run, compare};
use crate::segments::{Block, Cached};

/// Consecutive entries of a run, as a run in memory.
pub(crate) enum Part<'a> {
    Whole(&'a Run),
    Block(Arc<Cached<Block>>),
}

impl Deref for Part<'_> {
    type Target = Run;

    fn deref(&self) -> &Run {
        match self {
            Self::Whole(run) => run,
            Self::Block(block) => &block.run,
        }
    }
}

impl Run {
    /// In order, and none is empty.
    pub(crate) fn parts(&self) -> impl Iterator<Item = Result<Part<'_>>> {
        let blocks = self.segment().into_iter().flat_map(|segment| segment.blocks());
        let whole = (!self.slots.is_empty()).then_some(Ok(Part::Whole(self)));
        whole.into_iter().chain(blocks.map(|block| block.map(Part::Block)))
    }

    /// Reads all of its file, and gives the first damage.
    pub fn check(&self) -> Result<()> {
        self.parts().try_for_each(|part| part.map(drop))
    }
}

/// Visits the entries of the sum of some runs, in order.
pub(crate) fn for_each_of_sum(
    runs: &[&Run],
    mut visit: impl FnMut(Entry) -> Result<()>,
) -> Result<()> {
    // For each run that has entries left: its part, the position in that, and its later parts.
    let mut heads = Vec::new();
    for run in runs {
        let mut later = run.parts();
        if let Some(part) = later.next() {
            heads.push((part?, 0, later));
        }
    }
    loop {
        // Every entry up to the end of the part that ends first is in the parts at hand.
        let parts = heads.iter().map(|(part, ..)| &**part);
        let first = parts.min_by(|one, other| compare(one, one.len() - 1, other, other.len() - 1));
        let Some(first) = first else { return Ok(()) };
        let mut ends = SmallVec::<[usize; 8]>::new();
        for (part, from, _) in &heads {
            let is_within = |at| compare(part, at, first, first.len() - 1).is_le();
            ends.push(gallop(*from, part.len(), is_within));
        }
        let ranges = heads.iter().zip(&ends).map(|((part, from, _), end)| (&**part, *from..*end));
        for entry in Merge::new(ranges) {
            visit(entry)?;
        }
        for (number, end) in ends.into_iter().enumerate().rev() {
            let (part, from, later) = &mut heads[number];
            if end < part.len() {
                *from = end;
            } else if let Some(next) = later.next() {
                (*part, *from) = (next?, 0);
            } else {
                drop(heads.swap_remove(number));
            }
        }
    }
}
