//! PostgreSQL's types, and the one Arrow layout that each of them has.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{self as arrow_types, DataType, FieldRef, Fields, IntervalUnit};
use serde::{Deserialize, Serialize};

use crate::SystemType;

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
    /// `Int64Array`.
    Oid,
    System(SystemType),
    /// `LargeListArray`: one dimension, counted from 1.
    Array(Arc<Type>),
    /// `StructArray`.
    Record(Arc<[Field]>),
    /// `LargeBinaryArray`: see [`crate::vector`]. The modifier is the number of dimensions.
    Vector(Option<u32>),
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

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}

/// The families within which overload resolution looks for a common type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Category {
    Array,
    Boolean,
    Composite,
    DateTime,
    Enum,
    Numeric,
    String,
    Timespan,
    Unknown,
    User,
}

/// Each built-in type with its OID, the OID of its array type and its name in the catalog.
const BUILT_IN: [(Type, u32, u32, &str); 35] = [
    (Type::Bool, 16, 1000, "bool"),
    (Type::Int2, 21, 1005, "int2"),
    (Type::Int4, 23, 1007, "int4"),
    (Type::Int8, 20, 1016, "int8"),
    (Type::Float4, 700, 1021, "float4"),
    (Type::Float8, 701, 1022, "float8"),
    (Type::Numeric(None), 1700, 1231, "numeric"),
    (Type::Text, 25, 1009, "text"),
    (Type::Varchar(None), 1043, 1015, "varchar"),
    (Type::Char(None), 1042, 1014, "bpchar"),
    (Type::Name, 19, 1003, "name"),
    (Type::Unknown, 705, 1009, "unknown"),
    (Type::Bytea, 17, 1001, "bytea"),
    (Type::Date, 1082, 1182, "date"),
    (Type::Time(None), 1083, 1183, "time"),
    (Type::Timestamp(None), 1114, 1115, "timestamp"),
    (Type::TimestampTz(None), 1184, 1185, "timestamptz"),
    (Type::Interval, 1186, 1187, "interval"),
    (Type::Uuid, 2950, 2951, "uuid"),
    (Type::Json, 114, 199, "json"),
    (Type::Jsonb, 3802, 3807, "jsonb"),
    (Type::Vector(None), 15100, 15101, "vector"),
    (Type::Oid, 26, 1028, "oid"),
    (Type::System(SystemType::Letter), 18, 1002, "char"),
    (Type::System(SystemType::NodeTree), 194, 1009, "pg_node_tree"),
    (Type::System(SystemType::AclItem), 1033, 1034, "aclitem"),
    (Type::System(SystemType::Void), 2278, 1009, "void"),
    (Type::System(SystemType::Int2Vector), 22, 1006, "int2vector"),
    (Type::System(SystemType::OidVector), 30, 1013, "oidvector"),
    (Type::System(SystemType::RegClass), 2205, 2210, "regclass"),
    (Type::System(SystemType::RegType), 2206, 2211, "regtype"),
    (Type::System(SystemType::RegNamespace), 4089, 4090, "regnamespace"),
    (Type::System(SystemType::RegRole), 4096, 4097, "regrole"),
    (Type::System(SystemType::RegProc), 24, 1008, "regproc"),
    (Type::System(SystemType::RegProcedure), 2202, 2207, "regprocedure"),
];

impl Type {
    pub fn array(element: Type) -> Self {
        Self::Array(Arc::new(element))
    }

    /// The element type, if this is an array.
    pub fn element(&self) -> Option<&Type> {
        match self {
            Self::Array(element) => Some(element),
            _ => None,
        }
    }

    pub fn arrow(&self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int2 => DataType::Int16,
            Self::Int4 | Self::Date | Self::Enum(_) => DataType::Int32,
            Self::Int8 | Self::Oid | Self::Time(_) | Self::Timestamp(_) | Self::TimestampTz(_) => {
                DataType::Int64
            }
            Self::Float4 => DataType::Float32,
            Self::Float8 => DataType::Float64,
            Self::Numeric(_) => DataType::BinaryView,
            Self::Text
            | Self::Varchar(_)
            | Self::Char(_)
            | Self::Name
            | Self::Unknown
            | Self::Json
            | Self::System(_)
            | Self::Jsonb => DataType::LargeUtf8,
            Self::Bytea | Self::Vector(_) => DataType::LargeBinary,
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Array(element) => DataType::LargeList(element_field(element.arrow())),
            Self::Record(fields) => {
                DataType::Struct(record_fields(fields.iter().map(|field| field.ty.arrow())))
            }
        }
    }

    /// The OIDs of the type and of its array type, and its name in the catalog.
    fn identity(&self) -> (u32, u32, &str) {
        match self {
            Self::Enum(ty) => (ty.oid, ty.array_oid, &ty.name),
            Self::Record(_) => (2249, 2287, "record"),
            Self::Array(element) => {
                let (_, oid, name) = element.identity();
                (oid, oid, name)
            }
            _ => {
                let kind = self.unmodified();
                let entry = BUILT_IN.iter().find(|(ty, ..)| *ty == kind);
                entry.map(|&(_, oid, array, name)| (oid, array, name)).expect("a built-in type")
            }
        }
    }

    pub fn oid(&self) -> u32 {
        self.identity().0
    }

    /// The short name, such as `int4`, that labels a cast's column. An array has its element's.
    pub fn name(&self) -> &str {
        self.identity().2
    }

    /// A built-in type, or an array of one.
    pub fn from_oid(oid: u32) -> Option<Self> {
        let (ty, own, ..) = BUILT_IN.iter().find(|entry| entry.1 == oid || entry.2 == oid)?;
        Some(if *own == oid { ty.clone() } else { Self::array(ty.clone()) })
    }

    /// Every built-in type, with the OID of its array type.
    pub fn built_in() -> impl Iterator<Item = (Type, u32)> {
        BUILT_IN.into_iter().map(|(ty, _, array, _)| (ty, array))
    }

    /// The inverse of [`Type::modifier`].
    pub fn with_modifier(&self, modifier: i32) -> Self {
        let (length, digits) =
            (u32::try_from(modifier.saturating_sub(4)).ok(), u8::try_from(modifier).ok());
        match self {
            Self::Numeric(_) => Self::Numeric(length.map(|packed| NumericModifier {
                precision: (packed >> 16) as u16,
                scale: ((packed & 0x7ff) as i16 ^ 0x400) - 0x400,
            })),
            Self::Varchar(_) => Self::Varchar(length),
            Self::Char(_) => Self::Char(length),
            Self::Vector(_) => Self::Vector(u32::try_from(modifier).ok()),
            Self::Time(_) => Self::Time(digits),
            Self::Timestamp(_) => Self::Timestamp(digits),
            Self::TimestampTz(_) => Self::TimestampTz(digits),
            Self::Array(element) => Self::array(element.with_modifier(modifier)),
            other => other.clone(),
        }
    }

    /// Whether it is `regclass` or one of its kin.
    pub fn names_object(&self) -> bool {
        matches!(self, Self::System(kind) if kind.names_object())
    }

    /// The array type that holds the elements of an `int2vector` or `oidvector`.
    pub fn vector_as_array(&self) -> Option<Self> {
        match self {
            Self::System(SystemType::Int2Vector) => Some(Self::array(Self::Int2)),
            Self::System(SystemType::OidVector) => Some(Self::array(Self::Oid)),
            _ => None,
        }
    }

    /// The built-in type with this short name.
    pub fn from_name(name: &str) -> Option<Self> {
        BUILT_IN.iter().find(|entry| entry.3 == name).map(|entry| entry.0.clone())
    }

    /// The modifier as the protocol carries it; -1 if there is none.
    pub fn modifier(&self) -> i32 {
        match self {
            Self::Numeric(Some(NumericModifier { precision, scale })) => {
                ((i32::from(*precision) << 16) | (i32::from(*scale) & 0x7ff)) + 4
            }
            Self::Varchar(Some(length)) | Self::Char(Some(length)) => *length as i32 + 4,
            Self::Vector(Some(dimensions)) => *dimensions as i32,
            Self::Time(Some(digits))
            | Self::Timestamp(Some(digits))
            | Self::TimestampTz(Some(digits)) => i32::from(*digits),
            Self::Array(element) => element.modifier(),
            _ => -1,
        }
    }

    /// The length in bytes that the protocol reports; negative if it varies.
    pub fn size(&self) -> i16 {
        match self {
            Self::Bool | Self::System(SystemType::Letter) => 1,
            Self::Int2 => 2,
            Self::Int4 | Self::Oid | Self::Float4 | Self::Date | Self::Enum(_) => 4,
            Self::Int8
            | Self::Float8
            | Self::Time(_)
            | Self::Timestamp(_)
            | Self::TimestampTz(_) => 8,
            Self::Interval | Self::Uuid => 16,
            Self::Name => 64,
            Self::Unknown => -2,
            _ => -1,
        }
    }

    pub fn unmodified(&self) -> Self {
        match self {
            Self::Numeric(_) => Self::Numeric(None),
            Self::Varchar(_) => Self::Varchar(None),
            Self::Char(_) => Self::Char(None),
            Self::Vector(_) => Self::Vector(None),
            Self::Time(_) => Self::Time(None),
            Self::Timestamp(_) => Self::Timestamp(None),
            Self::TimestampTz(_) => Self::TimestampTz(None),
            Self::Array(element) => Self::array(element.unmodified()),
            other => other.clone(),
        }
    }

    /// The type that holds all values of this one, and stores and sorts them the same way.
    pub fn widest(&self) -> Self {
        match self {
            Self::Int2 | Self::Int4 => Self::Int8,
            Self::Varchar(_) => Self::Text,
            other => other.unmodified(),
        }
    }

    pub fn category(&self) -> Category {
        match self {
            Self::Bool => Category::Boolean,
            Self::Int2
            | Self::Int4
            | Self::Int8
            | Self::Float4
            | Self::Float8
            | Self::Oid
            | Self::Numeric(_) => Category::Numeric,
            Self::System(kind) if kind.names_object() => Category::Numeric,
            Self::System(kind) if kind.is_vector() => Category::Array,
            Self::System(_) => Category::String,
            Self::Text | Self::Varchar(_) | Self::Char(_) | Self::Name => Category::String,
            Self::Unknown => Category::Unknown,
            Self::Date | Self::Time(_) | Self::Timestamp(_) | Self::TimestampTz(_) => {
                Category::DateTime
            }
            Self::Interval => Category::Timespan,
            Self::Bytea | Self::Uuid | Self::Json | Self::Jsonb | Self::Vector(_) => Category::User,
            Self::Enum(_) => Category::Enum,
            Self::Array(_) => Category::Array,
            Self::Record(_) => Category::Composite,
        }
    }

    /// Whether overload resolution favours this type within its category.
    pub fn is_preferred(&self) -> bool {
        matches!(
            self,
            Self::Bool | Self::Float8 | Self::Text | Self::TimestampTz(_) | Self::Interval
        )
    }

    /// `text`, `varchar`, `char`, `name`, or a catalog type that counts as a string.
    pub fn is_text(&self) -> bool {
        self.category() == Category::String
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int2 | Self::Int4 | Self::Int8)
    }

    /// Whether values have equality and an order.
    pub fn is_comparable(&self) -> bool {
        !self.contains(&|ty| *ty == Self::Json)
    }

    /// Whether a value keeps its key bytes when it is cast to `other`, which has no modifier.
    pub fn has_keys_of(&self, other: &Type) -> bool {
        let is_plain_text = |ty: &Type| matches!(ty, Type::Text | Type::Varchar(_));
        self.unmodified() == *other
            || (self.is_integer() && other.is_integer())
            || (is_plain_text(self) && is_plain_text(other))
    }

    /// Whether values that SQL calls equal can differ, like `1.0` and `1.00`.
    pub fn has_spellings(&self) -> bool {
        self.contains(&|ty| {
            matches!(
                ty,
                Self::Numeric(_)
                    | Self::Float4
                    | Self::Float8
                    | Self::Interval
                    | Self::Char(_)
                    | Self::Jsonb
                    | Self::Vector(_)
            )
        })
    }

    /// Whether this type, or one nested in it, passes `test`.
    pub fn contains(&self, test: &impl Fn(&Type) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array(element) => element.contains(test),
                Self::Record(fields) => fields.iter().any(|field| field.ty.contains(test)),
                _ => false,
            }
    }
}

pub(crate) fn element_field(element: DataType) -> FieldRef {
    Arc::new(arrow_types::Field::new_list_field(element, true))
}

/// Arrow's fields are named by position, so that records which differ only in names share a layout.
pub(crate) fn record_fields(types: impl Iterator<Item = DataType>) -> Fields {
    types
        .enumerate()
        .map(|(i, ty)| arrow_types::Field::new(format!("f{}", i + 1), ty, true))
        .collect()
}

/// The name in error messages. The alternate form, `{:#}`, includes the modifier.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, suffix) = match self {
            Self::Array(element) => return element.fmt(f).and_then(|()| f.write_str("[]")),
            Self::Bool => ("boolean", ""),
            Self::System(SystemType::Letter) => ("\"char\"", ""),
            Self::Int2 => ("smallint", ""),
            Self::Int4 => ("integer", ""),
            Self::Int8 => ("bigint", ""),
            Self::Float4 => ("real", ""),
            Self::Float8 => ("double precision", ""),
            Self::Varchar(_) => ("character varying", ""),
            Self::Char(_) => ("character", ""),
            Self::Time(_) | Self::Timestamp(_) => (self.name(), " without time zone"),
            Self::TimestampTz(_) => ("timestamp", " with time zone"),
            _ => (self.name(), ""),
        };
        f.write_str(name)?;
        match self {
            _ if !f.alternate() => {}
            Self::Numeric(Some(limit)) => write!(f, "({},{})", limit.precision, limit.scale)?,
            Self::Varchar(Some(length)) | Self::Char(Some(length)) | Self::Vector(Some(length)) => {
                write!(f, "({length})")?
            }
            Self::Time(Some(digits))
            | Self::Timestamp(Some(digits))
            | Self::TimestampTz(Some(digits)) => write!(f, "({digits})")?,
            _ => {}
        }
        f.write_str(suffix)
    }
}
