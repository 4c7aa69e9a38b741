//! Segments: the files that hold large runs, in blocks behind one [`Cache`].
//!
//! Checkpoints and merges write them, and a checkpoint names those that are there already. A file is
//! synced before any run stands on it, since a failed sync may drop the only copy of its pages. It is
//! removed when no run and no checkpoint needs it, or else by the next start.

mod cache;
mod layout;
mod segment;
mod writer;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

pub(crate) use cache::Cached;
pub use cache::{Cache, Keep};
use freshet_types::Result;
pub(crate) use layout::{SECTION_ENTRIES, Summary};
use parking_lot::Mutex;
pub(crate) use segment::{Block, Section, Segment};
use writer::Writer;

use crate::Options;
use crate::failure::Doing;
use crate::files::{File, FileSystem, if_found, list_numbers, numbered_name};
use crate::run::{Run, for_each_of_sum, next_serial};

const EXTENSION: &str = "run";

/// A folder of segments.
pub struct Segments {
    files: Arc<dyn FileSystem>,
    folder: PathBuf,
    cache: Cache,
    resident_bytes: usize,
    next_number: AtomicU64,
    /// The segment that holds each run, by the run's serial.
    held: Mutex<HashMap<u64, Weak<Segment>>>,
    /// Keeps two threads from writing the same run.
    filing: Mutex<()>,
    /// This process has the folder's lock, and so may remove files.
    is_owner: AtomicBool,
}

/// Removes its file when it is dropped.
pub(crate) struct SegmentFile {
    segments: Arc<Segments>,
    pub number: u64,
    pub path: PathBuf,
    reader: OnceLock<Box<dyn File>>,
}

impl SegmentFile {
    /// An open file outlasts its removal.
    pub fn reader(&self) -> io::Result<&dyn File> {
        if let Some(reader) = self.reader.get() {
            return Ok(&**reader);
        }
        let reader = self.segments.files.open_to_read(&self.path)?;
        Ok(&**self.reader.get_or_init(|| reader))
    }
}

impl Drop for SegmentFile {
    fn drop(&mut self) {
        self.segments.cache.note_lost_segment();
        if self.segments.is_owner.load(Relaxed) {
            // The next start removes what is left.
            let _ = self.segments.files.remove(&self.path);
        }
    }
}

impl Segments {
    pub(crate) fn new(folder: PathBuf, options: &Options) -> Arc<Self> {
        let (next_number, held, filing, is_owner) = Default::default();
        Arc::new(Self {
            files: options.files.clone(),
            folder,
            cache: Cache::new(options.cache_bytes),
            resident_bytes: options.resident_bytes,
            next_number,
            held,
            filing,
            is_owner,
        })
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// See [`Options::resident_bytes`].
    pub fn resident_bytes(&self) -> usize {
        self.resident_bytes
    }

    /// The same run, with the same serial, in a segment. That is written unless there is one.
    pub fn file(self: &Arc<Self>, run: &Run) -> Result<Run> {
        let _filing = self.filing.lock();
        let held = self.held.lock().get(&run.serial()).and_then(Weak::upgrade);
        match held {
            Some(segment) => Ok(Run::filed(run.serial(), run.schema_version(), segment)),
            None => self.write(run.serial(), &[run]),
        }
    }

    /// As [`Run::merge`], into a segment. It holds one block of each run at a time.
    pub fn merge(self: &Arc<Self>, runs: &[&Run]) -> Result<Run> {
        self.write(next_serial(), runs)
    }

    fn write(self: &Arc<Self>, serial: u64, runs: &[&Run]) -> Result<Run> {
        let file = self.segment_file(self.take_number());
        // A crash may have brought back a file of this number.
        let created = self.files.open(&file.path).and_then(|it| it.truncate(0).map(|()| it));
        let mut writer = Writer::new(created.doing("create", &file.path)?);
        for_each_of_sum(runs, |entry| writer.push(entry).doing("write", &file.path))?;
        let summary = writer.finish().doing("write", &file.path)?;
        let schema_version = runs.iter().map(|run| run.schema_version()).max().unwrap_or(0);
        Ok(self.register(serial, schema_version, Segment::new(file, summary)))
    }

    /// The run of a segment that a checkpoint names. It reads nothing.
    pub(crate) fn open(
        self: &Arc<Self>,
        number: u64,
        schema_version: u32,
        summary: Summary,
    ) -> Run {
        self.register(
            next_serial(),
            schema_version,
            Segment::new(self.segment_file(number), summary),
        )
    }

    fn register(&self, serial: u64, schema_version: u32, segment: Segment) -> Run {
        let segment = Arc::new(segment);
        self.held.lock().insert(serial, Arc::downgrade(&segment));
        Run::filed(serial, schema_version, segment)
    }

    fn segment_file(self: &Arc<Self>, number: u64) -> SegmentFile {
        SegmentFile {
            segments: self.clone(),
            number,
            path: self.path(number),
            reader: OnceLock::new(),
        }
    }

    pub(crate) fn path(&self, number: u64) -> PathBuf {
        self.folder.join(numbered_name(number, EXTENSION))
    }

    /// Small runs are numbered too, though they have no file.
    pub(crate) fn take_number(&self) -> u64 {
        self.next_number.fetch_add(1, Relaxed)
    }

    pub(crate) fn next_number(&self) -> u64 {
        self.next_number.load(Relaxed)
    }

    /// From now on, a file goes with its last run.
    pub(crate) fn take_over(&self, next_number: u64) {
        self.next_number.store(next_number, Relaxed);
        self.is_owner.store(true, Relaxed);
    }

    /// From now on, all files stay.
    pub(crate) fn let_go(&self) {
        self.is_owner.store(false, Relaxed);
    }

    pub(crate) fn sync_folder(&self) -> Result<()> {
        self.files.sync_folder(&self.folder).doing("sync", &self.folder)
    }

    /// Removes the file of a run that a checkpoint no longer names, and that old snapshots may still read.
    pub(crate) fn retire(&self, serial: u64, segment: &Segment) -> Result<()> {
        self.held.lock().retain(|other, held| *other != serial && held.strong_count() > 0);
        let path = &segment.file.path;
        if_found(segment.file.reader().and_then(|_| self.files.remove(path)))
            .doing("remove", path)?;
        Ok(())
    }

    /// Removes what a crash has left.
    pub(crate) fn remove_all_but(&self, named: &HashSet<u64>) -> Result<()> {
        let found = list_numbers(&*self.files, &self.folder, EXTENSION);
        for number in found.doing("list", &self.folder)? {
            if !named.contains(&number) {
                self.files.remove(&self.path(number)).doing("remove", &self.path(number))?;
            }
        }
        Ok(())
    }
}
