//! `ASOF JOIN`, which gives each left row its nearest right row.

use freshet_expr::{Expr, WindowCall, WindowFunction};
use freshet_types::{Error, Result, Type};

use crate::binder::Binder;
use crate::binder::expr::int4;
use crate::plan::{JoinCondition, Nearest, Plan, columns_of, window_call};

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
        let nearest = Nearest::new(comparison, moment, time, &mut self.ids)?.ok_or_else(unfit)?;
        let marked = match nearest.next.ty {
            Type::Timestamp(_) | Type::TimestampTz(_) => {
                Expr::call("freshet_next_time", vec![nearest.next.expr()])?
            }
            _ => nearest.next.expr(),
        };
        let (right, is_nearest) = nearest.join(right, equalities, in_next_row(time), marked);
        Ok((right, Expr::and([condition, is_nearest])))
    }
}

fn unfit() -> Error {
    Error::unsupported("an ASOF JOIN on other than equalities and one inequality between its sides")
}

fn in_next_row(value: &Expr) -> WindowCall {
    let (ty, value, offset) = (value.ty(), value.clone(), int4(1));
    window_call(WindowFunction::Lead { value, offset, default: Expr::null(ty.clone()) }, ty)
}
