//! Freshet's runs, commit log and checkpoints.

mod run;

pub use run::{Entry, KeyHash, Merge, Run, RunBuilder, Weight};
