//! The Arrow layouts that types use, downcast once so that cells are read without further dispatch.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, FixedSizeBinaryArray, LargeBinaryArray,
    LargeListArray, LargeStringArray, NullBufferBuilder, StructArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType,
};

use crate::ty::{element_field, record_fields};

pub type TextArray = LargeStringArray;
pub type BytesArray = LargeBinaryArray;

/// A column of arrays, with the layout that [`crate::Type::arrow`] gives.
pub fn list_array(
    offsets: OffsetBuffer<i64>,
    elements: ArrayRef,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let field = element_field(elements.data_type().clone());
    Arc::new(LargeListArray::new(field, offsets, elements, nulls))
}

/// A column of records, with the layout that [`crate::Type::arrow`] gives.
pub fn record_array(columns: Vec<ArrayRef>, rows: usize, nulls: Option<NullBuffer>) -> ArrayRef {
    let fields = record_fields(columns.iter().map(|column| column.data_type().clone()));
    let records = StructArray::try_new_with_length(fields, columns, nulls, rows);
    Arc::new(records.expect("fields of one length"))
}

/// A borrowed column.
pub(crate) struct Column<'a> {
    pub nulls: Option<&'a NullBuffer>,
    pub cells: Cells<'a>,
}

pub(crate) enum Cells<'a> {
    Bool(&'a BooleanBuffer),
    Int16(&'a [i16]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Float32(&'a [f32]),
    Float64(&'a [f64]),
    Numeric(&'a BinaryViewArray),
    Text(&'a TextArray),
    Bytes(&'a BytesArray),
    Uuid(&'a FixedSizeBinaryArray),
    Interval(&'a [IntervalMonthDayNano]),
    List(&'a [i64], Box<Column<'a>>),
    Record(Vec<Column<'a>>),
}

impl<'a> Column<'a> {
    pub fn new(array: &'a dyn Array) -> Self {
        let cells = match array.data_type() {
            DataType::Boolean => Cells::Bool(array.as_boolean().values()),
            DataType::Int16 => Cells::Int16(array.as_primitive::<Int16Type>().values()),
            DataType::Int32 => Cells::Int32(array.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Cells::Int64(array.as_primitive::<Int64Type>().values()),
            DataType::Float32 => Cells::Float32(array.as_primitive::<Float32Type>().values()),
            DataType::Float64 => Cells::Float64(array.as_primitive::<Float64Type>().values()),
            DataType::BinaryView => Cells::Numeric(array.as_binary_view()),
            DataType::LargeUtf8 => Cells::Text(array.as_string()),
            DataType::LargeBinary => Cells::Bytes(array.as_binary()),
            DataType::FixedSizeBinary(_) => Cells::Uuid(array.as_fixed_size_binary()),
            DataType::Interval(_) => {
                Cells::Interval(array.as_primitive::<IntervalMonthDayNanoType>().values())
            }
            DataType::LargeList(_) => {
                let lists = array.as_list::<i64>();
                Cells::List(lists.value_offsets(), Box::new(Self::new(lists.values().as_ref())))
            }
            DataType::Struct(_) => Cells::Record(
                array.as_struct().columns().iter().map(|field| Self::new(field.as_ref())).collect(),
            ),
            other => unreachable!("no type has the layout {other}"),
        };
        Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0), cells }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// About how many bytes `rows` cells take when encoded, to size a buffer.
    pub fn estimated_bytes(&self, rows: usize) -> usize {
        let span = |offsets: &[i64]| (offsets[offsets.len() - 1] - offsets[0]) as usize;
        match &self.cells {
            Cells::Bool(_) | Cells::Int16(_) => 3 * rows,
            Cells::Int32(_) => 5 * rows,
            Cells::Text(texts) => span(texts.value_offsets()) + 2 * rows,
            Cells::Bytes(bytes) => span(bytes.value_offsets()) + 3 * rows,
            Cells::Int64(_) | Cells::Numeric(_) | Cells::Float32(_) | Cells::Float64(_) => 9 * rows,
            _ => 17 * rows,
        }
    }
}

/// The positions of the elements of one row of a list column.
#[inline]
pub(crate) fn elements(offsets: &[i64], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// Builds a column of texts by appending to one buffer.
pub(crate) struct TextBuilder {
    pub bytes: Vec<u8>,
    offsets: Vec<i64>,
    nulls: NullBufferBuilder,
}

impl TextBuilder {
    pub fn new() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0], nulls: NullBufferBuilder::new(0) }
    }

    /// Ends a row, whose text is what has been appended to `bytes` since the last.
    #[inline]
    pub fn end_row(&mut self, is_valid: bool) {
        self.offsets.push(self.bytes.len() as i64);
        self.nulls.append(is_valid);
    }

    #[inline]
    pub fn append_padded(&mut self, (text, spaces): (&str, usize)) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.resize(self.bytes.len() + spaces, b' ');
        self.end_row(true);
    }

    /// Returns the column and leaves the builder empty.
    pub fn finish(&mut self) -> ArrayRef {
        let Self { bytes, offsets, nulls } = std::mem::replace(self, Self::new());
        Arc::new(TextArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls.build()))
    }
}
