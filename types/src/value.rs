//! Single values, for literals, parameters and paths where a value per cell is affordable.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, FixedSizeBinaryArray, Float32Array, Float64Array, Int16Array,
    Int32Array, Int64Array, IntervalMonthDayNanoArray, NullBufferBuilder, UInt32Array,
    new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::layout::{Cells, Column, elements};
use crate::{
    BytesArray, Interval, Numeric, NumericBuilder, TextArray, Type, list_array, numeric,
    record_array,
};

/// A value without its type. Equality is by exact representation: `1.0` is not `1.00`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    /// Any integer, date, time, timestamp or enum.
    Int(i64),
    Float(#[serde(with = "float_as_text")] f64),
    Numeric(Numeric),
    /// Any text, `json` or `jsonb`.
    Text(String),
    /// A `bytea`, `uuid` or `vector`.
    Bytes(Vec<u8>),
    Interval(Interval),
    /// An array or record.
    List(Vec<Value>),
}

impl Value {
    pub fn get(array: &dyn Array, row: usize) -> Self {
        crate::interrupt::check();
        Self::read(&Column::new(array), row)
    }

    fn read(column: &Column, row: usize) -> Self {
        match &column.cells {
            _ if column.is_null(row) => Self::Null,
            Cells::Bool(values) => Self::Bool(values.value(row)),
            Cells::Int16(values) => Self::Int(values[row].into()),
            Cells::Int32(values) => Self::Int(values[row].into()),
            Cells::Int64(values) => Self::Int(values[row]),
            Cells::Float32(values) => Self::Float(values[row].into()),
            Cells::Float64(values) => Self::Float(values[row]),
            Cells::Numeric(values) => Self::Numeric(numeric::get(values, row)),
            Cells::Text(values) => Self::Text(values.value(row).to_owned()),
            Cells::Bytes(values) => Self::Bytes(values.value(row).to_vec()),
            Cells::Uuid(values) => Self::Bytes(values.value(row).to_vec()),
            Cells::Interval(values) => Self::Interval(values[row].into()),
            Cells::List(offsets, items) => {
                Self::List(elements(offsets, row).map(|i| Self::read(items, i)).collect())
            }
            Cells::Record(fields) => {
                Self::List(fields.iter().map(|field| Self::read(field, row)).collect())
            }
        }
    }

    /// A column of `rows` copies.
    pub fn repeat(&self, ty: &Type, rows: usize) -> ArrayRef {
        match (self, ty.arrow()) {
            (Self::Null, layout) => new_null_array(&layout, rows),
            (Self::Bool(value), _) => Arc::new(BooleanArray::from(vec![*value; rows])),
            (Self::Int(value), DataType::Int32) => {
                Arc::new(Int32Array::from_value(*value as i32, rows))
            }
            (Self::Int(value), DataType::Int64) => Arc::new(Int64Array::from_value(*value, rows)),
            (Self::Float(value), DataType::Float64) => {
                Arc::new(Float64Array::from_value(*value, rows))
            }
            (Self::Numeric(value), _) => Arc::new(numeric::repeat(value, rows)),
            (Self::Text(value), _) => Arc::new(TextArray::new_repeated(value, rows)),
            _ => {
                let one = Self::collect(ty, [self.clone()]);
                take(&one, &UInt32Array::from_value(0, rows), None).expect("a row that exists")
            }
        }
    }

    /// A column of these values, each of which is NULL or of type `ty`.
    pub fn collect(ty: &Type, values: impl IntoIterator<Item = Value>) -> ArrayRef {
        build(ty, &mut crate::interrupt::interruptible(values.into_iter()))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    pub fn as_float(&self) -> Option<f64> {
        if let Self::Float(value) = self { Some(*value) } else { None }
    }

    pub fn as_numeric(&self) -> Option<&Numeric> {
        if let Self::Numeric(value) = self { Some(value) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(value) = self { Some(value) } else { None }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(value) = self { Some(value) } else { None }
    }

    pub fn as_interval(&self) -> Option<Interval> {
        if let Self::Interval(value) = self { Some(*value) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(values) = self { Some(values) } else { None }
    }
}

fn build(ty: &Type, values: &mut dyn Iterator<Item = Value>) -> ArrayRef {
    // The payloads of one variant, with `None` for NULL.
    macro_rules! payloads {
        ($variant:ident) => {
            values.map(|value| match value {
                Value::$variant(payload) => Some(payload),
                Value::Null => None,
                other => unreachable!("{other:?} is not of type {ty}"),
            })
        };
    }
    let mut nulls = NullBufferBuilder::new(values.size_hint().0);
    match ty {
        Type::Array(element) => {
            let (mut offsets, mut items) = (vec![0], Vec::new());
            for list in payloads!(List) {
                nulls.append(list.is_some());
                items.extend(list.into_iter().flatten());
                offsets.push(items.len() as i64);
            }
            list_array(
                OffsetBuffer::new(offsets.into()),
                Value::collect(element, items),
                nulls.finish(),
            )
        }
        Type::Record(fields) => {
            let mut columns = vec![Vec::new(); fields.len()];
            for record in payloads!(List) {
                nulls.append(record.is_some());
                let mut record = record.into_iter().flatten();
                columns
                    .iter_mut()
                    .for_each(|column| column.push(record.next().unwrap_or(Value::Null)));
            }
            let columns =
                fields.iter().zip(columns).map(|(field, column)| Value::collect(&field.ty, column));
            record_array(columns.collect(), nulls.len(), nulls.finish())
        }
        _ => match ty.arrow() {
            DataType::Boolean => Arc::new(BooleanArray::from(payloads!(Bool).collect::<Vec<_>>())),
            DataType::Int16 => {
                Arc::new(Int16Array::from_iter(payloads!(Int).map(|n| Some(n? as i16))))
            }
            DataType::Int32 => {
                Arc::new(Int32Array::from_iter(payloads!(Int).map(|n| Some(n? as i32))))
            }
            DataType::Int64 => Arc::new(Int64Array::from_iter(payloads!(Int))),
            DataType::Float32 => {
                Arc::new(Float32Array::from_iter(payloads!(Float).map(|x| Some(x? as f32))))
            }
            DataType::Float64 => Arc::new(Float64Array::from_iter(payloads!(Float))),
            DataType::BinaryView => {
                let mut builder = NumericBuilder::with_capacity(values.size_hint().0);
                payloads!(Numeric).for_each(|value| builder.append_option(value.as_ref()));
                Arc::new(builder.finish())
            }
            DataType::LargeUtf8 => Arc::new(TextArray::from(payloads!(Text).collect::<Vec<_>>())),
            DataType::LargeBinary => {
                Arc::new(BytesArray::from_iter(payloads!(Bytes).collect::<Vec<_>>()))
            }
            DataType::FixedSizeBinary(size) => {
                let uuids =
                    FixedSizeBinaryArray::try_from_sparse_iter_with_size(payloads!(Bytes), size);
                Arc::new(uuids.expect("a UUID has 16 bytes"))
            }
            _ => Arc::new(IntervalMonthDayNanoArray::from_iter(
                payloads!(Interval).map(|interval| interval.map(Interval::to_arrow)),
            )),
        },
    }
}

/// The bits of a float, with all NaNs alike.
pub(crate) fn float_bits(value: f64) -> u64 {
    if value.is_nan() { 0x7ff8 << 48 } else { value.to_bits() }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => float_bits(*a) == float_bits(*b),
            (Self::Numeric(a), Self::Numeric(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::Interval(a), Self::Interval(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Null => {}
            Self::Bool(value) => value.hash(state),
            Self::Int(value) => value.hash(state),
            Self::Float(value) => float_bits(*value).hash(state),
            Self::Numeric(value) => value.hash(state),
            Self::Text(value) => value.hash(state),
            Self::Bytes(value) => value.hash(state),
            Self::Interval(value) => value.hash(state),
            Self::List(values) => values.hash(state),
        }
    }
}

/// JSON has no numbers for NaN and the infinities.
mod float_as_text {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(ryu::Buffer::new().format(*value))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
