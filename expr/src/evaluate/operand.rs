//! The value of a subexpression over a batch, which stays one value for as long as it can.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{Float32Type, Float64Type, Int16Type, Int32Type, Int64Type};
use freshet_types::{TextArray, Type, Value};

#[derive(Clone)]
pub(crate) enum Operand<'a> {
    Array(ArrayRef),
    /// The same for every row.
    Scalar(Cow<'a, Value>),
}

impl<'a> Operand<'a> {
    pub const NULL: Self = Operand::Scalar(Cow::Owned(Value::Null));

    pub fn scalar(value: Value) -> Self {
        Operand::Scalar(Cow::Owned(value))
    }

    /// A result, which has one row if it was computed `once` for all.
    pub fn of(result: ArrayRef, once: bool) -> Self {
        if once { Operand::scalar(Value::get(&result, 0)) } else { Operand::Array(result) }
    }

    pub fn booleans(values: BooleanBuffer, nulls: Option<NullBuffer>) -> Self {
        Operand::Array(Arc::new(BooleanArray::new(values, nulls)))
    }

    /// The outcome of `test` for each row that is not in `nulls`. It may be called for those too.
    /// A single row, as most commits have, allocates nothing.
    #[inline]
    pub fn tested(
        rows: usize,
        nulls: Option<NullBuffer>,
        mut test: impl FnMut(usize) -> bool,
    ) -> Self {
        match (rows, nulls) {
            (1, Some(nulls)) if nulls.is_null(0) => Operand::NULL,
            (1, _) => Operand::scalar(Value::Bool(test(0))),
            (_, nulls) => Operand::booleans(BooleanBuffer::collect_bool(rows, test), nulls),
        }
    }

    pub fn as_scalar(&self) -> Option<&Value> {
        match self {
            Operand::Array(_) => None,
            Operand::Scalar(value) => Some(value),
        }
    }

    /// Whether it is the scalar NULL.
    pub fn is_null(&self) -> bool {
        matches!(self.as_scalar(), Some(Value::Null))
    }

    /// The NULLs of an array. The scalar NULL has to be handled before asking.
    pub fn nulls(&self) -> Option<&NullBuffer> {
        match self {
            Operand::Array(array) => array.nulls().filter(|nulls| nulls.null_count() > 0),
            Operand::Scalar(_) => None,
        }
    }

    pub fn is_null_at(&self, row: usize) -> bool {
        match self {
            Operand::Array(array) => array.is_null(row),
            Operand::Scalar(value) => matches!(**value, Value::Null),
        }
    }

    pub fn value(&self, row: usize) -> Value {
        match self {
            Operand::Array(array) => Value::get(array, row),
            Operand::Scalar(value) => Value::clone(value),
        }
    }

    pub fn to_array(&self, ty: &Type, rows: usize) -> ArrayRef {
        match self {
            Operand::Array(array) => array.clone(),
            Operand::Scalar(value) => value.repeat(ty, rows),
        }
    }

    pub fn into_owned(self) -> Operand<'static> {
        match self {
            Operand::Array(array) => Operand::Array(array),
            Operand::Scalar(value) => Operand::scalar(value.into_owned()),
        }
    }

    /// The rows in which a boolean is `wanted`, and not NULL.
    pub fn rows_where(&self, wanted: bool, rows: usize) -> BooleanBuffer {
        match self {
            Operand::Scalar(value) => filled(**value == Value::Bool(wanted), rows),
            Operand::Array(array) => {
                let values = array.as_boolean().values();
                let values = if wanted { values.clone() } else { !values };
                self.nulls().map_or(values.clone(), |nulls| &values & nulls.inner())
            }
        }
    }

    pub fn valid_rows(&self, rows: usize) -> BooleanBuffer {
        self.nulls().map_or_else(|| filled(!self.is_null(), rows), |nulls| nulls.inner().clone())
    }

    pub fn lane<T: Primitive>(&self) -> Lane<'_, T::Native> {
        match self {
            Operand::Array(array) => Lane::Each(array.as_primitive::<T>().values()),
            Operand::Scalar(value) => Lane::Same(T::native(value)),
        }
    }

    pub fn texts(&self) -> Texts<'_> {
        match self {
            Operand::Array(array) => Texts::Each(array.as_string()),
            Operand::Scalar(value) => match &**value {
                Value::Text(text) => Texts::Same(text),
                _ => Texts::Same(""),
            },
        }
    }
}

pub(crate) fn filled(value: bool, rows: usize) -> BooleanBuffer {
    if value { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) }
}

/// Fixed-width values, with anything in the place of NULLs. Hot loops match on it once, outside.
#[derive(Clone, Copy)]
pub(crate) enum Lane<'a, T> {
    Each(&'a [T]),
    Same(T),
}

impl<T: Copy> Lane<'_, T> {
    #[inline]
    pub fn get(&self, row: usize) -> T {
        match self {
            Lane::Each(values) => values[row],
            Lane::Same(value) => *value,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Texts<'a> {
    Each(&'a TextArray),
    Same(&'a str),
}

impl<'a> Texts<'a> {
    #[inline]
    pub fn get(&self, row: usize) -> &'a str {
        match self {
            Texts::Each(texts) => texts.value(row),
            Texts::Same(text) => text,
        }
    }
}

/// An Arrow layout of numbers, into which a scalar can be read.
pub(crate) trait Primitive: ArrowPrimitiveType {
    fn native(value: &Value) -> Self::Native;
}

macro_rules! primitives {
    ($($layout:ty: $variant:ident,)*) => {$(
        impl Primitive for $layout {
            fn native(value: &Value) -> Self::Native {
                match value {
                    Value::$variant(number) => *number as Self::Native,
                    _ => Default::default(),
                }
            }
        }
    )*};
}

primitives! {
    Int16Type: Int,
    Int32Type: Int,
    Int64Type: Int,
    Float32Type: Float,
    Float64Type: Float,
}
