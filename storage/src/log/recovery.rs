//! Reads the log back, telling a torn tail from damage.
//!
//! Reading a file stops where the next sequence number is not found whole. That is the tail of an
//! unacknowledged group, and is dropped, unless the missing record is known to have been durable:
//! because a later file follows, or a record of a later group does.

use std::path::PathBuf;

use freshet_types::Result;

use super::files::{IN_USE, LogFiles, SPARE};
use super::record::{ALIGNMENT, Header};
use super::{End, Record};
use crate::failure::{Doing, damaged};

pub struct Replay {
    pub records: Vec<Record>,
    pub end: End,
}

/// The records that can be read, and where the next belongs.
pub struct Readable {
    pub records: Vec<Record>,
    path: PathBuf,
    offset: u64,
    sequence: u64,
    /// The bytes before `offset` that may never have been synced.
    last_group: Vec<u8>,
}

/// As [`read`], and cuts off a torn tail.
pub fn recover(log: &LogFiles, start: u64, checkpoint: u64) -> Result<Replay> {
    log.note_spares(log.list(SPARE)?);
    if log.list(IN_USE)?.is_empty() && start == 0 && checkpoint == 0 {
        return Ok(Replay { records: Vec::new(), end: log.start_file(0)? });
    }
    let Readable { records, path, offset, sequence, last_group } = read(log, start, checkpoint)?;

    // What follows the tail must go, lest a piece of it line up with the records written next.
    // The last group is written again: after a failed sync, the system shows it but will not save it.
    let file = log.files.open(&path).doing("open", &path)?;
    file.truncate(offset)
        .and_then(|()| file.write_at(&last_group, offset - last_group.len() as u64))
        .and_then(|()| file.sync())
        .doing("write", &path)?;
    log.files.sync_folder(&log.folder).doing("sync", &log.folder)?;
    Ok(Replay { records, end: End::new(path, file, offset, sequence)? })
}

/// Reads the records after commit `checkpoint`, from file `start` on.
pub fn read(log: &LogFiles, start: u64, checkpoint: u64) -> Result<Readable> {
    let mut numbers = log.list(IN_USE)?;
    numbers.retain(|number| *number >= start);
    if numbers.first() != Some(&start) {
        return Err(damaged(&log.folder, format_args!("log file {start:016x} is missing")));
    }

    let (mut records, mut sequence, mut offset) = (Vec::new(), start, 0);
    let (mut path, mut last_group) = (log.path(start, IN_USE), Vec::new());
    for (position, &number) in numbers.iter().enumerate() {
        path = log.path(number, IN_USE);
        let file = log.files.read(&path).doing("read", &path)?;
        let unreadable = |sequence, offset| {
            let how = format!("committed record {sequence}, due at byte {offset}, is unreadable");
            damaged(&path, how)
        };
        log.note_file(number);
        offset = 0;
        let mut group = 0..0;
        while let Some(header) = Header::read(&file, offset).filter(|it| it.sequence == sequence) {
            if header.commit > checkpoint {
                let Some(body) = header.body(&file, offset) else { break };
                let record = Record::read_body(header.commit, body);
                records.push(record.ok_or_else(|| unreadable(sequence, offset))?);
                log.note_record(header.commit, header.record_bytes());
                let start = if header.group_start == sequence { offset } else { group.start };
                group = start..offset + header.record_bytes() as usize;
            }
            offset += header.record_bytes() as usize;
            sequence += 1;
        }
        let is_damaged = match numbers.get(position + 1) {
            Some(next) => *next != sequence,
            None => has_later_group(&file, offset, sequence),
        };
        if is_damaged {
            return Err(unreadable(sequence, offset));
        }
        last_group = file[group].to_vec();
    }

    Ok(Readable { records, path, offset: offset as u64, sequence, last_group })
}

fn has_later_group(file: &[u8], from: usize, sequence: u64) -> bool {
    let mut headers = (from..file.len()).step_by(ALIGNMENT).filter_map(|at| Header::read(file, at));
    headers.any(|header| header.group_start > sequence)
}
