//! `IN`, `ANY` and `ALL`. Constant candidates are hashed if that pays, so the cost is the sum of rows
//! and candidates, not their product.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::compute::take;
use freshet_types::{Batch, Result, Value};

use super::candidates::{self, Hashed};
use super::compare::compare;
use super::conditional::Connective;
use super::{Operand, Scope, not};
use crate::{Comparison, Context, Expr};

/// With no more rows or no more candidates than this, a scan beats building a hash set.
const SCANNED: usize = 8;

/// The most (operand, element) pairs that are laid out at once, unless one array has more.
const PAIRS: usize = 1 << 16;

/// The sets that have been built, each by the address of its `IN`'s operand or its `ANY`'s test.
#[derive(Default)]
pub(super) struct KeptSets(RefCell<Vec<(usize, Arc<Kept>)>>);

struct Kept {
    set: Hashed,
    /// The positions of a list's items that are not in the set, since they vary.
    varying: Vec<usize>,
}

impl<'e> Scope<'e> {
    fn kept(&self, node: &Expr) -> Option<Arc<Kept>> {
        let sets = self.sets?.0.borrow();
        let address = std::ptr::from_ref(node).addr();
        sets.iter().find(|(own, _)| *own == address).map(|(_, kept)| kept.clone())
    }

    fn keep(&self, node: &Expr, kept: Kept) -> Arc<Kept> {
        let kept = Arc::new(kept);
        if let Some(sets) = self.sets {
            sets.0.borrow_mut().push((std::ptr::from_ref(node).addr(), kept.clone()));
        }
        kept
    }

    fn is_worth_hashing(&self, candidates: usize) -> bool {
        candidates > SCANNED && self.rows > SCANNED
    }

    pub(super) fn in_list(&self, operand: &'e Expr, list: &'e [Expr]) -> Result<Operand<'static>> {
        let (node, ty) = (operand, operand.ty_ref());
        let operand = self.evaluate(operand)?;
        let (found, varying) = match self.kept(node) {
            Some(kept) => (kept.set.test(&operand, ty), kept.varying.clone()),
            None => {
                let (mut fixed, mut varying) = (Vec::with_capacity(list.len()), Vec::new());
                for (at, item) in list.iter().enumerate() {
                    if matches!(item, Expr::Literal(..) | Expr::Parameter(..)) || item.is_fixed() {
                        fixed.push(match self.evaluate(item)? {
                            Operand::Scalar(value) => value,
                            array => Cow::Owned(array.value(0)),
                        });
                    } else {
                        varying.push(at);
                    }
                }
                let values = fixed.iter().map(AsRef::as_ref);
                if self.is_worth_hashing(fixed.len()) {
                    let kept = Kept { set: Hashed::new(ty, values), varying: varying.clone() };
                    (self.keep(node, kept).set.test(&operand, ty), varying)
                } else {
                    (candidates::scan(&operand, ty, values), varying)
                }
            }
        };
        if varying.is_empty() {
            return Ok(found);
        }
        let mut any = Connective::new(true, self.rows);
        any.push(found);
        for at in varying {
            any.push(compare(Comparison::Eq, &operand, &self.evaluate(&list[at])?, ty));
        }
        Ok(any.finish())
    }

    pub(super) fn quantified(
        &self,
        all: bool,
        operand: &'e Expr,
        array: &'e Expr,
        test: &'e Expr,
    ) -> Result<Operand<'static>> {
        let equality = if all { Comparison::NotEq } else { Comparison::Eq };
        let sides = match test {
            Expr::Compare(comparison, left, right)
                if *comparison == equality && reads(left, 0) && reads(right, 1) =>
            {
                Some((&**left, &**right))
            }
            _ => None,
        };
        let side = |expr: &Expr, column: &ArrayRef| {
            let batch = Batch::new(vec![column.clone(), column.clone()], column.len());
            expr.evaluate(&batch, self.context)
        };
        let outcome = |found: Operand<'static>| if all { not(&found) } else { found };
        let operands = self.evaluate(operand)?.to_array(operand.ty_ref(), self.rows);
        if let Some(((left, _), kept)) = sides.zip(self.kept(test)) {
            let operands = Operand::Array(side(left, &operands)?);
            return Ok(outcome(kept.set.test(&operands, left.ty_ref())));
        }
        let arrays = self.evaluate(array)?;
        if arrays.is_null() {
            return Ok(Operand::NULL);
        }
        let lists = arrays.to_array(array.ty_ref(), 1);
        let Some((left, right)) = sides.filter(|_| arrays.as_scalar().is_some()) else {
            return test_pairs(all, &operands, &lists, test, self.context);
        };
        let (operands, ty) = (Operand::Array(side(left, &operands)?), left.ty_ref());
        let elements = side(right, &lists.as_list::<i64>().value(0))?;
        let elements: Vec<_> = (0..elements.len()).map(|at| Value::get(&elements, at)).collect();
        if !self.is_worth_hashing(elements.len()) {
            return Ok(outcome(candidates::scan(&operands, ty, elements.iter())));
        }
        let set = Hashed::new(ty, elements.iter());
        let found = set.test(&operands, ty);
        if array.is_fixed() {
            self.keep(test, Kept { set, varying: Vec::new() });
        }
        Ok(outcome(found))
    }
}

/// Whether `expr` reads no other column than this one.
fn reads(expr: &Expr, column: usize) -> bool {
    expr.find(&|node| matches!(node, Expr::Column(other, _) if *other != column)).is_none()
}

/// Evaluates `test` for each operand with each element of its list, or of the only list.
fn test_pairs(
    all: bool,
    operands: &ArrayRef,
    lists: &ArrayRef,
    test: &Expr,
    context: &Context,
) -> Result<Operand<'static>> {
    let lists = lists.as_list::<i64>();
    let elements = |row: usize| {
        let (at, offsets) = (row.min(lists.len() - 1), lists.value_offsets());
        lists.is_valid(at).then(|| offsets[at] as u64..offsets[at + 1] as u64)
    };
    let mut results: Vec<_> = (0..operands.len()).map(|row| elements(row).map(|_| all)).collect();
    let mut rows = 0..operands.len();
    while !rows.is_empty() {
        let (mut left, mut right) = (Vec::new(), Vec::new());
        while right.len() < PAIRS
            && let Some(row) = rows.next()
        {
            right.extend(elements(row).into_iter().flatten());
            left.resize(right.len(), row as u64);
        }
        let (left, right) = (UInt64Array::from(left), UInt64Array::from(right));
        let columns = vec![take(operands, &left, None)?, take(lists.values(), &right, None)?];
        let outcomes = test.evaluate(&Batch::new(columns, left.len()), context)?;
        for (&row, outcome) in left.values().iter().zip(outcomes.as_boolean()) {
            let result = &mut results[row as usize];
            if outcome != Some(all) && *result != Some(!all) {
                *result = outcome;
            }
        }
    }
    Ok(Operand::Array(Arc::new(BooleanArray::from(results))))
}
