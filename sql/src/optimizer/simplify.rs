//! Folds constants and puts predicates into the forms that other rewrites look for.
//!
//! ```sql
//! WHERE NOT (a <> 1 + 1) AND (p = q AND x = 1 OR p = q AND x = 2)
//! -- becomes
//! WHERE a = 2 AND p = q AND x IN (1, 2)
//! ```

use std::collections::HashSet;

use freshet_expr::{Comparison, Expr};
use freshet_types::{Type, Value};
use recursive::recursive;

use super::exprs::{split, take};
use crate::plan::{Plan, not};

pub fn simplify(plan: &mut Plan) {
    plan.for_each_mut(|plan| {
        for expr in plan.exprs_mut() {
            if !matches!(expr, Expr::Column(..) | Expr::Literal(..)) {
                expr.fold_constants();
            }
        }
        if let Plan::Filter { predicate, .. } | Plan::Join { condition: predicate, .. } = plan {
            *predicate = normal_form(take(predicate));
        }
    });
}

/// Every step here holds in three-valued logic.
#[recursive]
fn normal_form(predicate: Expr) -> Expr {
    match predicate {
        Expr::And(operands) => Expr::and(operands.into_iter().map(normal_form)),
        Expr::Or(operands) => disjunction(operands.into_iter().map(normal_form).collect()),
        Expr::Not(operand) => match *operand {
            Expr::Not(operand) => normal_form(*operand),
            Expr::And(operands) => normal_form(Expr::or(operands.into_iter().map(not))),
            Expr::Or(operands) => normal_form(Expr::and(operands.into_iter().map(not))),
            Expr::Compare(op, a, b) if let Some(op) = opposite(op) => {
                normal_form(Expr::Compare(op, a, b))
            }
            operand => not(operand),
        },
        Expr::Compare(op, mut a, mut b) => {
            narrow(&mut a, &mut b);
            narrow(&mut b, &mut a);
            Expr::Compare(op, a, b)
        }
        predicate => predicate,
    }
}

fn opposite(comparison: Comparison) -> Option<Comparison> {
    Some(match comparison {
        Comparison::Eq => Comparison::NotEq,
        Comparison::NotEq => Comparison::Eq,
        Comparison::Lt => Comparison::GtEq,
        Comparison::LtEq => Comparison::Gt,
        Comparison::Gt => Comparison::LtEq,
        Comparison::GtEq => Comparison::Lt,
        Comparison::NotDistinct => return None,
    })
}

/// Compares an integer in its own width if the literal fits, so that an index can answer.
fn narrow(side: &mut Expr, literal: &mut Expr) {
    let (Expr::Cast { operand, ty, .. }, Expr::Literal(Value::Int(value), literal_ty)) =
        (&mut *side, literal)
    else {
        return;
    };
    let fits = match (operand.ty(), ty) {
        (Type::Int2, Type::Int4 | Type::Int8) => i16::try_from(*value).is_ok(),
        (Type::Int4, Type::Int8) => i32::try_from(*value).is_ok(),
        _ => false,
    };
    if fits {
        *literal_ty = operand.ty();
        *side = take(operand);
    }
}

/// The `OR` of `operands`, with what they all require taken out in front.
pub fn disjunction(operands: Vec<Expr>) -> Expr {
    let operands = match Expr::or(operands) {
        Expr::Or(operands) => operands,
        single => return single,
    };
    let mut common = operands[0].conjuncts();
    for operand in &operands[1..] {
        if !common.is_empty() {
            let conjuncts: HashSet<&Expr> = operand.conjuncts().into_iter().collect();
            common.retain(|conjunct| conjuncts.contains(conjunct));
        }
    }
    let common: Vec<Expr> = common.into_iter().filter(|e| !e.is_volatile()).cloned().collect();
    if common.is_empty() {
        return in_list(&operands).unwrap_or(Expr::Or(operands));
    }
    let taken: HashSet<&Expr> = common.iter().collect();
    let without_common =
        |operand| Expr::and(split(operand).into_iter().filter(|e| !taken.contains(e)));
    let rest: Vec<Expr> = operands.into_iter().map(without_common).collect();
    let rest = (!rest.contains(&Expr::bool(true))).then(|| disjunction(rest));
    Expr::and(common.into_iter().chain(rest))
}

fn in_list(operands: &[Expr]) -> Option<Expr> {
    let Expr::Compare(_, column, _) = &operands[0] else { return None };
    let value = |operand: &Expr| match operand {
        Expr::Compare(Comparison::Eq, a, b) if a == column => {
            matches!((&**a, &**b), (Expr::Column(..), Expr::Literal(..) | Expr::Parameter(..)))
                .then(|| (**b).clone())
        }
        _ => None,
    };
    Some(Expr::InList(column.clone(), operands.iter().map(value).collect::<Option<_>>()?))
}
