//! Drops the columns that nothing reads, and the operators that only make such columns.
//!
//! ```sql
//! SELECT a FROM (SELECT t.*, u.name, rank() OVER (ORDER BY b) FROM t LEFT JOIN u ON u.id = t.u) s
//! -- becomes
//! SELECT a FROM t
//! ```
//!
//! `TopK` and `Window` are given exactly the columns that they or their readers need, as those are
//! what they keep and what breaks their ties. A call such as `nextval` is made even if it is unread.

use std::collections::BTreeMap;
use std::sync::Arc;

use recursive::recursive;

use super::shared::{relink, shared_plans};
use crate::catalog::Catalog;
use crate::plan::{ColumnId, ColumnSet, JoinKind, Plan, passes_through};

/// `read` has the columns of `plan` that its reader needs.
pub fn prune(plan: &mut Plan, read: &[ColumnId], catalog: &Catalog) {
    let mut pruning = Pruning { catalog, needed: ColumnSet::new(), shared: BTreeMap::new() };
    pruning.needed.extend(read);
    pruning.visit(plan);
    if pruning.shared.is_empty() {
        return;
    }
    // Readers come before what they read, so each shared plan knows all that is asked of it.
    let mut pruned = Vec::new();
    for (id, shared) in shared_plans(plan).into_iter().rev() {
        if let Some(needed) = pruning.shared.remove(&id) {
            let mut shared = Arc::unwrap_or_clone(shared);
            pruning.needed = needed;
            pruning.visit_exactly(&mut shared);
            pruned.push((id, shared));
        }
    }
    let mut done = BTreeMap::new();
    for (id, mut shared) in pruned.into_iter().rev() {
        relink(&mut shared, &done);
        done.insert(id, Arc::new(shared));
    }
    relink(plan, &done);
}

struct Pruning<'a> {
    catalog: &'a Catalog,
    /// Ids are unique, so one set serves a whole tree: every reader is visited before the source.
    needed: ColumnSet,
    shared: BTreeMap<usize, ColumnSet>,
}

impl Pruning<'_> {
    #[recursive]
    fn visit(&mut self, plan: &mut Plan) {
        while let Some(simpler) = self.drop_unread(plan) {
            *plan = simpler;
        }
        for expr in plan.exprs() {
            expr.visit_columns(&mut |id| {
                self.needed.insert(id);
            });
        }
        match plan {
            Plan::TopK { input, .. } | Plan::Window { input, .. } => self.visit_exactly(input),
            _ => plan.inputs_mut().into_iter().rev().for_each(|input| self.visit(input)),
        }
    }

    fn visit_exactly(&mut self, plan: &mut Plan) {
        let mut kept = plan.columns();
        kept.retain(|column| self.needed.contains(&column.id));
        self.visit(plan);
        if plan.columns().len() > kept.len() {
            *plan = std::mem::take(plan).select(&kept);
        }
    }

    /// Drops the operator's unread columns. Returns what replaces it if it has no more use.
    fn drop_unread(&mut self, plan: &mut Plan) -> Option<Plan> {
        let needed = &mut self.needed;
        match plan {
            Plan::Scan { columns, .. } => columns.retain(|(_, c)| needed.contains(&c.id)),
            Plan::Values { columns, rows } => {
                let kept: Vec<bool> = columns.iter().map(|c| needed.contains(&c.id)).collect();
                keep(columns, &kept);
                rows.iter_mut().for_each(|row| keep(row, &kept));
            }
            Plan::Project { input, columns } => {
                columns.retain(|(id, expr)| needed.contains(id) || expr.has_effects());
                if columns.iter().all(passes_through) {
                    return Some(std::mem::take(input));
                }
            }
            Plan::Aggregate { keys, calls, .. } => {
                calls.retain(|(id, _)| needed.contains(id));
                if keys.is_empty() && calls.is_empty() {
                    return Some(Plan::unit());
                }
            }
            Plan::Window { input, calls, .. } => {
                calls.retain(|(id, _)| needed.contains(id));
                if calls.is_empty() {
                    return Some(std::mem::take(input));
                }
            }
            Plan::Join { kind, left, right, condition } => {
                let unread = || right.column_set().is_disjoint(needed);
                let useless = match kind {
                    JoinKind::Mark(id) => !needed.contains(id),
                    JoinKind::Single => unread(),
                    JoinKind::Left => {
                        unread() && right.matches_at_most_once(condition, self.catalog)
                    }
                    _ => false,
                };
                if useless {
                    return Some(std::mem::take(left));
                }
            }
            Plan::Union { columns, inputs } => {
                let kept: Vec<bool> = columns.iter().map(|c| needed.contains(&c.id)).collect();
                keep(columns, &kept);
                for (_, listed) in inputs {
                    keep(listed, &kept);
                    needed.extend(listed.iter());
                }
            }
            Plan::Expand { ordinality, .. } => {
                *ordinality = ordinality.filter(|id| needed.contains(id))
            }
            Plan::Shared { id, columns, .. } => {
                columns.retain(|(_, column)| needed.contains(&column.id));
                self.shared.entry(*id).or_default().extend(columns.iter().map(|(inner, _)| inner));
            }
            Plan::Recursive { seed, step, .. } | Plan::Apply { input: seed, body: step, .. } => {
                needed.extend(seed.1.iter().chain(&step.1))
            }
            Plan::Filter { .. }
            | Plan::TopK { .. }
            | Plan::Repeat { .. }
            | Plan::WorkingTable { .. } => {}
        }
        None
    }
}

fn keep<T>(items: &mut Vec<T>, kept: &[bool]) {
    let mut kept = kept.iter();
    items.retain(|_| kept.next() == Some(&true));
}
