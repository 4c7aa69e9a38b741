//! The tests of `freshet-engine`, linked once.

mod allocations;
mod churn;
mod flows;
mod harness;
mod hnsw;
mod index;
mod key_parts;
mod nearest;
mod progress;
mod reduce;
mod rows;
mod snapshots;
mod top_k;
mod window;
