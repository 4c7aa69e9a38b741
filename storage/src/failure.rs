//! Errors that name their file, and the fuse that stops all writing after one in the log.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::OnceLock;

use freshet_types::{Error, Result, SqlState};

/// After a failed write or sync of the log nothing is known of what reached the disk, and a second
/// sync may report success for pages that were dropped. Only recovery can tell, so none is retried.
/// A full disk is the exception: what met it is cut off or written anew, and never synced again.
#[derive(Default)]
pub struct Fuse(OnceLock<Error>);

impl Fuse {
    pub fn check(&self) -> Result<()> {
        if let Some(cause) = self.0.get() {
            return Err(Error::new(cause.code(), "writing has stopped after a storage error")
                .with_detail(cause.message().to_owned())
                .with_hint("Remove the cause, then restart the server."));
        }
        Ok(())
    }

    pub fn guard<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        write().inspect_err(|error| {
            if error.code() != SqlState::DISK_FULL {
                self.blow(error);
            }
        })
    }

    pub fn blow(&self, cause: &Error) {
        self.0.get_or_init(|| cause.clone());
    }
}

pub trait Doing<T> {
    /// Turns an I/O error into "could not `verb` `path`: cause".
    fn doing(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let code = match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => SqlState::DISK_FULL,
                _ => SqlState::IO_ERROR,
            };
            Error::new(code, format!("could not {verb} \"{}\": {error}", path.display()))
        })
    }
}

pub fn damaged(path: &Path, how: impl Display) -> Error {
    Error::new(SqlState::DATA_CORRUPTED, format!("\"{}\" is damaged: {how}", path.display()))
}
