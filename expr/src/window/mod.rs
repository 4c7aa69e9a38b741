//! Window functions over sorted rows.
//!
//! A one-off query evaluates whole partitions, with [`evaluate`]. A view evaluates only a stretch
//! of one: a call's [`Dependence`] says how many neighbours the stretch must include, and a
//! [`Carry`] stands for all the rows beyond them.

mod aggregates;
mod carry;
mod dependence;
mod extremes;
mod frame;
mod navigation;
mod range;
mod ranking;
mod session;

use std::ops::Range;

use arrow::array::ArrayRef;
pub use carry::Carry;
pub use dependence::{Dependence, Reach, Summary};
use frame::{Frame, Frames};
use freshet_types::{Batch, Result, Rows, Type, Value, key};
pub use range::Distance;
use range::Point;

use crate::aggregate::{Arguments, Family};
use crate::{Context, SortKey, WindowCall, WindowFunction};

impl WindowFunction {
    pub fn name(&self) -> &str {
        match self {
            Self::RowNumber => "row_number",
            Self::Rank => "rank",
            Self::DenseRank => "dense_rank",
            Self::PercentRank => "percent_rank",
            Self::CumeDist => "cume_dist",
            Self::Ntile(_) => "ntile",
            Self::Lag { .. } => "lag",
            Self::Lead { .. } => "lead",
            Self::FirstValue(_) => "first_value",
            Self::LastValue(_) => "last_value",
            Self::NthValue { .. } => "nth_value",
            Self::Aggregate(call) => call.name(),
            Self::Session { is_end: false, .. } => "session_start",
            Self::Session { is_end: true, .. } => "session_end",
        }
    }
}

/// A call whose frame has been checked. Its expressions name columns by position.
pub struct Call {
    function: WindowFunction,
    frame: Frame,
    ty: Type,
}

/// The sort keys of a batch, which all of a window's calls share.
pub struct Ordered<'a> {
    batch: &'a Batch,
    context: &'a Context<'a>,
    /// Equal for peers.
    keys: Rows,
    /// The first sort key, if a frame measures distances along it.
    points: Vec<Option<Point>>,
}

/// A call, with its arguments evaluated for each row of a batch.
pub struct Bound<'a> {
    call: &'a Call,
    ordered: &'a Ordered<'a>,
    inputs: Inputs,
}

enum Inputs {
    Columns(Vec<ArrayRef>),
    Accumulated(Arguments),
    Extreme(extremes::Candidates),
}

/// Neighbouring rows of one partition, by their positions in a batch.
#[derive(Clone)]
pub struct Stretch {
    pub rows: Range<usize>,
    /// The rows to give results for. `rows` holds all that is within their reach.
    pub targets: Range<usize>,
}

impl<'a> Ordered<'a> {
    pub fn new(
        calls: &[Call],
        order: &[SortKey],
        batch: &'a Batch,
        context: &'a Context<'a>,
    ) -> Result<Self> {
        let column =
            |key: &SortKey| Ok((key.expr.evaluate(batch, context)?, key.expr.ty(), key.order));
        let columns = order.iter().map(column).collect::<Result<Vec<_>>>()?;
        let parts: Vec<_> =
            columns.iter().map(|(values, ty, order)| (values, ty, *order)).collect();
        let points = match columns.first() {
            Some((values, ty, _)) if calls.iter().any(|call| call.frame.has_distance()) => {
                (0..batch.rows).map(|row| Point::new(Value::get(values, row), ty)).collect()
            }
            _ => Vec::new(),
        };
        Ok(Self { batch, context, keys: key::encode(&parts, batch.rows), points })
    }
}

impl Call {
    pub fn new(call: &WindowCall, order: &[SortKey], context: &Context) -> Result<Self> {
        let frame = Frame::new(call, order, context)?;
        Ok(Self { function: call.function.clone(), frame, ty: call.ty.clone() })
    }

    pub fn ty(&self) -> &Type {
        &self.ty
    }

    pub fn bind<'a>(&'a self, ordered: &'a Ordered<'a>) -> Result<Bound<'a>> {
        use WindowFunction::*;
        let Ordered { batch, context, .. } = *ordered;
        let columns = |exprs: &[&crate::Expr]| {
            exprs
                .iter()
                .map(|expr| expr.evaluate(batch, context))
                .collect::<Result<_>>()
                .map(Inputs::Columns)
        };
        let inputs = match &self.function {
            RowNumber | Rank | DenseRank | PercentRank | CumeDist => columns(&[])?,
            Ntile(value) | FirstValue(value) | LastValue(value) => columns(&[value])?,
            Lag { value, offset, default } | Lead { value, offset, default } => {
                columns(&[value, offset, default])?
            }
            NthValue { value, nth } => columns(&[value, nth])?,
            Session { time, .. } => columns(&[time])?,
            Aggregate(call) if call.function.family() == Family::Extreme => {
                Inputs::Extreme(extremes::Candidates::new(call, batch, context)?)
            }
            Aggregate(call) => Inputs::Accumulated(Arguments::evaluate(call, batch, context)?),
        };
        Ok(Bound { call: self, ordered, inputs })
    }
}

impl Bound<'_> {
    /// Appends each target's result. `beyond` stands for the partition's rows on the far side of
    /// the stretch, as [`Summary::Before`] and [`Summary::After`] say.
    pub fn evaluate(
        &self,
        stretch: &Stretch,
        beyond: Option<Carry>,
        results: &mut Vec<Result<Value>>,
    ) {
        use WindowFunction::*;
        let frames = || Frames::new(&self.call.frame, self.ordered, stretch);
        match (&self.call.function, &self.inputs) {
            (RowNumber | Rank | DenseRank | PercentRank, _) => self.ranks(stretch, beyond, results),
            (CumeDist, _) => self.cumulative(stretch, results),
            (Ntile(_), Inputs::Columns(columns)) => ranking::tiles(&columns[0], stretch, results),
            (Lag { .. }, Inputs::Columns(columns)) => {
                navigation::shift(columns, -1, stretch, results)
            }
            (Lead { .. }, Inputs::Columns(columns)) => {
                navigation::shift(columns, 1, stretch, results)
            }
            (Session { gap_micros, is_end, .. }, Inputs::Columns(columns)) => {
                session::edges(&columns[0], *gap_micros, *is_end, stretch, results)
            }
            (_, Inputs::Columns(columns)) => self.pick(columns, frames(), beyond, results),
            (_, Inputs::Extreme(candidates)) => candidates.best(frames(), stretch, beyond, results),
            (Aggregate(call), Inputs::Accumulated(arguments)) => {
                aggregates::accumulate(
                    call,
                    arguments,
                    frames(),
                    beyond,
                    results,
                    self.ordered.context,
                );
            }
            (_, Inputs::Accumulated(_)) => unreachable!("only aggregates accumulate"),
        }
    }
}

/// Each call's results for a sorted batch of whole partitions, whose keys are `partitions`.
pub fn evaluate(
    calls: &[Call],
    order: &[SortKey],
    batch: &Batch,
    partitions: &Rows,
    context: &Context,
) -> Result<Vec<ArrayRef>> {
    let ordered = Ordered::new(calls, order, batch, context)?;
    let starts = frame::run_starts(partitions, 0..batch.rows);
    let column = |call: &Call| {
        let (bound, mut results) = (call.bind(&ordered)?, Vec::with_capacity(batch.rows));
        for bounds in starts.windows(2) {
            let rows = bounds[0]..bounds[1];
            bound.evaluate(&Stretch { targets: rows.clone(), rows }, None, &mut results);
        }
        Ok(Value::collect(&call.ty, results.into_iter().collect::<Result<Vec<_>>>()?))
    };
    calls.iter().map(column).collect()
}
