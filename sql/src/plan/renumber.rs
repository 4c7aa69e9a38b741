//! Fresh ids, for new columns and for copies of a plan.

use std::collections::{BTreeMap, BTreeSet};

use freshet_expr::Expr;
use freshet_types::Type;

use super::{Column, ColumnId, JoinKind, Plan, Query};

/// A statement's supply of ids, for columns and for `Shared` and working tables alike.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    next: usize,
}

impl Ids {
    /// A supply that starts past every id in `plan`.
    pub fn after(plan: &Plan) -> Ids {
        let mut next = 0;
        for plan in plan.all_operators() {
            plan.visit_own_columns(&mut |id, _| next = next.max(id + 1));
            if let Plan::Shared { id, .. } | Plan::Recursive { id, .. } | Plan::Apply { id, .. } =
                plan
            {
                next = next.max(id + 1);
            }
        }
        Ids { next }
    }

    pub fn fresh(&mut self) -> usize {
        self.next += 1;
        self.next - 1
    }

    pub fn column(&mut self, ty: Type) -> Column {
        Column::new(self.fresh(), ty)
    }

    /// New ids keep the order of the old, which breaks ties.
    fn replacing(&mut self, old: BTreeSet<usize>) -> BTreeMap<usize, usize> {
        old.into_iter().map(|id| (id, self.fresh())).collect()
    }
}

impl Plan {
    /// Gives fresh ids to the columns and recursions that originate in this tree, so that it can
    /// stand beside its original. Outer columns and shared plans stay as they are. Returns each
    /// column's new id by its old one.
    pub fn renumber(&mut self, ids: &mut Ids) -> BTreeMap<ColumnId, ColumnId> {
        let columns = ids.replacing(self.defined_columns());
        let recursions = ids.replacing(self.operators().filter_map(Plan::working_table).collect());
        self.for_each_mut(|plan| plan.rename_own(&columns, &recursions));
        columns
    }

    fn rename_own(&mut self, new: &BTreeMap<usize, usize>, recursions: &BTreeMap<usize, usize>) {
        self.exprs_mut().into_iter().for_each(|expr| rename_in(expr, new));
        let rename_id = |id: &mut ColumnId| rename(id, new);
        let rename_column = |column: &mut Column| rename(&mut column.id, new);
        match self {
            Plan::Scan { columns, .. } => columns.iter_mut().for_each(|(_, c)| rename_column(c)),
            Plan::Shared { columns, .. } => columns.iter_mut().for_each(|(_, c)| rename_column(c)),
            Plan::Values { columns, .. } => columns.iter_mut().for_each(rename_column),
            Plan::Project { columns, .. } => columns.iter_mut().for_each(|(id, _)| rename_id(id)),
            Plan::Join { kind: JoinKind::Mark(id), .. } => rename_id(id),
            Plan::Aggregate { keys, calls, .. } => {
                keys.iter_mut().for_each(|(id, _)| rename_id(id));
                calls.iter_mut().for_each(|(id, _)| rename_id(id));
            }
            Plan::Window { calls, .. } => calls.iter_mut().for_each(|(id, _)| rename_id(id)),
            Plan::Union { columns, inputs } => {
                columns.iter_mut().for_each(rename_column);
                inputs.iter_mut().flat_map(|(_, ids)| ids).for_each(rename_id);
            }
            Plan::Expand { calls, ordinality, .. } => {
                calls.iter_mut().flat_map(|(_, ids)| ids).chain(ordinality).for_each(rename_id);
            }
            Plan::Recursive { id, columns, seed, step, .. }
            | Plan::Apply { id, columns, input: seed, body: step } => {
                rename(id, recursions);
                columns.iter_mut().for_each(rename_column);
                seed.1.iter_mut().chain(&mut step.1).for_each(rename_id);
            }
            Plan::WorkingTable { id, columns } => {
                rename(id, recursions);
                columns.iter_mut().for_each(rename_column);
            }
            Plan::Join { .. } | Plan::Filter { .. } | Plan::TopK { .. } | Plan::Repeat { .. } => {}
        }
    }
}

impl Query {
    /// Gives everything a fresh id, shared plans included, so that a stored query can become part
    /// of another statement.
    pub fn renumber(&mut self, ids: &mut Ids) {
        let (mut columns, mut shared, mut recursions) = Default::default();
        for plan in self.plan.all_operators() {
            plan.visit_own_columns(&mut |id, _| {
                BTreeSet::insert(&mut columns, id);
            });
            match plan {
                Plan::Shared { id, .. } => BTreeSet::insert(&mut shared, *id),
                Plan::Recursive { id, .. } => BTreeSet::insert(&mut recursions, *id),
                _ => false,
            };
        }
        let [columns, shared, recursions] = [columns, shared, recursions].map(|s| ids.replacing(s));
        self.plan.for_all_mut(|plan| {
            plan.rename_own(&columns, &recursions);
            if let Plan::Shared { id, columns: pairs, .. } = plan {
                rename(id, &shared);
                pairs.iter_mut().for_each(|(inner, _)| rename(inner, &columns));
            }
        });
        self.output.iter_mut().for_each(|(_, column)| rename(&mut column.id, &columns));
        self.order.iter_mut().for_each(|key| rename_in(&mut key.expr, &columns));
    }
}

fn rename(id: &mut usize, new: &BTreeMap<usize, usize>) {
    *id = new.get(id).copied().unwrap_or(*id);
}

/// Applies the map that [`Plan::renumber`] returns.
pub fn rename_in(expr: &mut Expr, new: &BTreeMap<usize, usize>) {
    expr.replace_columns(&mut |id, ty| new.get(&id).map(|id| Expr::Column(*id, ty.clone())));
}
