//! The text form of every type.
mod syntax;
use crate::{Result, TimeZone, Type, Value};
use arrow::array::{Array, ArrayRef};
pub(crate) use syntax::*;
pub fn parse(_text: &str, _ty: &Type, _zone: &TimeZone) -> Result<Value> {
    todo!()
}
pub fn write(_array: &dyn Array, _row: usize, _ty: &Type, _zone: &TimeZone, _out: &mut Vec<u8>) {
    todo!()
}
/// The text of a value; `NULL` for a NULL.
pub fn format(_value: &Value, _ty: &Type, _zone: &TimeZone) -> String {
    todo!()
}
/// Checks that bytes from a client are UTF-8 without NUL.
pub fn from_utf8(_bytes: &[u8]) -> Result<&str> {
    todo!()
}
pub struct ColumnParser;
impl ColumnParser {
    pub fn new(_ty: &Type, _zone: &TimeZone) -> Self {
        todo!()
    }
    pub fn push(&mut self, _text: Option<&str>) -> Result<()> {
        todo!()
    }
    /// Returns the column and leaves the parser empty.
    pub fn finish(&mut self) -> ArrayRef {
        todo!()
    }
}
