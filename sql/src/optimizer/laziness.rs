//! Runs a subquery that can fail only for the rows that reach it.
//!
//! ```sql
//! SELECT CASE WHEN n <> 0 THEN (SELECT sum(x / t.n) FROM u) END FROM t
//! -- becomes
//! SELECT CASE WHEN n <> 0 THEN (SELECT * FROM (SELECT sum(x / t.n) FROM u) s WHERE t.n <> 0) END
//! FROM t
//! ```
//!
//! A subquery is a join below the expression that reads it, so without this it would run for every
//! row. Decorrelation applies the added filter before anything else.

use std::collections::BTreeMap;

use freshet_expr::Expr;
use recursive::recursive;

use super::exprs::{can_copy, is_true, reads_only};
use crate::plan::{ColumnId, ColumnSet, JoinKind, Plan, is_null, not};

/// Only this many of the conditions on the way to a subquery are kept.
const MAX_GUARDS: usize = 16;

pub fn guard_subqueries(mut plan: Plan) -> Plan {
    let mut reads: BTreeMap<ColumnId, usize> = BTreeMap::new();
    for operator in plan.operators() {
        for expr in operator.exprs() {
            expr.visit_columns(&mut |id| *reads.entry(id).or_default() += 1);
        }
    }
    plan.for_each_mut(|reader| {
        if !matches!(reader, Plan::Project { .. } | Plan::Filter { .. } | Plan::Aggregate { .. }) {
            return;
        }
        let mut wanted = ColumnSet::new();
        let mut below = reader.inputs()[0];
        while let Plan::Join { left, .. } = below
            && let Some(id) = subquery_column(below)
        {
            if reads.get(&id) == Some(&1) && is_fallible(below) {
                wanted.insert(id);
            }
            below = left;
        }
        if wanted.is_empty() {
            return;
        }
        let exprs = match &*reader {
            // Pushdown puts these below the subquery's join, which guards it as well.
            Plan::Filter { predicate, .. } => predicate.conjuncts(),
            reader => reader.exprs(),
        };
        let mut found = guards_of(wanted, exprs);
        let mut below = reader.inputs_mut().remove(0);
        while let Some(id) = subquery_column(below) {
            let Plan::Join { left, right, .. } = below else { return };
            if let Some(mut guards) = found.remove(&id) {
                let available = left.column_set();
                // A later guard may rely on an earlier one not to fail.
                let usable = guards.iter().take_while(|e| reads_only(e, &available) && can_copy(e));
                guards.truncate(usable.count());
                **right = std::mem::take(&mut **right).filter(in_order(guards));
            }
            below = left;
        }
    });
    plan
}

/// The conditions under which each of the `wanted` columns is read. Each is read once.
pub fn guards_of(wanted: ColumnSet, exprs: Vec<&Expr>) -> BTreeMap<ColumnId, Vec<Expr>> {
    let mut search = Search { wanted, path: Vec::new(), found: BTreeMap::new() };
    exprs.into_iter().for_each(|expr| search.visit(expr));
    search.found
}

/// One conjunct, whose parts no rewrite reorders or moves apart.
fn in_order(guards: Vec<Expr>) -> Expr {
    if guards.is_empty() { Expr::bool(true) } else { is_true(Expr::and(guards)) }
}

fn subquery_column(plan: &Plan) -> Option<ColumnId> {
    match plan {
        Plan::Join { kind: JoinKind::Mark(id), .. } => Some(*id),
        Plan::Join { kind: JoinKind::Single, right, .. } => match right.columns()[..] {
            [ref only] => Some(only.id),
            _ => None,
        },
        _ => None,
    }
}

/// Whether a correlated subquery can fail other than by giving too many rows.
fn is_fallible(join: &Plan) -> bool {
    let Plan::Join { right, .. } = join else { return false };
    right.operators().flat_map(Plan::exprs).any(Expr::can_fail) && !right.outer_columns().is_empty()
}

struct Search<'a> {
    wanted: ColumnSet,
    path: Vec<(Outcome, &'a Expr)>,
    found: BTreeMap<ColumnId, Vec<Expr>>,
}

#[derive(Clone, Copy)]
enum Outcome {
    True,
    NotTrue,
    NotFalse,
    Null,
}

impl<'a> Search<'a> {
    #[recursive]
    fn visit(&mut self, expr: &'a Expr) {
        let depth = self.path.len();
        match expr {
            Expr::Column(id, _) if self.wanted.contains(id) => {
                let guards = self.path.iter().take(MAX_GUARDS).map(|(outcome, expr)| {
                    let expr = (*expr).clone();
                    match outcome {
                        Outcome::True => is_true(expr),
                        Outcome::NotTrue => not(is_true(expr)),
                        Outcome::NotFalse => not(is_true(not(expr))),
                        Outcome::Null => is_null(expr),
                    }
                });
                self.found.insert(*id, guards.collect());
            }
            Expr::Case { branches, otherwise } => {
                for (when, then) in branches {
                    self.visit(when);
                    self.path.push((Outcome::True, when));
                    self.visit(then);
                    self.path.pop();
                    self.path.push((Outcome::NotTrue, when));
                }
                self.visit(otherwise);
            }
            Expr::And(operands) => self.visit_while(operands, Outcome::NotFalse),
            Expr::Or(operands) => self.visit_while(operands, Outcome::NotTrue),
            Expr::Coalesce(operands) => self.visit_while(operands, Outcome::Null),
            _ => expr.children().for_each(|child| self.visit(child)),
        }
        self.path.truncate(depth);
    }

    fn visit_while(&mut self, operands: &'a [Expr], outcome: Outcome) {
        for operand in operands {
            self.visit(operand);
            self.path.push((outcome, operand));
        }
    }
}
