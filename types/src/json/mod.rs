//! JSON.
use crate::{Numeric, Result, TimeZone, Type, Value};
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Json {
    Null,
    Bool(bool),
    Number(Numeric),
    String(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}
impl Json {
    pub fn parse(_text: &str) -> Result<Self> {
        todo!()
    }
    /// An object with `jsonb`'s order of keys, in which the last of equal keys wins.
    pub fn object(_members: Vec<(String, Json)>) -> Self {
        todo!()
    }
}
impl std::fmt::Display for Json {
    fn fmt(&self, _f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        todo!()
    }
}
/// The text of `to_json(value)`; `null` for NULL.
pub fn to_json(_value: &Value, _ty: &Type, _zone: &TimeZone) -> String {
    todo!()
}
/// `to_jsonb(value)`; its `to_string()` is the stored text.
pub fn to_jsonb(_value: &Value, _ty: &Type, _zone: &TimeZone) -> Result<Json> {
    todo!()
}
/// The unquoted text of a value, not NULL, as the key of an object.
pub fn to_key(_value: &Value, _ty: &Type, _zone: &TimeZone) -> Result<String> {
    todo!()
}
/// Appends a quoted and escaped string.
pub fn write_string(_text: &str, _out: &mut String) {
    todo!()
}
