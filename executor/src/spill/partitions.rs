//! Rows on tapes by the hash of a key, so that each tape can be joined or grouped by itself.

use std::sync::Arc;

use freshet_types::{Batch, Result, Rows, Type, row};

use super::{Scratch, Tape, decoded};
use crate::stream::Stream;

const PARTITIONS: u64 = 32;

/// The rows of one partition get other hashes at the next `depth`, and so are divided further.
pub fn hashes(keys: &Rows, depth: u64) -> impl Iterator<Item = u64> {
    keys.iter().map(move |key| xxhash_rust::xxh3::xxh3_64_with_seed(key, depth))
}

pub struct Partitions(Vec<Tape>);

impl Partitions {
    pub fn new(scratch: &Arc<Scratch>) -> Self {
        Self((0..PARTITIONS).map(|_| Tape::new(scratch)).collect())
    }

    pub fn push(&mut self, batch: &Batch, hashes: impl Iterator<Item = u64>) -> Result<()> {
        for (row, hash) in row::encode(&batch.columns, batch.rows).iter().zip(hashes) {
            self.0[(hash % PARTITIONS) as usize].push(&[], row)?;
        }
        Ok(())
    }

    /// The rows of each partition, whose columns have these types.
    pub fn finish(self, types: &[Type]) -> Result<Vec<Stream>> {
        let read = |tape: Tape| {
            let mut tape = tape.rewind()?;
            Ok(decoded(types, move |rows| {
                let has_row = tape.advance()?;
                if has_row {
                    rows.push(tape.row());
                }
                Ok(has_row)
            }))
        };
        self.0.into_iter().map(read).collect()
    }
}
