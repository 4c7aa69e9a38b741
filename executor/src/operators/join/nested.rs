//! Runs one side of a join anew for each row of the other, with that row's values as parameters.
//!
//! That side can then use any index as a query of its own would, and stops at its limit or its first
//! match. Once the runs have read as much as all of it has, the other rows are joined by hash.

use std::sync::Arc;

use datafusion_common::JoinType;
use freshet_engine::entries_touched;
use freshet_types::{Batch, Result, Value};

use super::{Ahead, Join, LEFT};
use crate::access::Paths;
use crate::node::{Node, Request};
use crate::spill::Held;
use crate::stream::{self, Stream};

/// How many rows can be scanned for the cost of starting one run.
const ROWS_PER_RUN: usize = 64;
/// Without keys, comparing a row with so many others costs more than a run.
const MANY_ROWS: usize = 4096;

pub struct Nested {
    /// The side's rows that match.
    pub node: Node,
    /// The columns of the other side that are its parameters, and the number of the first of those.
    pub columns: Vec<usize>,
    pub first_parameter: usize,
    /// The side's one scan, as it is without parameters.
    pub scan: Arc<Paths>,
    pub has_keys: bool,
}

impl Nested {
    /// How many entries the runs may read together.
    fn budget(&self, request: &Request) -> usize {
        let own = request.execution.snapshot.index(self.scan.relation.indexes[0].id);
        match self.scan.entries(request) {
            _ if own.is_divided() => 0,
            MANY_ROWS.. if !self.has_keys => usize::MAX,
            entries => entries,
        }
    }

    /// Runs pay for up to this many rows of the other side.
    pub(super) fn max_rows(&self, request: &Request) -> usize {
        self.budget(request) / ROWS_PER_RUN
    }

    /// `sought` gives how many entries one seek for all these rows would read, if there can be one.
    pub(super) fn pays(
        &self,
        rows: usize,
        sought: impl FnOnce() -> Option<usize>,
        request: &Request,
    ) -> bool {
        rows <= self.max_rows(request) && sought().is_none_or(|it| it > rows * ROWS_PER_RUN)
    }
}

struct Loop {
    join: Arc<Join>,
    inner: usize,
    request: Request,
    outer: Stream,
    /// The rows of the outer batch that have not had their turn.
    waiting: Batch,
    run: Option<Run>,
    budget: usize,
    /// What the rows give that were left when the budget ran out.
    rest: Option<Stream>,
}

struct Run {
    row: Batch,
    matches: Stream,
    has_matched: bool,
}

impl Join {
    pub(super) fn in_loops(
        self: Arc<Self>,
        outer: Stream,
        inner: usize,
        request: Request,
    ) -> Stream {
        let budget = self.nested[inner].as_ref().map_or(0, |nested| nested.budget(&request));
        let (waiting, run, rest) = (Batch::empty(&self.sides[1 - inner].types), None, None);
        let mut state = Loop { join: self, inner, request, outer, waiting, run, budget, rest };
        stream::from_fn(move || state.next())
    }
}

impl Loop {
    fn next(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(rest) = &mut self.rest {
                return rest.next().transpose();
            }
            if let Some(run) = self.run.take() {
                let touched = entries_touched();
                let output = self.advance(run)?;
                self.budget = self.budget.saturating_sub((entries_touched() - touched) as usize);
                if output.is_some() {
                    return Ok(output);
                }
            } else if self.waiting.rows == 0 {
                let Some(batch) = self.outer.next() else { return Ok(None) };
                self.waiting = batch?;
            } else if self.budget == 0 {
                let outer = std::mem::replace(&mut self.outer, stream::empty());
                let outer = Box::new(std::iter::once(Ok(self.waiting.clone())).chain(outer));
                let (join, request) = (self.join.clone(), self.request.clone());
                self.rest =
                    Some(join.by_hash(Ahead::new(outer), self.inner, Held::default(), request)?);
            } else {
                self.start();
            }
        }
    }

    fn start(&mut self) {
        let nested = self.join.nested[self.inner].as_ref().expect("it is why the loop runs");
        let row = self.waiting.slice(0, 1);
        self.waiting = self.waiting.slice(1, self.waiting.rows - 1);
        let values = nested.columns.iter().map(|column| Value::get(&row.columns[*column], 0));
        let execution = self.request.execution.with_parameters(nested.first_parameter, values);
        let is_test = matches!(self.join.kind, JoinType::LeftSemi | JoinType::LeftAnti);
        let request = Request { wanted: is_test.then_some(1), ..Request::new(Arc::new(execution)) };
        self.run = Some(Run { row, matches: nested.node.open(request), has_matched: false });
    }

    /// Reads one batch of matches, and keeps the run if it has more to give.
    fn advance(&mut self, mut run: Run) -> Result<Option<Batch>> {
        let Some(matches) = run.matches.next().transpose()? else {
            return Ok(match self.join.kind {
                JoinType::LeftAnti => Some(run.row),
                JoinType::Left if !run.has_matched => {
                    let types = self.join.sides[self.inner].types.iter();
                    let nulls = types.map(|ty| Value::Null.repeat(ty, 1)).collect();
                    Some(self.beside(&run.row, Batch::new(nulls, 1)))
                }
                _ => None,
            });
        };
        let output = match self.join.kind {
            _ if matches.rows == 0 => None,
            JoinType::LeftSemi => return Ok(Some(run.row)),
            JoinType::LeftAnti => return Ok(None),
            _ => Some(self.beside(&run.row, matches)),
        };
        run.has_matched |= output.is_some();
        self.run = Some(run);
        Ok(output)
    }

    fn beside(&self, row: &Batch, matches: Batch) -> Batch {
        let copies = if matches.rows == 1 { row.clone() } else { row.take(&vec![0; matches.rows]) };
        let (mut left, right) =
            if self.inner == LEFT { (matches, copies) } else { (copies, matches) };
        left.columns.extend(right.columns);
        left
    }
}
