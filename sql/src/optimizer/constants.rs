//! Derives filters on one input from conditions on several.
//!
//! ```sql
//! WHERE t.k = u.k AND t.k = 5                         -- also u.k = 5
//! WHERE t.a = 1 AND u.b = 2 OR t.a = 3 AND u.b = 4    -- also t.a IN (1, 3), u.b IN (2, 4)
//! ```

use freshet_expr::Expr;

use super::exprs::{equal, is_constant, is_harmless};
use super::join_graph::{classes, equated};
use super::simplify::disjunction;
use crate::plan::{JoinKind, Plan};

/// The equalities with a constant that follow from `conjuncts` for the rows of `inputs`.
pub fn implied_equalities<'a>(
    conjuncts: impl IntoIterator<Item = &'a Expr>,
    inputs: impl IntoIterator<Item = &'a Plan>,
) -> Vec<Expr> {
    let known = conjuncts.into_iter().chain(inputs.into_iter().flat_map(known_conjuncts));
    let pairs: Vec<_> = known.filter_map(equated).collect();
    if !pairs.iter().any(|(a, b)| is_constant(a) || is_constant(b)) {
        return Vec::new();
    }
    let mut implied = Vec::new();
    for class in classes(pairs.iter().copied()).into_iter().filter(|class| class.len() > 2) {
        if let Some(constant) = class.iter().find(|expr| is_constant(expr)) {
            let is_given =
                |expr| pairs.contains(&(expr, constant)) || pairs.contains(&(constant, expr));
            let others = class.iter().filter(|expr| !is_constant(expr) && !is_given(**expr));
            implied.extend(others.map(|expr| equal((*expr).clone(), (*constant).clone())));
        }
    }
    implied
}

/// Conjuncts that hold for every row of `plan`. They may read columns that it does not give.
fn known_conjuncts(plan: &Plan) -> Vec<&Expr> {
    let (mut known, mut pending) = (Vec::new(), vec![plan]);
    while let Some(plan) = pending.pop() {
        match plan {
            Plan::Filter { input, predicate } => {
                known.extend(predicate.conjuncts());
                pending.push(input);
            }
            Plan::Join { kind: JoinKind::Full, .. } => {}
            Plan::Join { kind: JoinKind::Inner, left, right, .. } => {
                pending.extend([&**left, right])
            }
            Plan::Join { left: input, .. }
            | Plan::Project { input, .. }
            | Plan::TopK { input, .. }
            | Plan::Window { input, .. } => pending.push(input),
            _ => {}
        }
    }
    known
}

/// What an `OR` requires of one input, if each of its operands requires something. `is_local`
/// tells whether an expression reads that input alone.
pub fn implied_by_or(conjunct: &Expr, is_local: impl Fn(&Expr) -> bool) -> Option<Expr> {
    let Expr::Or(operands) = conjunct else { return None };
    let required = |operand: &Expr| {
        let mut local = operand.conjuncts();
        local.retain(|expr| is_local(expr) && is_harmless(expr));
        (!local.is_empty()).then(|| Expr::and(local.into_iter().cloned()))
    };
    operands.iter().map(required).collect::<Option<_>>().map(disjunction)
}
