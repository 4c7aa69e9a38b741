//! `INSERT ... VALUES`, evaluated straight into a batch without the optimiser or the executor.

use arrow::array::ArrayRef;
use freshet_expr::{Environment, Expr};
use freshet_sql::{Plan, Query};
use freshet_types::{Batch, Result, Type, Value, cast};

/// The rows of a query that is nothing but `VALUES`.
pub fn rows(source: &Query) -> Option<&[Vec<Expr>]> {
    let Plan::Values { columns, rows } = &source.plan else { return None };
    columns.iter().eq(source.output.iter().map(|(_, column)| column)).then_some(rows)
}

pub fn evaluate(source: &Query, rows: &[Vec<Expr>], environment: &Environment) -> Result<Batch> {
    let columns = source.output.iter().enumerate();
    let columns = columns.map(|(at, (_, column))| {
        evaluate_column(
            &rows.iter().map(|row| &row[at]).collect::<Vec<_>>(),
            &column.ty,
            environment,
        )
    });
    Ok(Batch::new(columns.collect::<Result<_>>()?, rows.len()))
}

fn evaluate_column(cells: &[&Expr], ty: &Type, environment: &Environment) -> Result<ArrayRef> {
    // Where every cell has the same cast, as one into a column's modifier, it is done once for all.
    if let Some(Expr::Cast { operand, ty: target, context, zone: None }) = cells.first() {
        let from = operand.ty();
        let operands = cells.iter().map(|cell| match cell {
            Expr::Cast { operand, ty, context: how, zone: None }
                if ty == target && how == context && operand.ty() == from =>
            {
                Some(&**operand)
            }
            _ => None,
        });
        if let Some(operands) = operands.collect::<Option<Vec<_>>>() {
            let column = evaluate_cells(&operands, &from, environment)?;
            return cast::cast(&column, &from, target, *context, &environment.zone);
        }
    }
    evaluate_cells(cells, ty, environment)
}

fn evaluate_cells(cells: &[&Expr], ty: &Type, environment: &Environment) -> Result<ArrayRef> {
    let values = cells.iter().map(|cell| match cell {
        Expr::Literal(value, _) => Ok(value.clone()),
        Expr::Parameter(number, _) => Ok(environment.parameters[*number].clone()),
        _ => {
            let mut expr = Expr::clone(cell);
            expr.resolve(environment)?;
            expr.constant()
        }
    });
    Ok(Value::collect(ty, values.collect::<Result<Vec<_>>>()?))
}
