//! Turns an outer join of which only the padded rows are kept into an anti join, which makes no pairs.
//!
//! ```sql
//! SELECT * FROM t LEFT JOIN u ON t.k = u.k WHERE u.id IS NULL
//! -- becomes
//! SELECT t.*, NULL, NULL FROM t WHERE NOT EXISTS (SELECT FROM u WHERE t.k = u.k)
//! ```

use freshet_expr::Expr;

use super::exprs::{split, take};
use super::nulls::{present_columns, rejected_columns};
use crate::catalog::Catalog;
use crate::plan::{JoinKind, Plan};

pub fn keep_only_unmatched(plan: &mut Plan, catalog: &Catalog) {
    plan.for_each_mut(|plan| {
        let Plan::Filter { input: join, predicate } = plan else { return };
        let Plan::Join { kind: kind @ JoinKind::Left, right, condition, .. } = &mut **join else { return };
        let in_matches = &present_columns(right, catalog) | &(&rejected_columns(condition) & &right.column_set());
        let is_padded = |conjunct: &Expr| {
            matches!(conjunct, Expr::IsNull(operand) if matches!(**operand, Expr::Column(id, _) if in_matches.contains(&id)))
        };
        if condition.is_volatile() || !predicate.conjuncts().into_iter().any(is_padded) {
            return;
        }
        let mut rest = split(take(predicate));
        rest.retain(|conjunct| !is_padded(conjunct));
        let padding = right.columns().into_iter().map(|it| (it.id, Expr::null(it.ty))).collect();
        *kind = JoinKind::Anti;
        *plan = std::mem::take(&mut **join).extend(padding).filter(Expr::and(rest));
    });
}
