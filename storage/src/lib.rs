//! Freshet's runs, commit log and checkpoints.
//!
//! A commit is durable once its [`Record`] is in the [`Log`]. A [`Checkpoint`] saves every index
//! and document at one commit, so that a restart replays only the records after it.
//! Large runs are in [`Segments`], and are read a block at a time.
//! A [`remote`] copy keeps log and checkpoint elsewhere, and [`Pieces`] are the runs that a cluster's node holds.

mod checkpoint;
mod encoding;
mod failure;
mod files;
mod folder;
mod identity;
mod inspect;
mod log;
mod pieces;
mod plain;
mod private;
pub mod remote;
mod run;
mod segments;
#[doc(hidden)]
pub mod simulation;
mod store;

pub use checkpoint::{Checkpoint, SMALL_RUN_BYTES};
pub use files::{Disk, File, FileSystem};
pub use folder::FORMAT_VERSION;
pub use identity::Identity;
pub use inspect::{check_ledger, inspect_folder, mend_ledger, read_folder};
pub use log::{Log, Record, is_log_damage};
pub use pieces::Pieces;
pub use run::{Entry, KeyHash, Merge, Probe, Run, RunBuilder, Weight};
pub use segments::{Cache, Keep, Segments};
pub use store::{Options, Recovered, Store};
