//! A folder with a file for each object. Swaps need its file system to have locks.
//! Only their owner may read the files, and a folder that is created here.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use freshet_storage::remote::Place;
use freshet_storage::{Disk, FileSystem};
use freshet_types::Result;

use crate::outage;

pub struct Folder(PathBuf);

impl Folder {
    pub fn new(path: &str) -> Self {
        Self(path.into())
    }

    /// `None` where a file is missing.
    fn attempt<T>(&self, outcome: io::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            other => self.require(other).map(Some),
        }
    }

    fn require<T>(&self, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| outage(&format!("cannot use \"{}\"", self.0.display()), cause))
    }
}

impl Place for Folder {
    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        self.attempt(fs::read(self.0.join(name)))
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let write = || {
            let mut draft = tempfile::Builder::new().prefix(".draft").tempfile_in(&self.0)?;
            draft.write_all(bytes).and_then(|()| draft.as_file().sync_data())?;
            draft.persist(self.0.join(name))?;
            Disk.sync_folder(&self.0)
        };
        self.require(write())
    }

    fn swap(&mut self, name: &str, old: Option<&[u8]>, new: &[u8]) -> Result<bool> {
        let lock = || {
            if !self.0.exists() {
                fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
                Disk.sync_folder(&self.0.join(".."))?;
            }
            let file = fs::File::create(self.0.join(".lock"))?;
            file.lock().map(|()| file)
        };
        let _lock = self.require(lock())?;
        if self.get(name)?.as_deref() != old {
            return Ok(false);
        }
        self.put(name, new).map(|()| true)
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.attempt(fs::remove_file(self.0.join(name))).map(drop)
    }

    fn list(&mut self) -> Result<Vec<String>> {
        self.require(Disk.list(&self.0))
    }
}
