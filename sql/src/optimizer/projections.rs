//! Dissolves `Project` into the operators that read its columns.
//!
//! ```sql
//! SELECT y FROM (SELECT a + 1 AS y, k FROM t) s JOIN u ON s.k = u.k
//! -- becomes
//! SELECT a + 1 FROM t JOIN u ON t.k = u.k
//! ```
//!
//! Joins become neighbours, and an expression is evaluated only for the rows that need it. The
//! plan may give more columns afterwards: pruning takes them away.

use freshet_expr::Expr;
use recursive::recursive;

use super::exprs::{Substitution, can_copy, substitute, substitute_in_tree};
use super::nulls::is_null_when;
use crate::plan::{Column, ColumnId, JoinKind, Plan, columns_of, passes_through};

pub fn lift(plan: Plan) -> Plan {
    let columns = plan.columns();
    let (plan, mut owed) = dissolve(plan);
    if owed.is_empty() {
        return plan;
    }
    let value = |Column { id, ty }| (id, owed.remove(&id).unwrap_or(Expr::Column(id, ty)));
    plan.project(columns.into_iter().map(value).collect())
}

/// A plan, and the expressions for those of the original's columns that it no longer gives.
#[recursive]
fn dissolve(mut plan: Plan) -> (Plan, Substitution) {
    match plan {
        Plan::Project { input, mut columns } => {
            let (input, owed) = dissolve(*input);
            columns.iter_mut().for_each(|(_, expr)| substitute(expr, &owed));
            if columns.iter().all(|(_, expr)| can_copy(expr)) {
                (input, columns.into_iter().filter(|column| !passes_through(column)).collect())
            } else {
                (input.project(columns), Substitution::new())
            }
        }
        Plan::Join { kind, left, right, condition } => join(kind, *left, *right, condition),
        Plan::Union { ref mut inputs, .. } => {
            inputs.iter_mut().for_each(|(input, listed)| dissolve_listed(input, listed));
            (plan, Substitution::new())
        }
        Plan::Recursive { ref mut seed, ref mut step, .. }
        | Plan::Apply { input: ref mut seed, body: ref mut step, .. } => {
            dissolve_listed(&mut seed.0, &mut seed.1);
            dissolve_listed(&mut step.0, &mut step.1);
            (plan, Substitution::new())
        }
        _ => {
            // A sort key is computed once, as its readers above would compute it again.
            let sorted = matches!(plan, Plan::TopK { .. }).then(|| columns_of(plan.exprs()));
            let mut owed = Substitution::new();
            plan = plan.map_inputs(|input| {
                let input = dissolve_into(input, &mut owed);
                let Some(sorted) = &sorted else { return input };
                compute(input, &mut owed, |id, expr| sorted.contains(&id) && !is_column(expr))
            });
            plan.exprs_mut().into_iter().for_each(|expr| substitute(expr, &owed));
            if matches!(plan, Plan::Aggregate { .. }) {
                owed.clear();
            }
            (plan, owed)
        }
    }
}

fn dissolve_into(plan: Plan, owed: &mut Substitution) -> Plan {
    let (plan, more) = dissolve(plan);
    *owed = more;
    plan
}

/// Computes the chosen columns here, which are then no longer owed.
fn compute(plan: Plan, owed: &mut Substitution, chosen: impl Fn(ColumnId, &Expr) -> bool) -> Plan {
    plan.extend(owed.extract_if(.., |id, expr| chosen(*id, expr)).collect())
}

fn is_column(expr: &Expr) -> bool {
    matches!(expr, Expr::Column(..))
}

/// For an input whose reader lists columns and has no expressions.
fn dissolve_listed(input: &mut Plan, listed: &mut [ColumnId]) {
    let (plan, mut owed) = dissolve(std::mem::take(input));
    *input = compute(plan, &mut owed, |id, expr| listed.contains(&id) && !is_column(expr));
    let own = input.column_set();
    // An outer column is not among the input's, so it needs a column of its own.
    let is_outer = |expr: &Expr| matches!(expr, Expr::Column(id, _) if !own.contains(id));
    *input = compute(std::mem::take(input), &mut owed, |_, expr| is_outer(expr));
    for id in listed {
        if let Some(Expr::Column(source, _)) = owed.get(id) {
            *id = *source;
        }
    }
}

/// For a side that a join pads with NULLs: only what gives NULL on the padding can wait.
fn dissolve_padded(plan: Plan) -> (Plan, Substitution) {
    let (plan, mut owed) = dissolve(plan);
    if owed.is_empty() {
        return (plan, owed);
    }
    let own = plan.column_set();
    (compute(plan, &mut owed, |_, expr| !is_null_when(expr, &own)), owed)
}

fn join(kind: JoinKind, left: Plan, mut right: Plan, mut condition: Expr) -> (Plan, Substitution) {
    let (left, mut owed) =
        if kind == JoinKind::Full { dissolve_padded(left) } else { dissolve(left) };
    substitute_in_tree(&mut right, &owed);
    let (right, right_owed) = match kind {
        JoinKind::Left | JoinKind::Full => dissolve_padded(right),
        JoinKind::Single => (lift(right), Substitution::new()),
        _ => dissolve(right),
    };
    substitute(&mut condition, &owed);
    substitute(&mut condition, &right_owed);
    if kind.gives_right_columns() {
        owed.extend(right_owed);
    }
    let plan = match kind {
        JoinKind::Inner if left.is_unit() => right.filter(condition),
        JoinKind::Inner if right.is_unit() => left.filter(condition),
        kind => left.join(kind, right, condition),
    };
    (plan, owed)
}
