//! Freshet's runs, commit log and checkpoints.
//!
//! A commit is durable once its [`Record`] is in the [`Log`]. A [`Checkpoint`] saves every index
//! and document at one commit, so that a restart replays only the records after it.

mod checkpoint;
mod encoding;
mod failure;
mod files;
mod folder;
mod log;
mod run;
mod store;

pub use checkpoint::Checkpoint;
pub use files::{Disk, File, FileSystem};
pub use folder::FORMAT_VERSION;
pub use log::{Log, Record};
pub use run::{Entry, KeyHash, Merge, Probe, Run, RunBuilder, Weight};
pub use store::{Options, Recovered, Store};
