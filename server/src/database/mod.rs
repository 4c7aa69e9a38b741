//! The database: what all sessions share.

use std::path::PathBuf;

use freshet_types::Result;

use crate::Session;

#[derive(Clone, Debug)]
pub struct Config {
    /// The folder that holds the database. It is created if it is missing.
    pub data: PathBuf,
    /// Threads for large commits and backfills.
    pub workers: usize,
}

/// A handle on an open database. Clones share it.
#[derive(Clone)]
pub struct Database {}

impl Database {
    /// Loads the last checkpoint and replays the log after it.
    pub fn open(_config: Config) -> Result<Self> {
        todo!()
    }

    pub fn session(&self, _user: &str) -> Session {
        todo!()
    }

    /// Refuses further commits, writes a checkpoint and releases the folder.
    pub fn shutdown(&self) -> Result<()> {
        todo!()
    }
}
