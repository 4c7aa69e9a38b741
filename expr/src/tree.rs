//! Walking an expression, and what can be known about it without evaluating it.

use arrow::array::{ArrayRef, BooleanArray};
use freshet_types::{Batch, Result, Type, Value};

use crate::Expr;

impl Expr {
    pub fn ty(&self) -> Type {
        todo!()
    }
    /// The operands, left to right. `Quantified::test` is not one: its columns are its own.
    pub fn children(&self) -> impl DoubleEndedIterator<Item = &Expr> {
        std::iter::empty()
    }
    pub fn children_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Expr> {
        std::iter::empty()
    }
    pub fn visit_columns(&self, _visit: &mut impl FnMut(usize)) {
        todo!()
    }
    pub fn replace_columns(&mut self, _replace: &mut impl FnMut(usize, &Type) -> Option<Expr>) {
        todo!()
    }
    pub fn can_fail(&self) -> bool {
        todo!()
    }
    pub fn is_volatile(&self) -> bool {
        todo!()
    }
    pub fn first_unstable_function(&self) -> Option<&str> {
        todo!()
    }
    pub fn fold_constants(&mut self) {
        todo!()
    }
    pub fn conjuncts(&self) -> Vec<&Expr> {
        todo!()
    }
    pub fn into_conjuncts(self) -> Vec<Expr> {
        todo!()
    }
    pub fn evaluate(&self, _batch: &Batch) -> Result<ArrayRef> {
        todo!()
    }
    pub fn evaluate_predicate(&self, _batch: &Batch) -> Result<BooleanArray> {
        todo!()
    }
    pub fn constant(&self) -> Result<Value> {
        todo!()
    }
}

impl std::fmt::Display for Expr {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        todo!()
    }
}
