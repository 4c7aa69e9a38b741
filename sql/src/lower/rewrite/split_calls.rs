//! Aggregate calls in two steps: over parts of a group, and then over the parts' results.

use freshet_expr::AggregateFunction::{Avg, BoolAnd, BoolOr, Count, Max, Min, Sum};
use freshet_expr::{AggregateCall, Expr};
use freshet_types::{CastContext, Type};
use recursive::recursive;

use crate::optimizer::exprs::can_copy;
use crate::optimizer::nulls::is_null_when;
use crate::plan::{ColumnId, ColumnSet, Ids};

const NUMERIC: Type = Type::Numeric(None);

#[derive(Default)]
pub struct SplitCalls {
    pub early: Vec<(ColumnId, AggregateCall)>,
    /// Each has one argument, which is its result if it has one row.
    pub late: Vec<(ColumnId, AggregateCall)>,
    /// The original calls, from the late ones.
    pub results: Vec<(ColumnId, Expr)>,
}

impl SplitCalls {
    /// `None` unless the results stay the same to the last digit. An outer join between the two steps
    /// may give NULLs for the `padded` columns. With `may_be_empty`, the second may have no rows.
    pub fn new(
        calls: &[(ColumnId, AggregateCall)],
        padded: Option<&ColumnSet>,
        may_be_empty: bool,
        ids: &mut Ids,
    ) -> Option<Self> {
        let mut split = Self::default();
        for (id, call) in calls {
            let counts_rows = call.arguments.is_empty() && call.filter.is_none();
            let skips_padding = |padded| call.arguments.iter().any(|it| is_null_when(it, padded));
            // The first step also meets the rows that the join drops.
            if call.distinct
                || !call.exprs().all(is_safe)
                || !(counts_rows || padded.is_none_or(skips_padding))
            {
                return None;
            }
            let of_padding = padded.map(|_| Expr::int8(counts_rows.into()));
            let result = match (call.function, &call.ty) {
                (Count, _) if may_be_empty => {
                    let count = split.add(ids.fresh(), call.clone(), of_padding, ids);
                    Expr::Coalesce(vec![count, Expr::int8(0)])
                }
                (Count, _) => split.add(*id, call.clone(), of_padding, ids),
                (Sum, Type::Int8 | Type::Numeric(_)) | (Min | Max | BoolAnd | BoolOr, _) => {
                    split.add(*id, call.clone(), None, ids)
                }
                (Avg, Type::Numeric(_)) => {
                    let parts = [(Sum, NUMERIC), (Count, Type::Int8)].map(|(function, ty)| {
                        let part = AggregateCall { function, ty, ..call.clone() };
                        split.add(ids.fresh(), part, None, ids).cast(NUMERIC, CastContext::Implicit)
                    });
                    Expr::call("/", parts.into()).ok()?
                }
                _ => return None,
            };
            split.results.push((*id, result));
        }
        Some(split)
    }

    /// Gives the late call's column, which is `id`.
    fn add(
        &mut self,
        id: ColumnId,
        call: AggregateCall,
        of_padding: Option<Expr>,
        ids: &mut Ids,
    ) -> Expr {
        let (ty, part) = (call.ty.clone(), ids.column(call.ty.clone()));
        let function = if call.function == Count { Sum } else { call.function };
        let argument =
            of_padding.map_or(part.expr(), |value| Expr::Coalesce(vec![part.expr(), value]));
        self.early.push((part.id, call));
        self.late.push((id, AggregateCall::new(function, vec![argument], ty.clone())));
        Expr::Column(id, ty)
    }
}

/// Whether it cannot fail. A short product of numbers of at most 300 digits cannot overflow.
fn is_safe(expr: &Expr) -> bool {
    !expr.can_fail() || (can_copy(expr) && is_small_arithmetic(expr))
}

#[recursive]
fn is_small_arithmetic(expr: &Expr) -> bool {
    match expr {
        Expr::Column(_, Type::Numeric(Some(limits))) => {
            limits.precision <= 300 && limits.scale >= 0
        }
        Expr::Column(_, ty) => ty.is_integer(),
        Expr::Literal(value, _) => value.as_numeric().is_some_and(|it| it.to_string().len() <= 300),
        Expr::Cast { operand, ty: NUMERIC, .. } => is_small_arithmetic(operand),
        Expr::Call { function, arguments, ty: NUMERIC, .. } => {
            matches!(function.name(), "+" | "-" | "*") && arguments.iter().all(is_small_arithmetic)
        }
        _ => false,
    }
}
