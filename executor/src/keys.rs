//! Columns in a form whose bytes compare as SQL compares their values.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryBuilder};
use freshet_expr::{Context, Expr};
use freshet_types::key::{self, Order};
use freshet_types::{Batch, Result, Rows, Type};

/// A column's position, and its direction.
pub type KeyColumn = (usize, Order);

pub fn ascending(columns: impl IntoIterator<Item = usize>) -> Vec<KeyColumn> {
    columns.into_iter().map(|column| (column, Order::ASC)).collect()
}

pub fn encode(batch: &Batch, types: &[Type], key: &[KeyColumn]) -> Rows {
    let parts = key.iter().map(|(at, order)| (&batch.columns[*at], &types[*at], *order));
    key::encode(&parts.collect::<Vec<_>>(), batch.rows)
}

pub fn evaluate<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    batch: &Batch,
    context: &Context,
) -> Result<Vec<ArrayRef>> {
    exprs.into_iter().map(|expr| expr.evaluate(batch, context)).collect()
}

/// One binary column, each row of which is that row of `parts`, end to end.
pub fn column(parts: &[Rows], rows: usize) -> ArrayRef {
    let bytes = parts.iter().map(Rows::size_bytes).sum();
    let (mut builder, mut value) = (LargeBinaryBuilder::with_capacity(rows, bytes), Vec::new());
    for row in 0..rows {
        value.clear();
        parts.iter().for_each(|part| value.extend_from_slice(part.get(row)));
        builder.append_value(&value);
    }
    Arc::new(builder.finish())
}

/// A binary column without NULLs, whose rows are equal where those of `values` are not distinct.
pub fn encoded(values: &ArrayRef, ty: &Type) -> ArrayRef {
    column(&[key::encode(&[(values, ty, Order::ASC)], values.len())], values.len())
}

/// Whether Arrow's equality for this type is SQL's.
pub fn is_native(ty: &Type) -> bool {
    !ty.has_spellings() && !matches!(ty, Type::Array(_) | Type::Record(_))
}

pub fn describe((column, order): &KeyColumn) -> String {
    let direction = if order.descending { " DESC" } else { "" };
    let nulls = match (order.descending, order.nulls_first) {
        (false, true) => " NULLS FIRST",
        (true, false) => " NULLS LAST",
        _ => "",
    };
    format!("#{column}{direction}{nulls}")
}

/// The column whose key bytes `expr` always has: itself, or the operand of casts that only widen.
pub fn same_key_column(mut expr: &Expr) -> Option<usize> {
    loop {
        match expr {
            Expr::Column(column, _) => return Some(*column),
            Expr::Cast { operand, ty, .. } if keeps_key(&operand.ty(), ty) => expr = operand,
            _ => return None,
        }
    }
}

fn keeps_key(from: &Type, to: &Type) -> bool {
    use Type::*;
    matches!(
        (from, to),
        (Int2, Int4 | Int8)
            | (Int4, Int8)
            | (Text | Varchar(_) | Name | Char(_), Text | Varchar(None))
    ) || from.unmodified() == *to
}
