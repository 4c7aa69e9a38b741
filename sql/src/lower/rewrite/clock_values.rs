//! Turns a value that depends on the clock, and seldom changes, into a column that a join adds.
//!
//! ```sql
//! SELECT count(*) FILTER (WHERE ts > now() - interval '7 days') FROM t
//! -- becomes
//! SELECT count(*) FILTER (WHERE CASE WHEN holds THEN true WHEN ts IS NOT NULL THEN false END)
//! FROM t LEFT JOIN (SELECT now - interval '7 days' AS since, true AS holds FROM clock) c ON ts > since
//! ```
//!
//! A date or a truth value that reads no column, such as `current_date`, is a cross join.

use std::mem::{replace, take};

use freshet_expr::{Comparison, Expr};
use freshet_types::Type;
use recursive::recursive;

use super::clock::{comparison, current_value, is_never_null};
use crate::optimizer::exprs::{case, only_if};
use crate::optimizer::laziness::guards_of;
use crate::plan::{Column, ColumnSet, Ids, JoinKind, Plan, columns_of, is_null, not};

/// Replaces them in the operator's own expressions.
pub fn join_values(plan: &mut Plan, ids: &mut Ids) {
    use Plan::{Aggregate, Filter, Join, Project, Window};
    if !matches!(
        plan,
        Filter { .. } | Project { .. } | Aggregate { .. } | Join { .. } | Window { .. }
    ) || !plan.exprs().into_iter().any(Expr::reads_clock)
    {
        return;
    }
    let sides = plan.inputs().into_iter().map(Plan::column_set).collect();
    let mut search = Search { sides, ids, found: Vec::new() };
    plan.exprs_mut().into_iter().for_each(|expr| search.visit(expr));
    let Search { found, mut sides, .. } = search;
    let wanted = found.iter().map(|value| value.column.id).collect();
    let filtered = filtered_arguments(plan);
    let mut guards = guards_of(wanted, plan.exprs().into_iter().chain(&filtered).collect());
    for Found { column, side, expr } in found {
        // A guard that reads the other side of a join is not known yet.
        let is_known = |guard: &Expr| {
            !guard.reads_clock() && side_of(guard, &sides).is_some_and(|own| own == side)
        };
        let guards = guards.remove(&column.id).unwrap_or_default();
        // A later guard may rely on an earlier one not to fail.
        let known = guards.iter().take_while(|guard| is_known(guard)).count();
        let usable = (guards.into_iter().enumerate())
            .filter(|(at, guard)| *at < known || is_known(guard) && !guard.can_fail());
        let guard = Expr::and(usable.map(|(_, guard)| guard));
        let input = plan.inputs_mut().swap_remove(side);
        let (joined, value) = join(take(input), expr, guard, ids);
        *input = joined.extend(vec![(column.id, value)]);
        sides[side].insert(column.id);
    }
}

/// The arguments of aggregates that have a `FILTER`, each under its condition.
fn filtered_arguments(plan: &Plan) -> Vec<Expr> {
    let Plan::Aggregate { calls, .. } = plan else { return Vec::new() };
    let mut filtered = Vec::new();
    for (_, call) in calls {
        if let Some(filter) = &call.filter {
            filtered.extend(call.arguments.iter().map(|it| only_if(filter.clone(), it.clone())));
        }
    }
    filtered
}

/// An expression for which `column` now stands, and which input gives its columns.
struct Found {
    column: Column,
    side: usize,
    expr: Expr,
}

struct Search<'a> {
    sides: Vec<ColumnSet>,
    ids: &'a mut Ids,
    found: Vec<Found>,
}

impl Search<'_> {
    #[recursive]
    fn visit(&mut self, expr: &mut Expr) {
        if !expr.reads_clock() {
            return;
        }
        if let Expr::Compare(how @ Comparison::NotEq, ..) = expr {
            *how = Comparison::Eq;
            *expr = not(replace(expr, Expr::bool(true)));
        }
        let seldom_changes = match columns_of([&*expr]).is_empty() {
            true => matches!(expr.ty(), Type::Bool | Type::Date),
            false => matches!(expr, Expr::Compare(..)) && comparison(expr).is_some(),
        };
        match (side_of(expr, &self.sides).filter(|_| seldom_changes), &mut *expr) {
            (Some(side), _) => {
                let column = self.ids.column(expr.ty());
                self.found.push(Found { expr: replace(expr, column.expr()), column, side });
            }
            // Its test reads columns of its own.
            (None, Expr::Quantified { operand, array, .. }) => {
                self.visit(operand);
                self.visit(array);
            }
            (None, Expr::Apply { arguments, .. }) => {
                arguments.iter_mut().for_each(|argument| self.visit(argument));
            }
            (None, _) => expr.children_mut().for_each(|child| self.visit(child)),
        }
    }
}

/// The one input that the expression reads, or the first if it reads none.
fn side_of(expr: &Expr, sides: &[ColumnSet]) -> Option<usize> {
    let read = columns_of([expr]);
    let mut met = (0..sides.len()).filter(|side| !sides[*side].is_disjoint(&read));
    let first = met.next().unwrap_or(0);
    met.next().is_none().then_some(first)
}

/// `input` with what it takes to compute `expr` for the rows that meet `guard`, and how to do so.
fn join(input: Plan, expr: Expr, guard: Expr, ids: &mut Ids) -> (Plan, Expr) {
    let compared = comparison(&expr).filter(|_| !columns_of([&expr]).is_empty());
    let Some((how, mut time, threshold)) = compared else {
        let (now, value) = current_value(expr, ids);
        return (input.cross_join(now), value);
    };
    if time.can_fail() {
        time = only_if(guard, time);
    }
    let mut unknown = Vec::new();
    if how != Comparison::NotDistinct {
        unknown.push(is_null(time.clone()));
        // The projection that reads this has its own turn.
        unknown.extend((!is_never_null(&threshold)).then(|| is_null(threshold.clone())));
    }
    let (now, threshold) = current_value(threshold, ids);
    let holds = ids.column(Type::Bool);
    let now = now.extend(vec![(holds.id, Expr::bool(true))]);
    let branches =
        vec![(holds.expr(), Expr::bool(true)), (Expr::or(unknown), Expr::null(Type::Bool))];
    (
        input.join(JoinKind::Left, now, Expr::compare(how, time, threshold)),
        case(branches, Expr::bool(false)),
    )
}
