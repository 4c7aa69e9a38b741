//! The commit log: records appended to a series of files, with one `fdatasync` per group.
//!
//! A sync is cheapest when it changes neither a file's size nor its blocks. So small records are
//! written over zeros laid down ahead of them, and files that a checkpoint frees are used again.
//! A group never spans files, and a file is left only when all of it is durable: only the end of
//! the last file can be torn.
//!
//! The body of a large record may be [staged](Log::stage) before its commit is certain. It is no
//! record until its header is written, and any other record simply takes its place.

mod extent;
mod files;
mod record;
mod recovery;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use freshet_types::Result;

use extent::{Extent, ExtentFile};
pub(crate) use files::LogFiles;
pub use record::Record;
use record::{ALIGNMENT, Header};
pub use recovery::is_log_damage;
pub(crate) use recovery::{read, recover, start_anew};

use crate::failure::Doing;
use crate::files::File;
use crate::store::Shared;

/// Pieces smaller than this are gathered into one write; the others go straight to the file.
const BUFFER_BYTES: usize = 64 << 10;
static ZEROS: [u8; 256 << 10] = [0; 256 << 10];

pub struct Log {
    shared: Arc<Shared>,
    end: End,
    extent_file: ExtentFile,
    /// That of the last record that was appended.
    commit: u64,
}

impl Log {
    pub(crate) fn new(shared: Arc<Shared>, end: End, extent_file: ExtentFile) -> Self {
        Self { shared, end, extent_file, commit: 0 }
    }

    /// Writes and syncs the body of the record that is likely to be the next, so that appending it
    /// has only its header left to do. An error is left for that append to meet.
    pub fn stage(&mut self, record: &Record) {
        if self.end.group_start == self.end.sequence
            && self.at_end(|end| end.stage(record)).is_err()
        {
            self.abandon_group();
        }
    }

    /// Writes to the last file, which is a new one if no group is open and the old one is full.
    fn at_end<T>(&mut self, write: impl FnOnce(&mut End) -> io::Result<T>) -> Result<T> {
        let (Shared { log_files, fuse, .. }, end) = (&*self.shared, &mut self.end);
        fuse.guard(|| {
            if end.group_start == end.sequence && end.written >= log_files.file_bytes {
                *end = log_files.start_file(end.sequence)?;
            }
            write(end).doing("write", &end.path)
        })
    }

    /// Adds a record to the current group. It is durable once [`Log::sync`] has returned.
    pub fn append(&mut self, record: &Record) -> Result<()> {
        let appended = self.at_end(|end| end.append(record));
        let appended =
            appended.map(|bytes| self.shared.log_files.note_record(record.commit, bytes));
        self.commit = record.commit;
        appended.inspect_err(|_| self.abandon_group())
    }

    /// Makes the current group durable, or drops it. After an error other than a full disk, every
    /// later write fails until the folder is opened again.
    pub fn sync(&mut self) -> Result<()> {
        let has_records = self.end.group_start < self.end.sequence;
        let end = &mut self.end;
        let synced = self.shared.fuse.guard(|| end.sync().doing("write", &end.path));
        synced.inspect_err(|_| self.abandon_group())?;
        if has_records {
            self.extent_file.write(Extent { sequence: self.end.sequence, commit: self.commit });
        }
        Ok(())
    }

    /// Tries to keep commits that are reported as failed from coming back at the next start.
    fn abandon_group(&mut self) {
        self.shared.log_files.forget_records(self.end.sequence - self.end.group_start);
        if let Err(error) = self.end.cut_group().doing("write", &self.end.path) {
            tracing::warn!("the commits that failed may still be in the log: {}", error.message());
            self.shared.fuse.blow(&error);
        }
    }

    /// How much log a restart would replay.
    pub fn bytes_since_checkpoint(&self) -> u64 {
        self.shared.log_files.bytes_since_checkpoint()
    }
}

/// The end of the log: its last file, and the group that is being added to it.
pub(crate) struct End {
    path: PathBuf,
    file: Box<dyn File>,
    file_size: u64,
    /// The offset up to which the file is durable.
    synced: u64,
    /// The offset at which `buffer` belongs.
    written: u64,
    buffer: Vec<u8>,
    /// The sequence numbers of the group's first record and of the next one.
    group_start: u64,
    sequence: u64,
    /// The record whose body is durable just after `written`, behind room for a header.
    staged: Option<Staged>,
}

struct Staged {
    record: Record,
    body_checksum: u32,
}

impl End {
    fn new(path: PathBuf, file: Box<dyn File>, offset: u64, sequence: u64) -> Result<Self> {
        Ok(Self {
            file_size: file.size().doing("read", &path)?,
            path,
            file,
            synced: offset,
            written: offset,
            buffer: Vec::new(),
            group_start: sequence,
            sequence,
            staged: None,
        })
    }

    fn stage(&mut self, record: &Record) -> io::Result<()> {
        self.staged = None;
        self.written += Header::BYTES as u64;
        let outcome = self.write_body(record).and_then(|()| self.flush());
        self.file_size = self.file_size.max(self.written);
        self.written = self.synced;
        outcome.and_then(|()| self.file.sync())?;
        self.staged =
            Some(Staged { record: record.clone(), body_checksum: record.body_checksum() });
        Ok(())
    }

    /// Returns the record's size.
    fn append(&mut self, record: &Record) -> io::Result<u64> {
        let mut header = Header {
            sequence: self.sequence,
            group_start: self.group_start,
            commit: record.commit,
            body_bytes: record.body_bytes(),
            body_checksum: 0,
        };
        let start = self.buffer.len();
        let offset = self.written + start as u64;
        if let Some(staged) = self.staged.take().filter(|it| it.record.has_body_of(record)) {
            header.body_checksum = staged.body_checksum;
            self.file.write_at(&header.to_bytes(offset), offset)?;
            self.written += header.record_bytes();
        } else if start as u64 + header.record_bytes() <= BUFFER_BYTES as u64 {
            // A checksum is much quicker over one slice than over the many pieces of a small body.
            self.buffer.extend_from_slice(&[0; Header::BYTES]);
            record.write_body(|piece| self.buffer.extend_from_slice(piece));
            let (head, body) = self.buffer[start..].split_at_mut(Header::BYTES);
            header.body_checksum = crc32fast::hash(body);
            head.copy_from_slice(&header.to_bytes(offset));
            self.buffer.resize(start + header.record_bytes() as usize, 0);
        } else {
            header.body_checksum = record.body_checksum();
            self.buffer.extend_from_slice(&header.to_bytes(offset));
            self.write_body(record)?;
        }
        self.sequence += 1;
        Ok(header.record_bytes())
    }

    /// The body, and its padding.
    fn write_body(&mut self, record: &Record) -> io::Result<()> {
        let (mut result, mut bytes) = (Ok(()), 0);
        record.write_body(|piece| {
            bytes += piece.len();
            if result.is_ok() {
                result = self.write(piece);
            }
        });
        result.and_then(|()| self.write(&ZEROS[..bytes.next_multiple_of(ALIGNMENT) - bytes]))
    }

    fn write(&mut self, piece: &[u8]) -> io::Result<()> {
        if self.buffer.len() + piece.len() > BUFFER_BYTES {
            self.flush()?;
        }
        if piece.len() < BUFFER_BYTES {
            self.buffer.extend_from_slice(piece);
        } else {
            self.file.write_at(piece, self.written)?;
            self.written += piece.len() as u64;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.buffer.is_empty() {
            self.file.write_at(&self.buffer, self.written)?;
            self.written += self.buffer.len() as u64;
            self.buffer.clear();
        }
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        if self.group_start == self.sequence {
            return Ok(());
        }
        self.flush()?;
        if self.written > self.file_size {
            self.file_size = self.written;
            // Zeros ahead of large groups would double what is written, to save little.
            if self.written - self.synced < BUFFER_BYTES as u64 {
                self.file.write_at(&ZEROS, self.written)?;
                self.file_size += ZEROS.len() as u64;
            }
        }
        self.file.sync()?;
        (self.synced, self.group_start) = (self.written, self.sequence);
        Ok(())
    }

    fn cut_group(&mut self) -> io::Result<()> {
        self.buffer.clear();
        self.staged = None;
        (self.written, self.file_size, self.sequence) =
            (self.synced, self.synced, self.group_start);
        self.file.truncate(self.synced).and_then(|()| self.file.sync())
    }
}
