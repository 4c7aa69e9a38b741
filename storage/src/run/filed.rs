//! A run whose entries are in a segment file.
//!
//! Readers borrow entries from a run, so it **pins** each block that is read through it, until it is
//! dropped. Large work therefore reads through a [reopened](Run::reopened) run for each chunk, and
//! the runs of the latest snapshot are reopened when the cache has evicted much of what they pin.
//!
//! A block that cannot be read unwinds with its error, as an interrupt does: only so can a run in
//! memory be read without a `Result` for each entry.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use freshet_types::Result;

use super::{Directory, Filter, KeyHash, Probe, Run, RunBuilder};
use crate::segments::{Block, Cached, Keep, SECTION_ENTRIES, Section, Segment};

/// Pins are made for so many sections at a time, so reopening a long run costs little.
const GROUP_SECTIONS: usize = 32;

type Group = Box<[OnceLock<Pinned>; GROUP_SECTIONS]>;

pub(super) struct Filed {
    segment: Arc<Segment>,
    keep: Keep,
    groups: Box<[OnceLock<Group>]>,
    /// For the few readers that need all of it in one piece.
    whole: OnceLock<Run>,
}

struct Pinned {
    section: Arc<Cached<Section>>,
    blocks: Box<[OnceLock<Arc<Cached<Block>>>]>,
}

fn or_unwind<T>(read: Result<T>) -> T {
    read.unwrap_or_else(|error| error.unwind())
}

impl Filed {
    fn top(&self) -> &Run {
        &or_unwind(self.segment.top()).index
    }

    #[inline]
    fn section(&self, number: usize) -> &Pinned {
        let group = self.groups[number / GROUP_SECTIONS].get_or_init(Group::default);
        group[number % GROUP_SECTIONS].get_or_init(|| {
            let section = or_unwind(self.segment.section(number, self.keep));
            Pinned { blocks: (0..section.index.len()).map(|_| OnceLock::new()).collect(), section }
        })
    }

    #[inline]
    fn block<'a>(&self, pinned: &'a Pinned, number: usize) -> &'a Cached<Block> {
        let read = || or_unwind(self.segment.block(&pinned.section, number, self.keep));
        pinned.blocks[number].get_or_init(read)
    }

    /// The block that has a position, and the position within it.
    #[inline]
    pub fn block_at(&self, position: usize) -> (&Run, usize) {
        let (pinned, at) = (self.section(position / SECTION_ENTRIES), position % SECTION_ENTRIES);
        let number = pinned.section.block_of(at);
        (&self.block(pinned, number).run, at - pinned.section.start(number))
    }

    /// As [`Filed::block_at`], if that would read nothing.
    fn pinned_at(&self, position: usize) -> Option<(&Run, usize)> {
        let (number, at) = (position / SECTION_ENTRIES, position % SECTION_ENTRIES);
        let pinned = self.groups[number / GROUP_SECTIONS].get()?[number % GROUP_SECTIONS].get()?;
        let number = pinned.section.block_of(at);
        Some((&pinned.blocks[number].get()?.run, at - pinned.section.start(number)))
    }

    /// The first section whose last key is not less than `key`.
    fn section_for(&self, key: &[u8]) -> Option<(usize, &Pinned)> {
        let top = self.top();
        let number = Some(top.seek(key)).filter(|number| *number < top.len())?;
        let pinned = self.section(number);
        pinned.section.note_use();
        Some((number, pinned))
    }

    /// The first such block, and the position at which it starts.
    fn block_for<'a>(
        &self,
        (section, pinned): (usize, &'a Pinned),
        key: &[u8],
    ) -> (&'a Run, usize) {
        let number = pinned.section.index.seek(key);
        let block = self.block(pinned, number);
        block.note_use();
        (&block.run, section * SECTION_ENTRIES + pinned.section.start(number))
    }

    pub fn may_contain(&self, key: &[u8]) -> bool {
        self.section_for(key).is_some_and(|(_, it)| it.section.filter.may_contain(KeyHash::of(key)))
    }

    pub fn seek(&self, key: &[u8]) -> usize {
        let Some(section) = self.section_for(key) else { return self.segment.summary.entries };
        let (block, start) = self.block_for(section, key);
        start + block.seek(key)
    }

    /// With a hash it is [`Run::find`], and without one [`Run::find_prefix`].
    pub fn find(&self, hint: usize, probe: &Probe, hash: Option<KeyHash>) -> Range<usize> {
        let find_in = |block: &Run, hint: usize, start: usize| {
            let found = match hash {
                Some(_) => block.find_unfiltered(hint, probe),
                None => block.find_prefix(hint, probe),
            };
            start + found.start..start + found.end
        };
        let entries = self.segment.summary.entries;
        if (1..entries).contains(&hint)
            && let Some((block, at)) = self.pinned_at(hint)
            && block.surrounds(probe)
        {
            return find_in(block, at, hint - at);
        }
        let Some(section) = self.section_for(probe.key) else { return entries..entries };
        if hash.is_some_and(|hash| !section.1.section.filter.may_contain(hash)) {
            return hint..hint;
        }
        let (block, start) = self.block_for(section, probe.key);
        let found = find_in(block, 0, start);
        if found.end < start + block.len() {
            return found;
        }
        let matches = |key: &[u8]| match hash {
            Some(_) => key == probe.key,
            None => key.starts_with(probe.key),
        };
        found.start..self.skip_while(found.end, &matches)
    }

    /// It reads only the block in which the stretch ends.
    pub fn skip_while(&self, from: usize, test: &dyn Fn(&[u8]) -> bool) -> usize {
        let entries = self.segment.summary.entries;
        if from >= entries {
            return from;
        }
        let section = self.top().skip_while(from / SECTION_ENTRIES, test);
        if section == self.top().len() {
            return entries;
        }
        let (pinned, base) = (self.section(section), section * SECTION_ENTRIES);
        let first = pinned.section.block_of(from.saturating_sub(base));
        let number = pinned.section.index.skip_while(first, test);
        let start = base + pinned.section.start(number);
        start + self.block(pinned, number).run.skip_while(from.saturating_sub(start), test)
    }
}

impl fmt::Debug for Filed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.segment.file.path.fmt(f)
    }
}

impl Run {
    pub(crate) fn filed(serial: u64, schema_version: u32, segment: Arc<Segment>) -> Self {
        Self::keeping(serial, schema_version, segment, Keep::Lasting)
    }

    fn keeping(serial: u64, schema_version: u32, segment: Arc<Segment>, keep: Keep) -> Self {
        let summary = segment.summary;
        let groups = summary.entries.div_ceil(GROUP_SECTIONS * SECTION_ENTRIES);
        let groups = (0..groups).map(|_| OnceLock::new()).collect();
        Self {
            serial,
            schema_version,
            entries: summary.entries,
            size_bytes: summary.bytes,
            bytes: Vec::new(),
            slots: Vec::new(),
            ends: summary.ends,
            directory: Directory::default(),
            retractions: summary.retractions,
            filter: Filter::None,
            hashed: OnceLock::new(),
            waste: Default::default(),
            filed: Some(Box::new(Filed { segment, keep, groups, whole: OnceLock::new() })),
        }
    }

    /// Whether its entries are in a file, and so reading them may fail.
    #[inline]
    pub fn is_filed(&self) -> bool {
        self.filed.is_some()
    }

    pub(crate) fn segment(&self) -> Option<&Arc<Segment>> {
        self.filed.as_ref().map(|filed| &filed.segment)
    }

    /// Whether a reader has found damage in its file.
    pub fn is_damaged(&self) -> bool {
        self.segment().is_some_and(|segment| segment.is_damaged())
    }

    /// The same run with no block pinned. Without `keep`, it keeps blocks as this one does.
    #[must_use]
    pub fn reopened(self: &Arc<Self>, keep: Option<Keep>) -> Arc<Self> {
        match &self.filed {
            Some(filed) if filed.whole.get().is_none() => {
                let (segment, keep) = (filed.segment.clone(), keep.unwrap_or(filed.keep));
                Arc::new(Self::keeping(self.serial, self.schema_version, segment, keep))
            }
            _ => self.clone(),
        }
    }

    /// The same run in memory, with the same serial.
    pub fn loaded(self: &Arc<Self>) -> Result<Arc<Self>> {
        if self.is_filed() { self.load().map(Arc::new) } else { Ok(self.clone()) }
    }

    fn load(&self) -> Result<Self> {
        let mut whole = RunBuilder::with_capacity(self.schema_version, self.len(), self.size_bytes);
        for part in self.parts() {
            let part = part?;
            whole.copy(&part, 0, part.len());
        }
        Ok(Self { serial: self.serial, ..whole.finish_sorted() })
    }

    /// Itself, or if it is filed, a copy in memory that lasts as long as it does.
    #[inline]
    pub(super) fn whole(&self) -> &Self {
        match &self.filed {
            None => self,
            Some(filed) => filed.whole.get_or_init(|| or_unwind(self.load())),
        }
    }

    /// For a position that the slots lack.
    #[inline(never)]
    pub(super) fn block_at(&self, position: usize) -> (&Self, usize) {
        match &self.filed {
            Some(filed) if position < self.entries => filed.block_at(position),
            _ => panic!("a run of {} entries has no position {position}", self.entries),
        }
    }
}
