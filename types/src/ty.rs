//! PostgreSQL's types, and the one Arrow layout that each of them has.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A type, with its modifier where one was declared. A modifier only constrains what a cast lets
/// in: it never changes the layout, so widening a column moves nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// `BooleanArray`.
    Bool,
    /// `Int16Array`.
    Int2,
    /// `Int32Array`.
    Int4,
    /// `Int64Array`.
    Int8,
    /// `Float32Array`.
    Float4,
    /// `Float64Array`.
    Float8,
    /// `BinaryViewArray`, with a scale per value: see [`crate::numeric`].
    Numeric(Option<NumericModifier>),
    /// `LargeStringArray`, like every other type made of text.
    Text,
    Varchar(Option<u32>),
    /// Stored padded; trailing spaces do not count in comparisons.
    Char(Option<u32>),
    Name,
    /// A quoted literal or NULL whose type is not settled yet.
    Unknown,
    /// `LargeBinaryArray`.
    Bytea,
    /// `Int32Array` of days since 2000-01-01; the extremes are the infinities.
    Date,
    /// `Int64Array` of microseconds since midnight. The modifier counts fractional digits.
    Time(Option<u8>),
    /// `Int64Array` of microseconds since 2000-01-01; the extremes are the infinities.
    Timestamp(Option<u8>),
    TimestampTz(Option<u8>),
    /// `IntervalMonthDayNanoArray`, whose third field holds microseconds.
    Interval,
    /// `FixedSizeBinaryArray` of 16.
    Uuid,
    /// The text as it was given.
    Json,
    /// The text that PostgreSQL prints for the value.
    Jsonb,
    /// `Int32Array` of positions among the labels.
    Enum(Arc<EnumType>),
    /// `LargeListArray`: one dimension, counted from 1.
    Array(Arc<Type>),
    /// `StructArray`.
    Record(Arc<[Field]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NumericModifier {
    pub precision: u16,
    pub scale: i16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EnumType {
    pub oid: u32,
    pub array_oid: u32,
    pub name: String,
    pub labels: Vec<String>,
}

/// A named, typed column of a record or a result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}
