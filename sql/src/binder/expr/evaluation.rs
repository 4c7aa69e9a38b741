//! Expressions that evaluate an operand exactly once, whether its value is read often or never.

use freshet_expr::Expr;
use freshet_expr::routine::{Body, Routine};

use crate::binder::coerce::types_of;
use crate::plan::ColumnId;

/// No relation has a column with this id.
pub const VALUE: ColumnId = ColumnId::MAX;

/// The `constant`, once `values` have been evaluated for their errors and effects.
pub fn after(values: Vec<Expr>, constant: Expr) -> Expr {
    applied(constant, values)
}

/// `body`, in which the column [`VALUE`] stands for `value`.
pub fn with_value(value: Expr, mut body: Expr) -> Expr {
    let mut arguments = vec![Expr::Column(VALUE, value.ty())];
    take_arguments(&mut body, &mut arguments);
    arguments[0] = value;
    applied(body, arguments)
}

/// Replaces each column and parameter with its position among `arguments`.
#[recursive::recursive]
fn take_arguments(expr: &mut Expr, arguments: &mut Vec<Expr>) {
    if !matches!(expr, Expr::Column(..) | Expr::Parameter(..)) {
        return expr.children_mut().for_each(|child| take_arguments(child, arguments));
    }
    let position = arguments.iter().position(|known| known == expr).unwrap_or(arguments.len());
    if position == arguments.len() {
        arguments.push(expr.clone());
    }
    *expr = Expr::Column(position, expr.ty());
}

fn applied(body: Expr, arguments: Vec<Expr>) -> Expr {
    let routine = Routine {
        name: "CASE".into(),
        parameters: types_of(&arguments),
        ty: body.ty(),
        strict: false,
        body: Body::Sql(body),
    };
    Expr::Apply { routine: Box::new(routine), arguments }
}
