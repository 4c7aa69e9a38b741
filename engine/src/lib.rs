//! Indexes, snapshots and the operators that keep derived indexes current.
//!
//! Start with [`plan`], which says what is derived, and [`Snapshot::step`], which derives it.

mod answers;
pub mod cluster;
mod delta;
mod flow;
mod index;
mod operators;
mod panics;
pub mod plan;
mod runtime;
mod snapshot;

pub use answers::{Questions, stored_answer, without_failures, write_answer};
pub use delta::{CHUNK_ROWS, Delta};
pub use freshet_storage::{Entry, Keep, Run, RunBuilder, Weight};
pub use index::{Changes, Cursor, Found, Index, IndexId, entries_touched, past_prefix};
pub use operators::{MAX_RECURSION_DEPTH, search_hnsw};
pub use panics::catch_panic;
pub use plan::Program;
pub use runtime::{Interrupt, Progress, Watcher, Workers, on_each_worker};
pub use snapshot::{
    Cost, Footprint, Lineage, Merged, Move, Moved, PendingMerge, REFRESH_HINT, Reads, Saved, Scope,
    Snapshot, UNREADABLE_PLAN, whole_change,
};
