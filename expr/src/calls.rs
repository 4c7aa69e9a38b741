//! Calls that are not scalar: aggregates, window functions and functions that return sets.

use freshet_types::{Result, Style, TimeZone, Type, cast};
use serde::{Deserialize, Serialize};

use crate::aggregate::{Reducer, Retraction};
use crate::pin::printing;
use crate::{AggregateFunction, Context, Expr, SetFunction, SortKey};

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
    pub style: Option<Style>,
    /// Of [`AggregateFunction::Custom`].
    pub reducer: Option<Box<Reducer>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub frame: Frame,
    pub ty: Type,
    /// Set by [`WindowCall::resolve`] where a `RANGE` offset is an interval.
    pub zone: Option<TimeZone>,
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
    Lag {
        value: Expr,
        offset: Expr,
        default: Expr,
    },
    Lead {
        value: Expr,
        offset: Expr,
        default: Expr,
    },
    FirstValue(Expr),
    LastValue(Expr),
    NthValue {
        value: Expr,
        nth: Expr,
    },
    Aggregate(AggregateCall),
    /// The start or the end of the row's session. `time` is the order, which ascends and has no NULL.
    Session {
        time: Expr,
        gap_micros: i64,
        is_end: bool,
    },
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

impl FrameBound {
    pub fn offset(&self) -> Option<&Expr> {
        match self {
            Self::Preceding(offset) | Self::Following(offset) => Some(offset),
            Self::Unbounded | Self::CurrentRow => None,
        }
    }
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

/// Defines a walk over a call's expressions once for `&` and once for `&mut`.
macro_rules! walks {
    ($exprs:ident, $iter:ident $(, $mutable:tt)?) => {
        impl AggregateCall {
            /// Every expression inside: the arguments, the filter, then the order.
            pub fn $exprs(&$($mutable)? self) -> impl Iterator<Item = &$($mutable)? Expr> {
                let order = self.order.$iter().map(|key| &$($mutable)? key.expr);
                self.arguments.$iter().chain(self.filter.$iter()).chain(order)
            }
        }

        impl WindowCall {
            /// Every expression inside: the function's, then the frame's offsets.
            pub fn $exprs(&$($mutable)? self) -> impl Iterator<Item = &$($mutable)? Expr> {
                use WindowFunction::*;
                let mut exprs = match &$($mutable)? self.function {
                    RowNumber | Rank | DenseRank | PercentRank | CumeDist => Vec::new(),
                    Ntile(value) | FirstValue(value) | LastValue(value) => vec![value],
                    Session { time, .. } => vec![time],
Lag { value, offset, default } | Lead { value, offset, default } => {
                        vec![value, offset, default]
                    }
                    NthValue { value, nth } => vec![value, nth],
                    Aggregate(call) => call.$exprs().collect(),
                };
                for bound in [&$($mutable)? self.frame.start, &$($mutable)? self.frame.end] {
                    if let FrameBound::Preceding(offset) | FrameBound::Following(offset) = bound {
                        exprs.push(offset);
                    }
                }
                exprs.into_iter()
            }
        }

        impl SetCall {
            pub fn $exprs(&$($mutable)? self) -> impl Iterator<Item = &$($mutable)? Expr> {
                self.arguments.$iter()
            }
        }
    };
}

walks!(exprs, iter);
walks!(exprs_mut, iter_mut, mut);

impl AggregateCall {
    /// A call over all rows, in no order.
    pub fn new(function: AggregateFunction, arguments: Vec<Expr>, ty: Type) -> Self {
        let order = Vec::new();
        Self {
            function,
            arguments,
            distinct: false,
            filter: None,
            order,
            ty,
            zone: None,
            style: None,
            reducer: None,
        }
    }

    pub fn name(&self) -> &str {
        self.reducer.as_ref().map_or(self.function.name(), |reducer| &reducer.name)
    }

    /// Whether its result in a view depends on the commits that led there.
    pub fn has_memory(&self) -> bool {
        self.reducer.as_ref().is_some_and(|it| matches!(it.retraction, Retraction::Ignore { .. }))
    }

    /// Whether its group stays in a view after the group's last row has gone.
    pub fn outlives_rows(&self) -> bool {
        let outlives = Retraction::Ignore { outlives_rows: true };
        self.reducer.as_ref().is_some_and(|it| it.retraction == outlives)
    }

    /// See [`Expr::resolve`].
    pub fn resolve(&mut self, context: &Context) -> Result<()> {
        self.exprs_mut().try_for_each(|expr| expr.resolve(context))?;
        self.reducer.iter_mut().try_for_each(|reducer| reducer.resolve(context))?;
        // Only the aggregates that build JSON print their arguments.
        let prints = matches!(self.ty, Type::Json | Type::Jsonb);
        if prints && printing(&self.arguments, cast::uses_zone) {
            self.zone.get_or_insert_with(|| context.zone.clone());
        }
        if prints && printing(&self.arguments, cast::uses_style) {
            self.style.get_or_insert(context.style);
        }
        Ok(())
    }
}

impl WindowCall {
    /// See [`Expr::resolve`].
    pub fn resolve(&mut self, context: &Context) -> Result<()> {
        if let WindowFunction::Aggregate(call) = &mut self.function {
            call.resolve(context)?;
        }
        let bounds = [&self.frame.start, &self.frame.end];
        if bounds
            .iter()
            .any(|bound| bound.offset().is_some_and(|offset| offset.ty() == Type::Interval))
        {
            self.zone.get_or_insert_with(|| context.zone.clone());
        }
        self.exprs_mut().try_for_each(|expr| expr.resolve(context))
    }
}

impl SetCall {
    /// See [`Expr::resolve`].
    pub fn resolve(&mut self, context: &Context) -> Result<()> {
        if self.function.uses_zone() {
            self.zone.get_or_insert_with(|| context.zone.clone());
        }
        self.exprs_mut().try_for_each(|expr| expr.resolve(context))
    }
}
