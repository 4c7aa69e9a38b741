//! What a kernel is given: a batch of arguments, or one row of them.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, LargeStringBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use freshet_types::{Interval, Notation, Numeric, Result, Style, TimeZone, Type, Value};

use crate::evaluate::Operand;

/// What has been pinned. What is evaluated without a session has the defaults.
pub(crate) fn pinned_notation(zone: &Option<TimeZone>, style: Option<Style>) -> Notation<'_> {
    static UTC: TimeZone = TimeZone::utc();
    style.unwrap_or_default().in_zone(zone.as_ref().unwrap_or(&UTC))
}

pub(crate) struct Argument<'a> {
    pub operand: Operand<'a>,
    pub ty: Cow<'a, Type>,
    /// A scalar as an array of one, if a kernel has asked for that.
    single: OnceLock<ArrayRef>,
}

impl<'a> Argument<'a> {
    pub fn new(operand: Operand<'a>, ty: &'a Type) -> Self {
        Argument { operand, ty: Cow::Borrowed(ty), single: OnceLock::new() }
    }

    pub fn into_owned(self) -> Argument<'static> {
        Argument {
            operand: self.operand.into_owned(),
            ty: Cow::Owned(self.ty.into_owned()),
            single: self.single,
        }
    }
}

/// One call over at least one row. No argument of a strict function is the scalar NULL.
pub(crate) struct Call<'a> {
    pub arguments: &'a [Argument<'a>],
    pub rows: usize,
    /// The result's type.
    pub ty: &'a Type,
    pub notation: Notation<'a>,
    pub strict: bool,
}

impl<'a> Call<'a> {
    pub fn argument_type(&self, argument: usize) -> &'a Type {
        &self.arguments[argument].ty
    }

    pub fn operand(&self, argument: usize) -> &'a Operand<'a> {
        &self.arguments[argument].operand
    }

    /// The argument's value, if it is the same for every row.
    pub fn scalar(&self, argument: usize) -> Option<&'a Value> {
        self.operand(argument).as_scalar()
    }

    /// The argument with a value for each row, even if it is a scalar.
    pub fn array(&self, argument: usize) -> ArrayRef {
        self.operand(argument).to_array(self.argument_type(argument), self.rows)
    }

    /// The rows that a NULL argument makes NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        let arguments = self.arguments.iter().filter(|_| self.strict);
        arguments.fold(None, |nulls, argument| {
            NullBuffer::union(nulls.as_ref(), argument.operand.nulls())
        })
    }

    pub fn row(&'a self, row: usize) -> Row<'a> {
        freshet_types::interrupt::check();
        Row { call: self, row }
    }

    /// Each row, or `None` where a NULL argument makes the result NULL.
    pub fn live_rows(&'a self) -> impl Iterator<Item = Option<Row<'a>>> {
        let nulls = self.nulls();
        let is_live = move |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        (0..self.rows).map(move |row| is_live(row).then(|| self.row(row)))
    }

    /// Collects a value for each row.
    pub fn map(&self, kernel: &mut dyn FnMut(Row) -> Result<Value>) -> Result<ArrayRef> {
        let mut values = Vec::with_capacity(self.rows);
        for row in self.live_rows() {
            values.push(row.map_or(Ok(Value::Null), &mut *kernel)?);
        }
        Ok(Value::collect(self.ty, values))
    }

    /// Collects the text that `kernel` appends, for each row, to an empty buffer.
    pub fn map_text(
        &self,
        kernel: &mut dyn FnMut(Row, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        let mut texts = LargeStringBuilder::with_capacity(self.rows, self.rows * 16);
        let mut buffer = String::new();
        for row in self.live_rows() {
            buffer.clear();
            let written = row.map(|row| kernel(row, &mut buffer)).transpose()?;
            texts.append_option(written.map(|()| &buffer));
        }
        Ok(Arc::new(texts.finish()))
    }
}

/// The arguments in one row. A typed accessor is for an argument of that type that is not NULL.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    call: &'a Call<'a>,
    row: usize,
}

/// Defines accessors that unwrap [`Row::value`].
macro_rules! accessors {
    ($($name:ident: $variant:ident($ty:ty),)*) => {$(
        pub fn $name(&self, argument: usize) -> $ty {
            match self.value(argument) {
                Value::$variant(value) => value,
                other => mistyped(&other),
            }
        }
    )*};
}

impl<'a> Row<'a> {
    /// Which row of the batch this is.
    pub fn position(&self) -> usize {
        self.row
    }

    /// The number of arguments.
    pub fn len(&self) -> usize {
        self.call.arguments.len()
    }

    pub fn zone(&self) -> &'a TimeZone {
        self.call.notation.zone
    }

    pub fn notation(&self) -> Notation<'a> {
        self.call.notation
    }

    pub fn ty(&self, argument: usize) -> &'a Type {
        self.call.argument_type(argument)
    }

    pub fn result_type(&self) -> &'a Type {
        self.call.ty
    }

    pub fn is_null(&self, argument: usize) -> bool {
        self.call.operand(argument).is_null_at(self.row)
    }

    pub fn value(&self, argument: usize) -> Value {
        self.call.operand(argument).value(self.row)
    }

    accessors! {
        bool: Bool(bool),
        float: Float(f64),
        numeric: Numeric(Numeric),
        interval: Interval(Interval),
        list: List(Vec<Value>),
    }

    /// Any integer, date, time, timestamp or enum.
    pub fn int(&self, argument: usize) -> i64 {
        match self.call.operand(argument) {
            Operand::Array(array) if *array.data_type() == DataType::Int32 => {
                array.as_primitive::<Int32Type>().value(self.row).into()
            }
            Operand::Array(array) if *array.data_type() == DataType::Int64 => {
                array.as_primitive::<Int64Type>().value(self.row)
            }
            operand => match operand.value(self.row) {
                Value::Int(value) => value,
                other => mistyped(&other),
            },
        }
    }

    pub fn text(&self, argument: usize) -> &'a str {
        self.call.operand(argument).texts().get(self.row)
    }

    /// A `bytea` or a `uuid`.
    pub fn bytes(&self, argument: usize) -> &'a [u8] {
        match self.cell(argument) {
            (array, row) if *self.ty(argument) == Type::Uuid => {
                array.as_fixed_size_binary().value(row)
            }
            (array, row) => array.as_binary::<i64>().value(row),
        }
    }

    /// An optional argument, read by one of the accessors if the call has it and it is not NULL.
    pub fn optional<T>(&self, argument: usize, read: fn(&Self, usize) -> T) -> Option<T> {
        (argument < self.len() && !self.is_null(argument)).then(|| read(self, argument))
    }

    /// The argument as a position in an array, for the functions that read Arrow.
    pub fn cell(&self, argument: usize) -> (&'a dyn Array, usize) {
        let Argument { operand, ty, single } = &self.call.arguments[argument];
        match operand {
            Operand::Array(array) => (array.as_ref(), self.row),
            Operand::Scalar(value) => (single.get_or_init(|| value.repeat(ty, 1)).as_ref(), 0),
        }
    }
}

fn mistyped(value: &Value) -> ! {
    unreachable!("a kernel and its declaration disagree about {value:?}")
}
