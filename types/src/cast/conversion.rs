//! Casts of one value, with the results and errors of [`cast`](super::cast) on a column.

use super::{CastContext, context, is_identity, number, string, temporal};
use crate::{Arena, Category, Datum, Notation, Result, Type, text};

/// How one value is cast, chosen once from the two types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    Identity,
    ToText,
    FromText,
    Number,
    Temporal,
}

impl Conversion {
    /// `None` for the rare casts that only columns have.
    pub fn between(from: &Type, to: &Type) -> Option<Self> {
        let is_number = |ty: &Type| number::rank(ty).is_some() || *ty == Type::Bool;
        Some(match (from, to) {
            _ if is_identity(from, to) => Self::Identity,
            (Type::System(_), _) | (_, Type::System(_)) => return None,
            _ if to.is_text() => Self::ToText,
            (Type::Unknown, Type::Array(element)) if element.modifier() >= 0 => return None,
            (Type::Unknown, _) | (Type::Json, Type::Jsonb) => Self::FromText,
            _ if from.is_text() => Self::FromText,
            _ if context(from, to).is_none() => return None,
            _ if is_number(from) && is_number(to) => Self::Number,
            _ if matches!(from.category(), Category::DateTime | Category::Timespan) => {
                Self::Temporal
            }
            _ => return None,
        })
    }

    pub fn apply<'a>(
        self,
        datum: Datum<'a>,
        [from, to]: [&Type; 2],
        context: CastContext,
        notation: Notation,
        arena: &'a Arena,
    ) -> Result<Datum<'a>> {
        match (self, datum) {
            (Self::Identity, _) | (_, Datum::Null) => Ok(datum),
            (Self::ToText, _) => string::datum_to_text(datum, [from, to], context, notation, arena),
            (Self::FromText, Datum::Text(text)) => {
                Ok(Datum::copy_of(&text::parse(text, to, notation)?, to, arena))
            }
            (Self::FromText, _) => unreachable!("{datum:?} is not of type {from}"),
            (Self::Number, _) => number::cast_datum(datum, from, to, arena),
            (Self::Temporal, _) => temporal::cast_datum(datum, from, to, context, notation.zone),
        }
    }
}
