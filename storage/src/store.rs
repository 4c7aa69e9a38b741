//! A data folder as a whole: recovery, and the order in which a checkpoint replaces the log.

use std::path::Path;
use std::sync::Arc;

use freshet_types::Result;
use parking_lot::Mutex;

use crate::checkpoint::{Checkpoint, Checkpoints};
use crate::failure::Fuse;
use crate::files::{Disk, FileSystem};
use crate::folder::{self, Folder};
use crate::log::{self, Log, LogFiles, Record};
use crate::segments::Segments;

#[derive(Clone)]
pub struct Options {
    pub files: Arc<dyn FileSystem>,
    /// A log file that has reached this size takes no further group of records.
    pub log_file_bytes: u64,
    /// How much dead space sled may hold, beyond a multiple of its contents, before it is rebuilt.
    pub sled_slack_bytes: u64,
    /// How much memory large runs may take, before the largest are left to their segments.
    pub resident_bytes: usize,
    /// How much memory the blocks that are read from segments may take.
    pub cache_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            files: Arc::new(Disk),
            log_file_bytes: 16 << 20,
            sled_slack_bytes: 32 << 20,
            resident_bytes: 256 << 20,
            cache_bytes: 1 << 30,
        }
    }
}

/// Everything that was durable when the folder was last in use.
#[derive(Clone, Debug)]
pub struct Recovered {
    /// Empty, at commit 0, in a new folder.
    pub checkpoint: Checkpoint,
    /// The records of later commits, in order.
    pub tail: Vec<Record>,
}

impl Recovered {
    /// The last one, or 0 if there has been none.
    pub fn commit(&self) -> u64 {
        self.tail.last().map_or(self.checkpoint.commit, |record| record.commit)
    }
}

/// Saves checkpoints. The folder stays locked until both this and its [`Log`] are dropped.
pub struct Store {
    checkpoints: Mutex<Checkpoints>,
    segments: Arc<Segments>,
    shared: Arc<Shared>,
}

/// What the thread that appends to the log and the thread that checkpoints both use.
pub(crate) struct Shared {
    pub log_files: LogFiles,
    pub fuse: Fuse,
    folder: Folder,
}

impl Store {
    pub fn open(path: impl AsRef<Path>) -> Result<(Self, Log, Recovered)> {
        Self::open_with(path, Options::default())
    }

    pub fn open_with(path: impl AsRef<Path>, options: Options) -> Result<(Self, Log, Recovered)> {
        let path = path.as_ref();
        let folder = Folder::open(path)?;
        crate::pieces::require_node(path, 0)?;
        let log_files = LogFiles::new(path.join(folder::LOG), &options);
        let (checkpoints, checkpoint, replay) = folder.lending_reserve(|| {
            let (checkpoints, checkpoint) = Checkpoints::open(path, &options)?;
            let replay = log::recover(&log_files, checkpoints.log_start(), checkpoint.commit)?;
            // Only now is it certain that what the checkpoint does not name is of no use.
            checkpoints.remove_leftovers()?;
            log_files.release(checkpoints.log_start(), checkpoint.commit)?;
            Ok((checkpoints, checkpoint, replay))
        })?;
        let shared = Arc::new(Shared { log_files, fuse: Fuse::default(), folder });
        let log = Log::new(Arc::clone(&shared), replay.end, replay.extent_file);
        let segments = checkpoints.segments().clone();
        let store = Self { checkpoints: Mutex::new(checkpoints), segments, shared };
        Ok((store, log, Recovered { checkpoint, tail: replay.records }))
    }

    pub fn segments(&self) -> &Arc<Segments> {
        &self.segments
    }

    /// Atomically gives up the part of the log that follows damage to it. `amend` may first add
    /// documents to what is kept.
    pub fn salvage(path: &Path, amend: impl FnOnce(&mut Recovered) -> Result<()>) -> Result<()> {
        let (locked, options) = (Folder::open(path)?, Options::default());
        let log_files = LogFiles::new(path.join(folder::LOG), &options);
        let (mut checkpoints, checkpoint) = Checkpoints::open(path, &options)?;
        let tail = log::read(&log_files, checkpoints.log_start(), checkpoint.commit)?.records;
        let mut kept = Recovered { checkpoint, tail };
        amend(&mut kept)?;
        locked.raise_format()?;
        let log_start = log::start_anew(&log_files, checkpoints.log_start(), &kept.tail)?;
        checkpoints.save(&kept.checkpoint, log_start)
    }

    /// Saves the runs and documents that are not saved yet, then frees the segments and log files
    /// that are no longer needed. The log may be appended to meanwhile.
    ///
    /// This blocks on the disk and on sled's process-wide lock: call it from a thread kept for
    /// the purpose. The checkpoint must hold the effect of every record up to its commit. One
    /// older than the last that was saved is ignored.
    ///
    /// A failure leaves the log and the last checkpoint whole, so it can be tried again. The next
    /// attempt trusts no file whose sync failed: it writes new segments, and builds sled anew.
    pub fn checkpoint(&self, checkpoint: &Checkpoint) -> Result<()> {
        let mut checkpoints = self.checkpoints.lock();
        if checkpoint.commit < checkpoints.commit() {
            return Ok(());
        }
        self.shared.folder.raise_format()?;
        let log_files = &self.shared.log_files;
        self.shared.fuse.check()?;
        let log_start = log_files.start_after(checkpoint.commit);
        checkpoints.save(checkpoint, log_start)?;
        log_files.release(log_start, checkpoint.commit)
    }
}
