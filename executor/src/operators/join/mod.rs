//! Joins. Each execution decides how much of either side it reads, from the rows that it finds.
//!
//! | If | Then |
//! |---|---|
//! | One side has few rows, and the other an index on the keys | Only the matching keys are read: [`seek`] |
//! | The same, and the other has a limit for each key, or is compared in another way | It is run for each row: [`nested`] |
//! | The reader wants only the first rows | One side is joined a slice at a time: [`sliced`] |
//! | Otherwise | Both are read whole: [`hash`] |

mod hash;
mod nested;
mod seek;
mod sliced;

use std::sync::Arc;

use datafusion_common::JoinType;
use freshet_expr::Expr;
use freshet_types::{Batch, Result};
pub use nested::Nested;
pub use seek::Seek;

use super::scan::Scan;
use super::slices::KeptOrder;
use crate::execution::Execution;
use crate::node::{Node, Operator, Request, list};
use crate::spill::{self, Held};
use crate::stream::{BATCH_ROWS, Stream};

pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;

/// A row that is looked up is taken to match so many.
const USUAL_MATCHES: usize = 4;

pub struct Join {
    pub kind: JoinType,
    pub sides: [Node; 2],
    pub keys: Vec<JoinKey>,
    /// The rest of the condition, over the columns of both sides.
    pub residual: Option<Expr>,
    /// For each side, the ways to read it for just the rows of the other.
    pub seeks: [Option<Seek>; 2],
    pub nested: [Option<Nested>; 2],
    /// The side whose order it keeps.
    pub kept: Option<(usize, KeptOrder)>,
    /// No side is volatile, so each may be read several times.
    pub is_repeatable: bool,
}

pub struct JoinKey {
    /// Each over its own side's columns.
    pub sides: [Expr; 2],
    pub null_matches: bool,
}

/// Whether rows of `side` that have no match can be left out.
pub fn drops_unmatched(kind: JoinType, side: usize) -> bool {
    match kind {
        JoinType::Inner | JoinType::LeftSemi => true,
        JoinType::Left | JoinType::LeftAnti => side == RIGHT,
        _ => false,
    }
}

/// A side that has been read ahead. An error waits in its place, as the join may never reach it.
struct Ahead {
    batches: Vec<Result<Batch>>,
    rest: Stream,
    rows: usize,
    ended: bool,
}

impl Ahead {
    fn new(rest: Stream) -> Self {
        Self { batches: Vec::new(), rest, rows: 0, ended: false }
    }

    fn failed(&self) -> bool {
        self.batches.last().is_some_and(Result::is_err)
    }

    /// Tells whether there was room for what it read. DataFusion copies the side that it holds.
    fn read(&mut self, memory: &mut Held) -> bool {
        let mut bytes = 0;
        match self.rest.next() {
            None => self.ended = true,
            Some(Ok(Batch { rows: 0, .. })) => {}
            Some(batch) => {
                self.rows += batch.as_ref().map_or(0, |batch| batch.rows);
                bytes = batch.as_ref().map_or(0, spill::size_of);
                self.batches.push(batch);
            }
        }
        memory.grow(2 * bytes)
    }

    /// Tells whether it has ended without passing `rows`, failing or filling the memory.
    fn ends_within(&mut self, rows: usize, memory: &mut Held) -> bool {
        while !self.ended && !self.failed() && self.rows <= rows && self.read(memory) {}
        self.ended
    }

    fn into_stream(self) -> Stream {
        Box::new(self.batches.into_iter().chain(self.rest))
    }
}

impl Join {
    fn can_narrow(&self, side: usize) -> bool {
        self.seeks[side].is_some() || self.nested[side].is_some()
    }

    /// The side that is read only for the rows of the other, if those turn out to be few.
    fn narrowed_side(&self, size: impl Fn(usize) -> usize) -> Option<usize> {
        match [LEFT, RIGHT].map(|side| self.can_narrow(side)) {
            [true, true] => Some(if size(LEFT) > size(RIGHT) { LEFT } else { RIGHT }),
            [left, right] => left.then_some(LEFT).or(right.then_some(RIGHT)),
        }
    }

    fn sizes<'a>(&'a self, request: &'a Request) -> impl Fn(usize) -> usize {
        |side| self.sides[side].size(request)
    }

    /// For up to so many rows of the other side, narrowing this one pays.
    fn max_rows(&self, side: usize, request: &Request) -> usize {
        let sought = self.seeks[side].as_ref().map(|seek| seek.max_rows(request));
        let nested = self.nested[side].as_ref().map(|nested| nested.max_rows(request));
        let nested = nested
            .map(|rows| if self.sides[1 - side].endless { rows.min(BATCH_ROWS) } else { rows });
        sought.max(nested).unwrap_or(0)
    }

    fn whole(self: Arc<Self>, request: Request) -> Result<Stream> {
        let inner = self.narrowed_side(self.sizes(&request)).unwrap_or(RIGHT);
        let outer = self.sides[1 - inner].open(request.all_asked());
        self.with_outer(outer, inner, request)
    }

    /// Joins some rows of one side with the side `inner`, of which it reads as little as it can.
    fn with_outer(
        self: Arc<Self>,
        outer: Stream,
        inner: usize,
        request: Request,
    ) -> Result<Stream> {
        let (mut outer, mut memory, mut asking) =
            (Ahead::new(outer), Held::default(), request.clone());
        if self.can_narrow(inner) && outer.ends_within(self.max_rows(inner, &request), &mut memory)
        {
            let sought =
                self.seeks[inner].as_ref().map(|seek| self.matches(seek, inner, &outer, &request));
            let sought = sought.transpose()?;
            let entries = || sought.as_ref().map(|asked| self.entries(inner, asked, &request));
            if self.nested[inner].as_ref().is_some_and(|it| it.pays(outer.rows, entries, &request))
            {
                let rows = self.in_loops(outer.into_stream(), inner, request);
                return Ok(Box::new(memory.during(rows)));
            }
            asking.asked.extend(sought);
        }
        self.by_hash(outer, inner, memory, asking)
    }

    fn by_hash(
        self: Arc<Self>,
        outer: Ahead,
        inner: usize,
        memory: Held,
        request: Request,
    ) -> Result<Stream> {
        let mut sides = [outer, Ahead::new(self.sides[inner].open(request.all_asked()))];
        sides.swap(inner, 1);
        self.join(sides, memory, request, 0)
    }
}

impl Operator for Join {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let kept = self.kept.as_ref().filter(|(_, kept)| kept.is_due(&request));
        match (kept, request.wanted) {
            (Some((side, _)), Some(wanted)) => self.clone().in_slices(*side, true, wanted, request),
            (Some((_, kept)), None) => kept.sorter.sorted(self.clone().whole(request)?),
            (None, Some(wanted)) if let Some(side) = self.unordered_lead(&request) => {
                self.in_slices(side, false, wanted, request)
            }
            (None, _) => self.whole(request),
        }
    }

    fn origin(&self, column: usize) -> Option<(&Scan, usize)> {
        match (column.checked_sub(self.sides[LEFT].types.len()), self.kind) {
            (Some(column), JoinType::Inner) => self.sides[RIGHT].origin(column),
            (Some(_), _) | (None, JoinType::Full) => None,
            (None, _) => self.sides[LEFT].origin(column),
        }
    }

    fn size(&self, request: &Request) -> usize {
        let sizes = [LEFT, RIGHT].map(self.sizes(request));
        match (self.kind, self.narrowed_side(|side| sizes[side])) {
            (JoinType::Left | JoinType::LeftAnti, _) => sizes[LEFT],
            (_, Some(inner)) => sizes[inner].min(sizes[1 - inner].saturating_mul(USUAL_MATCHES)),
            (_, None) => sizes[LEFT].max(sizes[RIGHT]),
        }
    }

    fn describe(&self, execution: &Arc<Execution>) -> Result<String> {
        let kind = match self.kind {
            JoinType::LeftSemi => "semi".into(),
            JoinType::LeftAnti => "anti".into(),
            kind => kind.to_string().to_lowercase(),
        };
        let key = |JoinKey { sides: [left, right], null_matches }: &JoinKey| {
            format!("{left} {} {right}", if *null_matches { "IS NOT DISTINCT FROM" } else { "=" })
        };
        let mut line = match self.keys.is_empty() {
            true => format!("Nested loop {kind} join"),
            false => format!("Hash {kind} join on [{}]", list(self.keys.iter().map(key))),
        };
        if let Some(residual) = &self.residual {
            line += &format!(" where {residual}");
        }
        let request = Request::new(execution.clone());
        let lead =
            self.kept.as_ref().filter(|(_, kept)| kept.is_due(&request)).map(|(side, _)| *side);
        let inner = lead.map(|side| 1 - side).or_else(|| self.narrowed_side(self.sizes(&request)));
        let name = |side: usize| if side == LEFT { "first" } else { "second" };
        if let Some(side) = lead {
            line += &format!(", in the order of the {} input", name(side));
        }
        if let Some(Seek { name: Some(index), .. }) = inner.and_then(|it| self.seeks[it].as_ref()) {
            line += &format!(", seeking {index} if the keys are few");
        } else if let Some(side) = inner.filter(|side| self.nested[*side].is_some()) {
            line += &format!(", running the {} input for each row if they are few", name(side));
        }
        Ok(line)
    }

    fn inputs(&self) -> Vec<&Node> {
        self.sides.iter().collect()
    }
}
