//! Calls that are not scalar: aggregates, window functions and functions that return sets.

use freshet_types::{TimeZone, Type};
use serde::{Deserialize, Serialize};

use crate::{AggregateFunction, Expr, SetFunction, SortKey};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    /// Empty for `count(*)`. An ordered-set aggregate has its direct arguments here.
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    /// Arguments are evaluated only for the rows that pass.
    pub filter: Option<Expr>,
    /// `ORDER BY` inside the call, or `WITHIN GROUP`.
    pub order: Vec<SortKey>,
    pub ty: Type,
    pub zone: Option<TimeZone>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub frame: Frame,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile(Expr),
    /// The offset is an `integer`, and the default has the value's type.
    Lag { value: Expr, offset: Expr, default: Expr },
    Lead { value: Expr, offset: Expr, default: Expr },
    FirstValue(Expr),
    LastValue(Expr),
    NthValue { value: Expr, nth: Expr },
    Aggregate(AggregateCall),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub units: FrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
    pub exclusion: FrameExclusion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameUnits {
    Rows,
    Range,
    Groups,
}

/// An offset reads no column. It is a `bigint` for `ROWS` and `GROUPS`; for `RANGE` it is what can
/// be added to the sort key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameBound {
    Unbounded,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameExclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

/// A call that gives any number of rows for each row of input.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SetCall {
    pub function: SetFunction,
    pub arguments: Vec<Expr>,
    pub columns: Vec<Type>,
    pub zone: Option<TimeZone>,
}
