//! The binary form of every type in the wire protocol.
use crate::{Result, Type, Value};
use arrow::array::Array;
pub fn parse(_bytes: &[u8], _ty: &Type) -> Result<Value> {
    todo!()
}
pub fn write(_array: &dyn Array, _row: usize, _ty: &Type, _out: &mut Vec<u8>) {
    todo!()
}
