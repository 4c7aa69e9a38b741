//! Keeps beside each row the carries of the rows before it, or of those after it.
//!
//! From each change, the carries are computed onward until one comes out as it is stored. From
//! there to the next change, all are as they were.

use freshet_expr::Context;
use freshet_expr::window::{Carry, Ordered, Summary};
use freshet_storage::{Entry, Probe, Run, RunBuilder};
use freshet_types::Result;

use super::Window;
use super::position::partition;
use super::spans::Span;
use crate::index::successor;
use crate::{CHUNK_ROWS, Index, past_prefix};

/// The row before a change, the change and the row after it.
const FIRST_CHUNK_ROWS: usize = 3;

/// The way that carries flow.
#[derive(Clone, Copy)]
struct Direction {
    backward: bool,
}

impl Direction {
    fn precedes(self, one: &[u8], other: &[u8]) -> bool {
        if self.backward { one > other } else { one < other }
    }

    /// The entry that precedes `key` in its partition.
    fn previous<'a>(self, index: &'a Index, key: &[u8]) -> Option<Entry<'a>> {
        match self.backward {
            false => index.range(partition(key), Some(key)).next_back(),
            true => index.range(&successor(key), Some(&past_prefix(partition(key)))).next(),
        }
    }

    /// The entries from `key` onward, into other partitions too.
    fn onward<'a>(self, index: &'a Index, key: &[u8]) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let mut cursor = match self.backward {
            false => index.range(key, None),
            true => index.range(&[], Some(&successor(key))),
        };
        std::iter::from_fn(move || if self.backward { cursor.next_back() } else { cursor.next() })
    }
}

impl Window {
    /// The carries of the calls that have this summary: those in `saved`, or else of no rows.
    pub(super) fn restore(&self, summary: Summary, saved: Option<Entry>) -> Vec<Carry> {
        let mut carries: Vec<_> = self.summarised(summary).map(|(_, call)| call.carry()).collect();
        if let Some(Entry { mut row, .. }) = saved {
            carries.iter_mut().for_each(|carry| carry.restore(&mut row));
        }
        carries
    }

    /// How the `stored` carries change. Adds the rows whose carry does to `changed`.
    pub(super) fn carry<'a>(
        &self,
        summary: Summary,
        changes: &Run,
        rows: &'a Index,
        stored: &Index,
        changed: &mut Vec<Span<'a>>,
        context: &Context,
    ) -> Result<Run> {
        let mut writes = RunBuilder::default();
        if self.summarised(summary).next().is_none() {
            return Ok(writes.finish());
        }
        for deleted in changes.iter().filter(|entry| entry.weight < 0) {
            stored.get(deleted.key).for_each(|old| writes.push(old.key, old.row, -1));
        }
        let direction = Direction { backward: summary == Summary::After };
        let in_order = |at: usize| if direction.backward { changes.len() - 1 - at } else { at };
        let mut pending = (0..changes.len()).map(|at| changes.key(in_order(at))).peekable();
        let mut saved = Vec::new();
        while let Some(change) = pending.next() {
            let previous = direction.previous(rows, change);
            let start = previous.map_or(change, |previous| previous.key);
            let mut old = direction.onward(stored, start).peekable();
            let mut carries = self.restore(summary, previous.and_then(|_| old.peek().copied()));
            let (mut onward, mut chunk_rows) = (direction.onward(rows, start), FIRST_CHUNK_ROWS);
            let (mut current, mut settled) = (partition(start), true);
            loop {
                // A node of a cluster is shown only the partitions that change.
                let mut known = current;
                let is_changing = |entry: &Entry<'a>| {
                    let own = partition(entry.key);
                    std::mem::replace(&mut known, own) == own
                        || !changes.find_prefix(0, &Probe::new(own)).is_empty()
                };
                let chunk: Vec<Entry> =
                    onward.by_ref().take(chunk_rows).take_while(is_changing).collect();
                let batch = self.decode(&chunk);
                let ordered = Ordered::new(&self.calls, &self.order, &batch, context)?;
                let calls = self.summarised(summary).map(|(_, call)| call.bind(&ordered));
                let calls = calls.collect::<Result<Vec<_>>>()?;
                for (at, entry) in chunk.iter().enumerate() {
                    while old.next_if(|old| direction.precedes(old.key, entry.key)).is_some() {}
                    let was = old.next_if(|old| old.key == entry.key);
                    if partition(entry.key) != current {
                        (current, settled) = (partition(entry.key), true);
                        // A first row that stays so may stand for earlier ones, which were freed.
                        let stays_first = |_: &Entry| {
                            !direction.backward && changes.seek(current) == changes.seek(entry.key)
                        };
                        carries = self.restore(summary, was.filter(stays_first));
                    }
                    let was = was.map(|old| old.row);
                    saved.clear();
                    carries.iter().for_each(|carry| carry.save(&mut saved));
                    let same = was == Some(&saved);
                    if !same {
                        was.into_iter().for_each(|was| writes.push(entry.key, was, -1));
                        writes.push(entry.key, &saved, 1);
                        match changed.last_mut().filter(|_| !settled) {
                            Some(span) if direction.backward => span.first = *entry,
                            Some(span) => span.last = *entry,
                            None => changed.push(Span::of(*entry)),
                        }
                    }
                    settled = same;
                    calls.iter().zip(&mut carries).for_each(|(call, carry)| call.add(carry, at));
                }
                let is_over = chunk.len() < chunk_rows;
                let is_passed = |change: &&[u8]| {
                    chunk.last().is_some_and(|last| !direction.precedes(last.key, change))
                        || is_over && partition(change) == current
                };
                while pending.next_if(is_passed).is_some() {}
                if settled || is_over {
                    break;
                }
                chunk_rows = (chunk_rows * 2).min(CHUNK_ROWS);
            }
        }
        Ok(writes.finish())
    }
}
