//! Makes a correlated subquery with volatile calls run for each outer row.
//!
//! ```sql
//! SELECT (SELECT nextval('s') FROM u WHERE u.k = t.k) FROM t
//! -- becomes
//! SELECT (SELECT (ROW(nextval('s'), t.n)).f1 FROM u WHERE u.k = t.k)
//! FROM (SELECT *, row_number() OVER () AS n FROM t) t
//! ```
//!
//! A subquery runs once for each distinct value of the outer columns that it reads, and no two rows
//! have the same number.

use freshet_expr::{Expr, WindowFunction};
use freshet_types::Type;
use recursive::recursive;

use crate::optimizer::anchor::anchor;
use crate::optimizer::exprs::take;
use crate::plan::{Column, Ids, JoinKind, Plan, window_call};

/// Ties the volatile calls of each correlated subquery to one of its outer columns, so that it stays
/// correlated when the parts that read those are optimised away.
pub fn keep_correlation(plan: &mut Plan) {
    plan.for_all_mut(|plan| {
        if let Plan::Join { right, .. } = plan
            && is_volatile(right)
            && let Some(outer) = right.outer_columns().first()
        {
            anchor_operators(right, outer);
        }
    });
}

fn is_volatile(plan: &Plan) -> bool {
    plan.operators().flat_map(Plan::exprs).any(Expr::is_volatile)
}

/// Gives `left`, with its rows numbered if `subquery` has volatile calls, which then read the number.
pub fn number_rows(left: Plan, subquery: &mut Plan, ids: &mut Ids) -> Plan {
    if !is_volatile(subquery) {
        return left;
    }
    let number = ids.column(Type::Int8);
    anchor_operators(subquery, &number);
    let calls = vec![(number.id, window_call(WindowFunction::RowNumber, Type::Int8))];
    Plan::Window { input: Box::new(left), partition: Vec::new(), order: Vec::new(), calls }
}

#[recursive]
fn anchor_operators(plan: &mut Plan, column: &Column) {
    for expr in plan.exprs_mut() {
        anchor_calls(expr, column);
    }
    match plan {
        // An uncorrelated subquery within runs once in all.
        Plan::Join { kind: JoinKind::Single | JoinKind::Mark(_), left, right, .. }
            if right.outer_columns().is_empty() =>
        {
            anchor_operators(left, column);
        }
        _ => plan.inputs_mut().into_iter().for_each(|input| anchor_operators(input, column)),
    }
}

#[recursive]
fn anchor_calls(expr: &mut Expr, column: &Column) {
    let calls_volatile = match &*expr {
        Expr::Call { function, .. } => function.is_volatile(),
        _ => expr.inner().is_some_and(Expr::is_volatile),
    };
    if calls_volatile {
        *expr = anchor(take(expr), std::slice::from_ref(column));
    } else {
        expr.children_mut().for_each(|child| anchor_calls(child, column));
    }
}
