//! Ranks only the rows whose values are among the first of their partition.
//!
//! ```sql
//! SELECT * FROM (SELECT *, dense_rank() OVER (ORDER BY x) AS r FROM t) s WHERE r <= 3
//! -- ranks only
//! SELECT * FROM t WHERE x IN (SELECT DISTINCT x FROM t ORDER BY x LIMIT 3)
//! ```

use std::mem::take;

use freshet_expr::{Comparison, Expr, SortKey, WindowFunction};

use crate::optimizer::shared::share;
use crate::optimizer::top_k::{Bound, only_ranks};
use crate::plan::{Ids, JoinKind, Plan, rename_in};

pub fn keep_leading_values(plan: &mut Plan, ids: &mut Ids) {
    plan.for_each_mut(|plan| {
        let Plan::Filter { input: window, predicate } = plan else { return };
        if !only_ranks(window) || window.reads_working_table() {
            return;
        }
        let Plan::Window { input, partition, order, calls } = &mut **window else { return };
        let is_dense = |bound: &Bound| {
            calls
                .iter()
                .any(|(id, call)| *id == bound.column && call.function == WindowFunction::DenseRank)
        };
        let bounds = predicate.conjuncts().into_iter().filter_map(Bound::of).filter(is_dense);
        // A lesser bound is a `TopK` already.
        let Some(most @ 2..) = bounds.map(|bound| bound.most).min() else { return };

        share(input, ids);
        let mut copy = Plan::clone(input);
        let renamed = copy.renumber(ids);
        let (mut keys, mut matches) = (Vec::new(), Vec::new());
        let mut distinct = |expr: &Expr| {
            let (column, mut key) = (ids.column(expr.ty()), expr.clone());
            rename_in(&mut key, &renamed);
            keys.push((column.id, key));
            matches.push(Expr::compare(Comparison::NotDistinct, expr.clone(), column.expr()));
            column.expr()
        };
        let partition = partition.iter().map(&mut distinct).collect();
        let order = order
            .iter()
            .map(|key| SortKey { expr: distinct(&key.expr), order: key.order })
            .collect();
        if !keys.is_empty() {
            let leading =
                copy.aggregate(keys, Vec::new()).top_k(partition, order, Expr::int8(most));
            **input = take(&mut **input).join(JoinKind::Semi, leading, Expr::and(matches));
        }
    });
}
