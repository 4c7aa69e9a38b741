//! The runs of a checkpoint. One in a segment file is read and checked when it is first wanted.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use freshet_types::Result;
use parking_lot::Mutex;

use super::manifest::SavedRun;
use super::segment;
use crate::failure::{Doing, damaged};
use crate::run::{Run, next_serial};

/// Gives the bytes of a file.
pub type Reader = Box<dyn Fn() -> io::Result<Vec<u8>> + Send + Sync>;

#[derive(Clone)]
pub struct StoredRun(Form);

#[derive(Clone)]
enum Form {
    Run(Arc<Run>),
    Segment(Arc<Segment>),
}

struct Segment {
    serial: u64,
    saved: SavedRun,
    path: PathBuf,
    reader: Reader,
    /// A failure is kept too, so that no statement reads a large file only to fail again.
    run: Mutex<Option<Result<Arc<Run>>>>,
}

impl Segment {
    fn read(&self) -> Result<Result<Arc<Run>>> {
        let run = match (self.reader)() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                Err(damaged(&self.path, "it is missing"))
            }
            bytes => segment::parse(bytes.doing("read", &self.path)?, &self.path, &self.saved),
        };
        let hint = "Stop the server and run freshet repair, or restore a backup.";
        Ok(run
            .map(|run| Arc::new(run.with_serial(self.serial)))
            .map_err(|error| error.with_hint(hint)))
    }
}

impl StoredRun {
    pub(super) fn segment(saved: SavedRun, path: PathBuf, reader: Reader) -> Self {
        let (serial, run) = (next_serial(), Mutex::default());
        Self(Form::Segment(Arc::new(Segment { serial, saved, path, reader, run })))
    }

    /// That of the run, read or not.
    pub fn serial(&self) -> u64 {
        match &self.0 {
            Form::Run(run) => run.serial(),
            Form::Segment(segment) => segment.serial,
        }
    }

    pub fn size_bytes(&self) -> usize {
        match &self.0 {
            Form::Run(run) => run.bytes().len(),
            Form::Segment(segment) => segment.saved.bytes,
        }
    }

    pub fn net_entries(&self) -> i64 {
        match &self.0 {
            Form::Run(run) => run.net_entries(),
            Form::Segment(segment) => segment.saved.net_entries,
        }
    }

    pub fn is_segment(&self) -> bool {
        matches!(self.0, Form::Segment(_))
    }

    pub fn load(&self) -> Result<Arc<Run>> {
        self.read(true)
    }

    /// As [`StoredRun::load`], but what it has to read is not kept in memory.
    pub fn peek(&self) -> Result<Arc<Run>> {
        self.read(false)
    }

    fn read(&self, keeps: bool) -> Result<Arc<Run>> {
        let segment = match &self.0 {
            Form::Run(run) => return Ok(run.clone()),
            Form::Segment(segment) => segment,
        };
        let mut kept = segment.run.lock();
        let run = kept.clone().map_or_else(|| segment.read(), Ok)?;
        if keeps || run.is_err() {
            *kept = Some(run.clone());
        }
        run
    }
}

impl From<Arc<Run>> for StoredRun {
    fn from(run: Arc<Run>) -> Self {
        Self(Form::Run(run))
    }
}

impl fmt::Debug for StoredRun {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "run {}", self.serial())
    }
}
