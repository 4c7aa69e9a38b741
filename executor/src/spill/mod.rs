//! The memory that sorts, joins and aggregates share, and the files that take what does not fit.

mod partitions;
mod tape;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use datafusion_execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation,
};
use freshet_types::Batch;
pub use partitions::{Partitions, hashes};
pub use tape::{Scratch, Tape, TapeReader, decoded, spilled_bytes};

/// An operator may hold this much without asking, so that it gets on however full the pool is.
const FREE_BYTES: usize = 4 << 20;

struct Limit {
    pool: Arc<dyn MemoryPool>,
    folder: PathBuf,
}

static LIMIT: OnceLock<Limit> = OnceLock::new();

/// From now on, all queries together hold about so many bytes, and spill the rest into `folder`.
pub fn limit_memory(bytes: usize, folder: &Path) {
    LIMIT.get_or_init(|| Limit {
        pool: Arc::new(GreedyMemoryPool::new(bytes)),
        folder: folder.to_owned(),
    });
}

/// What one operator holds. Dropping it gives that back to the pool.
#[derive(Default)]
pub struct Held {
    bytes: usize,
    reservation: Option<MemoryReservation>,
}

impl Held {
    /// Counts more bytes. False if there is no room for them, so that the operator must spill.
    pub fn grow(&mut self, bytes: usize) -> bool {
        self.bytes += bytes;
        let Some(limit) = LIMIT.get().filter(|_| self.bytes > FREE_BYTES) else { return true };
        let register = || MemoryConsumer::new("operator").register(&limit.pool);
        self.reservation.get_or_insert_with(register).try_resize(self.bytes - FREE_BYTES).is_ok()
    }

    /// Keeps the memory counted for as long as `items` are read.
    pub fn during<I: Iterator>(self, items: I) -> impl Iterator<Item = I::Item> {
        items.inspect(move |_| {
            let _held = &self;
        })
    }
}

/// The bytes of a batch's own rows, though it may be a slice of a longer one.
pub fn size_of(batch: &Batch) -> usize {
    let size =
        |column: &arrow::array::ArrayRef| column.to_data().get_slice_memory_size().unwrap_or(0);
    batch.columns.iter().map(size).sum()
}
