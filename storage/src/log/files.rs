//! The log's files: which are needed for recovery, and which are spare.
//!
//! A file in use is named by the sequence number of its first record.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use freshet_types::Result;
use parking_lot::Mutex;

use super::End;
use crate::failure::Doing;
use crate::files::{FileSystem, if_found, list_numbers, numbered_name};
use crate::store::Options;

pub(super) const IN_USE: &str = "log";
pub(super) const SPARE: &str = "spare";
const MAX_SPARES: usize = 4;

pub struct LogFiles {
    pub(super) files: Arc<dyn FileSystem>,
    pub(super) folder: PathBuf,
    pub(super) file_bytes: u64,
    /// Never held across I/O, so that a checkpoint cannot delay a commit.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The number of the last file.
    current: u64,
    /// The records that no checkpoint covers, oldest first.
    records: VecDeque<Logged>,
    record_bytes: u64,
    spares: Vec<u64>,
}

struct Logged {
    commit: u64,
    file: u64,
    bytes: u64,
}

impl LogFiles {
    pub fn new(folder: PathBuf, options: &Options) -> Self {
        let files = Arc::clone(&options.files);
        Self { files, folder, file_bytes: options.log_file_bytes.max(1), state: Mutex::default() }
    }

    pub(super) fn path(&self, number: u64, extension: &str) -> PathBuf {
        self.folder.join(numbered_name(number, extension))
    }

    pub(super) fn list(&self, extension: &str) -> Result<Vec<u64>> {
        let numbers = if_found(list_numbers(&*self.files, &self.folder, extension));
        Ok(numbers.doing("list", &self.folder)?.unwrap_or_default())
    }

    pub(super) fn note_spares(&self, spares: Vec<u64>) {
        self.state.lock().spares = spares;
    }

    pub(super) fn note_file(&self, number: u64) {
        self.state.lock().current = number;
    }

    pub(super) fn note_record(&self, commit: u64, bytes: u64) {
        let mut state = self.state.lock();
        let file = state.current;
        state.records.push_back(Logged { commit, file, bytes });
        state.record_bytes += bytes;
    }

    pub(super) fn forget_records(&self, count: u64) {
        let mut state = self.state.lock();
        for _ in 0..count {
            state.record_bytes -= state.records.pop_back().map_or(0, |record| record.bytes);
        }
    }

    pub(super) fn bytes_since_checkpoint(&self) -> u64 {
        self.state.lock().record_bytes
    }

    /// Begins the file whose first record will have this sequence number.
    pub(super) fn start_file(&self, sequence: u64) -> Result<End> {
        let path = self.path(sequence, IN_USE);
        let spare = self.state.lock().spares.pop();
        if let Some(spare) = spare {
            self.files.rename(&self.path(spare, SPARE), &path).doing("create", &path)?;
        }
        let file = self.files.open(&path).doing("create", &path)?;
        self.files.sync_folder(&self.folder).doing("sync", &self.folder)?;
        self.note_file(sequence);
        End::new(path, file, 0, sequence)
    }

    /// The first file that recovery from a checkpoint at `commit` needs.
    pub fn start_after(&self, commit: u64) -> u64 {
        let state = self.state.lock();
        let covered = state.records.partition_point(|record| record.commit <= commit);
        state.records.get(covered).map_or(state.current, |record| record.file)
    }

    /// Frees the files before `start`, once a checkpoint at `commit` is durable.
    pub fn release(&self, start: u64, commit: u64) -> Result<()> {
        let mut state = self.state.lock();
        while let Some(record) = state.records.pop_front_if(|record| record.commit <= commit) {
            state.record_bytes -= record.bytes;
        }
        drop(state);
        for number in self.list(IN_USE)?.into_iter().take_while(|number| *number < start) {
            let path = self.path(number, IN_USE);
            let size = self.files.open(&path).and_then(|file| file.size()).doing("open", &path)?;
            let is_wanted = self.state.lock().spares.len() < MAX_SPARES;
            if is_wanted && size <= 2 * self.file_bytes + super::ZEROS.len() as u64 {
                self.files.rename(&path, &self.path(number, SPARE)).doing("rename", &path)?;
                self.state.lock().spares.push(number);
            } else {
                self.files.remove(&path).doing("remove", &path)?;
            }
        }
        Ok(())
    }
}
