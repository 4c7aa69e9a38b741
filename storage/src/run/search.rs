//! Finding keys in a run. Slots settle most comparisons, so a search seldom visits an entry.

use std::ops::Range;

use super::slot::{PREFIX_BYTES, Slot, prefix};
use super::{KeyHash, Run, varint};

/// How far ahead of its last position a search looks before it starts from the top.
const NEAR: usize = 16;

/// A key, prepared to be looked for in several runs.
pub struct Probe<'a> {
    pub(super) key: &'a [u8],
    prefix: u64,
    /// The greatest prefix of a key that begins with this one.
    last_prefix: u64,
}

impl<'a> Probe<'a> {
    #[inline]
    pub fn new(key: &'a [u8]) -> Self {
        let (prefix, spelled) = (prefix(key), 8 * key.len().min(PREFIX_BYTES) as u32);
        Self { key, prefix, last_prefix: prefix | u64::MAX.checked_shr(spelled).unwrap_or(0) }
    }
}

impl Run {
    /// False only if no entry has exactly this key.
    #[inline]
    pub fn may_contain(&self, key: &[u8]) -> bool {
        match &self.filed {
            Some(filed) => filed.may_contain(key),
            None => self.filter.may_contain(KeyHash::of(key)),
        }
    }

    /// The first position whose key is not less than `key`.
    #[inline]
    pub fn seek(&self, key: &[u8]) -> usize {
        match &self.filed {
            Some(_) if key.is_empty() => 0,
            Some(filed) => filed.seek(key),
            None => self.seek_near(0, &Probe::new(key)),
        }
    }

    /// Whether it has keys before and after all that begin with the probe's bytes, as far as prefixes tell.
    pub(super) fn surrounds(&self, probe: &Probe) -> bool {
        self.ends[0] < probe.prefix && probe.last_prefix < self.ends[1]
    }

    /// The entries with exactly the probe's key, whose hash this is. `hint` is as for a prefix.
    #[inline(always)]
    pub fn find(&self, hint: usize, probe: &Probe, hash: KeyHash) -> Range<usize> {
        if !(self.ends[0]..=self.ends[1]).contains(&probe.prefix) || !self.filter.may_contain(hash)
        {
            return hint..hint;
        }
        match &self.filed {
            Some(filed) => filed.find(hint, probe, Some(hash)),
            None => self.find_unfiltered(hint, probe),
        }
    }

    pub(super) fn find_unfiltered(&self, hint: usize, probe: &Probe) -> Range<usize> {
        let (start, slots, length) =
            (self.seek_near(hint, probe), &self.slots[..], probe.key.len());
        let has_prefix = |at: usize| slots[at].prefix == probe.prefix;
        if length <= PREFIX_BYTES {
            let has_key = |at: usize| has_prefix(at) && slots[at].short_length() == Some(length);
            return start..gallop(start, slots.len(), has_key);
        }
        start..gallop(start, slots.len(), |at| has_prefix(at) && self.key(at) == probe.key)
    }

    /// The entries whose keys begin with the probe's bytes. It is quickest if they are just after
    /// `hint`, which may be any position.
    #[inline]
    pub fn find_prefix(&self, hint: usize, probe: &Probe) -> Range<usize> {
        if probe.last_prefix < self.ends[0] {
            return 0..0;
        }
        if let Some(filed) = &self.filed {
            let is_past = probe.prefix > self.ends[1];
            return if is_past { self.len()..self.len() } else { filed.find(hint, probe, None) };
        }
        let start = self.seek_near(hint, probe);
        let matches = |at: usize| {
            self.slots[at].prefix <= probe.last_prefix
                && (probe.key.len() <= PREFIX_BYTES || self.key(at).starts_with(probe.key))
        };
        start..gallop(start, self.len(), matches)
    }

    #[inline(always)]
    fn seek_near(&self, hint: usize, &Probe { key, prefix: wanted, .. }: &Probe) -> usize {
        if wanted > self.ends[1] {
            return self.len();
        }
        let is_less = |slot: &Slot| slot.prefix < wanted;
        let range = match self.slots.get(hint.wrapping_sub(1)..hint + NEAR) {
            _ if wanted <= self.ends[0] => 0..0,
            Some([before, .., last]) if is_less(before) && !is_less(last) => hint..hint + NEAR,
            _ => self.directory.narrow(wanted, self.len()),
        };
        let tied = range.start + self.slots[range].partition_point(is_less);
        // Among equal prefixes, only a key that its prefix does not spell out can have any before it.
        if key.len() <= PREFIX_BYTES && key.last() != Some(&0) {
            return tied;
        }
        self.seek_among_tied(tied, wanted, key)
    }

    /// As [`Run::seek`], given the first position whose prefix is not less than `wanted`.
    fn seek_among_tied(&self, first: usize, wanted: u64, key: &[u8]) -> usize {
        let is_before = |position: usize| self.is_before(&self.slots[position], wanted, key);
        if self.slots.get(first + NEAR).is_none_or(|slot| slot.prefix != wanted) {
            return gallop(first, self.len(), is_before);
        }
        // Many keys begin alike. Halving their stretch visits half as many as doubling steps would.
        let end = match wanted < self.ends[1] {
            true => self.directory.narrow(wanted + 1, self.len()).end,
            false => self.len(),
        };
        bisect(first, end, is_before)
    }

    /// As [`Run::seek`], at or after `from`, in time that grows with the distance moved.
    #[inline]
    pub fn seek_from(&self, from: usize, key: &[u8]) -> usize {
        if let Some(filed) = &self.filed {
            return filed.skip_while(from, &|other| other < key);
        }
        let wanted = prefix(key);
        gallop(from, self.len(), |position| self.is_before(&self.slots[position], wanted, key))
    }

    /// The end of the stretch from `from` whose keys pass `test`; no later key may pass.
    #[inline]
    pub fn skip_while(&self, from: usize, test: impl Fn(&[u8]) -> bool) -> usize {
        match &self.filed {
            Some(filed) => filed.skip_while(from, &test),
            None => gallop(from, self.len(), |position| test(self.key(position))),
        }
    }

    #[inline]
    fn is_before(&self, slot: &Slot, wanted: u64, key: &[u8]) -> bool {
        if slot.prefix != wanted {
            return slot.prefix < wanted;
        }
        match slot.short_length() {
            Some(length) => length < key.len(),
            None => {
                varint::read_bytes(&mut &self.bytes[slot.offset()..]).expect("a whole key") < key
            }
        }
    }
}

/// The first position in `from..end` that is not `before`, found by doubling steps.
#[inline(always)]
pub fn gallop(from: usize, end: usize, before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut step) = (from, 1);
    while low + step <= end && before(low + step - 1) {
        low += step;
        step *= 2;
    }
    bisect(low, (low + step - 1).min(end), before)
}

/// The first position in `low..high` that is not `before`, found by halving.
#[inline(always)]
fn bisect(mut low: usize, mut high: usize, before: impl Fn(usize) -> bool) -> usize {
    while low < high {
        let middle = low + (high - low) / 2;
        if before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}
