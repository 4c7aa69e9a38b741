//! Reading ranges of an index.
//!
//! Cost: a binary search in each run for each range, then the rows that are read. Batches start
//! small and grow, so a reader that stops early has paid for little more than it took.

use std::ops::Range;
use std::sync::Arc;

use freshet_engine::cluster::{Page, Sieve};
use freshet_engine::{Cursor, Index, Run, Snapshot, past_prefix};
use freshet_sql::catalog::{Relation, RelationKind};
use freshet_types::row::Cell;
use freshet_types::{Batch, Error, Result, row};

use crate::node::{Operator, Request, list};
use crate::stream::{self, BATCH_ROWS, Stream};

/// The first batch's size when the reader does not say how much it wants.
const FIRST_ROWS: usize = 64;

/// The keys from `lower`, up to but without `upper`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub lower: Vec<u8>,
    pub upper: Vec<u8>,
}

impl Span {
    /// The keys whose leading parts are `prefix`.
    pub fn prefix(prefix: &[u8]) -> Self {
        Self { lower: prefix.to_vec(), upper: past_prefix(prefix) }
    }

    pub fn is_prefix(&self) -> bool {
        self.upper.strip_prefix(&self.lower[..]) == Some(&[u8::MAX])
    }

    fn positions(&self, run: &Run) -> Range<usize> {
        let start = run.seek(&self.lower);
        start..run.seek_from(start, &self.upper)
    }
}

/// Which part of which index to read.
#[derive(Clone)]
pub struct Access {
    /// A position in `Relation::indexes`.
    pub index: usize,
    /// Ascending and disjoint.
    pub spans: Arc<[Span]>,
    /// How many parts of the key the spans constrain.
    pub parts: usize,
    pub backward: bool,
}

impl Access {
    pub fn whole(index: usize) -> Self {
        Self { index, spans: Arc::new([Span::prefix(&[])]), parts: 0, backward: false }
    }

    /// An upper bound on the entries in the spans, or a guess if other nodes would have to be asked.
    pub fn entries(&self, relation: &Relation, snapshot: &Snapshot) -> usize {
        let index = snapshot.index(relation.indexes[self.index].id);
        if index.is_divided() {
            let are_keys = self.parts > 0 && self.spans.iter().all(Span::is_prefix);
            return if are_keys {
                self.spans.len()
            } else {
                index.stored_entries() / (1 + 2 * self.parts)
            };
        }
        let in_run = |run: &Arc<Run>| -> usize {
            self.spans.iter().map(|span| span.positions(run).len()).sum()
        };
        index.runs().iter().map(in_run).sum()
    }
}

pub struct Scan {
    pub relation: Arc<Relation>,
    pub snapshot: Snapshot,
    /// The attributes to read, by ascending position.
    pub cells: Arc<[Cell]>,
    pub access: Access,
    /// What other nodes may leave out.
    pub sieve: Option<Sieve>,
    /// The HNSW index that chose the rows which `snapshot` has.
    pub searched: Option<String>,
}

impl Scan {
    fn read(
        self: &Arc<Self>,
        index: Index,
        access: Access,
        wanted: Option<usize>,
        is_sieved: bool,
    ) -> Stream {
        let (scan, mut reader) =
            (self.clone(), Reader::new(index, access, self.cells.clone(), wanted));
        reader.is_sieved = is_sieved;
        stream::from_fn(move || {
            let (view, name) = (scan.relation.indexes[0].id, &scan.relation.name);
            reader.next().map_err(|NegativeWeight| scan.snapshot.negative_weight(view, name))
        })
    }
}

impl Operator for Scan {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        if (matches!(self.relation.kind, RelationKind::MaterializedView(_))
            || self.relation.is_source())
            && let Some(error) = self.snapshot.error(self.relation.indexes[0].id)
        {
            return Err(error);
        }
        let entries = |access: &Access| access.entries(&self.relation, &self.snapshot);
        let narrower =
            |asked: &Access| self.access.parts == 0 || entries(asked) < entries(&self.access);
        let access = request.access.filter(narrower).unwrap_or_else(|| self.access.clone());
        let id = self.relation.indexes[access.index].id;
        self.snapshot
            .note_read(id, access.spans.iter().map(|span| span.lower.clone()..span.upper.clone()));
        let index = self.snapshot.index(id).clone();
        if !index.is_divided() {
            return Ok(self.read(index, access, request.wanted, false));
        }
        let ranges =
            access.spans.iter().map(|span| span.lower.clone()..span.upper.clone()).collect();
        let rows = request.wanted.unwrap_or(BATCH_ROWS).clamp(1, BATCH_ROWS);
        let pages = index.pages_within(ranges, access.backward, rows, self.sieve.clone());
        Ok(Box::new(pages.flat_map(move |page| -> Stream {
            let Page { index, ranges } = match page {
                Ok(page) => page,
                Err(error) => return Box::new(std::iter::once(Err(error))),
            };
            let spans =
                ranges.into_iter().map(|range| Span { lower: range.start, upper: range.end });
            let access = Access { spans: spans.collect(), ..access };
            // Even a page without rows lets the reader stop.
            let none = Batch::new(row::decode(&[], &self.cells), 0);
            Box::new(
                self.read(index, access, request.wanted, self.sieve.is_some()).chain([Ok(none)]),
            )
        })))
    }

    fn describe(&self) -> String {
        let (relation, access) = (&self.relation, &self.access);
        let name = |position: usize| &relation.attributes[position].name;
        let index = &relation.indexes[access.index];
        let verb = if access.parts == 0 { "Scan" } else { "Seek" };
        let mut line = format!("{verb} {}", relation.name);
        if let Some(name) = index.name.as_ref().filter(|_| access.index > 0 || access.parts > 0) {
            line += &format!(" using {name}");
        }
        if access.parts > 0 {
            let key = list(index.key[..access.parts].iter().map(|(position, _)| name(*position)));
            let noun = if access.spans.iter().all(Span::is_prefix) { "key" } else { "range" };
            let plural = if access.spans.len() == 1 { "" } else { "s" };
            line += &format!(" on ({key}), {} {noun}{plural}", access.spans.len());
        }
        if let Some(index) = &self.searched {
            line = format!("Search {} using {index}", relation.name);
        }
        if access.backward {
            line += ", backward";
        }
        format!("{line} [{}]", list(self.cells.iter().map(|cell| name(cell.position))))
    }

    fn origin(&self, column: usize) -> Option<(&Scan, usize)> {
        Some((self, self.cells[column].position))
    }
}

/// The rows of `index` within the spans of `access`.
pub fn read(index: Index, access: Access, cells: Arc<[Cell]>, wanted: Option<usize>) -> Stream {
    let mut reader = Reader::new(index, access, cells, wanted);
    stream::from_fn(move || {
        reader.next().map_err(|NegativeWeight| Error::internal("a query retracted a row"))
    })
}

struct NegativeWeight;

/// A cursor that owns its index, and so keeps its place as positions rather than borrows.
struct Reader {
    index: Index,
    access: Access,
    cells: Arc<[Cell]>,
    /// The spans that have not been started.
    unread: Range<usize>,
    /// What is left of the current span in each run; empty between spans.
    positions: Vec<Range<usize>>,
    /// A row, and the copies of it that did not fit in the last batch.
    repeated: (Vec<u8>, usize),
    batch_rows: usize,
    /// Other nodes have left out rows that the query rejects, whose retractions may still be here.
    is_sieved: bool,
}

impl Reader {
    fn new(index: Index, access: Access, cells: Arc<[Cell]>, wanted: Option<usize>) -> Self {
        Reader {
            index,
            unread: 0..access.spans.len(),
            access,
            cells,
            positions: Vec::new(),
            repeated: (Vec::new(), 0),
            batch_rows: wanted.unwrap_or(FIRST_ROWS).clamp(1, BATCH_ROWS),
            is_sieved: false,
        }
    }

    fn next(&mut self) -> Result<Option<Batch>, NegativeWeight> {
        let room = self.batch_rows;
        self.batch_rows = (room * 4).min(BATCH_ROWS);
        if let (row, copies @ 1..) = &mut self.repeated {
            let rows = vec![row.as_slice(); room.min(*copies)];
            *copies -= rows.len();
            return Ok(Some(Batch::new(row::decode(&rows, &self.cells), rows.len())));
        }
        let (runs, backward) = (self.index.runs(), self.access.backward);
        let mut rows: Vec<&[u8]> = Vec::new();
        while rows.len() < room {
            if self.positions.is_empty() {
                let next = if backward { self.unread.next_back() } else { self.unread.next() };
                let Some(span) = next.map(|span| &self.access.spans[span]) else { break };
                self.positions.extend(runs.iter().map(|run| span.positions(run)));
            }
            let mut cursor =
                Cursor::new(runs.iter().map(Arc::as_ref).zip(self.positions.drain(..)));
            while rows.len() < room
                && let Some(entry) = if backward { cursor.next_back() } else { cursor.next() }
            {
                if entry.weight < 0 && !self.is_sieved {
                    return Err(NegativeWeight);
                }
                let copies = usize::try_from(entry.weight).unwrap_or(0);
                let fit = copies.min(room - rows.len());
                rows.extend(std::iter::repeat_n(entry.row, fit));
                if fit < copies {
                    self.repeated = (entry.row.to_vec(), copies - fit);
                }
            }
            if !cursor.parts().is_empty() {
                self.positions.extend(runs.iter().map(|run| {
                    let part =
                        cursor.parts().iter().find(|(part, _)| part.serial() == run.serial());
                    part.map_or(0..0, |(_, positions)| positions.clone())
                }));
            }
        }
        Ok((!rows.is_empty()).then(|| Batch::new(row::decode(&rows, &self.cells), rows.len())))
    }
}
