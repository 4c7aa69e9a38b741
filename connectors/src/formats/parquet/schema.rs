//! The types of a Parquet file's columns.
//!
//! Left to itself, Arrow reads INT96 as nanoseconds, which wrap outside the years 1677 to 2262,
//! drops the months of an interval, and forgets what is a UUID, JSON or an enum.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use bytes::Bytes;
use freshet_types::{NumericModifier, Type};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as Node, TypePtr};

use crate::schema::Field;

/// What Parquet says of a column, and its Arrow type does not.
pub enum Meaning {
    Plain,
    Enum,
    Interval,
    Json,
    Uuid,
    /// One for each child of the Arrow type.
    Nested(Vec<Meaning>),
}

pub fn open(bytes: &Bytes) -> Result<(ParquetRecordBatchReaderBuilder<Bytes>, Vec<Meaning>)> {
    let open = |options: &ArrowReaderOptions| {
        ParquetRecordBatchReaderBuilder::try_new_with_options(bytes.clone(), options.clone())
    };
    let mut options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let mut reader = open(&options)?;
    let leaves = reader.parquet_schema().columns().to_vec();
    if leaves.iter().any(|leaf| leaf.converted_type() == ConvertedType::INTERVAL) {
        let root = with_intervals_as_bytes(&reader.parquet_schema().root_schema_ptr())?;
        options = options.with_parquet_schema(Arc::new(SchemaDescriptor::new(root)));
        reader = open(&options)?;
    }
    let mut rest = leaves.iter();
    let (fields, meanings): (Vec<_>, Vec<_>) =
        reader.schema().fields().iter().map(|field| interpret(field, &mut rest)).unzip();
    if leaves.iter().any(|leaf| leaf.physical_type() == Physical::INT96) {
        reader = open(&options.with_schema(Arc::new(Schema::new(fields))))?;
    }
    Ok((reader, meanings))
}

fn with_intervals_as_bytes(node: &TypePtr) -> Result<TypePtr> {
    let info = node.get_basic_info();
    if node.is_group() {
        let fields =
            node.get_fields().iter().map(with_intervals_as_bytes).collect::<Result<_>>()?;
        return Ok(Arc::new(Node::GroupType { basic_info: info.clone(), fields }));
    }
    if info.converted_type() != ConvertedType::INTERVAL {
        return Ok(node.clone());
    }
    let bytes = Node::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY);
    Ok(Arc::new(bytes.with_repetition(info.repetition()).with_length(12).build()?))
}

/// The field to ask Arrow for, and its meaning. Both schemas have their leaves in the same order.
fn interpret(
    field: &FieldRef,
    leaves: &mut std::slice::Iter<ColumnDescPtr>,
) -> (FieldRef, Meaning) {
    let (layout, meaning) = match field.data_type() {
        DataType::List(item) => {
            let (item, meaning) = interpret(item, leaves);
            (DataType::List(item), Meaning::Nested(vec![meaning]))
        }
        DataType::Map(entry, is_sorted) => {
            let (entry, meaning) = interpret(entry, leaves);
            (DataType::Map(entry, *is_sorted), Meaning::Nested(vec![meaning]))
        }
        DataType::Struct(members) => {
            let (members, meanings): (Vec<_>, _) =
                members.iter().map(|member| interpret(member, leaves)).unzip();
            (DataType::Struct(members.into()), Meaning::Nested(meanings))
        }
        layout => match leaves.next() {
            Some(leaf) if leaf.physical_type() == Physical::INT96 => {
                (DataType::Timestamp(TimeUnit::Microsecond, None), Meaning::Plain)
            }
            leaf => (layout.clone(), leaf.map_or(Meaning::Plain, meaning_of)),
        },
    };
    (Arc::new(field.as_ref().clone().with_data_type(layout)), meaning)
}

fn meaning_of(leaf: &ColumnDescPtr) -> Meaning {
    match (leaf.logical_type_ref(), leaf.converted_type()) {
        (Some(LogicalType::Uuid), _) => Meaning::Uuid,
        (Some(LogicalType::Json), _) | (_, ConvertedType::JSON) => Meaning::Json,
        (Some(LogicalType::Enum), _) | (_, ConvertedType::ENUM) => Meaning::Enum,
        (_, ConvertedType::INTERVAL) => Meaning::Interval,
        _ => Meaning::Plain,
    }
}

pub fn field(column: &FieldRef, meaning: &Meaning) -> Field {
    let field = Field::typed(column.name(), type_of(column.data_type(), meaning));
    // These are bytes too, so their type does not rule out a column of `bytea`.
    let is_guess = matches!(meaning, Meaning::Uuid | Meaning::Enum);
    Field { is_guess, is_distinct: is_guess, ..field }
}

fn type_of(layout: &DataType, meaning: &Meaning) -> Type {
    match (meaning, layout) {
        (Meaning::Enum, _) => Type::Text,
        (Meaning::Interval, _) => Type::Interval,
        (Meaning::Json, _) => Type::Jsonb,
        (Meaning::Uuid, _) => Type::Uuid,
        (Meaning::Nested(parts), DataType::List(item)) if !item.data_type().is_nested() => {
            // JSON in a list stays the text that it is.
            let part = if matches!(parts[0], Meaning::Json) { &Meaning::Plain } else { &parts[0] };
            Type::array(type_of(item.data_type(), part))
        }
        (Meaning::Nested(_), _) => Type::Jsonb,
        (Meaning::Plain, _) => plain_type(layout),
    }
}

fn plain_type(layout: &DataType) -> Type {
    match layout {
        DataType::Boolean => Type::Bool,
        DataType::Int8 | DataType::UInt8 | DataType::Int16 => Type::Int2,
        DataType::UInt16 | DataType::Int32 => Type::Int4,
        DataType::UInt32 | DataType::Int64 => Type::Int8,
        DataType::UInt64 => Type::Numeric(None),
        DataType::Float16 | DataType::Float32 => Type::Float4,
        DataType::Float64 => Type::Float8,
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Type::Numeric(Some(NumericModifier {
                precision: (*precision).into(),
                scale: (*scale).into(),
            }))
        }
        DataType::Binary | DataType::FixedSizeBinary(_) => Type::Bytea,
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Time32(_) | DataType::Time64(_) => Type::Time(None),
        DataType::Timestamp(_, None) => Type::Timestamp(None),
        DataType::Timestamp(_, Some(_)) => Type::TimestampTz(None),
        _ => Type::Text,
    }
}
