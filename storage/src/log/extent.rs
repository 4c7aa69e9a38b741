//! The file `wal.end`, which says how far the log is known to be durable.
//!
//! The log cannot tell by itself whether its end was lost or never written. So after each sync, and
//! before the commit is acknowledged, its extent is written to this file. The file is not synced,
//! which would double the cost of a commit. It is exact after the process is killed, and after a
//! power cut it may be behind the log, but it is never ahead of a log that is undamaged.

use std::path::PathBuf;

use freshet_types::Result;

use super::files::LogFiles;
use crate::encoding::take_u64;
use crate::failure::Doing;
use crate::files::{File, if_found};

#[derive(Clone, Copy)]
pub struct Extent {
    /// The sequence number of the first record that is not known to be durable.
    pub sequence: u64,
    /// The last commit that is.
    pub commit: u64,
}

impl Extent {
    /// `None` if the file is missing or damaged, since the log can be read without it.
    pub fn read(log: &LogFiles) -> Result<Option<Self>> {
        let path = path(log);
        let bytes = if_found(log.files.read(&path)).doing("read", &path)?;
        Ok(bytes.and_then(|bytes| Self::from_bytes(&bytes)))
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let input = &mut &*bytes;
        let extent = Self { sequence: take_u64(input)?, commit: take_u64(input)? };
        bytes.starts_with(&extent.to_bytes()).then_some(extent)
    }

    /// Two numbers and their CRC-32. They lie within one sector, which a disk writes whole.
    fn to_bytes(self) -> [u8; 20] {
        let mut bytes = [0; 20];
        bytes[..8].copy_from_slice(&self.sequence.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.commit.to_le_bytes());
        let checksum = crc32fast::hash(&bytes[..16]);
        bytes[16..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }
}

pub struct ExtentFile {
    path: PathBuf,
    file: Box<dyn File>,
}

impl ExtentFile {
    /// Opens the file, and makes this extent durable in it.
    pub fn open(log: &LogFiles, extent: Extent) -> Result<Self> {
        let path = path(log);
        let file = log.files.open(&path).doing("open", &path)?;
        file.write_at(&extent.to_bytes(), 0).and_then(|()| file.sync()).doing("write", &path)?;
        let folder = path.parent().expect("it is in the data folder");
        log.files.sync_folder(folder).doing("sync", folder)?;
        Ok(Self { path, file })
    }

    /// A failure is only logged, because the commits are durable all the same.
    pub fn write(&self, extent: Extent) {
        if let Err(error) = self.file.write_at(&extent.to_bytes(), 0).doing("write", &self.path) {
            tracing::warn!("{}", error.message());
        }
    }
}

/// The file is outside the log's folder, so that it outlasts the loss of all that.
fn path(log: &LogFiles) -> PathBuf {
    log.folder.with_extension("end")
}
