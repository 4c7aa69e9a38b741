//! Scanning an index in order, a page at a time. In a cluster, a filter may run where the rows are.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use freshet_expr::{Context, Expr};
use freshet_storage::{Entry, Keep, Run, RunBuilder};
use freshet_types::row::Cell;
use freshet_types::{Batch, Result, row};
use serde::{Deserialize, Serialize};

use super::Cluster;
use super::protocol::{Reply, Request};
use crate::index::successor;
use crate::plan::Cells;
use crate::{CHUNK_ROWS, Delta, Index, past_prefix};

/// A node sends about so many rows at most, and looks at so many, so that a reader can stop.
const MAX_ROWS: usize = 1 << 15;
const MAX_EXAMINED: usize = 1 << 18;

type Keys = Range<Vec<u8>>;

/// Rows that fail it may be left out. The reader must still test those that come.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sieve {
    pub cells: Cells,
    /// Over the cells. It cannot fail, and gives the same on any node.
    pub predicate: Expr,
}

/// An index that can be read within some ranges, which ascend.
pub struct Page {
    pub index: Index,
    pub ranges: Vec<Keys>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PageRequest {
    numbers: Vec<u64>,
    backward: bool,
    rows: usize,
    sieve: Option<Sieve>,
}

impl Page {
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.ranges.iter().flat_map(|range| self.index.range(&range.start, Some(&range.end)))
    }
}

impl Index {
    /// All of it, with no key on two pages.
    pub fn pages(&self) -> impl Iterator<Item = Result<Page>> + use<> {
        self.pages_within(vec![Vec::new()..past_prefix(&[])], false, CHUNK_ROWS, None)
    }

    /// Decodes all of it, for as long as `visit` says to go on.
    pub fn read_while(
        &self,
        cells: &[Cell],
        mut visit: impl FnMut(Delta) -> Result<bool>,
    ) -> Result<()> {
        for page in self.pages() {
            let page = page?;
            let mut entries = page.entries();
            while let Some(delta) = Delta::read(&mut entries, cells) {
                if !visit(delta)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The ranges ascend and are disjoint. The first page has about `rows`, and later ones more.
    pub fn pages_within(
        &self,
        ranges: Vec<Keys>,
        backward: bool,
        mut rows: usize,
        sieve: Option<Sieve>,
    ) -> impl Iterator<Item = Result<Page>> + use<> {
        let (index, mut unread) = (self.clone(), VecDeque::from(ranges));
        let mut next = move || {
            let Some(placed) = index.placed().filter(|_| !unread.is_empty()) else {
                return Ok(index.local_page(&mut unread, backward));
            };
            let asked = placed.route(unread.iter().map(|range| (&range.start[..], &range.end[..])));
            let replies = placed.cluster().ask_each(asked.map(|(node, numbers, wanted)| {
                let request = PageRequest { numbers, backward, rows, sieve: sieve.clone() };
                (node, Request::Page(request), vec![Arc::new(wanted.finish())])
            }))?;
            rows = MAX_ROWS.min(4 * rows);
            // The page is whole as far as every node has come.
            let last_keys = replies.iter().filter_map(|reply| reply.last_key.as_deref());
            let ranges = match if backward { last_keys.max() } else { last_keys.min() } {
                None => std::mem::take(&mut unread),
                Some(last) if backward => split_off(&mut unread, last),
                Some(last) => take_through(&mut unread, last),
            };
            Ok(Page {
                index: index.beside_top(replies.into_iter().flat_map(|reply| reply.runs)),
                ranges: ranges.into(),
            })
        };
        std::iter::from_fn(move || {
            Some(next()).filter(|page| !page.as_ref().is_ok_and(|page| page.ranges.is_empty()))
        })
    }

    /// Takes a page off the ranges of an index that is all here. Going forward, it pins few blocks.
    fn local_page(&self, unread: &mut VecDeque<Keys>, backward: bool) -> Page {
        let index = self.reopened(Some(Keep::Passing));
        let mut last_keys = Vec::new();
        if let Some(first) = unread.front().filter(|_| !backward) {
            for run in index.top().iter().filter(|run| run.is_filed()) {
                let last = run.seek(&first.start) + CHUNK_ROWS;
                last_keys.extend((last < run.len()).then(|| run.key(last)));
            }
        }
        let ranges = match last_keys.into_iter().min() {
            Some(last) => take_through(unread, last),
            None => std::mem::take(unread),
        };
        Page { index, ranges: ranges.into() }
    }
}

/// Takes off the keys up to `last`, and that one.
fn take_through(ranges: &mut VecDeque<Keys>, last: &[u8]) -> VecDeque<Keys> {
    let later = split_off(ranges, &successor(last));
    std::mem::replace(ranges, later)
}

/// Takes off the keys from `key` on.
fn split_off(ranges: &mut VecDeque<Keys>, key: &[u8]) -> VecDeque<Keys> {
    let mut later = ranges.split_off(ranges.partition_point(|range| &range.end[..] <= key));
    if let Some(cut) = later.front_mut().filter(|range| &range.start[..] < key) {
        ranges.push_back(std::mem::replace(&mut cut.start, key.to_vec())..key.to_vec());
    }
    later
}

impl Cluster {
    pub(super) fn read_page(&self, request: PageRequest, ranges: &Run) -> Result<Reply> {
        let index = Index::from_runs(self.held(&request.numbers)?);
        let mut entries = ranges.iter().flat_map(|range| index.range(range.key, Some(range.row)));
        let mut entries =
            std::iter::from_fn(
                || if request.backward { entries.next_back() } else { entries.next() },
            )
            .peekable();
        let (mut page, mut examined, mut last_key) = (RunBuilder::new(0), 0, None);
        while page.len() < request.rows && examined < MAX_EXAMINED && entries.peek().is_some() {
            let room = if request.sieve.is_some() {
                request.rows.max(examined)
            } else {
                request.rows - page.len()
            };
            let mut chunk: Vec<Entry> = entries.by_ref().take(room.min(CHUNK_ROWS)).collect();
            let key = chunk[chunk.len() - 1].key;
            chunk.extend(std::iter::from_fn(|| entries.next_if(|entry| entry.key == key)));
            (examined, last_key) = (examined + chunk.len(), Some(key));
            if let Some(Sieve { cells, predicate }) = &request.sieve {
                let rows: Vec<&[u8]> = chunk.iter().map(|entry| entry.row).collect();
                let passes = predicate.evaluate_predicate(
                    &Batch::new(row::decode(&rows, cells), rows.len()),
                    &Context::default(),
                )?;
                let mut passes = passes.values().iter();
                chunk.retain(|_| passes.next() == Some(true));
            }
            chunk.iter().for_each(|entry| page.push(entry.key, entry.row, entry.weight));
        }
        let last_key = last_key.filter(|_| entries.peek().is_some()).map(<[u8]>::to_vec);
        Ok(Reply { last_key, ..Reply::of(vec![Arc::new(page.finish())]) })
    }
}
