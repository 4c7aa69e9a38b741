//! Neighbouring inner joins as one list of inputs and one list of conditions.

use std::collections::{BTreeMap, HashMap};

use freshet_expr::{Comparison, Expr};

use super::exprs::{conjunction, is_harmless, split};
use crate::plan::{ColumnId, JoinKind, Plan};

pub struct JoinGraph {
    /// Left to right, so that a lateral input follows those that it reads.
    pub inputs: Vec<Plan>,
    pub conjuncts: Vec<Expr>,
    owners: BTreeMap<ColumnId, usize>,
}

impl JoinGraph {
    pub fn of(plan: Plan) -> JoinGraph {
        let (mut inputs, mut conditions, mut pending) = (Vec::new(), Vec::new(), vec![plan]);
        while let Some(plan) = pending.pop() {
            match plan {
                Plan::Join { kind: JoinKind::Inner, left, right, condition } => {
                    conditions.push(condition);
                    pending.extend([*right, *left]);
                }
                Plan::Filter { input, predicate }
                    if is_inner(&input) && !predicate.is_volatile() =>
                {
                    conditions.push(predicate);
                    pending.push(*input);
                }
                input => inputs.push(input),
            }
        }
        let owners = (inputs.iter().enumerate())
            .flat_map(|(at, input)| input.column_set().into_iter().map(move |id| (id, at)))
            .collect();
        JoinGraph {
            inputs,
            conjuncts: conditions.into_iter().rev().flat_map(split).collect(),
            owners,
        }
    }

    /// The inputs that `expr` reads, in ascending order.
    pub fn inputs_of(&self, expr: &Expr) -> Vec<usize> {
        let mut inputs = Vec::new();
        expr.visit_columns(&mut |id| inputs.extend(self.owners.get(&id)));
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }
}

pub fn is_inner(plan: &Plan) -> bool {
    matches!(plan, Plan::Join { kind: JoinKind::Inner, .. })
}

pub fn inner_join(left: Plan, right: Plan, conjuncts: Vec<Expr>) -> Plan {
    left.join(JoinKind::Inner, right, conjunction(conjuncts))
}

/// The sides of `a = b`, where either may take the other's place anywhere.
pub fn equated(conjunct: &Expr) -> Option<(&Expr, &Expr)> {
    match conjunct {
        Expr::Compare(Comparison::Eq, a, b) if is_harmless(conjunct) => Some((a, b)),
        _ => None,
    }
}

/// Groups expressions that are equal, directly or through others, in order of first mention.
pub fn classes<'a>(pairs: impl IntoIterator<Item = (&'a Expr, &'a Expr)>) -> Vec<Vec<&'a Expr>> {
    let mut classes: Vec<Vec<&Expr>> = Vec::new();
    let mut class_of: HashMap<&Expr, usize> = HashMap::new();
    for (a, b) in pairs {
        let [a, b] = [a, b].map(|expr| {
            *class_of.entry(expr).or_insert_with(|| {
                classes.push(vec![expr]);
                classes.len() - 1
            })
        });
        if a != b {
            let moved = std::mem::take(&mut classes[a.max(b)]);
            class_of.extend(moved.iter().map(|expr| (*expr, a.min(b))));
            classes[a.min(b)].extend(moved);
        }
    }
    classes.retain(|class| !class.is_empty());
    classes
}
