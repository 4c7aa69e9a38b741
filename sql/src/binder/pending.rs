//! Subqueries and calls that return sets. An expression reads each as a column, and the operator
//! that gives that column is put below the first operator that needs it.

use std::collections::BTreeMap;

use freshet_expr::{Expr, SetCall};

use super::Binder;
use super::scope::Level;
use crate::plan::{Column, ColumnId, ColumnSet, JoinKind, Plan, columns_of};

#[expect(clippy::large_enum_variant, reason = "a statement has few of them")]
pub enum Pending {
    Subquery { kind: JoinKind, plan: Plan, condition: Expr },
    Set(SetCall, Vec<ColumnId>),
}

impl Pending {
    /// The columns that must be there before it.
    fn reads(&self) -> ColumnSet {
        match self {
            Pending::Subquery { condition, .. } => columns_of([condition]),
            Pending::Set(call, _) => columns_of(call.exprs()),
        }
    }
}

impl Level<'_> {
    /// The key of what gives this column.
    fn giver(&self, column: ColumnId) -> Option<ColumnId> {
        match self.pending.range(..=column).next_back()? {
            (key, Pending::Set(_, columns)) => columns.contains(&column).then_some(*key),
            (key, Pending::Subquery { .. }) => (*key == column).then_some(column),
        }
    }

    /// The columns of `exprs`, and those that what is pending for them reads in turn.
    pub fn reach<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> ColumnSet {
        let mut reached = ColumnSet::new();
        let mut next: Vec<ColumnId> = columns_of(exprs).into_iter().collect();
        while let Some(column) = next.pop() {
            if reached.insert(column)
                && let Some(key) = self.giver(column)
            {
                next.extend(self.pending[&key].reads().into_iter().chain([key]));
            }
        }
        reached
    }

    pub fn returns_set<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> bool {
        let is_set = |id| matches!(self.pending.get(&id), Some(Pending::Set(..)));
        self.pending.values().any(|pending| matches!(pending, Pending::Set(..)))
            && self.reach(exprs).into_iter().any(is_set)
    }

    /// Whether `expr`, or a subquery that it reads, makes a call with effects.
    pub fn has_effects(&self, expr: &Expr) -> bool {
        let has_effects = |id| matches!(self.pending.get(&id), Some(Pending::Subquery { plan, .. }) if plan.has_effects());
        expr.has_effects()
            || !self.pending.is_empty() && self.reach([expr]).into_iter().any(has_effects)
    }

    /// As [`Level::reach`], with the outer columns of the subqueries too.
    pub fn inputs_of(&self, expr: &Expr) -> ColumnSet {
        let mut read = self.reach([expr]);
        for id in read.clone() {
            if let Some(Pending::Subquery { plan, .. }) = self.pending.get(&id) {
                read.extend(plan.outer_columns().iter().map(|column| column.id));
            }
        }
        read
    }
}

impl Binder<'_> {
    /// Adds to `plan` the pending columns that `exprs` read. Sets run in step, unless one is the
    /// argument of another.
    pub(super) fn provide<'e>(
        &mut self,
        mut plan: Plan,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Plan {
        let level = self.level();
        if level.pending.is_empty() {
            return plan;
        }
        // Ids ascend from what is read to what reads it. A stage is its sets, then its subqueries.
        let mut stage_of: BTreeMap<ColumnId, usize> = BTreeMap::new();
        let mut stages: BTreeMap<usize, (Vec<_>, Vec<_>)> = BTreeMap::new();
        for id in level.reach(exprs) {
            let Some(pending) = level.pending.remove(&id) else { continue };
            let reads = pending.reads();
            let after = reads.iter().filter_map(|id| stage_of.get(id)).max().copied().unwrap_or(0);
            match pending {
                Pending::Subquery { kind, plan, condition } => {
                    stage_of.insert(id, after);
                    stages.entry(after).or_default().1.push((kind, plan, condition));
                }
                Pending::Set(call, columns) => {
                    stage_of.extend(columns.iter().map(|id| (*id, after + 1)));
                    stages.entry(after + 1).or_default().0.push((call, columns));
                }
            }
        }
        for (calls, subqueries) in stages.into_values() {
            if !calls.is_empty() {
                plan = Plan::Expand { input: Box::new(plan), calls, ordinality: None };
            }
            for (kind, subquery, condition) in subqueries {
                plan = plan.join(kind, subquery, condition);
            }
        }
        plan
    }

    pub(super) fn filtered(&mut self, plan: Plan, predicate: Expr) -> Plan {
        self.provide(plan, [&predicate]).filter(predicate)
    }

    /// Gives each expression a new column.
    pub(super) fn projected(&mut self, plan: Plan, exprs: Vec<Expr>) -> (Plan, Vec<Column>) {
        let plan = self.provide(plan, &exprs);
        let columns: Vec<_> = exprs.iter().map(|expr| self.ids.column(expr.ty())).collect();
        for (expr, column) in exprs.iter().zip(&columns) {
            if let Expr::Column(source, _) = expr {
                self.set_collation(column.id, self.collated.get(source).copied());
                self.origins
                    .extend(self.origins.get(source).copied().map(|origin| (column.id, origin)));
            }
        }
        (plan.project(columns.iter().map(|column| column.id).zip(exprs).collect()), columns)
    }
}
