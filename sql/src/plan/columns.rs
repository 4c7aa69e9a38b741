//! The columns that a plan gives, and those that it needs from outside.

use std::collections::{BTreeMap, BTreeSet};

use freshet_expr::Expr;
use freshet_types::Type;
use recursive::recursive;

use super::{Column, ColumnId, JoinKind, Plan, passes_through};

pub type ColumnSet = BTreeSet<ColumnId>;

/// The columns that these expressions read.
pub fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> ColumnSet {
    let mut columns = ColumnSet::new();
    for expr in exprs {
        expr.visit_columns(&mut |id| {
            columns.insert(id);
        });
    }
    columns
}

impl Column {
    pub fn new(id: ColumnId, ty: Type) -> Column {
        Column { id, ty }
    }

    /// The expression that reads this column.
    pub fn expr(&self) -> Expr {
        Expr::Column(self.id, self.ty.clone())
    }
}

impl Plan {
    /// The output, in order.
    pub fn columns(&self) -> Vec<Column> {
        let mut columns = Vec::new();
        self.visit_output(&mut |id, ty| columns.push(Column::new(id, ty())));
        columns
    }

    /// The ids of the output.
    pub fn column_set(&self) -> ColumnSet {
        let mut columns = Vec::new();
        self.visit_output(&mut |id, _| columns.push(id));
        columns.into_iter().collect()
    }

    #[recursive]
    fn visit_output(&self, visit: &mut impl FnMut(ColumnId, &dyn Fn() -> Type)) {
        match self {
            Plan::Filter { input, .. }
            | Plan::Window { input, .. }
            | Plan::TopK { input, .. }
            | Plan::Repeat { input, .. }
            | Plan::Expand { input, .. } => input.visit_output(visit),
            Plan::Join { kind, left, right, .. } => {
                left.visit_output(visit);
                if kind.gives_right_columns() {
                    right.visit_output(visit);
                }
            }
            _ => {}
        }
        self.visit_own_columns(visit);
    }

    /// The columns that this operator lists itself, as opposed to those that it lets through.
    pub(super) fn visit_own_columns(&self, visit: &mut impl FnMut(ColumnId, &dyn Fn() -> Type)) {
        match self {
            Plan::Scan { columns, .. } => {
                columns.iter().for_each(|(_, column)| visit(column.id, &|| column.ty.clone()));
            }
            Plan::Shared { columns, .. } => {
                columns.iter().for_each(|(_, column)| visit(column.id, &|| column.ty.clone()));
            }
            Plan::Values { columns, .. }
            | Plan::Union { columns, .. }
            | Plan::Recursive { columns, .. }
            | Plan::Apply { columns, .. }
            | Plan::WorkingTable { columns, .. } => {
                columns.iter().for_each(|column| visit(column.id, &|| column.ty.clone()));
            }
            Plan::Project { columns, .. } => {
                columns.iter().for_each(|(id, expr)| visit(*id, &|| expr.ty()));
            }
            Plan::Aggregate { keys, calls, .. } => {
                keys.iter().for_each(|(id, key)| visit(*id, &|| key.ty()));
                calls.iter().for_each(|(id, call)| visit(*id, &|| call.ty.clone()));
            }
            Plan::Window { calls, .. } => {
                calls.iter().for_each(|(id, call)| visit(*id, &|| call.ty.clone()));
            }
            Plan::Expand { calls, ordinality, .. } => {
                for (call, ids) in calls {
                    ids.iter().zip(&call.columns).for_each(|(id, ty)| visit(*id, &|| ty.clone()));
                }
                ordinality.iter().for_each(|id| visit(*id, &|| Type::Int8));
            }
            Plan::Join { kind: JoinKind::Mark(id), .. } => visit(*id, &|| Type::Bool),
            Plan::Join { .. } | Plan::Filter { .. } | Plan::TopK { .. } | Plan::Repeat { .. } => {}
        }
    }

    /// The ids of all columns that originate in this tree, whether or not they reach its output.
    pub fn defined_columns(&self) -> ColumnSet {
        let mut defined = Vec::new();
        for plan in self.operators() {
            match plan {
                Plan::Project { columns: listed, .. } | Plan::Aggregate { keys: listed, .. } => {
                    let new = listed.iter().filter(|column| !passes_through(column));
                    defined.extend(new.map(|(id, _)| *id));
                    if let Plan::Aggregate { calls, .. } = plan {
                        defined.extend(calls.iter().map(|(id, _)| *id));
                    }
                }
                _ => plan.visit_own_columns(&mut |id, _| defined.push(id)),
            }
        }
        defined.into_iter().collect()
    }

    /// The columns that the plan reads but does not produce, by ascending id. A plan with any is
    /// correlated.
    pub fn outer_columns(&self) -> Vec<Column> {
        let defined = self.defined_columns();
        let mut outer = BTreeMap::new();
        let mut pending: Vec<&Expr> = self.operators().flat_map(Plan::exprs).collect();
        while let Some(expr) = pending.pop() {
            match expr {
                Expr::Column(id, ty) if !defined.contains(id) => {
                    outer.entry(*id).or_insert_with(|| ty.clone());
                }
                Expr::Quantified { operand, array, .. } => pending.extend([&**operand, &**array]),
                _ => pending.extend(expr.children()),
            }
        }
        outer.into_iter().map(|(id, ty)| Column::new(id, ty)).collect()
    }

    /// Whether it reads the working table of an operator above it, and so differs from round to round.
    pub(crate) fn reads_working_table(&self) -> bool {
        let mut own = BTreeSet::new();
        self.operators().any(|plan| {
            own.extend(plan.working_table());
            matches!(plan, Plan::WorkingTable { id, .. } if !own.contains(id))
        })
    }
}

impl JoinKind {
    pub fn gives_right_columns(&self) -> bool {
        !matches!(self, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_))
    }
}
