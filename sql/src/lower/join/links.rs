//! Which inputs of a join its conditions tie together.

use freshet_expr::{Comparison, Expr};

use super::graph::Input;
use crate::plan::{ColumnSet, columns_of};

pub struct Links<'a> {
    pub inputs: &'a [Input],
    pub conjuncts: &'a [Expr],
}

impl Links<'_> {
    /// The one input that the expression reads.
    pub fn input_of(&self, expr: &Expr) -> Option<usize> {
        let read = columns_of([expr]);
        let has_all = |input: &Input| !read.is_empty() && input.source.own(&read) == read;
        self.inputs.iter().position(has_all)
    }

    /// The inputs of two expressions, if they differ and no unique key pairs their rows already.
    pub fn loose_pair(&self, a: &Expr, b: &Expr) -> Option<[usize; 2]> {
        let (a, b) = (self.input_of(a)?, self.input_of(b)?);
        (a != b && !self.is_found_by(a, b) && !self.is_found_by(b, a)).then_some([a, b])
    }

    /// Whether this is an equality, or an `= ANY`, between a loose pair.
    pub fn is_new_key(&self, test: &Expr) -> bool {
        equality(test).or(membership(test)).is_some_and(|(a, b)| self.loose_pair(a, b).is_some())
    }

    fn is_found_by(&self, input: usize, other: usize) -> bool {
        let sides = self.conjuncts.iter().filter_map(equality).flat_map(|(a, b)| [(a, b), (b, a)]);
        let known: ColumnSet = sides
            .filter_map(|(own, given)| match own {
                Expr::Column(id, _) if self.input_of(given) == Some(other) => Some(*id),
                _ => None,
            })
            .collect();
        self.inputs[input].unique_keys.iter().any(|key| !key.is_empty() && key.is_subset(&known))
    }
}

fn equality(test: &Expr) -> Option<(&Expr, &Expr)> {
    match test {
        Expr::Compare(Comparison::Eq | Comparison::NotDistinct, a, b) => Some((a, b)),
        _ => None,
    }
}

/// The operand and the array of an `= ANY` that cannot fail.
pub fn membership(conjunct: &Expr) -> Option<(&Expr, &Expr)> {
    let Expr::Quantified { all: false, operand, array, test } = conjunct else { return None };
    let Expr::Compare(Comparison::Eq, a, b) = &**test else { return None };
    let is_plain = matches!((&**a, &**b), (Expr::Column(..), Expr::Column(..)));
    (is_plain && !conjunct.can_fail()).then_some((operand, array))
}
