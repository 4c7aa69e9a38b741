//! Join conditions, split into what a hash table or an index can answer, and the rest.

use freshet_expr::{Comparison, Expr};

use super::{ColumnId, ColumnSet};

/// `left = right`, where each side reads its own input of a join and nothing else.
#[derive(Clone, Debug, PartialEq)]
pub struct Equality {
    pub left: Expr,
    pub right: Expr,
    /// `IS NOT DISTINCT FROM` rather than `=`.
    pub null_matches: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JoinCondition {
    pub equalities: Vec<Equality>,
    /// The other conjuncts, in their order.
    pub rest: Vec<Expr>,
}

impl JoinCondition {
    /// `left` has the columns of the left input. Any other column is the right input's.
    pub fn split(condition: &Expr, left: &ColumnSet) -> JoinCondition {
        let mut split = JoinCondition::default();
        for conjunct in condition.conjuncts() {
            match Equality::of(conjunct, &|id| left.contains(&id)) {
                Some(equality) => split.equalities.push(equality),
                None if *conjunct == Expr::bool(true) => {}
                None => split.rest.push(conjunct.clone()),
            }
        }
        split
    }
}

impl Equality {
    pub fn of(conjunct: &Expr, is_left: &dyn Fn(ColumnId) -> bool) -> Option<Equality> {
        let Expr::Compare(op @ (Comparison::Eq | Comparison::NotDistinct), a, b) = conjunct else {
            return None;
        };
        // Whether the expression reads the left input, and whether it reads the right.
        let sides = |expr: &Expr| {
            let mut sides = (false, false);
            expr.visit_columns(&mut |id| if is_left(id) { sides.0 = true } else { sides.1 = true });
            sides
        };
        let (left, right) = match (sides(a), sides(b)) {
            ((true, false), (false, true)) => (a, b),
            ((false, true), (true, false)) => (b, a),
            _ => return None,
        };
        (!conjunct.is_volatile()).then(|| Equality {
            left: (**left).clone(),
            right: (**right).clone(),
            null_matches: *op == Comparison::NotDistinct,
        })
    }

    pub fn into_expr(self) -> Expr {
        let op = if self.null_matches { Comparison::NotDistinct } else { Comparison::Eq };
        Expr::compare(op, self.left, self.right)
    }
}
