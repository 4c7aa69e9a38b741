//! Ranks only the rows that can pass a limit above the window.
//!
//! ```sql
//! SELECT id, rank() OVER (ORDER BY score DESC) FROM t ORDER BY score DESC LIMIT 10
//! -- ranks only
//! SELECT * FROM t ORDER BY score DESC FETCH FIRST 10 ROWS WITH TIES
//! ```
//!
//! Any other row has ten before it in its partition, which come before it in the result too.

use freshet_expr::{Expr, SortKey};

use super::top_k::only_ranks;
use crate::plan::Plan;

pub fn limit_ranks(plan: &mut Plan) {
    plan.for_each_mut(|plan| {
        let Some(most) = plan.rows_reached() else { return };
        let Plan::TopK { input: window, partition: groups, order: shown, .. } = plan else { return };
        if !only_ranks(window) {
            return;
        }
        let Plan::Window { input, partition, order, calls } = &mut **window else { return };
        let is_rank = |key: &SortKey| {
            !key.order.descending
                && matches!(key.expr, Expr::Column(id, _) if calls.iter().any(|(own, _)| *own == id))
        };
        let follows_window = shown.starts_with(order) || shown.first().is_some_and(is_rank);
        if follows_window && !order.is_empty() && groups.iter().all(|key| partition.contains(key)) {
            **input = Plan::TopK {
                input: std::mem::take(input),
                partition: partition.clone(),
                order: order.clone(),
                offset: Expr::int8(0),
                limit: Expr::int8(most),
                with_ties: true,
            };
        }
    });
}
