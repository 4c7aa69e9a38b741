//! Keeps runs and their blocks within their shares of memory.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use freshet_engine::{catch_panic, on_each_worker};
use freshet_types::Result;

use super::Shared;
use crate::memory;

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
/// Once so much has been freed, it is given back to the system.
const TRIM_BYTES: usize = 16 << 20;

impl Shared {
    /// Leaves the largest runs to their segments, until the others fit.
    pub(super) fn file_runs(&self) -> Result<()> {
        let due = self.latest().snapshot.runs_to_file(self.segments.resident_bytes());
        let bytes: usize = due.iter().map(|run| run.size_bytes()).sum();
        for run in due {
            // Only this list holds a run that has been merged or dropped meanwhile.
            if Arc::strong_count(&run) > 1 {
                let filed = Arc::new(catch_panic(|| self.segments.file(&run))?);
                self.rearrange(|snapshot| snapshot.apply_filing(&filed));
            }
        }
        trim_after(bytes);
        Ok(())
    }

    pub(super) fn keep_cache_until_stopped(&self) {
        let (cache, mut swept) = (self.segments.cache(), Instant::now());
        cache.set_keeper(thread::current());
        while !self.signals.is_stopping() {
            if cache.take_pinned() {
                self.rearrange(|snapshot| snapshot.unpin_blocks());
            }
            if swept.elapsed() >= SWEEP_INTERVAL {
                trim_after(cache.sweep());
                swept = Instant::now();
            }
            thread::park_timeout(SWEEP_INTERVAL);
        }
    }
}

/// The allocator keeps freed pages for the thread that took them.
pub(super) fn trim_after(freed_bytes: usize) {
    if freed_bytes >= TRIM_BYTES {
        on_each_worker(memory::trim);
        memory::trim();
    }
}
