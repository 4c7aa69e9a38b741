//! Small tools for expressions, which several rewrites use.

use std::collections::{BTreeMap, HashSet};

use freshet_expr::{Comparison, Expr};
use recursive::recursive;

use super::anchor;
use crate::plan::{Column, ColumnId, ColumnSet, Plan};

/// Expressions that stand in for columns.
pub type Substitution = BTreeMap<ColumnId, Expr>;

/// An expression with more nodes is computed once, and not copied into its readers: copies of
/// copies would grow exponentially.
const MAX_COPIED_NODES: usize = 200;

pub fn substitute(expr: &mut Expr, substitution: &Substitution) {
    if !substitution.is_empty() {
        expr.replace_columns(&mut |id, _| substitution.get(&id).cloned());
    }
}

/// Substitutes in every operator of a tree.
pub fn substitute_in_tree(plan: &mut Plan, substitution: &Substitution) {
    if !substitution.is_empty() {
        plan.for_each_mut(|plan| {
            plan.exprs_mut().into_iter().for_each(|expr| substitute(expr, substitution));
        });
    }
}

/// Whether each reader may have a copy of its own.
pub fn can_copy(expr: &Expr) -> bool {
    !expr.is_volatile() && count_nodes(expr, |_| true) <= MAX_COPIED_NODES
}

#[recursive]
fn count_nodes(expr: &Expr, counts: fn(&Expr) -> bool) -> usize {
    usize::from(counts(expr)) + expr.children().map(|e| count_nodes(e, counts)).sum::<usize>()
}

/// Whether it gives a value for any row at any time, so that it may be evaluated anywhere.
pub fn is_harmless(expr: &Expr) -> bool {
    !expr.can_fail() && !expr.is_volatile()
}

pub fn reads_any(expr: &Expr, columns: &ColumnSet) -> bool {
    let mut found = false;
    expr.visit_columns(&mut |id| found |= columns.contains(&id));
    found
}

pub fn reads_only(expr: &Expr, columns: &ColumnSet) -> bool {
    let mut only = true;
    expr.visit_columns(&mut |id| only &= columns.contains(&id));
    only
}

pub fn is_constant(expr: &Expr) -> bool {
    reads_only(expr, &ColumnSet::new())
}

pub fn definition(column: &Column) -> (ColumnId, Expr) {
    (column.id, column.expr())
}

pub fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::bool(true))
}

/// The conjuncts, of which `true` has none.
pub fn split(predicate: Expr) -> Vec<Expr> {
    let mut conjuncts = predicate.into_conjuncts();
    conjuncts.retain(|conjunct| *conjunct != Expr::bool(true));
    conjuncts
}

/// Joins conjuncts, each once. Those that can fail go last and, as in PostgreSQL, the cheapest of
/// them first, so that `a / b > 1 AND b <> 0` is guarded here if it is there.
pub fn conjunction(mut conjuncts: Vec<Expr>) -> Expr {
    if conjuncts.len() > 1 {
        let mut seen = HashSet::new();
        let first: Vec<bool> =
            conjuncts.iter().map(|e| seen.insert(e) || e.is_volatile()).collect();
        let mut first = first.into_iter();
        conjuncts.retain(|_| first.next() == Some(true));
        conjuncts.sort_by_cached_key(|conjunct| match conjunct.can_fail() {
            false => (false, 0),
            true => (anchor::is_within(conjunct), 1 + count_nodes(conjunct, is_call)),
        });
    }
    Expr::and(conjuncts)
}

fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::Call { .. } | Expr::Compare(..) | Expr::Cast { .. } | Expr::InList(..))
}

pub fn equal(left: Expr, right: Expr) -> Expr {
    Expr::compare(Comparison::Eq, left, right)
}

pub fn is_true(operand: Expr) -> Expr {
    Expr::Coalesce(vec![operand, Expr::bool(false)])
}

pub fn case(branches: Vec<(Expr, Expr)>, otherwise: Expr) -> Expr {
    Expr::Case { branches, otherwise: Box::new(otherwise) }
}

/// `value` where `condition` holds, and NULL elsewhere.
pub fn only_if(condition: Expr, value: Expr) -> Expr {
    if condition == Expr::bool(true) {
        return value;
    }
    let null = Expr::null(value.ty());
    case(vec![(condition, value)], null)
}
