//! What a kernel for one row is given: a row of a batch, or the registers of a program.

use std::cell::OnceCell;
use std::fmt::Debug;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use freshet_types::{Datum, Interval, Notation, Numeric, TimeZone, Type, Value, text};

use super::Call;
use crate::evaluate::Operand;

/// One call in a program.
pub(crate) struct Registers<'a> {
    arguments: &'a [Datum<'a>],
    types: &'a [Type],
    /// The result's type.
    ty: &'a Type,
    notation: Notation<'a>,
    /// Each argument as an array of one, if the kernel has asked for that.
    arrays: OnceCell<Vec<ArrayRef>>,
}

impl<'a> Registers<'a> {
    #[inline]
    pub fn new(
        arguments: &'a [Datum<'a>],
        types: &'a [Type],
        ty: &'a Type,
        notation: Notation<'a>,
    ) -> Self {
        Self { arguments, types, ty, notation, arrays: OnceCell::new() }
    }

    #[inline]
    pub fn row(&self) -> Row<'_> {
        Row::InRegisters(self)
    }

    fn arrays(&self) -> &[ArrayRef] {
        let array = |(argument, ty): (&Datum, &Type)| argument.to_value(ty).repeat(ty, 1);
        self.arrays.get_or_init(|| self.arguments.iter().zip(self.types).map(array).collect())
    }
}

/// The arguments in one row. A typed accessor is for an argument of that type that is not NULL.
#[derive(Clone, Copy)]
pub(crate) enum Row<'a> {
    InBatch(&'a Call<'a>, usize),
    InRegisters(&'a Registers<'a>),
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
        match *self {
            Row::InBatch(_, row) => row,
            Row::InRegisters(_) => 0,
        }
    }

    /// The number of arguments.
    pub fn len(&self) -> usize {
        match *self {
            Row::InBatch(call, _) => call.arguments.len(),
            Row::InRegisters(registers) => registers.arguments.len(),
        }
    }

    pub fn zone(&self) -> &'a TimeZone {
        self.notation().zone
    }

    pub fn notation(&self) -> Notation<'a> {
        match *self {
            Row::InBatch(call, _) => call.notation,
            Row::InRegisters(registers) => registers.notation,
        }
    }

    pub fn ty(&self, argument: usize) -> &'a Type {
        match *self {
            Row::InBatch(call, _) => call.argument_type(argument),
            Row::InRegisters(registers) => &registers.types[argument],
        }
    }

    pub fn result_type(&self) -> &'a Type {
        match *self {
            Row::InBatch(call, _) => call.ty,
            Row::InRegisters(registers) => registers.ty,
        }
    }

    pub fn is_null(&self, argument: usize) -> bool {
        match *self {
            Row::InBatch(call, row) => call.operand(argument).is_null_at(row),
            Row::InRegisters(registers) => registers.arguments[argument].is_null(),
        }
    }

    pub fn value(&self, argument: usize) -> Value {
        match *self {
            Row::InBatch(call, row) => call.operand(argument).value(row),
            Row::InRegisters(registers) => {
                registers.arguments[argument].to_value(&registers.types[argument])
            }
        }
    }

    /// An argument of a kernel that was given to [`Entry::for_row`](super::Entry::for_row).
    pub fn datum(&self, argument: usize) -> Datum<'a> {
        match *self {
            Row::InBatch(..) => unreachable!("only programs have datums"),
            Row::InRegisters(registers) => registers.arguments[argument],
        }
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
        let Row::InBatch(call, row) = *self else {
            return match self.datum(argument) {
                Datum::Int(value) => value,
                other => mistyped(&other),
            };
        };
        match call.operand(argument) {
            Operand::Array(array) if *array.data_type() == DataType::Int32 => {
                array.as_primitive::<Int32Type>().value(row).into()
            }
            Operand::Array(array) if *array.data_type() == DataType::Int64 => {
                array.as_primitive::<Int64Type>().value(row)
            }
            operand => match operand.value(row) {
                Value::Int(value) => value,
                other => mistyped(&other),
            },
        }
    }

    pub fn text(&self, argument: usize) -> &'a str {
        match *self {
            Row::InBatch(call, row) => call.operand(argument).texts().get(row),
            Row::InRegisters(registers) => match registers.arguments[argument] {
                Datum::Text(text) => text,
                _ => "",
            },
        }
    }

    /// A `bytea` or a `uuid`.
    pub fn bytes(&self, argument: usize) -> &'a [u8] {
        if let Row::InRegisters(registers) = *self
            && let Datum::Bytes(bytes) = registers.arguments[argument]
        {
            return bytes;
        }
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
        match *self {
            Row::InBatch(call, row) => call.arguments[argument].cell(row),
            Row::InRegisters(registers) => (registers.arrays()[argument].as_ref(), 0),
        }
    }

    /// Appends the text of an argument that is not NULL, as a client would be sent it.
    pub fn print(&self, argument: usize, out: &mut Vec<u8>) {
        let (ty, notation) = (self.ty(argument), self.notation());
        match *self {
            Row::InBatch(..) => {
                let (array, row) = self.cell(argument);
                text::write(array, row, ty, notation, out)
            }
            Row::InRegisters(_) => text::write_datum(self.datum(argument), ty, notation, out),
        }
    }
}

fn mistyped(value: &dyn Debug) -> ! {
    unreachable!("a kernel and its declaration disagree about {value:?}")
}
