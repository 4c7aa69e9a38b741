//! Keeps an expression that can fail above a join.
//!
//! ```sql
//! SELECT * FROM t WHERE EXISTS (SELECT FROM u WHERE u.k = t.k AND 10 / u.n > 1)
//! ```
//!
//! A row of `u` that no row of `t` asks about must not fail the query. So the division becomes the
//! first field of `ROW(10 / u.n > 1, t.k)`: its value is the same, but it now reads both sides, and
//! no later step can move it below the join or make a hash key of it.

use freshet_expr::Expr;
use freshet_types::{Field, Type};
use recursive::recursive;

use crate::plan::Column;

pub fn anchor(value: Expr, columns: &[Column]) -> Expr {
    if columns.is_empty() {
        return value;
    }
    let fields: Vec<Expr> = [value].into_iter().chain(columns.iter().map(Column::expr)).collect();
    let types = fields.iter().map(|field| Field { name: String::new(), ty: field.ty() }).collect();
    Expr::Field(Box::new(Expr::Record(fields, Type::Record(types))), 0)
}

/// The value that `expr` anchors, if it is an anchor.
pub fn anchored(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Field(record, 0) if let Expr::Record(fields, _) = &**record => fields.first(),
        _ => None,
    }
}

#[recursive]
pub fn is_within(expr: &Expr) -> bool {
    anchored(expr).is_some() || expr.children().any(is_within)
}

/// For an expression that will stay where it is, and is only evaluated for rows that ask about it.
#[recursive]
pub fn drop_anchors(expr: &mut Expr) {
    // A user's own `(ROW(a, b)).f1` looks the same, and its other fields may fail.
    while let Expr::Field(record, 0) = expr
        && let Expr::Record(fields, _) = &mut **record
        && fields.iter().skip(1).all(|field| matches!(field, Expr::Column(..)))
    {
        *expr = fields.swap_remove(0);
    }
    expr.children_mut().for_each(drop_anchors);
}
