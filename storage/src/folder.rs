//! The data folder: its lock, its format version and its reserve of free space.

use std::fs::{self, TryLockError};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState};

use crate::failure::{Doing, damaged};
use crate::files::{self, Disk, FileSystem, if_found};
use crate::private::make_private;

/// The version of everything stored in a data folder.
pub const FORMAT_VERSION: u32 = 2;
/// The formats that open. They differ in their segments, and in their documents, which the server migrates.
pub const READABLE_FORMATS: RangeInclusive<u32> = 1..=FORMAT_VERSION;

pub const ANCHOR: &str = "anchor";
pub const LOG: &str = "wal";
pub const SEGMENTS: &str = "segments";
pub const SLED: &str = "sled";
const FORMAT: &str = "format";
const RESERVE: &str = "reserve";

const RESERVE_BYTES: usize = 4 << 20;
/// A killed server holds its lock until the system has taken back its memory.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// A data folder that no other process uses while this value lives.
pub struct Folder {
    path: PathBuf,
    _lock: fs::File,
}

impl Folder {
    /// Locks the folder, creating it if need be. One in a newer format is left untouched.
    pub fn open(path: &Path) -> Result<Self> {
        fs::create_dir_all(path).doing("create data folder", path)?;
        let folder = Self { path: path.to_owned(), _lock: lock(path)? };
        if !has_format(path)? {
            folder.claim()?;
        }
        make_private(path)?;
        for name in [LOG, SEGMENTS] {
            fs::create_dir_all(path.join(name)).doing("create", &path.join(name))?;
        }
        Disk.sync_folder(path).doing("sync", path)?;
        Ok(folder)
    }

    /// Marks a new folder as ours, unless that would put somebody's files at risk.
    fn claim(&self) -> Result<()> {
        let names = [ANCHOR, LOG, SEGMENTS, SLED, RESERVE];
        if let Some(name) = names.iter().find(|name| self.path.join(name).exists()) {
            let message = format!(
                "\"{}\" is not a Freshet data folder: it has \"{name}\" but no \"{FORMAT}\" file",
                self.path.display()
            );
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message));
        }
        make_private(&self.path)?;
        self.raise_format()?;
        let parent = self.path.join("..");
        Disk.sync_folder(&parent).doing("sync", &parent)
    }

    /// Keeps older releases out. It must come before the first write that they could not read.
    pub fn raise_format(&self) -> Result<()> {
        if read_format(&self.path)? == Some(FORMAT_VERSION) {
            return Ok(());
        }
        let version = format!("{FORMAT_VERSION}\n");
        files::replace(&Disk, &self.path, FORMAT, version.as_bytes()).doing("write to", &self.path)
    }

    /// Frees the reserve while `recover` runs, as sled cannot open on a full disk.
    pub fn lending_reserve<T>(&self, recover: impl FnOnce() -> Result<T>) -> Result<T> {
        let path = self.path.join(RESERVE);
        if_found(fs::remove_file(&path)).doing("remove", &path)?;
        let recovered = recover();
        if let Err(error) = fs::write(&path, vec![0; RESERVE_BYTES]).doing("write", &path) {
            tracing::warn!("{}", error.message());
        }
        recovered
    }
}

/// The version is in a file of its own, because merely opening sled changes sled's files.
pub fn has_format(folder: &Path) -> Result<bool> {
    Ok(read_format(folder)?.is_some())
}

fn read_format(folder: &Path) -> Result<Option<u32>> {
    let path = folder.join(FORMAT);
    let Some(text) = if_found(fs::read_to_string(&path)).doing("read", &path)? else {
        return Ok(None);
    };
    match text.trim().parse::<u32>() {
        Ok(version) if READABLE_FORMATS.contains(&version) => Ok(Some(version)),
        Ok(version) => Err(Error::new(
            SqlState::FEATURE_NOT_SUPPORTED,
            format!(
                "data folder \"{}\" has storage format {version}, but this release of \
                     Freshet reads formats up to {FORMAT_VERSION}",
                folder.display()
            ),
        )),
        Err(_) => Err(damaged(&path, "it does not hold a version number")),
    }
}

fn lock(path: &Path) -> Result<fs::File> {
    let folder = fs::File::open(path).doing("open data folder", path)?;
    let start = Instant::now();
    loop {
        match folder.try_lock() {
            Ok(()) => return Ok(folder),
            Err(TryLockError::Error(error)) => return Err(error).doing("lock data folder", path),
            Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => {
                thread::sleep(Duration::from_millis(20));
            }
            Err(TryLockError::WouldBlock) => {
                let message =
                    format!("data folder \"{}\" is locked by another Freshet", path.display());
                return Err(Error::new(SqlState::OBJECT_IN_USE, message));
            }
        }
    }
}
