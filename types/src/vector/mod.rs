//! pgvector's `vector`: finite `real`s, held as their little-endian bytes.

mod metric;

pub use metric::{Metric, dot};

use crate::text::{self, invalid_syntax, trim};
use crate::{Error, Result, SqlState, Type};

pub const MAX_DIMENSIONS: usize = 16_000;

pub fn dimensions(vector: &[u8]) -> usize {
    vector.len() / size_of::<f32>()
}

pub fn elements(vector: &[u8]) -> impl ExactSizeIterator<Item = f32> + Clone {
    vector.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
}

/// The vector of these numbers, if it is one with the `declared` dimensions.
pub fn from_elements(
    elements: impl IntoIterator<Item = f32>,
    declared: Option<u32>,
) -> Result<Vec<u8>> {
    let mut vector = Vec::new();
    for element in elements {
        if !element.is_finite() {
            let what = if element.is_nan() { "NaN" } else { "infinite value" };
            return Err(invalid(format!("{what} not allowed in vector")));
        }
        if dimensions(&vector) == MAX_DIMENSIONS {
            let message = format!("vector cannot have more than {MAX_DIMENSIONS} dimensions");
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        vector.extend(element.to_le_bytes());
    }
    match (dimensions(&vector), declared) {
        (0, _) => Err(invalid("vector must have at least 1 dimension".into())),
        (found, Some(declared)) if found != declared as usize => {
            Err(invalid(format!("expected {declared} dimensions, not {found}")))
        }
        _ => Ok(vector),
    }
}

pub fn check_alike(left: &[u8], right: &[u8]) -> Result<()> {
    if left.len() == right.len() {
        return Ok(());
    }
    let (left, right) = (dimensions(left), dimensions(right));
    Err(invalid(format!("different vector dimensions {left} and {right}")))
}

pub(crate) fn parse(written: &str, declared: Option<u32>) -> Result<Vec<u8>> {
    let ty = Type::Vector(None);
    let body = trim(written).strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let body = trim(body.ok_or_else(|| invalid_syntax(&ty, written))?);
    let element = |number: &str| match trim(number).parse::<f32>() {
        // What is too small becomes zero, unlike in a `real`.
        Ok(element) if element.is_finite() => Ok(element),
        Ok(_) => text::parse_float(number, &ty),
        Err(_) => Err(invalid_syntax(&ty, written)),
    };
    let numbers = body.split(',').filter(|_| !body.is_empty()).take(MAX_DIMENSIONS + 1);
    from_elements(numbers.map(element).collect::<Result<Vec<_>>>()?, declared)
}

pub(crate) fn write(vector: &[u8], out: &mut Vec<u8>) {
    for (position, element) in elements(vector).enumerate() {
        out.push(if position == 0 { b'[' } else { b',' });
        text::write_float(element, None, out);
    }
    out.push(b']');
}

fn invalid(message: String) -> Error {
    Error::new(SqlState::DATA_EXCEPTION, message)
}
