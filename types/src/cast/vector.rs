//! Casts between vectors and arrays of numbers.

use arrow::array::ArrayRef;

use super::{CastContext, cast as cast_any};
use crate::{Error, Result, SqlState, TimeZone, Type, Value, vector};

pub fn cast(array: &ArrayRef, from: &Type, to: &Type) -> Result<ArrayRef> {
    let (array, declared) = match (from, to) {
        (Type::Array(_), Type::Vector(declared)) => {
            let reals = Type::array(Type::Float4);
            (cast_any(array, from, &reals, CastContext::Explicit, &TimeZone::utc())?, *declared)
        }
        (_, Type::Vector(declared)) => (array.clone(), *declared),
        _ => (array.clone(), None),
    };
    let convert = |row| match Value::get(&array, row) {
        Value::Bytes(bytes) if to.element().is_some() => Ok(Value::List(
            vector::elements(&bytes).map(|real| Value::Float(real.into())).collect(),
        )),
        Value::Bytes(bytes) => {
            vector::from_elements(vector::elements(&bytes), declared).map(Value::Bytes)
        }
        Value::List(items) if items.iter().any(Value::is_null) => {
            Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "array must not contain nulls"))
        }
        Value::List(items) => {
            let reals = items.iter().filter_map(Value::as_float).map(|real| real as f32);
            vector::from_elements(reals, declared).map(Value::Bytes)
        }
        null => Ok(null),
    };
    Ok(Value::collect(to, (0..array.len()).map(convert).collect::<Result<Vec<_>>>()?))
}
