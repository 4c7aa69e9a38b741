//! Makes the volatile calls of a correlated subquery for each outer row, and only for those that are read.
//!
//! ```sql
//! SELECT (SELECT nextval('s') FROM u WHERE u.k = t.k) FROM t LIMIT 1
//! -- becomes an Apply, which for a row w of t, numbered n, runs
//! SELECT (SELECT (ROW(nextval('s'), w.n)).f1 FROM u WHERE u.k = w.k) FROM w
//! ```
//!
//! A subquery runs once for each distinct value of the outer columns that it reads, and no two rows
//! have the same number.

use freshet_expr::Expr;
use freshet_types::{Result, Type};
use recursive::recursive;

use super::Decorrelation;
use crate::optimizer::anchor::anchor;
use crate::optimizer::exprs::take;
use crate::plan::{Column, JoinKind, Plan};

/// Ties the volatile calls of each correlated subquery to one of its outer columns, so that it stays
/// correlated when the parts that read those are optimised away.
pub fn keep_correlation(plan: &mut Plan) {
    plan.for_all_mut(|plan| {
        if let Plan::Join { right, .. } = plan
            && right.is_volatile()
            && let Some(outer) = right.outer_columns().first()
        {
            anchor_operators(right, outer);
        }
    });
}

/// Whether a join would make calls that PostgreSQL does not. It reads ahead in both of its sides, and
/// decorrelation may read `left` twice.
pub fn is_needed(left: &Plan, subquery: &Plan, is_correlated: bool) -> bool {
    is_correlated && subquery.is_volatile()
        || left.has_effects()
        || left.is_volatile() && left.reads_working_table()
}

impl Decorrelation<'_> {
    pub(super) fn join_per_row(
        &mut self,
        kind: JoinKind,
        mut left: Plan,
        mut subquery: Plan,
        condition: Expr,
    ) -> Result<Plan> {
        let (id, read, number) = (self.ids.fresh(), left.columns(), self.ids.column(Type::Int8));
        if !subquery.outer_columns().is_empty() {
            anchor_operators(&mut subquery, &number);
        }
        let mut columns = read.clone();
        match &kind {
            JoinKind::Mark(mark) => columns.push(Column::new(*mark, Type::Bool)),
            kind if kind.gives_right_columns() => columns.extend(subquery.columns()),
            _ => {}
        }
        let rows = Plan::WorkingTable { id, columns: [read.clone(), vec![number]].concat() };
        let mut body = self.join_subquery(kind, rows, subquery, condition)?;
        let mut listed = |plan: &mut Plan, columns: &[Column]| {
            let new = plan.renumber(self.ids);
            (Box::new(std::mem::take(plan)), columns.iter().map(|column| new[&column.id]).collect())
        };
        let (input, body) = (listed(&mut left, &read), listed(&mut body, &columns));
        Ok(Plan::Apply { id, columns, input, body })
    }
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
