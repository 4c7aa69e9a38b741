//! The merge of a sort that has spilled: tapes that are each in order, read side by side.
//!
//! It takes one pass, and holds one chunk of each tape. That is at most a 64th of what was spilled.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use freshet_types::{Result, Type};

use crate::spill::{self, Scratch, Tape, TapeReader};
use crate::stream::Stream;

pub struct Merge {
    scratch: Arc<Scratch>,
    tapes: Vec<TapeReader>,
}

impl Merge {
    pub fn new() -> Result<Self> {
        Ok(Self { scratch: Scratch::new()?, tapes: Vec::new() })
    }

    /// Adds keys in ascending order, each with its row.
    pub fn add<'a>(&mut self, entries: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        let mut tape = Tape::new(&self.scratch);
        for (key, row) in entries {
            tape.push(key, row)?;
        }
        self.tapes.push(tape.rewind()?);
        Ok(())
    }

    pub fn finish(self, types: &[Type]) -> Result<Stream> {
        let mut heads = BinaryHeap::new();
        for mut tape in self.tapes {
            if tape.advance()? {
                heads.push(Head(tape));
            }
        }
        Ok(spill::decoded(types, move |rows| {
            let Some(mut least) = heads.peek_mut() else { return Ok(false) };
            rows.push(least.0.row());
            if !least.0.advance()? {
                PeekMut::pop(least);
            }
            Ok(true)
        }))
    }
}

/// The greatest has the least key.
struct Head(TapeReader);

impl Ord for Head {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.key().cmp(self.0.key())
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}
