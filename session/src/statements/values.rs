//! Expressions that read no row, evaluated without the optimiser or the executor: above all
//! `INSERT ... VALUES`, which goes straight into a batch.

use arrow::array::ArrayRef;
use freshet_expr::{Environment, Expr};
use freshet_sql::{Plan, Query};
use freshet_types::{Batch, CastContext, Result, Type, Value, cast};

/// The rows of a query that is nothing but `VALUES`.
pub fn rows(source: &Query) -> Option<&[Vec<Expr>]> {
    let Plan::Values { columns, rows } = &source.plan else { return None };
    columns.iter().eq(source.output.iter().map(|(_, column)| column)).then_some(rows)
}

/// Volatile cells are evaluated in the order written, which `nextval` and `currval` can tell. Their
/// columns come last, so that a constant that fails does so before a sequence has moved.
pub fn evaluate(source: &Query, rows: &[Vec<Expr>], environment: &Environment) -> Result<Batch> {
    let (mut columns, mut volatile) = (Vec::new(), Vec::new());
    for (at, (_, column)) in source.output.iter().enumerate() {
        if rows.iter().any(|row| row[at].as_literal().is_none() && row[at].is_volatile()) {
            volatile.push((at, &column.ty, Vec::with_capacity(rows.len())));
        } else {
            columns.push(evaluate_column(rows, at, &column.ty, environment)?);
        }
    }
    for row in rows {
        for (at, _, values) in &mut volatile {
            values.push(constant(&row[*at], environment)?);
        }
    }
    for (at, ty, values) in volatile {
        columns.insert(at, Value::collect(ty, values));
    }
    Ok(Batch::new(columns, rows.len()))
}

fn evaluate_column(
    rows: &[Vec<Expr>],
    at: usize,
    ty: &Type,
    environment: &Environment,
) -> Result<ArrayRef> {
    let shared = shared_cast(rows, at);
    let values = rows.iter().map(|row| match &row[at] {
        Expr::Cast { operand, .. } if shared.is_some() => constant(operand, environment),
        cell => constant(cell, environment),
    });
    let values = values.collect::<Result<Vec<_>>>()?;
    match shared {
        Some((from, to, context)) => cast::cast(
            &Value::collect(&from, values),
            &from,
            to,
            context,
            environment.style.in_zone(&environment.zone),
        ),
        None => Ok(Value::collect(ty, values)),
    }
}

/// The cast that every cell of a column ends in, as one into its modifier. It is done once for all.
fn shared_cast(rows: &[Vec<Expr>], column: usize) -> Option<(Type, &Type, CastContext)> {
    let mut casts = rows.iter().map(|row| match &row[column] {
        Expr::Cast { operand, ty, context, zone: None, style: None } => {
            Some((operand.ty(), ty, *context))
        }
        _ => None,
    });
    casts.next()?.filter(|first| casts.all(|cast| cast.as_ref() == Some(first)))
}

pub fn constant(expr: &Expr, environment: &Environment) -> Result<Value> {
    match expr {
        Expr::Literal(value, _) => Ok(value.clone()),
        _ => expr.evaluate_constant(&environment.context()),
    }
}
