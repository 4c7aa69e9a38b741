//! Reads the parts of one segment file, each when it is first wanted, and checks them.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use freshet_types::{Error, Result};

use super::SegmentFile;
use super::cache::{Cached, Keep, Slot};
use super::layout::{Extent, SECTION_ENTRIES, Summary};
use crate::encoding::take_bytes;
use crate::failure::{Doing, damaged};
use crate::run::{Filter, Run};

/// A section notes the block of one entry in so many.
const STRIDE: usize = 16;

pub struct Segment {
    pub(crate) file: SegmentFile,
    pub summary: Summary,
    top: OnceLock<Top>,
    is_damaged: AtomicBool,
}

pub struct Top {
    pub index: Run,
    sections: Box<[Slot<Section>]>,
}

pub struct Section {
    pub index: Run,
    pub filter: Filter,
    /// The position in the section at which each block starts, and at which the last one ends.
    starts: Box<[u16]>,
    strides: [u16; SECTION_ENTRIES / STRIDE],
    blocks: Box<[Slot<Block>]>,
}

pub struct Block {
    pub run: Run,
    /// Only its section can find a block again.
    _section: Arc<Cached<Section>>,
}

impl Section {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes;
        let index = Run::parse(0, take_bytes(&mut rest)?.to_vec())?;
        let (mut starts, mut strides) = (vec![0], [0; SECTION_ENTRIES / STRIDE]);
        for (number, entry) in index.iter().enumerate() {
            let start = usize::from(starts[number]);
            let end = start + Extent::from_row(entry.row)?.entries;
            strides.get_mut(start.div_ceil(STRIDE)..end.div_ceil(STRIDE))?.fill(number as u16);
            starts.push(end as u16);
        }
        let blocks = (0..index.len()).map(|_| Slot::default()).collect();
        Some(Self { index, filter: Filter::read(rest), starts: starts.into(), strides, blocks })
    }

    #[inline]
    pub fn start(&self, block: usize) -> usize {
        self.starts[block].into()
    }

    /// The block that has a position of the section.
    #[inline]
    pub fn block_of(&self, position: usize) -> usize {
        let mut block = self.strides[position / STRIDE].into();
        while self.start(block + 1) <= position {
            block += 1;
        }
        block
    }
}

impl Segment {
    pub(super) fn new(file: SegmentFile, summary: Summary) -> Self {
        Self { file, summary, top: OnceLock::new(), is_damaged: AtomicBool::new(false) }
    }

    /// Whether a reader has found damage in it.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    #[inline]
    pub fn top(&self) -> Result<&Top> {
        self.top.get().map_or_else(|| self.read_top(), Ok)
    }

    #[cold]
    fn read_top(&self) -> Result<&Top> {
        let index = self.read(self.summary.top, |bytes| Run::parse(0, bytes))?;
        let sections = (0..index.len()).map(|_| Slot::default()).collect();
        Ok(self.top.get_or_init(|| Top { index, sections }))
    }

    pub fn section(self: &Arc<Self>, number: usize, keep: Keep) -> Result<Arc<Cached<Section>>> {
        let top = self.top()?;
        self.file.segments.cache.get(self, &top.sections[number], keep, || {
            let extent = self.extent(&top.index, number)?;
            let section = self.read(extent, |bytes| Section::parse(&bytes))?;
            let lists = section.index.len() * size_of::<(Slot<Block>, [u64; 3])>();
            Ok((section, size_of::<Section>() + extent.plain_bytes + lists))
        })
    }

    pub fn block(
        self: &Arc<Self>,
        section: &Arc<Cached<Section>>,
        number: usize,
        keep: Keep,
    ) -> Result<Arc<Cached<Block>>> {
        self.file.segments.cache.get(self, &section.blocks[number], keep, || {
            let extent = self.extent(&section.index, number)?;
            let run = self.read(extent, |bytes| Run::parse_counted(0, bytes, extent.entries))?;
            let bytes = run.memory_bytes();
            Ok((Block { run, _section: section.clone() }, bytes))
        })
    }

    /// Every block in order. Those that are not in the cache do not enter it.
    pub fn blocks(self: &Arc<Self>) -> impl Iterator<Item = Result<Arc<Cached<Block>>>> {
        let sections = 0..self.summary.entries.div_ceil(SECTION_ENTRIES);
        sections.flat_map(move |number| {
            let section = self.section(number, Keep::Not);
            let blocks = 0..section.as_ref().map_or(1, |section| section.index.len());
            blocks.map(move |number| {
                self.block(section.as_ref().map_err(Error::clone)?, number, Keep::Not)
            })
        })
    }

    fn extent(&self, index: &Run, number: usize) -> Result<Extent> {
        Extent::from_row(index.entry(number).row)
            .ok_or_else(|| self.damage("an index is unreadable"))
    }

    fn read<T>(&self, extent: Extent, parse: impl FnOnce(Vec<u8>) -> Option<T>) -> Result<T> {
        let (mut stored, offset) = (vec![0; extent.stored_bytes], extent.offset);
        match self.file.reader().and_then(|file| file.read_at(&mut stored, offset)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                return Err(self.damage("it is missing"));
            }
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                return Err(self.damage("it is cut short"));
            }
            outcome => outcome.doing("read", &self.file.path)?,
        }
        if crc32fast::hash(&stored) != extent.checksum {
            return Err(self.damage(&format!("the block at byte {offset} fails its checksum")));
        }
        let plain = lz4_flex::block::decompress(&stored, extent.plain_bytes).ok();
        plain
            .and_then(parse)
            .ok_or_else(|| self.damage(&format!("the block at byte {offset} is unreadable")))
    }

    fn damage(&self, how: &str) -> Error {
        let error = damaged(&self.file.path, how);
        if !self.is_damaged.swap(true, Relaxed) {
            tracing::error!("{}", error.message());
        }
        error.with_hint("Stop the server and run freshet repair, or restore a backup.")
    }
}
