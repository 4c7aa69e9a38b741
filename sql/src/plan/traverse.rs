//! The inputs and the expressions of one operator, and walks over all the operators of a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use freshet_expr::Expr;
use recursive::recursive;

use super::Plan;

impl Plan {
    /// The operator's inputs, left to right. `Shared` has none: its plan is a tree of its own.
    pub fn inputs(&self) -> Vec<&Plan> {
        match self {
            Plan::Scan { .. }
            | Plan::Values { .. }
            | Plan::Shared { .. }
            | Plan::WorkingTable { .. } => Vec::new(),
            Plan::Filter { input, .. }
            | Plan::Project { input, .. }
            | Plan::Aggregate { input, .. }
            | Plan::Window { input, .. }
            | Plan::TopK { input, .. }
            | Plan::Repeat { input, .. }
            | Plan::Expand { input, .. } => vec![input],
            Plan::Join { left, right, .. } => vec![left, right],
            Plan::Union { inputs, .. } => inputs.iter().map(|(input, _)| input).collect(),
            Plan::Recursive { seed, step, .. } => vec![&seed.0, &step.0],
            Plan::Apply { input, body, .. } => vec![&input.0, &body.0],
        }
    }

    pub fn inputs_mut(&mut self) -> Vec<&mut Plan> {
        match self {
            Plan::Scan { .. }
            | Plan::Values { .. }
            | Plan::Shared { .. }
            | Plan::WorkingTable { .. } => Vec::new(),
            Plan::Filter { input, .. }
            | Plan::Project { input, .. }
            | Plan::Aggregate { input, .. }
            | Plan::Window { input, .. }
            | Plan::TopK { input, .. }
            | Plan::Repeat { input, .. }
            | Plan::Expand { input, .. } => vec![input],
            Plan::Join { left, right, .. } => vec![left, right],
            Plan::Union { inputs, .. } => inputs.iter_mut().map(|(input, _)| input).collect(),
            Plan::Recursive { seed, step, .. } => vec![&mut seed.0, &mut step.0],
            Plan::Apply { input, body, .. } => vec![&mut input.0, &mut body.0],
        }
    }

    pub fn map_inputs(mut self, mut change: impl FnMut(Plan) -> Plan) -> Plan {
        for input in self.inputs_mut() {
            *input = change(std::mem::take(input));
        }
        self
    }

    /// The operator's own expressions, without those of its inputs.
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Plan::Scan { .. }
            | Plan::Union { .. }
            | Plan::Shared { .. }
            | Plan::Recursive { .. }
            | Plan::Apply { .. }
            | Plan::WorkingTable { .. } => Vec::new(),
            Plan::Values { rows, .. } => rows.iter().flatten().collect(),
            Plan::Filter { predicate: expr, .. }
            | Plan::Join { condition: expr, .. }
            | Plan::Repeat { count: expr, .. } => vec![expr],
            Plan::Project { columns, .. } => columns.iter().map(|(_, expr)| expr).collect(),
            Plan::Aggregate { keys, calls, .. } => (keys.iter().map(|(_, key)| key))
                .chain(calls.iter().flat_map(|(_, call)| call.exprs()))
                .collect(),
            Plan::Window { partition, order, calls, .. } => (partition.iter())
                .chain(order.iter().map(|key| &key.expr))
                .chain(calls.iter().flat_map(|(_, call)| call.exprs()))
                .collect(),
            Plan::TopK { partition, order, offset, limit, .. } => (partition.iter())
                .chain(order.iter().map(|key| &key.expr))
                .chain([offset, limit])
                .collect(),
            Plan::Expand { calls, .. } => calls.iter().flat_map(|(call, _)| call.exprs()).collect(),
        }
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Plan::Scan { .. }
            | Plan::Union { .. }
            | Plan::Shared { .. }
            | Plan::Recursive { .. }
            | Plan::Apply { .. }
            | Plan::WorkingTable { .. } => Vec::new(),
            Plan::Values { rows, .. } => rows.iter_mut().flatten().collect(),
            Plan::Filter { predicate: expr, .. }
            | Plan::Join { condition: expr, .. }
            | Plan::Repeat { count: expr, .. } => vec![expr],
            Plan::Project { columns, .. } => columns.iter_mut().map(|(_, expr)| expr).collect(),
            Plan::Aggregate { keys, calls, .. } => (keys.iter_mut().map(|(_, key)| key))
                .chain(calls.iter_mut().flat_map(|(_, call)| call.exprs_mut()))
                .collect(),
            Plan::Window { partition, order, calls, .. } => (partition.iter_mut())
                .chain(order.iter_mut().map(|key| &mut key.expr))
                .chain(calls.iter_mut().flat_map(|(_, call)| call.exprs_mut()))
                .collect(),
            Plan::TopK { partition, order, offset, limit, .. } => (partition.iter_mut())
                .chain(order.iter_mut().map(|key| &mut key.expr))
                .chain([offset, limit])
                .collect(),
            Plan::Expand { calls, .. } => {
                calls.iter_mut().flat_map(|(call, _)| call.exprs_mut()).collect()
            }
        }
    }

    /// Every operator of this tree, parents first. The plans of `Shared` are not entered.
    pub fn operators(&self) -> impl Iterator<Item = &Plan> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let plan = pending.pop()?;
            pending.extend(plan.inputs().into_iter().rev());
            Some(plan)
        })
    }

    /// Whether any expression of this tree makes a volatile call.
    pub fn is_volatile(&self) -> bool {
        self.operators().flat_map(Plan::exprs).any(Expr::is_volatile)
    }

    /// Whether any makes a call with effects, such as `nextval`.
    pub fn has_effects(&self) -> bool {
        self.operators().flat_map(Plan::exprs).any(Expr::has_effects)
    }

    /// The id by which operators below this one read its working table.
    pub(super) fn working_table(&self) -> Option<usize> {
        match self {
            Plan::Recursive { id, .. } | Plan::Apply { id, .. } => Some(*id),
            _ => None,
        }
    }

    /// Changes every operator of this tree, parents first.
    pub fn for_each_mut(&mut self, mut change: impl FnMut(&mut Plan)) {
        let mut pending = vec![self];
        while let Some(plan) = pending.pop() {
            change(plan);
            pending.extend(plan.inputs_mut().into_iter().rev());
        }
    }

    /// Every operator, parents first, with those of each shared plan once.
    pub fn all_operators(&self) -> impl Iterator<Item = &Plan> {
        let mut pending = vec![self];
        let mut entered = BTreeSet::new();
        std::iter::from_fn(move || {
            let plan = pending.pop()?;
            match plan {
                Plan::Shared { id, plan, .. } if entered.insert(*id) => pending.push(plan),
                _ => pending.extend(plan.inputs().into_iter().rev()),
            }
            Some(plan)
        })
    }

    /// Changes every operator, parents first, and those of each shared plan once.
    pub fn for_all_mut(&mut self, mut change: impl FnMut(&mut Plan)) {
        let Ok(()) = self.try_for_all_mut(&mut |plan| {
            change(plan);
            Ok::<(), Infallible>(())
        });
    }

    /// As [`Plan::for_all_mut`], up to the first error.
    pub fn try_for_all_mut<E>(
        &mut self,
        change: &mut impl FnMut(&mut Plan) -> Result<(), E>,
    ) -> Result<(), E> {
        change_all(self, change, &mut BTreeMap::new())
    }
}

#[recursive]
fn change_all<E>(
    plan: &mut Plan,
    change: &mut impl FnMut(&mut Plan) -> Result<(), E>,
    changed: &mut BTreeMap<usize, Arc<Plan>>,
) -> Result<(), E> {
    change(plan)?;
    if let Plan::Shared { id, plan, .. } = plan {
        if let Some(done) = changed.get(id) {
            *plan = done.clone();
        } else {
            change_all(Arc::make_mut(plan), change, changed)?;
            changed.insert(*id, plan.clone());
        }
    }
    plan.inputs_mut().into_iter().try_for_each(|input| change_all(input, change, changed))
}
