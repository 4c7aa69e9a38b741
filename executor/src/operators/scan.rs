//! Reading ranges of an index.
//!
//! Cost: a binary search in each run for each range, then the rows that are read, and a lookup for
//! each if the index does not cover the scan. Batches start small and grow, so a reader that stops
//! early has paid for little more than it took.

use std::ops::Range;
use std::sync::Arc;

use freshet_engine::cluster::{Page, Sieve};
use freshet_engine::{Cursor, Index, Keep, Snapshot, past_prefix};
use freshet_expr::{Context, Expr};
use freshet_sql::catalog::{Relation, RelationKind};
use freshet_types::row::Cell;
use freshet_types::{Batch, Error, Result, row};

use super::search::Search;
use crate::access::{Access, Paths, Span};
use crate::execution::Execution;
use crate::node::{Operator, Request, list};
use crate::stream::{self, BATCH_ROWS, Stream};

/// The first batch's size when the reader does not say how much it wants.
const FIRST_ROWS: usize = 64;

pub struct Scan {
    pub paths: Arc<Paths>,
    /// The attributes to read, by ascending position.
    pub cells: Arc<[Cell]>,
    /// The parts of the filter above that read only those cells.
    pub conjuncts: Vec<Expr>,
    pub search: Option<Search>,
}

impl Scan {
    fn read(
        self: &Arc<Self>,
        index: Index,
        access: Access,
        request: &Request,
        is_sieved: bool,
    ) -> Stream {
        let (scan, execution) = (self.clone(), request.execution.clone());
        let is_covered = self.paths.is_covered_by(access.index);
        let mut reader = Reader::new(index, access, request.wanted);
        reader.is_sieved = is_sieved;
        stream::from_fn(move || {
            let Relation { indexes, name, .. } = &*scan.paths.relation;
            let snapshot = &execution.snapshot;
            let batch = reader.next(|rows| match is_covered {
                true => Ok(decode(rows, &scan.cells)),
                false => scan.look_up(rows, snapshot),
            });
            batch
                .map_err(|NegativeWeight| snapshot.negative_weight(indexes[0].id, name))?
                .transpose()
        })
    }

    /// The rows that some entries of a narrow index stand for.
    fn look_up(&self, entries: &[&[u8]], snapshot: &Snapshot) -> Result<Batch> {
        let relation = &self.paths.relation;
        let (own, keys) = (relation.indexes[0].id, relation.own_keys(entries));
        snapshot.note_read(own, keys.iter().map(|key| key.to_vec()..past_prefix(key)));
        let table = snapshot.index(own).fetch(keys.iter())?;
        let rows = keys.iter().map(|key| table.row(key)).collect::<Result<Vec<_>>>()?;
        Ok(decode(&rows, &self.cells))
    }

    /// What other nodes may leave out, by the conjuncts that they can evaluate.
    fn sieve(&self, context: &Context) -> Result<Option<Sieve>> {
        let mut portable = Vec::new();
        for conjunct in &self.conjuncts {
            let mut conjunct = conjunct.clone();
            conjunct.resolve(context)?;
            if !conjunct.can_fail() && conjunct.first_unstable_function().is_none() {
                portable.push(conjunct);
            }
        }
        let sieve =
            |conjuncts| Sieve { cells: self.cells.to_vec(), predicate: Expr::and(conjuncts) };
        Ok((!portable.is_empty()).then(|| sieve(portable)))
    }

    /// The rows that a search gives in place of the relation's.
    fn proposed(&self, execution: &Execution) -> Result<Option<Index>> {
        self.search.as_ref().map_or(Ok(None), |search| search.proposed(execution))
    }
}

impl Operator for Scan {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let execution = &*request.execution;
        let (relation, snapshot) = (&self.paths.relation, &execution.snapshot);
        if (matches!(relation.kind, RelationKind::MaterializedView(_)) || relation.is_source())
            && let Some(error) = snapshot.error(relation.indexes[0].id)
        {
            return Err(error);
        }
        let access = self.paths.access(&request).clone();
        let id = relation.indexes[access.index].id;
        snapshot
            .note_read(id, access.spans.iter().map(|span| span.lower.clone()..span.upper.clone()));
        let index = self.proposed(execution)?.unwrap_or_else(|| snapshot.index(id).clone());
        if !index.is_divided() {
            return Ok(self.read(index, access, &request, false));
        }
        let ranges =
            access.spans.iter().map(|span| span.lower.clone()..span.upper.clone()).collect();
        let rows = request.wanted.unwrap_or(BATCH_ROWS).clamp(1, BATCH_ROWS);
        let sieve = match self.paths.is_covered_by(access.index) {
            true => self.sieve(&execution.context())?,
            false => None,
        };
        let is_sieved = sieve.is_some();
        let pages = index.pages_within(ranges, access.backward, rows, sieve);
        Ok(Box::new(pages.flat_map(move |page| -> Stream {
            let Page { index, ranges } = match page {
                Ok(page) => page,
                Err(error) => return Box::new(std::iter::once(Err(error))),
            };
            let spans =
                ranges.into_iter().map(|range| Span { lower: range.start, upper: range.end });
            let access = access.within(spans.collect());
            // Even a page without rows lets the reader stop.
            let none = decode(&[], &self.cells);
            Box::new(self.read(index, access, &request, is_sieved).chain([Ok(none)]))
        })))
    }

    fn describe(&self, execution: &Arc<Execution>) -> Result<String> {
        let (relation, access) = (&self.paths.relation, &execution.choice(&self.paths).access);
        let name = |position: usize| &relation.attributes[position].name;
        let index = &relation.indexes[access.index];
        let verb = if access.parts == 0 { "Scan" } else { "Seek" };
        let mut line = format!("{verb} {}", relation.name);
        if let Some(name) = index.name.as_ref().filter(|_| access.index > 0 || access.parts > 0) {
            line += &format!(" using {name}");
        }
        if access.parts > 0 {
            let part = |(part, _): (Expr, _)| match part {
                Expr::Column(position, _) => name(position).clone(),
                _ => "expression".to_owned(),
            };
            let key = list(index.parts(relation).into_iter().take(access.parts).map(part));
            let noun = if access.spans.iter().all(Span::is_prefix) { "key" } else { "range" };
            let plural = if access.spans.len() == 1 { "" } else { "s" };
            line += &format!(" on ({key}), {} {noun}{plural}", access.spans.len());
        }
        if let Some(united) = &execution.choice(&self.paths).united {
            let names = united.iter().filter_map(|at| relation.indexes[*at].name.as_ref());
            line += &format!(", from {}", list(names));
        }
        if let Some((search, _)) = self.search.as_ref().zip(self.proposed(execution)?) {
            line = format!("Search {} using {}", relation.name, search.name);
        }
        if !self.paths.is_covered_by(access.index) {
            line += ", then by key";
        }
        if access.backward {
            line += ", backward";
        }
        Ok(format!("{line} [{}]", list(self.cells.iter().map(|cell| name(cell.position)))))
    }

    fn origin(&self, column: usize) -> Option<(&Scan, usize)> {
        Some((self, self.cells[column].position))
    }

    fn size(&self, request: &Request) -> usize {
        self.paths.entries(request)
    }
}

/// The rows of `index` within the spans of `access`.
pub fn read(index: Index, access: Access, cells: Arc<[Cell]>, wanted: Option<usize>) -> Stream {
    let mut reader = Reader::new(index, access, wanted);
    stream::from_fn(move || {
        let batch = reader.next(|rows| decode(rows, &cells));
        batch.map_err(|NegativeWeight| Error::internal("a query retracted a row"))
    })
}

fn decode(rows: &[&[u8]], cells: &[Cell]) -> Batch {
    Batch::new(row::decode(rows, cells), rows.len())
}

struct NegativeWeight;

/// A cursor that owns its index, and so keeps its place as positions rather than borrows.
struct Reader {
    index: Index,
    access: Access,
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
    fn new(index: Index, access: Access, wanted: Option<usize>) -> Self {
        Reader {
            index,
            unread: 0..access.spans.len(),
            access,
            positions: Vec::new(),
            repeated: (Vec::new(), 0),
            batch_rows: wanted.unwrap_or(FIRST_ROWS).clamp(1, BATCH_ROWS),
            is_sieved: false,
        }
    }

    /// Hands the next rows, if there are any, to `take`.
    fn next<T>(&mut self, take: impl FnOnce(&[&[u8]]) -> T) -> Result<Option<T>, NegativeWeight> {
        let room = self.batch_rows;
        self.batch_rows = (room * 4).min(BATCH_ROWS);
        if let (row, copies @ 1..) = &mut self.repeated {
            let rows = vec![row.as_slice(); room.min(*copies)];
            *copies -= rows.len();
            return Ok(Some(take(&rows)));
        }
        let keep = if room < BATCH_ROWS { Keep::Lasting } else { Keep::Passing };
        let reopened = self.index.reopened(Some(keep));
        let (runs, backward) = (reopened.runs(), self.access.backward);
        let mut rows: Vec<&[u8]> = Vec::new();
        while rows.len() < room {
            if self.positions.is_empty() {
                let next = if backward { self.unread.next_back() } else { self.unread.next() };
                let Some(span) = next.map(|span| &self.access.spans[span]) else { break };
                self.positions.extend(runs.iter().map(|run| span.positions(run)));
            }
            let mut cursor =
                Cursor::new(runs.iter().map(Arc::as_ref).zip(self.positions.drain(..)));
            let mut live = 0;
            while rows.len() < room
                && let Some(entry) = if backward { cursor.next_back() } else { cursor.next() }
            {
                live += 1;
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
            self.index.note_waste(cursor.passed() - live);
            if !cursor.parts().is_empty() {
                self.positions.extend(cursor.positions(runs));
            }
        }
        Ok((!rows.is_empty()).then(|| take(&rows)))
    }
}
