//! Joins each row only with those that can be its latest earlier ones, or its earliest later ones.
//!
//! ```sql
//! SELECT * FROM payment p, LATERAL (SELECT * FROM rate WHERE day <= p.day ORDER BY day DESC LIMIT 1) r
//! -- joins with
//! SELECT *, first_value(day) OVER (ORDER BY day GROUPS BETWEEN 1 FOLLOWING AND 1 FOLLOWING) AS next
//! FROM rate
//! -- on day <= p.day AND p.day < next
//! ```
//!
//! The limit stays, and decides among rows of one day.

use std::mem::take;

use freshet_expr::{
    Comparison, Expr, Frame, FrameBound, FrameUnits, SortKey, WindowCall, WindowFunction,
};

use crate::optimizer::exprs::{reads_any, reads_only};
use crate::plan::{
    ColumnSet, DEFAULT_FRAME, Ids, JoinCondition, JoinKind, Nearest, Plan, columns_of,
    passes_through, window_call,
};

pub fn join_only_nearest(plan: &mut Plan, ids: &mut Ids) {
    plan.for_each_mut(|plan| {
        let Some(most @ 1..) = plan.rows_reached() else { return };
        let Plan::TopK { input, partition, order, .. } = plan else { return };
        let limit = Limit { most, partition: columns_of(&*partition), order };
        let mut join = &mut **input;
        while matches!(join, Plan::Project { columns, .. } if columns.iter().all(passes_through)) {
            join = join.inputs_mut().remove(0);
        }
        if !matches!(join, Plan::Join { .. }) || join.reads_working_table() {
            return;
        }
        let columns = join.columns();
        let Plan::Join { kind, left, right, condition } = join else { return };
        let mut narrow =
            |asking: &Plan, found: &mut Plan| limit.narrow(asking, found, condition, ids).is_some();
        let is_narrowed = match kind {
            JoinKind::Inner => narrow(left, right) || narrow(right, left),
            JoinKind::Left => narrow(left, right),
            _ => false,
        };
        if is_narrowed {
            *join = take(join).select(&columns);
        }
    });
}

struct Limit<'a> {
    most: i64,
    partition: ColumnSet,
    order: &'a [SortKey],
}

impl Limit<'_> {
    fn narrow(
        &self,
        asking: &Plan,
        found: &mut Plan,
        condition: &mut Expr,
        ids: &mut Ids,
    ) -> Option<()> {
        let (asked, own) = (asking.column_set(), found.column_set());
        let JoinCondition { equalities, mut rest } = JoinCondition::split(condition, &asked);
        rest.retain(|conjunct| reads_any(conjunct, &own));
        let [Expr::Compare(how, a, b)] = &rest[..] else { return None };
        let SortKey { expr: time, order } = self.order.first()?;
        let (comparison, moment) = match (&**a, &**b) {
            (moment, other) if other == time => (*how, moment),
            (other, moment) if other == time => (how.flipped(), moment),
            _ => return None,
        };
        let looks_back = matches!(comparison, Comparison::Gt | Comparison::GtEq);
        let is_across = reads_only(time, &own) && reads_only(moment, &asked);
        // Every nearer match of a row must be in the same partition.
        let is_per_asker = self.partition.is_subset(&asked);
        if !(is_across && is_per_asker && order.descending == looks_back) {
            return None;
        }
        let nearest = Nearest::new(comparison, moment, time, ids).ok()??;
        let offset = FrameBound::Following(Expr::int8(self.most));
        let frame = Frame {
            units: FrameUnits::Groups,
            start: offset.clone(),
            end: offset,
            ..DEFAULT_FRAME
        };
        let next = WindowCall {
            frame,
            ..window_call(WindowFunction::FirstValue(time.clone()), time.ty())
        };
        let bound = nearest.next.expr();
        let (rows, is_nearest) = nearest.join(take(found), equalities, next, bound);
        *found = rows;
        *condition = Expr::and([condition.clone(), is_nearest]);
        Some(())
    }
}
