//! Turns a bound on a rank into `TopK`, so that only the leading rows of a partition are ranked.
//!
//! ```sql
//! SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY g ORDER BY x) AS n FROM t) s
//! WHERE n <= 3
//! ```
//!
//! The window stays above the `TopK`, and is pruned if nothing else reads its number.

use freshet_expr::WindowFunction::{DenseRank, Rank, RowNumber};
use freshet_expr::{Comparison, Expr};
use freshet_types::Value;

use super::exprs::{split, take};
use crate::plan::{ColumnId, Plan};

pub fn limit_ranked_windows(plan: &mut Plan) {
    plan.for_each_mut(|plan| {
        let Plan::Filter { input: window, predicate } = plan else { return };
        if !only_ranks(window) {
            return;
        }
        let Plan::Window { input, partition, order, calls } = &mut **window else { return };
        let mut conjuncts = split(take(predicate));
        let limits = conjuncts.iter().enumerate().filter_map(|(at, conjunct)| {
            let bound = Bound::of(conjunct)?;
            let (_, call) = calls.iter().find(|(id, _)| *id == bound.column)?;
            let with_ties = call.function != RowNumber;
            (call.function != DenseRank || bound.most <= 1).then_some((at, bound, with_ties))
        });
        if let Some((at, bound, with_ties)) = limits.min_by_key(|(_, bound, _)| bound.most) {
            **input = Plan::TopK {
                input: std::mem::take(input),
                partition: partition.clone(),
                order: order.clone(),
                offset: Expr::int8(0),
                limit: Expr::int8(bound.most.max(0)),
                with_ties,
            };
            if bound.is_exact {
                conjuncts.remove(at);
            }
        }
        *plan = std::mem::take(&mut **window).filter(Expr::and(conjuncts));
    });
}

/// Whether this is a window whose calls depend only on the rows before, so that dropping the rows
/// after changes nothing.
pub fn only_ranks(plan: &Plan) -> bool {
    let Plan::Window { calls, .. } = plan else { return false };
    calls.iter().all(|(_, call)| matches!(call.function, RowNumber | Rank | DenseRank))
        && !plan.exprs().into_iter().any(Expr::is_volatile)
}

/// `column <= most`, as a conjunct requires it.
pub struct Bound {
    pub column: ColumnId,
    pub most: i64,
    /// Whether the conjunct requires no more than that of a rank.
    is_exact: bool,
}

impl Bound {
    pub fn of(conjunct: &Expr) -> Option<Bound> {
        use Comparison::{Eq, Gt, GtEq, Lt, LtEq};
        use Expr::{Column, Literal};
        let Expr::Compare(op, a, b) = conjunct else { return None };
        let (column, value) = match (op, &**a, &**b) {
            (Eq | Lt | LtEq, Column(id, _), Literal(Value::Int(value), _))
            | (Eq | Gt | GtEq, Literal(Value::Int(value), _), Column(id, _)) => (*id, *value),
            _ => return None,
        };
        let most = if matches!(op, Lt | Gt) { value.saturating_sub(1) } else { value };
        Some(Bound { column, most, is_exact: *op != Eq || value <= 1 })
    }
}
