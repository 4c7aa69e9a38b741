//! Numbers. Every result that does not fit its type is an error, never a wrapped or infinite value.

mod bucket;
mod float;
mod integer;
mod numeric;
mod random;
mod trigonometry;

use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveArray};
use freshet_types::{Error, Result};

use crate::evaluate::{Lane, Primitive};
use crate::table::{Call, Table};

pub(super) fn register(table: &mut Table) {
    bucket::register(table);
    float::register(table);
    integer::register(table);
    numeric::register(table);
    random::register(table);
    trigonometry::register(table);
}

/// Applies `operation`, which gives a result and whether it is wrong, to two lanes. The loop has no
/// branch and does not look at NULLs; only if something was wrong are the rows searched for one
/// that is not NULL, which gets its `error`.
#[inline]
fn checked<T: Primitive, L: Copy, R: Copy>(
    call: &Call,
    (left, right): (Lane<L>, Lane<R>),
    operation: impl Fn(L, R) -> (T::Native, bool),
    error: impl Fn(L, R) -> Error,
) -> Result<ArrayRef> {
    let mut any_wrong = false;
    let mut apply = |left, right| {
        let (result, wrong) = operation(left, right);
        any_wrong |= wrong;
        result
    };
    let results: Vec<T::Native> = match (left, right) {
        (Lane::Each(left), Lane::Each(right)) => {
            left.iter().zip(right).map(|(l, r)| apply(*l, *r)).collect()
        }
        (Lane::Each(left), Lane::Same(right)) => {
            left.iter().map(|left| apply(*left, right)).collect()
        }
        _ => (0..call.rows).map(|row| apply(left.get(row), right.get(row))).collect(),
    };
    let nulls = call.nulls();
    let fails = |&row: &usize| {
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
            && operation(left.get(row), right.get(row)).1
    };
    if any_wrong && let Some(row) = (0..call.rows).find(fails) {
        return Err(error(left.get(row), right.get(row)));
    }
    Ok(Arc::new(PrimitiveArray::<T>::new(results.into(), nulls)))
}
