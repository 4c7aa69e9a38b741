//! What is known about NULLs: where there are none, and where they spread.

use freshet_expr::{Comparison, Expr};
use freshet_types::{Type, Value};
use recursive::recursive;

use super::anchor::anchored;
use crate::catalog::Catalog;
use crate::plan::{ColumnId, ColumnSet, JoinKind, Plan, columns_of};

/// Whether `expr` cannot give a value other than NULL while all of `nulls` are NULL.
#[recursive]
pub fn is_null_when(expr: &Expr, nulls: &ColumnSet) -> bool {
    let null = |expr: &Expr| is_null_when(expr, nulls);
    match expr {
        Expr::Column(id, _) => nulls.contains(id),
        Expr::Literal(value, _) => *value == Value::Null,
        Expr::Raise { .. } => true,
        Expr::Compare(Comparison::NotDistinct, ..) => false,
        Expr::Compare(_, a, b) => null(a) || null(b),
        Expr::And(operands) | Expr::Or(operands) | Expr::Coalesce(operands) => {
            operands.iter().all(null)
        }
        Expr::Not(operand) | Expr::Cast { operand, .. } => null(operand),
        Expr::InList(operand, list) => !list.is_empty() && null(operand),
        Expr::Quantified { array, .. } => null(array),
        Expr::Field(record, _) => null(anchored(expr).unwrap_or(record)),
        Expr::Case { branches, otherwise } => {
            null(otherwise)
                && branches.iter().all(|(when, then)| null(then) || rejects(when, nulls))
        }
        Expr::Call { function, arguments, .. } => {
            function.is_strict() && arguments.iter().any(null)
        }
        Expr::Apply { routine, arguments } => routine.strict && arguments.iter().any(null),
        Expr::Parameter(..) | Expr::IsNull(_) | Expr::Array(..) | Expr::Record(..) => false,
    }
}

/// Whether `predicate` cannot hold while all of `nulls` are NULL.
#[recursive]
pub fn rejects(predicate: &Expr, nulls: &ColumnSet) -> bool {
    match predicate {
        Expr::Literal(value, _) => *value != Value::Bool(true),
        Expr::And(operands) => operands.iter().any(|operand| rejects(operand, nulls)),
        Expr::Or(operands) | Expr::Coalesce(operands) => {
            operands.iter().all(|operand| rejects(operand, nulls))
        }
        Expr::Not(operand) if let Expr::IsNull(value) = &**operand => is_null_when(value, nulls),
        _ if let Some(value) = anchored(predicate) => rejects(value, nulls),
        _ => is_null_when(predicate, nulls),
    }
}

/// Whether `expr` has a value whenever all of `present` have one.
#[recursive]
pub fn is_never_null(expr: &Expr, present: &ColumnSet) -> bool {
    let has_value = |expr: &Expr| is_never_null(expr, present);
    match expr {
        Expr::Column(id, _) => present.contains(id),
        Expr::Literal(value, _) => *value != Value::Null,
        Expr::IsNull(_) | Expr::Compare(Comparison::NotDistinct, ..) => true,
        Expr::Array(..) | Expr::Record(..) => true,
        Expr::Coalesce(operands) => operands.iter().any(has_value),
        Expr::Cast { operand, .. } => operand.ty() != Type::Jsonb && has_value(operand),
        Expr::Compare(..) | Expr::And(_) | Expr::Or(_) | Expr::Not(_) | Expr::InList(..) => {
            expr.children().all(has_value)
        }
        _ => false,
    }
}

/// The columns that are never NULL in the plan's rows.
#[recursive]
pub fn present_columns(plan: &Plan, catalog: &Catalog) -> ColumnSet {
    let of = |plan| present_columns(plan, catalog);
    let computed = |input, columns: &[(ColumnId, Expr)]| -> ColumnSet {
        let present = of(input);
        columns.iter().filter(|(_, e)| is_never_null(e, &present)).map(|(id, _)| *id).collect()
    };
    match plan {
        Plan::Scan { relation, columns } => {
            let attributes = &catalog.relation(*relation).attributes;
            let not_null = |id| attributes.iter().any(|a| a.id == id && a.not_null);
            columns.iter().filter(|(id, _)| not_null(*id)).map(|(_, column)| column.id).collect()
        }
        Plan::Values { columns, rows } => {
            let none = ColumnSet::new();
            let present = |at: &usize| rows.iter().all(|row| is_never_null(&row[*at], &none));
            (0..columns.len()).filter(present).map(|at| columns[at].id).collect()
        }
        Plan::Filter { input, predicate } => &of(input) | &rejected_columns(predicate),
        Plan::Project { input, columns } => computed(input, columns),
        Plan::Aggregate { input, keys, calls } => {
            let counts = calls.iter().filter(|(_, call)| call.function.counts());
            computed(input, keys).into_iter().chain(counts.map(|(id, _)| *id)).collect()
        }
        Plan::Join { kind: JoinKind::Full, .. } => ColumnSet::new(),
        Plan::Join { kind: JoinKind::Inner, left, right, condition } => {
            let mut present = of(left);
            present.extend(of(right).into_iter().chain(rejected_columns(condition)));
            present
        }
        Plan::Join { left: input, .. }
        | Plan::Window { input, .. }
        | Plan::TopK { input, .. }
        | Plan::Repeat { input, .. }
        | Plan::Expand { input, .. } => of(input),
        _ => ColumnSet::new(),
    }
}

/// The columns that are not NULL wherever `predicate` holds.
pub fn rejected_columns(predicate: &Expr) -> ColumnSet {
    let rejected = |conjunct: &Expr| {
        let mut columns = columns_of([conjunct]);
        columns.retain(|id| rejects(conjunct, &ColumnSet::from([*id])));
        columns
    };
    predicate.conjuncts().into_iter().flat_map(rejected).collect()
}
