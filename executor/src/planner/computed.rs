//! Matches a filter with an index on expressions, or with a partial one.
//!
//! ```sql
//! CREATE INDEX ON orders (lower(code)) WHERE status = 'new';
//! SELECT * FROM orders WHERE lower(code) = $1 AND status = $2
//! ```
//!
//! Literals are lifted out of kept plans. So a parameter matches a literal of the index, on the condition
//! that it has that value in the execution.

use freshet_expr::Expr;
use freshet_sql::plan::{Column, ColumnId};
use freshet_sql::rejected_columns;
use freshet_types::Value;

/// Parameters, each with the value that it must have.
pub type Conditions = Vec<(Expr, Value)>;

/// Whether `written` is the index's expression. If so, it adds the conditions for that.
fn is_alike(written: &Expr, indexed: &Expr, conditions: &mut Conditions) -> bool {
    if std::mem::discriminant(written) != std::mem::discriminant(indexed) {
        return false;
    }
    let (mut written, mut own) = (written.clone(), Conditions::new());
    assume_literals(&mut written, indexed, &mut own);
    if written == *indexed {
        conditions.append(&mut own);
    }
    written == *indexed
}

#[recursive::recursive]
fn assume_literals(written: &mut Expr, indexed: &Expr, conditions: &mut Conditions) {
    match (&*written, indexed) {
        (Expr::Parameter(_, given), Expr::Literal(value, ty)) if given == ty => {
            conditions.push((std::mem::replace(written, indexed.clone()), value.clone()));
        }
        _ => {
            for (written, indexed) in written.children_mut().zip(indexed.children()) {
                assume_literals(written, indexed, conditions);
            }
        }
    }
}

/// Whether every row that passes `filter` is in an index with this predicate.
pub fn implies(filter: &Expr, predicate: &Expr, conditions: &mut Conditions) -> bool {
    let (given, present) = (filter.conjuncts(), rejected_columns(filter));
    predicate.conjuncts().into_iter().all(|needed| {
        let is_present = matches!(needed, Expr::Not(test)
            if matches!(&**test, Expr::IsNull(value)
                if matches!(**value, Expr::Column(id, _) if present.contains(&id))));
        is_present || given.iter().any(|written| is_alike(written, needed, conditions))
    })
}

/// `filter` with a column of its own in the place of an index's expression, and that column.
pub fn as_column(filter: &Expr, indexed: &Expr, conditions: &mut Conditions) -> (Expr, Column) {
    #[recursive::recursive]
    fn replace(expr: &mut Expr, indexed: &Expr, column: &Column, conditions: &mut Conditions) {
        if is_alike(expr, indexed, conditions) {
            *expr = column.expr();
        } else {
            expr.children_mut().for_each(|child| replace(child, indexed, column, conditions));
        }
    }
    let (mut filter, column) = (filter.clone(), Column::new(ColumnId::MAX, indexed.ty()));
    replace(&mut filter, indexed, &column, conditions);
    (filter, column)
}
