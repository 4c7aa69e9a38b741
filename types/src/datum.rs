//! Borrowed values, for work on one row at a time.

use std::cmp::Ordering;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNanoType,
};

use crate::key::{self, Order};
use crate::{Arena, Interval, Numeric, Type, Value, numeric, row};

/// A [`Value`] that owns nothing: it borrows from an encoded row, a `Value` or an [`Arena`].
#[derive(Clone, Copy, Debug)]
pub enum Datum<'a> {
    Null,
    Bool(bool),
    /// Any integer, date, time, timestamp or enum.
    Int(i64),
    Float(f64),
    /// The digits and scale of a `numeric` whose digits fit.
    Decimal(i64, u32),
    /// Any other `numeric`, as the payload of its [cell](row).
    WideNumeric(&'a [u8]),
    /// Any text, `json` or `jsonb`.
    Text(&'a str),
    /// A `bytea`, `uuid` or `vector`.
    Bytes(&'a [u8]),
    Interval(Interval),
    /// The [cells](row) of an array's elements or a record's fields.
    List(&'a [u8]),
}

impl<'a> Datum<'a> {
    /// A value that is NULL or of type `ty`. Numbers take the width of the type, as in a column.
    #[inline]
    pub fn from_value(value: &'a Value, ty: &Type, arena: &'a Arena) -> Self {
        match value {
            Value::Text(text) => Self::Text(text),
            Value::Bytes(bytes) => Self::Bytes(bytes),
            _ => Self::copy_of(value, ty, arena),
        }
    }

    /// As [`Datum::from_value`], but borrowing from the arena alone.
    #[inline]
    pub fn copy_of(value: &Value, ty: &Type, arena: &'a Arena) -> Self {
        match (value, ty) {
            (Value::Null, _) => Self::Null,
            (Value::Bool(value), _) => Self::Bool(*value),
            (Value::Int(value), Type::Int2) => Self::Int((*value as i16).into()),
            (Value::Int(value), Type::Int4 | Type::Date) => Self::Int((*value as i32).into()),
            (Value::Int(value), _) => Self::Int(*value),
            (Value::Float(value), Type::Float4) => Self::Float((*value as f32).into()),
            (Value::Float(value), _) => Self::Float(*value),
            (Value::Numeric(value), _) => Self::from_numeric(value, arena),
            (Value::Text(text), _) => Self::Text(arena.copy_text(text)),
            (Value::Bytes(bytes), _) => Self::Bytes(arena.copy(bytes)),
            (Value::Interval(value), _) => Self::Interval(*value),
            (Value::List(items), _) => {
                Self::List(arena.written(|out| row::write_items(items, ty, out)))
            }
        }
    }

    #[inline]
    pub fn from_numeric(value: &Numeric, arena: &'a Arena) -> Self {
        match value.narrow().map(|(digits, scale)| (digits.try_into(), scale)) {
            Some((Ok(digits), scale)) => Self::Decimal(digits, scale),
            _ => Self::WideNumeric(arena.written(|out| row::write_numeric_payload(value, out))),
        }
    }

    /// A row of a column that is not NULL, unless it is a list or a wide `numeric`, which Arrow
    /// lays out otherwise.
    #[inline(always)]
    pub(crate) fn in_array(array: &'a dyn Array, row: usize, ty: &Type) -> Option<Self> {
        Some(match ty {
            Type::Bool => Self::Bool(array.as_boolean().value(row)),
            Type::Int2 => Self::Int(array.as_primitive::<Int16Type>().value(row).into()),
            Type::Int4 | Type::Date | Type::Enum(_) => {
                Self::Int(array.as_primitive::<Int32Type>().value(row).into())
            }
            Type::Int8 | Type::Oid | Type::Time(_) | Type::Timestamp(_) | Type::TimestampTz(_) => {
                Self::Int(array.as_primitive::<Int64Type>().value(row))
            }
            Type::Float4 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            Type::Float8 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            Type::Numeric(_) => {
                let (digits, scale) = numeric::small(array.as_binary_view().views()[row])?;
                Self::Decimal(digits, scale)
            }
            Type::Text
            | Type::Varchar(_)
            | Type::Char(_)
            | Type::Name
            | Type::System(_)
            | Type::Unknown
            | Type::Json
            | Type::Jsonb => Self::Text(array.as_string::<i64>().value(row)),
            Type::Bytea | Type::Vector(_) => Self::Bytes(array.as_binary::<i64>().value(row)),
            Type::Uuid => Self::Bytes(array.as_fixed_size_binary().value(row)),
            Type::Interval => {
                Self::Interval(array.as_primitive::<IntervalMonthDayNanoType>().value(row).into())
            }
            Type::Array(_) | Type::Record(_) => return None,
        })
    }

    pub fn to_value(self, ty: &Type) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(..) | Self::WideNumeric(_) => Value::Numeric(self.to_numeric()),
            Self::Text(text) => Value::Text(text.to_owned()),
            Self::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
            Self::Interval(value) => Value::Interval(value),
            Self::List(_) => {
                Value::List(self.items(ty).map(|(item, ty)| item.to_value(ty)).collect())
            }
        }
    }

    /// # Panics
    /// If it is not a `numeric`.
    #[inline]
    pub fn to_numeric(self) -> Numeric {
        match self {
            Self::Decimal(digits, scale) => Numeric::new(digits.into(), scale),
            Self::WideNumeric(payload) => row::read_numeric(payload),
            other => unreachable!("{other:?} is not a numeric"),
        }
    }

    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether both have the same representation, as `1.0` and `1.00` do not.
    #[inline]
    pub fn is_identical(&self, other: &Datum) -> bool {
        match (self, other) {
            (Self::Int(left), Datum::Int(right)) => left == right,
            (Self::Null, Datum::Null) => true,
            (Self::Bool(left), Datum::Bool(right)) => left == right,
            (Self::Float(left), Datum::Float(right)) => left.to_bits() == right.to_bits(),
            (Self::Decimal(left, scale), Datum::Decimal(right, other_scale)) => {
                left == right && scale == other_scale
            }
            (Self::Text(left), Datum::Text(right)) => left == right,
            (Self::WideNumeric(left), Datum::WideNumeric(right))
            | (Self::Bytes(left), Datum::Bytes(right))
            | (Self::List(left), Datum::List(right)) => left == right,
            (Self::Interval(left), Datum::Interval(right)) => left == right,
            _ => false,
        }
    }

    /// The elements of an array of type `ty` or the fields of a record, each with its type.
    pub fn items<'t>(
        self,
        ty: &'t Type,
    ) -> impl Iterator<Item = (Datum<'a>, &'t Type)> + Clone + use<'a, 't> {
        let mut cells = if let Self::List(cells) = self { cells } else { &[] };
        (0..).map_while(move |position| {
            let ty: &Type = match ty {
                Type::Array(element) if !cells.is_empty() => element,
                Type::Record(fields) => &fields.get(position)?.ty,
                _ => return None,
            };
            Some((row::take(&mut cells, ty), ty))
        })
    }

    /// SQL's order of two values of type `ty`, which is that of their ascending [keys](key).
    #[inline]
    pub fn compare(self, other: Datum, ty: &Type) -> Ordering {
        match (self, other) {
            (Self::Int(left), Datum::Int(right)) => left.cmp(&right),
            _ => self.compare_other(other, ty),
        }
    }

    fn compare_other(self, other: Datum, ty: &Type) -> Ordering {
        match (self, other, ty) {
            (Self::Bool(left), Datum::Bool(right), _) => left.cmp(&right),
            // NaN equals itself, and is greater than every number.
            (Self::Float(left), Datum::Float(right), _) => {
                left.partial_cmp(&right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
            }
            (Self::Decimal(..), Datum::Decimal(..), _) => {
                self.to_numeric().compare(&other.to_numeric())
            }
            (Self::Text(left), Datum::Text(right), Type::Char(_)) => {
                left.trim_end_matches(' ').cmp(right.trim_end_matches(' '))
            }
            (Self::Text(left), Datum::Text(right), _) if !matches!(ty, Type::Jsonb) => {
                left.cmp(right)
            }
            (Self::Bytes(left), Datum::Bytes(right), Type::Bytea | Type::Uuid) => left.cmp(right),
            _ => {
                let (mut left, mut right) = (Vec::new(), Vec::new());
                key::write(self, ty, Order::ASC, &mut left);
                key::write(other, ty, Order::ASC, &mut right);
                left.cmp(&right)
            }
        }
    }
}
