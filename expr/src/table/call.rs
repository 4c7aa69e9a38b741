//! What a kernel is given: a batch of arguments.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, LargeStringBuilder};
use arrow::buffer::NullBuffer;
use freshet_types::{Notation, Result, Type, Value};

use super::Row;
use crate::evaluate::Operand;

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

    /// The value in one row, as a position in an array.
    pub(super) fn cell(&self, row: usize) -> (&dyn Array, usize) {
        match &self.operand {
            Operand::Array(array) => (array.as_ref(), row),
            Operand::Scalar(value) => {
                (self.single.get_or_init(|| value.repeat(&self.ty, 1)).as_ref(), 0)
            }
        }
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
        Row::InBatch(self, row)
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
