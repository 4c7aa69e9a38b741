//! Expressions that read no row, evaluated without the optimiser or the executor: above all
//! `INSERT ... VALUES`, which goes straight into a batch.

use freshet_expr::{Environment, Expr};
use freshet_sql::{Plan, Query};
use freshet_types::{Batch, CastContext, Result, Type, Value, cast};

/// The rows of a query that is nothing but `VALUES`.
pub fn rows(source: &Query) -> Option<&[Vec<Expr>]> {
    let Plan::Values { columns, rows } = &source.plan else { return None };
    columns.iter().eq(source.output.iter().map(|(_, column)| column)).then_some(rows)
}

/// Cells are evaluated in the order written, which `nextval` and `currval` can tell.
pub fn evaluate(source: &Query, rows: &[Vec<Expr>], environment: &Environment) -> Result<Batch> {
    let mut columns: Vec<_> = (0..source.output.len())
        .map(|at| (shared_cast(rows, at), Vec::with_capacity(rows.len())))
        .collect();
    for row in rows {
        for (cell, (shared, values)) in row.iter().zip(&mut columns) {
            let cell = match cell {
                Expr::Cast { operand, .. } if shared.is_some() => operand,
                _ => cell,
            };
            values.push(constant(cell, environment)?);
        }
    }
    let columns = columns.into_iter().zip(&source.output);
    let columns = columns.map(|((shared, values), (_, column))| match shared {
        Some((from, to, context)) => cast::cast(
            &Value::collect(&from, values),
            &from,
            to,
            context,
            environment.style.in_zone(&environment.zone),
        ),
        None => Ok(Value::collect(&column.ty, values)),
    });
    Ok(Batch::new(columns.collect::<Result<_>>()?, rows.len()))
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
        Expr::Parameter(number, _) if let Some(value) = environment.parameters.get(*number) => {
            Ok(value.clone())
        }
        _ => {
            let mut expr = expr.clone();
            expr.resolve(environment)?;
            expr.constant()
        }
    }
}
