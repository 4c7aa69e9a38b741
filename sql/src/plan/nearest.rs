//! A join with the nearest rows in time, as a range join: each holds until its neighbour's time.

use freshet_expr::{Comparison, Expr, SortKey, WindowCall};
use freshet_types::key::Order;
use freshet_types::{Error, Numeric, Result, Type, Value};

use super::{Column, Equality, Ids, Plan, is_not_null, is_null};

/// Of a join on `moment <comparison> time`, where `time` is the right side's.
pub struct Nearest {
    /// The time at which a right row stops being near.
    pub next: Column,
    moment: Expr,
    time: SortKey,
    beyond: Comparison,
    within: Comparison,
    end: Value,
}

impl Nearest {
    /// `None` unless the comparison is an inequality.
    pub fn new(
        comparison: Comparison,
        moment: &Expr,
        time: &Expr,
        ids: &mut Ids,
    ) -> Result<Option<Self>> {
        let (order, beyond, within) = match comparison {
            Comparison::GtEq => (Order::ASC, Comparison::Lt, Comparison::LtEq),
            Comparison::Gt => (Order::ASC, Comparison::LtEq, Comparison::LtEq),
            Comparison::LtEq => (Order::DESC, Comparison::Gt, Comparison::GtEq),
            Comparison::Lt => (Order::DESC, Comparison::GtEq, Comparison::GtEq),
            _ => return Ok(None),
        };
        let (next, end) = (ids.column(time.ty()), extreme(&time.ty(), !order.descending)?);
        let time = SortKey { expr: time.clone(), order };
        Ok(Some(Self { next, moment: moment.clone(), time, beyond, within, end }))
    }

    /// The right side with `call` as `next`, and what the join must also require. `bound` equals `next`.
    pub fn join(
        self,
        right: Plan,
        equalities: Vec<Equality>,
        call: WindowCall,
        bound: Expr,
    ) -> (Plan, Expr) {
        let Self { next, moment, time, beyond, within, end } = self;
        let right = Plan::Window {
            input: Box::new(right.filter(is_not_null(time.expr.clone()))),
            partition: equalities.into_iter().map(|equality| equality.right).collect(),
            order: vec![time],
            calls: vec![(next.id, call)],
        };
        // An index can search the closed range, and the open one is checked after.
        let limit = Expr::Coalesce(vec![bound, Expr::Literal(end, next.ty.clone())]);
        let is_nearest =
            Expr::or([is_null(next.expr()), Expr::compare(beyond, moment.clone(), next.expr())]);
        (right, Expr::and([Expr::compare(within, moment, limit), is_nearest]))
    }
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
