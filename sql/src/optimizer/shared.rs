//! Shared plans: rewriting each of them once, and inlining one that has a single reader.
//!
//! ```sql
//! WITH s AS (SELECT * FROM t) SELECT * FROM s WHERE id = 1
//! -- becomes
//! SELECT * FROM t WHERE id = 1
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_expr::Expr;
use freshet_types::Result;
use recursive::recursive;

use crate::plan::{Column, Ids, Plan};

/// Every shared plan, each after those that it reads.
pub fn shared_plans(plan: &Plan) -> Vec<(usize, Arc<Plan>)> {
    #[recursive]
    fn collect(plan: &Plan, seen: &mut BTreeSet<usize>, found: &mut Vec<(usize, Arc<Plan>)>) {
        for plan in plan.operators() {
            if let Plan::Shared { id, plan, .. } = plan
                && seen.insert(*id)
            {
                collect(plan, seen, found);
                found.push((*id, plan.clone()));
            }
        }
    }
    let mut found = Vec::new();
    collect(plan, &mut BTreeSet::new(), &mut found);
    found
}

/// Points the readers in this tree at the new plans.
pub fn relink(plan: &mut Plan, plans: &BTreeMap<usize, Arc<Plan>>) {
    plan.for_each_mut(|plan| {
        if let Plan::Shared { id, plan, .. } = plan {
            *plan = plans[id].clone();
        }
    });
}

/// Rewrites each shared plan, then `plan`. A rewrite must keep the ids of its tree's output.
pub fn each_tree(plan: &mut Plan, mut rewrite: impl FnMut(Plan) -> Result<Plan>) -> Result<()> {
    let mut done = BTreeMap::new();
    for (id, shared) in shared_plans(plan) {
        let mut shared = Arc::unwrap_or_clone(shared);
        relink(&mut shared, &done);
        done.insert(id, Arc::new(rewrite(shared)?));
    }
    relink(plan, &done);
    *plan = rewrite(std::mem::take(plan))?;
    Ok(())
}

pub fn inline(plan: &mut Plan, ids: &mut Ids) {
    let mut readers = BTreeMap::new();
    for operator in plan.all_operators() {
        // A step runs once a round, so it counts as many readers.
        let (tree, count) = match operator {
            Plan::Shared { .. } => (operator, 1),
            Plan::Recursive { step, .. } | Plan::Apply { body: step, .. } => (&*step.0, 2),
            _ => continue,
        };
        for plan in tree.operators() {
            if let Plan::Shared { id, .. } = plan {
                *readers.entry(*id).or_insert(0) += count;
            }
        }
    }
    if !readers.values().any(|count| *count == 1) {
        return;
    }
    plan.for_all_mut(|plan| {
        if let Plan::Shared { id, plan: shared, columns } = plan
            && readers[id] == 1
            && !shared.is_volatile()
        {
            let mut body = Arc::unwrap_or_clone(std::mem::take(shared));
            let new = body.renumber(ids);
            let read = |(inner, Column { id, ty })| (id, Expr::Column(new[&inner], ty));
            *plan = body.project(columns.drain(..).map(read).collect());
        }
    });
}

/// Makes `plan` cheap to copy, by sharing it. A scan is better read twice, through its indexes,
/// and what reads a working table from outside differs from round to round.
pub fn share(plan: &mut Plan, ids: &mut Ids) {
    let is_cheap = |plan: &Plan| match plan {
        Plan::Filter { predicate, .. } => !predicate.is_volatile(),
        _ => matches!(plan, Plan::Scan { .. } | Plan::Shared { .. }),
    };
    if plan.operators().all(is_cheap) || plan.reads_working_table() {
        return;
    }
    let columns = plan.columns();
    let mut body = std::mem::take(plan);
    let new = body.renumber(ids);
    let columns = columns.into_iter().map(|column| (new[&column.id], column)).collect();
    *plan = Plan::Shared { id: ids.fresh(), plan: Arc::new(body), columns };
}
