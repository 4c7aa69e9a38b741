//! Reads the log back, telling a torn tail from damage.
//!
//! Reading stops where the next sequence number is not found whole. That is the tail of an
//! unacknowledged group, and is dropped, unless the missing record is known to have been durable:
//! because a later file follows, or a record of a later group does, or the [`Extent`] covers it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use freshet_types::{Error, Result};

use super::extent::{Extent, ExtentFile};
use super::files::{IN_USE, LogFiles, SPARE};
use super::record::{ALIGNMENT, Header};
use super::{End, Record};
use crate::failure::{Doing, damaged};

const ADVICE: &str = "Restore a backup or the remote copy into an empty folder. To go on without \
    the lost commits instead, run freshet repair --accept-data-loss.";
const READ_BYTES: usize = 64 << 10;
/// More records than one file can hold.
const SEQUENCE_GAP: u64 = 1 << 32;

pub struct Replay {
    pub records: Vec<Record>,
    pub end: End,
    pub extent_file: ExtentFile,
}

/// The records that can be read, and where the next belongs.
pub struct Readable {
    pub records: Vec<Record>,
    /// Why a record that was durable cannot be read. `records` ends before that one.
    pub damage: Option<Error>,
    path: PathBuf,
    offset: u64,
    extent: Extent,
    /// The bytes before `offset` that may never have been synced.
    last_group: Vec<u8>,
    /// How many records were begun after `offset`.
    torn_records: usize,
}

/// Whether an error says that commits are missing from the log.
pub fn is_log_damage(error: &Error) -> bool {
    error.hint() == Some(ADVICE)
}

/// As [`read`], and cuts off a torn tail. A damaged log is refused, and left as it is.
pub fn recover(log: &LogFiles, start: u64, checkpoint: u64) -> Result<Replay> {
    log.note_spares(log.list(SPARE)?);
    if start == 0 && checkpoint == 0 && log.list(IN_USE)?.is_empty() && Extent::read(log)?.is_none()
    {
        let end = log.start_file(0)?;
        let extent_file = ExtentFile::open(log, Extent { sequence: 0, commit: 0 })?;
        return Ok(Replay { records: Vec::new(), end, extent_file });
    }
    let Readable { records, damage, path, offset, extent, last_group, torn_records } =
        read(log, start, checkpoint)?;
    if let Some(damage) = damage {
        return Err(damage);
    }

    // What follows the tail must go, lest a piece of it line up with the records written next.
    // The last group is written again: after a failed sync, the system shows it but will not save it.
    let file = log.files.open(&path).doing("open", &path)?;
    file.truncate(offset)
        .and_then(|()| file.write_at(&last_group, offset - last_group.len() as u64))
        .and_then(|()| file.sync())
        .doing("write", &path)?;
    log.files.sync_folder(&log.folder).doing("sync", &log.folder)?;
    let extent_file = ExtentFile::open(log, extent)?;
    tracing::info!(
        commit = extent.commit,
        checkpoint,
        file = %path.display(),
        offset,
        dropped_records = torn_records,
        "recovering to the end of the log"
    );
    Ok(Replay { records, end: End::new(path, file, offset, extent.sequence)?, extent_file })
}

/// Copies the log's files to `wal.damaged`, and writes these records to a new one, whose number it
/// gives. That file does not follow from the others, so the log stays damaged until a checkpoint
/// starts it there.
pub fn start_anew(log: &LogFiles, start: u64, records: &[Record]) -> Result<u64> {
    let (numbers, aside) = (log.list(IN_USE)?, log.folder.with_extension("damaged"));
    fs::create_dir_all(&aside).doing("create", &aside)?;
    for path in numbers.iter().map(|number| log.path(*number, IN_USE)) {
        let copy = aside.join(path.file_name().expect("it is a file"));
        fs::copy(&path, &copy).doing("create", &copy)?;
    }
    // The old files will be recycled, so no sequence number in them may come again.
    let durable = Extent::read(log)?.map(|extent| extent.sequence);
    let number = numbers.into_iter().chain(durable).fold(start, u64::max) + SEQUENCE_GAP;
    let mut end = log.start_file(number)?;
    for record in records {
        end.append(record).doing("write", &end.path)?;
    }
    end.sync().doing("write", &end.path)?;
    Ok(number)
}

/// Reads the records after commit `checkpoint`, from file `start` on.
pub fn read(log: &LogFiles, start: u64, checkpoint: u64) -> Result<Readable> {
    // This comes first, since a running server may be adding to the log.
    let durable = Extent::read(log)?;
    let mut numbers = log.list(IN_USE)?;
    numbers.retain(|number| *number >= start);
    let mut readable = Readable {
        records: Vec::new(),
        damage: None,
        path: log.path(start, IN_USE),
        offset: 0,
        extent: Extent { sequence: start, commit: checkpoint },
        last_group: Vec::new(),
        torn_records: 0,
    };
    if numbers.first() != Some(&start) {
        return Ok(readable.damaged("it is missing", durable));
    }

    for (position, &number) in numbers.iter().enumerate() {
        readable.path = log.path(number, IN_USE);
        let file = read_uncovered(log, &readable.path, readable.extent.sequence, checkpoint)
            .doing("read", &readable.path)?;
        log.note_file(number);
        let is_well_formed = readable.read_file(log, &file, checkpoint);
        let (offset, sequence) = (readable.offset as usize, readable.extent.sequence);
        let is_damaged = match numbers.get(position + 1) {
            Some(next) => *next != sequence,
            None => {
                let later = later_headers(&file, offset, sequence);
                readable.torn_records = later.len();
                later.iter().any(|header| header.group_start > sequence)
                    || durable.is_some_and(|durable| durable.sequence > sequence)
            }
        };
        if is_damaged || !is_well_formed {
            let how = format!(
                "committed record {sequence}, due at byte {offset} or in a next file, is missing \
                 or unreadable"
            );
            return Ok(readable.damaged(&how, durable));
        }
    }
    Ok(readable)
}

/// A file's bytes, with zeros for most of the large records that the checkpoint covers.
fn read_uncovered(
    log: &LogFiles,
    path: &Path,
    mut sequence: u64,
    checkpoint: u64,
) -> io::Result<Vec<u8>> {
    let file = log.files.open_to_read(path)?;
    let mut bytes = vec![0; file.size()? as usize];
    let (size, mut offset, mut filled) = (bytes.len(), 0, 0);
    while offset < size {
        if offset + Header::BYTES > filled {
            filled = size.min(offset + READ_BYTES);
            file.read_at(&mut bytes[offset..filled], offset as u64)?;
        }
        match Header::read(&bytes, offset) {
            Some(header) if header.sequence == sequence && header.commit <= checkpoint => {
                (offset, sequence) = (offset + header.record_bytes() as usize, sequence + 1);
            }
            _ => return file.read_at(&mut bytes[filled..], filled as u64).map(|()| bytes),
        }
    }
    Ok(bytes)
}

impl Readable {
    /// Takes the file's records. False if it stops at one whose checksum holds but makes no sense.
    fn read_file(&mut self, log: &LogFiles, file: &[u8], checkpoint: u64) -> bool {
        let (mut offset, mut group) = (0, 0..0);
        self.offset = 0;
        while let Some(header) = Header::read(file, offset)
            && header.sequence == self.extent.sequence
        {
            let end = offset + header.record_bytes() as usize;
            if header.commit > checkpoint {
                let Some(body) = header.body(file, offset) else { break };
                let Some(record) = Record::read_body(header.commit, body) else { return false };
                self.records.push(record);
                self.extent.commit = header.commit;
                log.note_record(header.commit, header.record_bytes());
                let start =
                    if header.group_start == header.sequence { offset } else { group.start };
                group = start..end;
            }
            (offset, self.offset) = (end, end as u64);
            self.extent.sequence += 1;
        }
        self.last_group = file[group].to_vec();
        true
    }

    fn damaged(self, how: &str, durable: Option<Extent>) -> Self {
        let last = self.extent.commit;
        let loss = match durable {
            Some(Extent { commit, .. }) if commit > last => {
                format!("the later ones up to {commit} are lost")
            }
            Some(_) => "no later one is known of".to_owned(),
            None => "later ones may be lost".to_owned(),
        };
        let how = format!("{how}. The database is whole up to commit {last}, and {loss}");
        Self { damage: Some(damaged(&self.path, how).with_hint(ADVICE)), ..self }
    }
}

/// The headers from an offset on, without those left over in a recycled file.
fn later_headers(file: &[u8], from: usize, sequence: u64) -> Vec<Header> {
    let headers = (from..file.len()).step_by(ALIGNMENT).filter_map(|at| Header::read(file, at));
    headers.filter(|header| header.sequence >= sequence).collect()
}
