//! The commit log: records appended to a series of files, with one `fdatasync` per group.
//!
//! A sync is cheapest when it changes neither a file's size nor its blocks. So small records are
//! written over zeros laid down ahead of them, and files that a checkpoint frees are used again.
//! A group never spans files, and a file is left only when all of it is durable: only the end of
//! the last file can be torn.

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
use record::Header;
pub use record::Record;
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

    /// Adds a record to the current group. It is durable once [`Log::sync`] has returned.
    pub fn append(&mut self, record: &Record) -> Result<()> {
        let (Shared { log_files, fuse, .. }, end) = (&*self.shared, &mut self.end);
        let appended = fuse.guard(|| {
            if end.group_start == end.sequence && end.written >= log_files.file_bytes {
                *end = log_files.start_file(end.sequence)?;
            }
            let bytes = end.append(record).doing("write", &end.path)?;
            log_files.note_record(record.commit, bytes);
            Ok(())
        });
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
        })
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
        if start as u64 + header.record_bytes() <= BUFFER_BYTES as u64 {
            // A checksum is much quicker over one slice than over the many pieces of a small body.
            self.buffer.extend_from_slice(&[0; Header::BYTES]);
            record.write_body(|piece| self.buffer.extend_from_slice(piece));
            let (head, body) = self.buffer[start..].split_at_mut(Header::BYTES);
            header.body_checksum = crc32fast::hash(body);
            head.copy_from_slice(&header.to_bytes(offset));
        } else {
            let mut hasher = crc32fast::Hasher::new();
            record.write_body(|piece| hasher.update(piece));
            header.body_checksum = hasher.finalize();
            self.buffer.extend_from_slice(&header.to_bytes(offset));
            let mut result = Ok(());
            record.write_body(|piece| {
                if result.is_ok() {
                    result = self.write(piece);
                }
            });
            result?;
        }
        let padding = header.record_bytes() - Header::BYTES as u64 - header.body_bytes;
        self.write(&ZEROS[..padding as usize])?;
        self.sequence += 1;
        Ok(header.record_bytes())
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
        (self.written, self.file_size, self.sequence) =
            (self.synced, self.synced, self.group_start);
        self.file.truncate(self.synced).and_then(|()| self.file.sync())
    }
}
