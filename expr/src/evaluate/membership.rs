//! `IN`, `ANY` and `ALL`. Constant candidates are hashed once per batch if that pays, so the cost
//! is the sum of rows and candidates, not their product.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Int16Type, Int32Type, Int64Type};
use freshet_types::{Batch, Result, Type, Value};
use hashbrown::HashSet;

use super::compare::{compare, keys, unpadded};
use super::conditional::Connective;
use super::{Operand, Primitive, Scope, not};
use crate::{Comparison, Expr};

/// With no more rows or no more candidates than this, a scan beats building a hash set.
const SCANNED: usize = 8;

/// The most (operand, element) pairs that are laid out at once, unless one array has more.
const PAIRS: usize = 1 << 16;

impl Scope<'_> {
    pub(super) fn in_list(&self, operand: &Expr, list: &[Expr]) -> Result<Operand<'static>> {
        let ty = operand.ty_ref();
        let operand = self.evaluate(operand)?;
        let literals = list.iter().filter_map(Expr::as_literal);
        let among_literals = member(&operand, ty, literals);
        let mut computed = list.iter().filter(|item| !matches!(item, Expr::Literal(..))).peekable();
        if computed.peek().is_none() {
            return Ok(among_literals);
        }
        let mut any = Connective::new(true, self.rows);
        any.push(among_literals);
        for item in computed {
            any.push(compare(Comparison::Eq, &operand, &self.evaluate(item)?, ty));
        }
        Ok(any.finish())
    }

    pub(super) fn quantified(
        &self,
        all: bool,
        operand: &Expr,
        array: &Expr,
        test: &Expr,
    ) -> Result<Operand<'static>> {
        let (operands, arrays) = (self.evaluate(operand)?, self.evaluate(array)?);
        if arrays.is_null() {
            return Ok(Operand::NULL);
        }
        let operands = operands.to_array(operand.ty_ref(), self.rows);
        let lists = arrays.to_array(array.ty_ref(), 1);
        let equality = if all { Comparison::NotEq } else { Comparison::Eq };
        match test {
            Expr::Compare(comparison, left, right)
                if *comparison == equality
                    && arrays.as_scalar().is_some()
                    && reads(left, 0)
                    && reads(right, 1) =>
            {
                let elements = lists.as_list::<i64>().value(0);
                let side = |expr: &Expr, column: &ArrayRef| {
                    expr.evaluate(&Batch::new(vec![column.clone(), column.clone()], column.len()))
                };
                let (operands, elements) = (side(left, &operands)?, side(right, &elements)?);
                let elements: Vec<_> =
                    (0..elements.len()).map(|at| Value::get(&elements, at)).collect();
                let found = member(&Operand::Array(operands), left.ty_ref(), elements.iter());
                Ok(if all { not(&found) } else { found })
            }
            _ => test_pairs(all, &operands, &lists, test),
        }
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
        let outcomes = test.evaluate(&Batch::new(columns, left.len()))?;
        for (&row, outcome) in left.values().iter().zip(outcomes.as_boolean()) {
            let result = &mut results[row as usize];
            if outcome != Some(all) && *result != Some(!all) {
                *result = outcome;
            }
        }
    }
    Ok(Operand::Array(Arc::new(BooleanArray::from(results))))
}

/// `operand IN (candidates)`, which is false if there are none.
fn member<'a>(
    operand: &Operand,
    ty: &Type,
    candidates: impl Iterator<Item = &'a Value> + Clone,
) -> Operand<'static> {
    if candidates.clone().next().is_none() {
        return Operand::scalar(Value::Bool(false));
    }
    let array = operand.to_array(ty, 1);
    let rows = array.len();
    let present = candidates.clone().filter(|value| !value.is_null());
    let texts = || -> Vec<&str> { present.clone().filter_map(Value::as_text).collect() };
    let found = match (ty, array.data_type()) {
        (_, DataType::Int16) => integers::<Int16Type>(&array, present),
        (_, DataType::Int32) => integers::<Int32Type>(&array, present),
        (_, DataType::Int64) => integers::<Int64Type>(&array, present),
        (Type::Text | Type::Varchar(_) | Type::Name, _) => {
            let values = array.as_string::<i64>();
            search(&array, texts(), |row| values.value(row))
        }
        (Type::Char(_), _) => {
            let values = array.as_string::<i64>();
            search(&array, texts().into_iter().map(unpadded).collect(), |row| {
                unpadded(values.value(row))
            })
        }
        _ => {
            let (values, candidates) =
                (keys(&array, ty), keys(&Value::collect(ty, present.cloned()), ty));
            search(&array, candidates.iter().collect(), |row| values.get(row))
        }
    };
    if !candidates.into_iter().any(Value::is_null) {
        return found;
    }
    // Beside a NULL candidate, what is not found is unknown.
    Operand::tested(rows, Some(NullBuffer::new(found.rows_where(true, rows))), |_| true)
}

fn integers<'a, T: Primitive<Native: Hash + Eq>>(
    array: &ArrayRef,
    candidates: impl Iterator<Item = &'a Value>,
) -> Operand<'static> {
    let values = array.as_primitive::<T>().values();
    search(array, candidates.map(T::native).collect(), |row| values[row])
}

fn search<T: Hash + Eq>(
    array: &ArrayRef,
    candidates: Vec<T>,
    value: impl Fn(usize) -> T,
) -> Operand<'static> {
    let (rows, nulls) = (array.len(), array.nulls().cloned());
    if rows.min(candidates.len()) <= SCANNED {
        return Operand::tested(rows, nulls, |row| candidates.contains(&value(row)));
    }
    let candidates: HashSet<T> = candidates.into_iter().collect();
    Operand::tested(rows, nulls, |row| candidates.contains(&value(row)))
}
