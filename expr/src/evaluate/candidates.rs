//! `operand IN (candidates)` for constant candidates: a few are scanned, and many are hashed.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Int16Type, Int32Type, Int64Type};
use freshet_types::{Rows, Type, Value};
use hashbrown::HashSet;

use super::compare::{keys, unpadded};
use super::{Operand, Primitive};

/// How values of a type are told apart.
#[derive(Clone, Copy)]
enum Form {
    Integer,
    Text,
    Padded,
    Key,
}

impl Form {
    fn of(ty: &Type) -> Self {
        match ty {
            Type::Text | Type::Varchar(_) | Type::Name => Self::Text,
            Type::Char(_) => Self::Padded,
            _ if matches!(ty.arrow(), DataType::Int16 | DataType::Int32 | DataType::Int64) => {
                Self::Integer
            }
            _ => Self::Key,
        }
    }

    fn bytes(self, text: &str) -> &[u8] {
        if let Self::Padded = self { unpadded(text).as_bytes() } else { text.as_bytes() }
    }
}

/// The result is false if there are no candidates.
pub(super) fn scan<'a>(
    operand: &Operand,
    ty: &Type,
    candidates: impl Iterator<Item = &'a Value> + Clone,
) -> Operand<'static> {
    if candidates.clone().next().is_none() {
        return Operand::scalar(Value::Bool(false));
    }
    let (form, array) = (Form::of(ty), operand.to_array(ty, 1));
    let found = match form {
        Form::Integer => {
            let integers: Vec<i64> = candidates.clone().filter_map(Value::as_int).collect();
            test_integers(&array, |value| integers.contains(&value))
        }
        Form::Text | Form::Padded => {
            let texts = candidates.clone().filter_map(Value::as_text);
            let texts: Vec<&[u8]> = texts.map(|text| form.bytes(text)).collect();
            test_bytes(&array, ty, form, |value| texts.contains(&value))
        }
        Form::Key => {
            let keys = keys_of(ty, candidates.clone());
            test_bytes(&array, ty, form, |value| keys.iter().any(|key| key == value))
        }
    };
    beside_nulls(found, array.len(), candidates.into_iter().any(Value::is_null))
}

/// At least one candidate, in whichever of the two sets their type uses.
pub(super) struct Hashed {
    integers: HashSet<i64>,
    bytes: HashSet<Box<[u8]>>,
    has_null: bool,
}

impl Hashed {
    pub fn new<'a>(ty: &Type, candidates: impl Iterator<Item = &'a Value> + Clone) -> Self {
        let has_null = candidates.clone().any(Value::is_null);
        let (mut integers, mut bytes) = (HashSet::new(), HashSet::new());
        match Form::of(ty) {
            Form::Integer => integers.extend(candidates.filter_map(Value::as_int)),
            Form::Key => bytes.extend(keys_of(ty, candidates).iter().map(Box::<[u8]>::from)),
            form => {
                let texts = candidates.filter_map(Value::as_text);
                bytes.extend(texts.map(|text| Box::<[u8]>::from(form.bytes(text))));
            }
        }
        Self { integers, bytes, has_null }
    }

    pub fn test(&self, operand: &Operand, ty: &Type) -> Operand<'static> {
        let array = operand.to_array(ty, 1);
        let found = match Form::of(ty) {
            Form::Integer => test_integers(&array, |value| self.integers.contains(&value)),
            form => test_bytes(&array, ty, form, |value| self.bytes.contains(value)),
        };
        beside_nulls(found, array.len(), self.has_null)
    }
}

fn keys_of<'a>(ty: &Type, candidates: impl Iterator<Item = &'a Value>) -> Rows {
    keys(&Value::collect(ty, candidates.filter(|value| !value.is_null()).cloned()), ty)
}

fn test_integers(array: &ArrayRef, is_among: impl Fn(i64) -> bool) -> Operand<'static> {
    fn test<T: Primitive<Native: Into<i64>>>(
        array: &ArrayRef,
        is_among: impl Fn(i64) -> bool,
    ) -> Operand<'static> {
        let values = array.as_primitive::<T>().values();
        Operand::tested(array.len(), array.nulls().cloned(), |row| is_among(values[row].into()))
    }
    match array.data_type() {
        DataType::Int16 => test::<Int16Type>(array, is_among),
        DataType::Int32 => test::<Int32Type>(array, is_among),
        _ => test::<Int64Type>(array, is_among),
    }
}

fn test_bytes(
    array: &ArrayRef,
    ty: &Type,
    form: Form,
    is_among: impl Fn(&[u8]) -> bool,
) -> Operand<'static> {
    let (rows, nulls) = (array.len(), array.nulls().cloned());
    if let Form::Key = form {
        let keys = keys(array, ty);
        return Operand::tested(rows, nulls, |row| is_among(keys.get(row)));
    }
    let texts = array.as_string::<i64>();
    Operand::tested(rows, nulls, |row| is_among(form.bytes(texts.value(row))))
}

/// Beside a NULL candidate, what is not found is unknown.
fn beside_nulls(found: Operand<'static>, rows: usize, has_null: bool) -> Operand<'static> {
    if !has_null {
        return found;
    }
    Operand::tested(rows, Some(NullBuffer::new(found.rows_where(true, rows))), |_| true)
}
