//! Rough row counts, from table sizes and the shapes of predicates.

use std::collections::BTreeMap;

use freshet_expr::{Comparison, Expr};
use freshet_types::Value;
use recursive::recursive;

use super::{JoinCondition, JoinKind, Plan};
use crate::catalog::Oid;

/// What a set function or a recursion is taken to multiply its input by.
const FAN_OUT: f64 = 10.0;
/// How many rows are taken to make one group.
const GROUP_ROWS: f64 = 10.0;

impl Plan {
    /// At least 1. `rows` gives the size of each table and materialized view.
    pub fn estimate_rows(&self, rows: &dyn Fn(Oid) -> u64) -> f64 {
        estimate(self, rows, &mut BTreeMap::new())
    }
}

#[recursive]
fn estimate(plan: &Plan, rows: &dyn Fn(Oid) -> u64, shared: &mut BTreeMap<usize, f64>) -> f64 {
    let estimate = match plan {
        Plan::Scan { relation, .. } => rows(*relation) as f64,
        Plan::Values { rows, .. } => rows.len() as f64,
        Plan::Filter { input, predicate } => estimate(input, rows, shared) * selectivity(predicate),
        Plan::Project { input, .. } | Plan::Window { input, .. } | Plan::Repeat { input, .. } => {
            estimate(input, rows, shared)
        }
        Plan::Aggregate { keys, .. } if keys.is_empty() => 1.0,
        Plan::Aggregate { input, .. } => estimate(input, rows, shared) / GROUP_ROWS,
        Plan::TopK { input, partition, limit, .. } => {
            let input = estimate(input, rows, shared);
            let partitions = if partition.is_empty() { 1.0 } else { input / GROUP_ROWS };
            match limit {
                Expr::Literal(Value::Int(limit), _) => input.min(partitions * *limit as f64),
                _ => input,
            }
        }
        Plan::Join { kind, left, right, condition } => {
            let (l, r) = (estimate(left, rows, shared), estimate(right, rows, shared));
            let inner = || {
                let split = JoinCondition::split(condition, &right.column_set());
                let pairs = if split.equalities.is_empty() { l * r } else { l.max(r) };
                pairs * split.rest.iter().map(selectivity).product::<f64>()
            };
            match kind {
                JoinKind::Inner => inner(),
                JoinKind::Left => inner().max(l),
                JoinKind::Full => inner().max(l + r),
                JoinKind::Semi => l.min(r * GROUP_ROWS).min(l / 2.0),
                JoinKind::Anti => l / 2.0,
                JoinKind::Single | JoinKind::Mark(_) => l,
            }
        }
        Plan::Union { inputs, .. } => {
            inputs.iter().map(|(input, _)| estimate(input, rows, shared)).sum()
        }
        Plan::Expand { input, .. } => estimate(input, rows, shared) * FAN_OUT,
        Plan::Recursive { seed, .. } => estimate(&seed.0, rows, shared) * FAN_OUT * FAN_OUT,
        Plan::Apply { input, .. } => estimate(&input.0, rows, shared),
        Plan::WorkingTable { .. } => FAN_OUT,
        Plan::Shared { id, plan, .. } => shared.get(id).copied().unwrap_or_else(|| {
            let estimate = estimate(plan, rows, shared);
            shared.insert(*id, estimate);
            estimate
        }),
    };
    estimate.clamp(1.0, 1e30)
}

/// The share of rows that a predicate is taken to keep.
#[recursive]
pub fn selectivity(predicate: &Expr) -> f64 {
    const EQUAL: f64 = 0.05;
    match predicate {
        Expr::Literal(value, _) => f64::from(*value == Value::Bool(true)),
        Expr::Compare(Comparison::Eq | Comparison::NotDistinct, ..) | Expr::IsNull(_) => EQUAL,
        Expr::Compare(Comparison::NotEq, ..) => 1.0 - EQUAL,
        Expr::Compare(..) => 0.4,
        Expr::InList(_, list) => (EQUAL * list.len() as f64).min(0.5),
        Expr::And(operands) => operands.iter().map(selectivity).product(),
        Expr::Or(operands) => 1.0 - operands.iter().map(|e| 1.0 - selectivity(e)).product::<f64>(),
        Expr::Not(operand) => 1.0 - selectivity(operand),
        _ => 0.2,
    }
}
