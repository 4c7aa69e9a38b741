//! Casts: which exist, where they apply without being written, and what they compute.

mod container;
mod conversion;
mod number;
mod string;
mod temporal;
mod vector;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
pub use conversion::Conversion;
use serde::{Deserialize, Serialize};

use crate::json::{Kind, Raw};
use crate::{Category, Error, Notation, Result, SqlState, SystemType, Type, Value, text};

/// Where a cast happens. Each context allows the casts of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CastContext {
    /// Of one side of a comparison. A time beyond the range of its new type stays beyond all others.
    Comparison,
    /// In any expression.
    Implicit,
    /// When a value is stored in a column.
    Assignment,
    /// Written as `CAST` or `::`.
    Explicit,
}

/// The weakest context that allows the cast, if it exists.
pub fn context(from: &Type, to: &Type) -> Option<CastContext> {
    use CastContext::{Assignment, Explicit, Implicit};
    if let Some((from, to)) = number::rank(from).zip(number::rank(to)) {
        return Some(if from <= to { Implicit } else { Assignment });
    }
    Some(match (from, to) {
        (Type::Unknown, _) => Implicit,
        (Type::Array(from), Type::Array(to)) => context(from, to)?,
        (Type::Record(from), Type::Record(to)) if from.len() == to.len() => from
            .iter()
            .zip(to.iter())
            .try_fold(Implicit, |most, (from, to)| Some(most.max(context(&from.ty, &to.ty)?)))?,
        (Type::Record(_), Type::Record(_)) => return None,
        (Type::Array(from), Type::Vector(_)) if number::rank(from).is_some() => Assignment,
        (Type::Vector(_), Type::Array(to)) if **to == Type::Float4 => Implicit,
        // The binder makes the casts that need the catalog.
        (Type::Oid | Type::Int2 | Type::Int4 | Type::Int8, _)
            if *to == Type::Oid || to.names_object() =>
        {
            Implicit
        }
        (_, Type::Oid) if from.names_object() => Implicit,
        _ if to.names_object() && from.is_text() => Implicit,
        (_, Type::Int4 | Type::Int8) if *from == Type::Oid || from.names_object() => Assignment,
        (_, Type::Array(_)) if let Some(array) = from.vector_as_array() => context(&array, to)?,
        (Type::Array(_), _) if let Some(array) = to.vector_as_array() => {
            context(from, &array).and(Some(Explicit))?
        }
        (Type::Int4, Type::System(SystemType::Letter)) => Explicit,
        (_, Type::System(_)) if from.is_text() && from != to => Assignment,
        (Type::Name, Type::Varchar(_) | Type::Char(_)) => Assignment,
        _ if from.oid() == to.oid() || from.is_text() && to.is_text() => Implicit,
        _ if to.is_text() => Assignment,
        _ if from.is_text() => Explicit,
        (Type::Date, Type::Timestamp(_) | Type::TimestampTz(_))
        | (Type::Timestamp(_), Type::TimestampTz(_))
        | (Type::Time(_), Type::Interval) => Implicit,
        (
            Type::Timestamp(_) | Type::TimestampTz(_),
            Type::Date | Type::Time(_) | Type::Timestamp(_),
        )
        | (Type::Interval, Type::Time(_))
        | (Type::Json, Type::Jsonb)
        | (Type::Jsonb, Type::Json) => Assignment,
        (Type::Int4, Type::Bool) | (Type::Bool, Type::Int4) | (Type::Jsonb, Type::Bool) => Explicit,
        (Type::Jsonb, _) if to.category() == Category::Numeric => Explicit,
        _ => return None,
    })
}

/// Whether the cast leaves every value as it is.
pub fn is_identity(from: &Type, to: &Type) -> bool {
    match (from, to) {
        _ if from == to => true,
        (
            Type::Text | Type::Varchar(_) | Type::Name | Type::Unknown,
            Type::Text | Type::Varchar(None) | Type::Char(None),
        )
        | (Type::Jsonb, Type::Json | Type::Text)
        | (Type::Json, Type::Text) => true,
        (Type::Varchar(Some(from)), Type::Varchar(Some(to))) => from <= to,
        (Type::Numeric(Some(from)), Type::Numeric(Some(to))) => {
            from.scale == to.scale && from.precision <= to.precision
        }
        (Type::Array(from), Type::Array(to)) => is_identity(from, to),
        (Type::Record(from), Type::Record(to)) => {
            from.len() == to.len()
                && from.iter().zip(to.iter()).all(|(from, to)| is_identity(&from.ty, &to.ty))
        }
        _ => from.unmodified() == *to,
    }
}

/// Whether some value makes the cast fail.
pub fn can_fail(from: &Type, to: &Type) -> bool {
    match (from, to) {
        _ if is_identity(from, to) => false,
        (Type::Array(from), Type::Array(to)) => can_fail(from, to),
        (Type::Record(from), Type::Record(to)) => {
            from.iter().zip(to.iter()).any(|(from, to)| can_fail(&from.ty, &to.ty))
        }
        (_, Type::Text | Type::Varchar(None) | Type::Char(None) | Type::Name)
        | (
            Type::Int2 | Type::Int4 | Type::Int8,
            Type::Int8 | Type::Numeric(None) | Type::Float4 | Type::Float8 | Type::Bool,
        )
        | (Type::Int2 | Type::Bool, Type::Int4)
        | (Type::Float4 | Type::Float8, Type::Float8 | Type::Numeric(None))
        | (Type::Timestamp(_) | Type::TimestampTz(_), Type::Date | Type::Time(_))
        | (Type::Time(_), Type::Time(_) | Type::Interval) => false,
        // A modest precision and scale keep a value well within the floats.
        (Type::Numeric(Some(modifier)), Type::Float8) => {
            modifier.precision >= 150 || modifier.scale.abs() >= 150
        }
        _ => true,
    }
}

/// Whether the result depends on the time zone.
pub fn uses_zone(from: &Type, to: &Type) -> bool {
    let is_zoned = |ty: &Type| ty.contains(&|ty| matches!(ty, Type::TimestampTz(_)));
    match (from, to) {
        (Type::Array(from), Type::Array(to)) => uses_zone(from, to),
        (Type::Record(from), Type::Record(to)) => {
            from.iter().zip(to.iter()).any(|(from, to)| uses_zone(&from.ty, &to.ty))
        }
        _ => is_zoned(from) != is_zoned(to),
    }
}

/// Whether the result depends on the [`Style`](crate::Style).
pub fn uses_style(from: &Type, to: &Type) -> bool {
    let is_temporal = |ty: &Type| {
        matches!(ty, Type::Date | Type::Timestamp(_) | Type::TimestampTz(_) | Type::Interval)
    };
    match (from, to) {
        (Type::Array(from), Type::Array(to)) => uses_style(from, to),
        (Type::Record(from), Type::Record(to)) => {
            from.iter().zip(to.iter()).any(|(from, to)| uses_style(&from.ty, &to.ty))
        }
        _ if to.is_text() => from.contains(&|ty| {
            is_temporal(ty) || matches!(ty, Type::Float4 | Type::Float8 | Type::Bytea)
        }),
        _ => (from.is_text() || *from == Type::Unknown) && to.contains(&is_temporal),
    }
}

/// Casts a column. The context matters only to texts that are too long: an explicit cast cuts them.
pub fn cast<'a>(
    array: &ArrayRef,
    from: &Type,
    to: &Type,
    context: CastContext,
    notation: impl Into<Notation<'a>>,
) -> Result<ArrayRef> {
    let notation: Notation = notation.into();
    if is_identity(from, to) {
        return Ok(array.clone());
    }
    if array.null_count() == array.len() {
        return Ok(new_null_array(&to.arrow(), array.len()));
    }
    match (from, to) {
        (Type::Int4, Type::System(SystemType::Letter)) => string::integers_to_letters(array),
        (Type::System(SystemType::Letter), Type::Int4) => Ok(string::letters_to_integers(array)),
        (_, Type::System(SystemType::Letter)) => string::from_text(
            &string::to_text(array, from, &Type::Text, context, notation)?,
            to,
            notation,
        ),
        _ if to.is_text() => string::to_text(array, from, to, context, notation),
        (Type::Oid, Type::Int4) => Ok(number::oids_as_integers(array)),
        (Type::Oid, _) => cast(array, &Type::Int8, to, context, notation),
        (Type::Int2 | Type::Int4 | Type::Int8, Type::Oid) => number::to_oids(array, from),
        (Type::Unknown, Type::Array(element)) if element.is_text() && element.modifier() >= 0 => {
            let unlimited = to.unmodified();
            cast(
                &string::from_text(array, &unlimited, notation)?,
                &unlimited,
                to,
                context,
                notation,
            )
        }
        _ if from.is_text() => string::from_text(array, to, notation),
        (Type::Unknown, _) | (Type::Json, Type::Jsonb) => string::from_text(array, to, notation),
        _ if self::context(from, to).is_none() => {
            Err(Error::new(SqlState::CANNOT_COERCE, format!("cannot cast type {from} to {to}")))
        }
        (Type::Array(from), Type::Array(to)) => {
            container::cast_array(array.as_list(), from, to, context, notation)
        }
        (Type::Record(from), Type::Record(to)) => {
            container::cast_record(array.as_struct(), from, to, context, notation)
        }
        (Type::Vector(_), _) | (_, Type::Vector(_)) => vector::cast(array, from, to),
        (Type::Jsonb, _) => from_jsonb(array, to, notation),
        (Type::Enum(_), _) => string::from_text(
            &string::to_text(array, from, &Type::Text, context, notation)?,
            to,
            notation,
        ),
        _ if matches!(from.category(), Category::DateTime | Category::Timespan) => {
            temporal::cast(array, from, to, context, notation.zone)
        }
        _ => number::cast(array, from, to),
    }
}

fn from_jsonb(array: &ArrayRef, to: &Type, notation: Notation) -> Result<ArrayRef> {
    let (kind, scalar) = if *to == Type::Bool {
        (Kind::Boolean, Type::Bool)
    } else {
        (Kind::Number, Type::Numeric(None))
    };
    let read = |json: &str| match Raw::new(json).kind() {
        found if found == kind => text::parse(json, &scalar, notation),
        found => {
            let found = if found == Kind::Number { "numeric" } else { found.name() };
            Err(Error::new(
                SqlState::INVALID_PARAMETER_VALUE,
                format!("cannot cast jsonb {found} to type {to}"),
            ))
        }
    };
    let values: Result<Vec<_>> =
        array.as_string::<i64>().iter().map(|json| json.map_or(Ok(Value::Null), read)).collect();
    cast(&Value::collect(&scalar, values?), &scalar, to, CastContext::Explicit, notation)
}
