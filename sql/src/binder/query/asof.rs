//! `ASOF JOIN`, as a range join: each right row holds from its own time until its neighbour's.

use freshet_expr::{Comparison, Expr, SortKey, WindowCall, WindowFunction};
use freshet_types::key::Order;
use freshet_types::{Error, Numeric, Result, Type, Value};

use crate::binder::Binder;
use crate::binder::expr::int4;
use crate::plan::{JoinCondition, Plan, columns_of, is_not_null, is_null, window_call};

impl Binder<'_> {
    /// The right side and the condition under which each left row has at most its nearest match.
    pub(super) fn asof_side(
        &mut self,
        left: &Plan,
        right: Plan,
        condition: Expr,
    ) -> Result<(Plan, Expr)> {
        let (own, others) = (right.column_set(), left.column_set());
        let JoinCondition { equalities, rest } = JoinCondition::split(&condition, &others);
        let reads = |expr: &Expr, side| {
            Some(columns_of([expr])).is_some_and(|read| !read.is_empty() && read.is_subset(side))
        };
        let (comparison, moment, time) = match &rest[..] {
            [Expr::Compare(how, a, b)] if reads(a, &others) && reads(b, &own) => (*how, &**a, &**b),
            [Expr::Compare(how, a, b)] if reads(b, &others) && reads(a, &own) => {
                (how.flipped(), &**b, &**a)
            }
            _ => return Err(unfit()),
        };
        let (order, beyond, within) = match comparison {
            Comparison::GtEq => (Order::ASC, Comparison::Lt, Comparison::LtEq),
            Comparison::Gt => (Order::ASC, Comparison::LtEq, Comparison::LtEq),
            Comparison::LtEq => (Order::DESC, Comparison::Gt, Comparison::GtEq),
            Comparison::Lt => (Order::DESC, Comparison::GtEq, Comparison::GtEq),
            _ => return Err(unfit()),
        };
        let next = self.ids.column(time.ty());

        let right = Plan::Window {
            input: Box::new(right.filter(is_not_null(time.clone()))),
            partition: equalities.into_iter().map(|equality| equality.right).collect(),
            order: vec![SortKey { expr: time.clone(), order }],
            calls: vec![(next.id, in_next_row(time))],
        };
        let marked = match next.ty {
            Type::Timestamp(_) | Type::TimestampTz(_) => {
                Expr::call("freshet_next_time", vec![next.expr()])?
            }
            _ => next.expr(),
        };
        // An index can search the closed range, and the open one is checked after.
        let limit = Expr::Coalesce(vec![
            marked,
            Expr::Literal(extreme(&next.ty, !order.descending)?, next.ty.clone()),
        ]);
        let is_nearest =
            Expr::or([is_null(next.expr()), Expr::compare(beyond, moment.clone(), next.expr())]);
        let in_range = Expr::compare(within, moment.clone(), limit);
        Ok((right, Expr::and([condition, in_range, is_nearest])))
    }
}

fn unfit() -> Error {
    Error::unsupported("an ASOF JOIN on other than equalities and one inequality between its sides")
}

fn extreme(ty: &Type, is_greatest: bool) -> Result<Value> {
    let [least, greatest] = match ty {
        Type::Int2 => [i16::MIN, i16::MAX].map(|end| Value::Int(end.into())),
        Type::Int4 | Type::Date => [i32::MIN, i32::MAX].map(|end| Value::Int(end.into())),
        Type::Int8 | Type::Timestamp(_) | Type::TimestampTz(_) => {
            [i64::MIN, i64::MAX].map(Value::Int)
        }
        Type::Time(_) => [0, freshet_types::datetime::MICROS_PER_DAY].map(Value::Int),
        Type::Float4 | Type::Float8 => [f64::NEG_INFINITY, f64::NAN].map(Value::Float),
        Type::Numeric(_) => [Numeric::NEG_INFINITY, Numeric::NAN].map(Value::Numeric),
        _ => return Err(Error::unsupported(format!("an ASOF JOIN by {ty}"))),
    };
    Ok(if is_greatest { greatest } else { least })
}

fn in_next_row(value: &Expr) -> WindowCall {
    let (ty, value, offset) = (value.ty(), value.clone(), int4(1));
    window_call(WindowFunction::Lead { value, offset, default: Expr::null(ty.clone()) }, ty)
}
