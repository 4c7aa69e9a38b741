//! Writes a segment file from entries that ascend. It holds one block and one section at a time.

use std::io;

use freshet_types::interrupt;

use super::layout::{BLOCK_BYTES, Extent, SECTION_ENTRIES, Summary};
use crate::encoding::put_bytes;
use crate::files::File;
use crate::run::{Entry, Filter, KeyHash, RunBuilder, prefix, write_entry};

const WRITE_BYTES: usize = 256 << 10;
/// Syncing as we go keeps a commit's own sync from queueing behind a whole segment.
const SYNC_BYTES: u64 = 8 << 20;

pub struct Writer {
    output: Output,
    summary: Summary,
    block: Vec<u8>,
    block_entries: usize,
    last_key: Vec<u8>,
    /// The index and the distinct keys of the open section.
    index: RunBuilder,
    keys: Vec<KeyHash>,
    section_entries: usize,
    top: RunBuilder,
}

struct Output {
    file: Box<dyn File>,
    buffer: Vec<u8>,
    written: u64,
    synced: u64,
}

impl Writer {
    pub fn new(file: Box<dyn File>) -> Self {
        Self {
            output: Output { file, buffer: Vec::new(), written: 0, synced: 0 },
            summary: Summary::default(),
            block: Vec::new(),
            block_entries: 0,
            last_key: Vec::new(),
            index: RunBuilder::default(),
            keys: Vec::new(),
            section_entries: 0,
            top: RunBuilder::default(),
        }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) -> io::Result<()> {
        if self.section_entries == SECTION_ENTRIES {
            self.close_section()?;
        } else if self.block.len() + entry.key.len() + entry.row.len() > BLOCK_BYTES {
            self.close_block()?;
        }
        if self.summary.entries == 0 {
            self.summary.ends[0] = prefix(entry.key);
        }
        if self.section_entries == 0 || entry.key != self.last_key {
            self.keys.push(KeyHash::of(entry.key));
            self.last_key.clear();
            self.last_key.extend_from_slice(entry.key);
        }
        write_entry(&mut self.block, entry);
        self.block_entries += 1;
        self.section_entries += 1;
        self.summary.entries += 1;
        self.summary.retractions += usize::from(entry.weight < 0);
        Ok(())
    }

    fn close_block(&mut self) -> io::Result<()> {
        if self.block.is_empty() {
            return Ok(());
        }
        interrupt::check();
        let extent = self.output.append(&self.block, std::mem::take(&mut self.block_entries))?;
        self.index.push(&self.last_key, &extent.to_row(), 1);
        self.summary.bytes += self.block.len();
        self.block.clear();
        Ok(())
    }

    fn close_section(&mut self) -> io::Result<()> {
        self.close_block()?;
        let (index, mut section) = (std::mem::take(&mut self.index).finish(), Vec::new());
        put_bytes(&mut |bytes| section.extend_from_slice(bytes), index.bytes());
        Filter::write(&self.keys, &mut section);
        self.keys.clear();
        let extent = self.output.append(&section, std::mem::take(&mut self.section_entries))?;
        self.top.push(&self.last_key, &extent.to_row(), 1);
        Ok(())
    }

    /// Makes the file's contents durable.
    pub fn finish(mut self) -> io::Result<Summary> {
        if self.section_entries > 0 {
            self.close_section()?;
        }
        let top = self.top.finish();
        self.summary.top = self.output.append(top.bytes(), top.len())?;
        self.summary.ends[1] = prefix(&self.last_key);
        self.output.flush()?;
        self.output.file.sync().map(|()| self.summary)
    }
}

impl Output {
    fn append(&mut self, plain: &[u8], entries: usize) -> io::Result<Extent> {
        if self.buffer.len() >= WRITE_BYTES {
            self.flush()?;
            if self.written - self.synced >= SYNC_BYTES {
                self.file.sync()?;
                self.synced = self.written;
            }
        }
        let start = self.buffer.len();
        self.buffer.resize(start + lz4_flex::block::get_maximum_output_size(plain.len()), 0);
        let stored_bytes = lz4_flex::block::compress_into(plain, &mut self.buffer[start..])
            .map_err(io::Error::other)?;
        self.buffer.truncate(start + stored_bytes);
        Ok(Extent {
            offset: self.written + start as u64,
            stored_bytes,
            plain_bytes: plain.len(),
            entries,
            checksum: crc32fast::hash(&self.buffer[start..]),
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_at(&self.buffer, self.written)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}
