//! What a kernel is given: a batch of arguments, or one row of them.

use arrow::array::ArrayRef;
use freshet_types::{Interval, Numeric, Result, TimeZone, Type, Value};

pub(crate) struct Operand;
pub(crate) struct Call<'a> {
    pub rows: usize,
    pub ty: &'a Type,
}

impl Call<'_> {
    pub fn zone(&self) -> &TimeZone {
        todo!()
    }
    pub fn argument_type(&self, _argument: usize) -> &Type {
        todo!()
    }
    /// The argument's value, if it is the same for every row.
    pub fn scalar(&self, _argument: usize) -> Option<&Value> {
        todo!()
    }
    pub fn array(&self, _argument: usize) -> ArrayRef {
        todo!()
    }
    pub fn map(&self, _kernel: &mut dyn FnMut(Row) -> Result<Value>) -> Result<ArrayRef> {
        todo!()
    }
    pub fn map_text(
        &self,
        _kernel: &mut dyn FnMut(Row, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        todo!()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    call: &'a Call<'a>,
}

impl<'a> Row<'a> {
    /// The number of arguments.
    pub fn len(&self) -> usize {
        todo!()
    }
    pub fn zone(&self) -> &'a TimeZone {
        todo!()
    }
    pub fn ty(&self, _argument: usize) -> &'a Type {
        todo!()
    }
    pub fn is_null(&self, _argument: usize) -> bool {
        todo!()
    }
    pub fn bool(&self, _argument: usize) -> bool {
        todo!()
    }
    /// Any integer, date, time, timestamp or enum.
    pub fn int(&self, _argument: usize) -> i64 {
        todo!()
    }
    pub fn float(&self, _argument: usize) -> f64 {
        todo!()
    }
    pub fn numeric(&self, _argument: usize) -> Numeric {
        todo!()
    }
    pub fn text(&self, _argument: usize) -> &'a str {
        todo!()
    }
    pub fn bytes(&self, _argument: usize) -> &'a [u8] {
        todo!()
    }
    pub fn interval(&self, _argument: usize) -> Interval {
        todo!()
    }
    pub fn list(&self, _argument: usize) -> Vec<Value> {
        todo!()
    }
    pub fn value(&self, _argument: usize) -> Value {
        todo!()
    }
    /// The argument as a position in an array, for the functions that read Arrow.
    pub fn cell(&self, _argument: usize) -> (&'a dyn arrow::array::Array, usize) {
        todo!()
    }
}
