//! Tapes: lists of keys and rows that are written once, and then read once in the same order.
//!
//! All tapes of an operator share one file, which has no name, so a crash leaves nothing behind.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use freshet_types::row::{self, Cell};
use freshet_types::{Batch, Error, Result, Rows, SqlState, Type, interrupt};

use super::LIMIT;
use crate::stream::{self, BATCH_ROWS, Stream};

/// A tape is written and read in chunks of about this size.
const CHUNK_BYTES: usize = 64 << 10;
/// A batch that is read back ends here, even if it has few rows.
const BATCH_BYTES: usize = 1 << 20;
/// Of the disk, at least this much is left for commits and checkpoints.
const RESERVED_BYTES: u64 = 256 << 20;
const LENGTH_BYTES: usize = size_of::<u32>();

static SPILLED: AtomicU64 = AtomicU64::new(0);

/// How much all queries have in files now.
pub fn spilled_bytes() -> u64 {
    SPILLED.load(Relaxed)
}

pub struct Scratch {
    file: File,
    end: AtomicU64,
}

impl Scratch {
    pub fn new() -> Result<Arc<Self>> {
        let limit = LIMIT.get().ok_or_else(|| Error::internal("a query spills without a limit"))?;
        Ok(Arc::new(Self { file: tempfile::tempfile_in(&limit.folder)?, end: AtomicU64::new(0) }))
    }

    /// Queries may take half of the room that the disk would have without them.
    fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        let length = bytes.len() as u64;
        let start = self.end.fetch_add(length, Relaxed);
        let spilled = SPILLED.fetch_add(length, Relaxed) + length;
        let disk = rustix::fs::fstatvfs(&self.file).map_err(std::io::Error::from)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < spilled.max(RESERVED_BYTES + length) {
            let detail = format!("Queries have {} MiB in temporary files.", spilled >> 20);
            let error =
                Error::new(SqlState::DISK_FULL, "the disk has no more room for temporary files");
            return Err(error.with_detail(detail));
        }
        self.file.write_all_at(bytes, start)?;
        Ok(start..start + length)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        SPILLED.fetch_sub(*self.end.get_mut(), Relaxed);
    }
}

/// Each key and each row follows its length.
pub struct Tape {
    scratch: Arc<Scratch>,
    chunks: Vec<Range<u64>>,
    open: Vec<u8>,
}

impl Tape {
    pub fn new(scratch: &Arc<Scratch>) -> Self {
        Self { scratch: scratch.clone(), chunks: Vec::new(), open: Vec::new() }
    }

    pub fn push(&mut self, key: &[u8], row: &[u8]) -> Result<()> {
        for part in [key, row] {
            let too_long =
                |_| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "row is too big to spill");
            self.open.extend(u32::try_from(part.len()).map_err(too_long)?.to_le_bytes());
            self.open.extend_from_slice(part);
        }
        if self.open.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        interrupt::check();
        if !self.open.is_empty() {
            self.chunks.push(self.scratch.append(&self.open)?);
            self.open.clear();
        }
        Ok(())
    }

    pub fn rewind(mut self) -> Result<TapeReader> {
        self.flush()?;
        let Self { scratch, chunks, .. } = self;
        Ok(TapeReader {
            scratch,
            chunks: chunks.into_iter(),
            chunk: Vec::new(),
            key: 0..0,
            row: 0..0,
        })
    }
}

/// It stands before the first entry until it is advanced.
pub struct TapeReader {
    scratch: Arc<Scratch>,
    chunks: std::vec::IntoIter<Range<u64>>,
    chunk: Vec<u8>,
    key: Range<usize>,
    row: Range<usize>,
}

impl TapeReader {
    /// Tells whether there is another entry.
    pub fn advance(&mut self) -> Result<bool> {
        let mut start = self.row.end;
        if start == self.chunk.len() {
            let Some(place) = self.chunks.next() else { return Ok(false) };
            interrupt::check();
            self.chunk.resize((place.end - place.start) as usize, 0);
            self.scratch.file.read_exact_at(&mut self.chunk, place.start)?;
            start = 0;
        }
        self.key = self.part_at(start);
        self.row = self.part_at(self.key.end);
        Ok(true)
    }

    fn part_at(&self, offset: usize) -> Range<usize> {
        let length = self.chunk[offset..].first_chunk().expect("a chunk has whole entries");
        let start = offset + LENGTH_BYTES;
        start..start + u32::from_le_bytes(*length) as usize
    }

    pub fn key(&self) -> &[u8] {
        &self.chunk[self.key.clone()]
    }

    pub fn row(&self) -> &[u8] {
        &self.chunk[self.row.clone()]
    }
}

/// The batches of the rows that `next` adds, one for each call until it gives false.
pub fn decoded(
    types: &[Type],
    mut next: impl FnMut(&mut Rows) -> Result<bool> + Send + 'static,
) -> Stream {
    let cells = Cell::leading(types.iter().cloned());
    stream::from_fn(move || {
        let mut rows = Rows::with_capacity(0, 0);
        while rows.len() < BATCH_ROWS && rows.size_bytes() < BATCH_BYTES && next(&mut rows)? {}
        let rows: Vec<&[u8]> = rows.iter().collect();
        Ok((!rows.is_empty()).then(|| Batch::new(row::decode(&rows, &cells), rows.len())))
    })
}
