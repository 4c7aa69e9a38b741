//! Comparisons by SQL's rules. Every comparable type is totally ordered, so two tests, "equal" and
//! "less", serve all six operators. The common types have kernels; the others compare their keys.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Float32Type, Float64Type, Int16Type, Int32Type, Int64Type};
use freshet_types::key::{self, Order};
use freshet_types::{Rows, Type, Value, numeric};

use super::{Lane, Operand, Primitive, not};
use crate::Comparison;

pub(crate) fn compare(
    comparison: Comparison,
    left: &Operand,
    right: &Operand,
    ty: &Type,
) -> Operand<'static> {
    let rows = match (left, right) {
        (Operand::Array(array), _) | (_, Operand::Array(array)) => array.len(),
        _ => 1,
    };
    let (is_less, left, right, negated) = match comparison {
        Comparison::NotDistinct => return not_distinct(left, right, ty, rows),
        _ if left.is_null() || right.is_null() => return Operand::NULL,
        Comparison::Eq => (false, left, right, false),
        Comparison::NotEq => (false, left, right, true),
        Comparison::Lt => (true, left, right, false),
        Comparison::GtEq => (true, left, right, true),
        Comparison::Gt => (true, right, left, false),
        Comparison::LtEq => (true, right, left, true),
    };
    let test =
        Test { is_less, left, right, rows, nulls: NullBuffer::union(left.nulls(), right.nulls()) };
    let result = match ty {
        Type::Int2 => test.integers::<Int16Type>(),
        Type::Int4 | Type::Date | Type::Enum(_) => test.integers::<Int32Type>(),
        Type::Int8 | Type::Time(_) | Type::Timestamp(_) | Type::TimestampTz(_) => {
            test.integers::<Int64Type>()
        }
        Type::Float4 => test.floats::<Float32Type>(),
        Type::Float8 => test.floats::<Float64Type>(),
        Type::Numeric(_) => test.numerics(ty),
        Type::Text | Type::Varchar(_) | Type::Name | Type::Unknown => {
            let (left, right) = (left.texts(), right.texts());
            test.values(|row| left.get(row), |row| right.get(row))
        }
        Type::Char(_) => {
            let (left, right) = (left.texts(), right.texts());
            test.values(|row| unpadded(left.get(row)), |row| unpadded(right.get(row)))
        }
        _ => {
            let [left, right] = [left, right].map(|side| keys(&side.to_array(ty, 1), ty));
            test.values(
                |row| left.get(row.min(left.len() - 1)),
                |row| right.get(row.min(right.len() - 1)),
            )
        }
    };
    if negated { not(&result) } else { result }
}

fn not_distinct(left: &Operand, right: &Operand, ty: &Type, rows: usize) -> Operand<'static> {
    let equal = compare(Comparison::Eq, left, right, ty);
    if !equal.is_null() && equal.nulls().is_none() {
        return equal;
    }
    let (equal, present) =
        (equal.rows_where(true, rows), &left.valid_rows(rows) | &right.valid_rows(rows));
    Operand::tested(rows, None, |row| equal.value(row) || !present.value(row))
}

/// Bytes that compare as the values do.
pub(crate) fn keys(array: &ArrayRef, ty: &Type) -> Rows {
    key::encode(&[(array, ty, Order::ASC)], array.len())
}

/// A `character` value without the padding that comparisons ignore.
#[inline]
pub(crate) fn unpadded(text: &str) -> &str {
    &text[..text.bytes().rposition(|byte| byte != b' ').map_or(0, |last| last + 1)]
}

/// `left < right` or `left = right`.
struct Test<'a> {
    is_less: bool,
    left: &'a Operand<'a>,
    right: &'a Operand<'a>,
    rows: usize,
    nulls: Option<NullBuffer>,
}

impl Test<'_> {
    #[inline]
    fn values<T: PartialOrd>(
        self,
        left: impl Fn(usize) -> T,
        right: impl Fn(usize) -> T,
    ) -> Operand<'static> {
        match self.is_less {
            true => Operand::tested(self.rows, self.nulls, |row| left(row) < right(row)),
            false => Operand::tested(self.rows, self.nulls, |row| left(row) == right(row)),
        }
    }

    fn integers<T: Primitive>(self) -> Operand<'static> {
        match (self.left.lane::<T>(), self.right.lane::<T>()) {
            (Lane::Each(left), Lane::Same(right)) => self.values(|row| left[row], |_| right),
            (Lane::Same(left), Lane::Each(right)) => self.values(|_| left, |row| right[row]),
            (left, right) => self.values(|row| left.get(row), |row| right.get(row)),
        }
    }

    /// NaN equals itself, and is greater than every number.
    fn floats<T: Primitive<Native: Into<f64>>>(self) -> Operand<'static> {
        let (left, right) = (self.left.lane::<T>(), self.right.lane::<T>());
        Operand::tested(self.rows, self.nulls, |row| {
            let (left, right): (f64, f64) = (left.get(row).into(), right.get(row).into());
            match self.is_less {
                true => left < right || right.is_nan() && !left.is_nan(),
                false => left == right || left.is_nan() && right.is_nan(),
            }
        })
    }

    fn numerics(self, ty: &Type) -> Operand<'static> {
        let sides = [self.left, self.right].map(|side| side.to_array(ty, 1));
        let [left, right]: [&BinaryViewArray; 2] =
            [sides[0].as_binary_view(), sides[1].as_binary_view()];
        let (left_last, right_last) = (left.len() - 1, right.len() - 1);
        let wanted = if self.is_less { Ordering::Less } else { Ordering::Equal };
        let nulls = self.nulls.clone();
        Operand::tested(self.rows, self.nulls, |row| {
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
                && numeric::compare(left, row.min(left_last), right, row.min(right_last)) == wanted
        })
    }
}

/// The keys of loose values, for the functions that compare array elements. NULL has one too.
pub(crate) fn value_keys(values: &[Value], ty: &Type) -> Rows {
    keys(&Value::collect(ty, values.iter().cloned()), ty)
}
