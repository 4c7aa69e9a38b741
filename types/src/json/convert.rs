//! SQL values as JSON. Dates and timestamps are in ISO form, whatever the style.

use super::{Json, write_string};
use crate::datetime::output::write_json_timestamp;
use crate::{Error, Notation, Result, SqlState, Type, Value, text};

/// The text of `to_json(value)`; `null` for NULL.
pub fn to_json<'a>(value: &Value, ty: &Type, notation: impl Into<Notation<'a>>) -> String {
    let mut out = String::new();
    write(value, ty, notation.into(), &mut out);
    out
}

/// `to_jsonb(value)`, whose `to_string()` is the stored text.
pub fn to_jsonb(value: &Value, ty: &Type, notation: Notation) -> Result<Json> {
    Json::parse(&to_json(value, ty, notation))
}

/// The unquoted text of a value, not NULL, as the key of an object.
pub fn to_key(value: &Value, ty: &Type, notation: Notation) -> Result<String> {
    if matches!(ty, Type::Array(_) | Type::Record(_) | Type::Json | Type::Jsonb) {
        return Err(Error::new(
            SqlState::INVALID_PARAMETER_VALUE,
            "key value must be scalar, not array, composite, or json",
        ));
    }
    Ok(scalar_text(value, ty, notation))
}

fn scalar_text(value: &Value, ty: &Type, notation: Notation) -> String {
    match (value, ty) {
        (Value::Bool(value), _) => value.to_string(),
        (Value::Int(micros), Type::Timestamp(_)) => {
            text::written(|out| write_json_timestamp(*micros, None, out))
        }
        (Value::Int(micros), Type::TimestampTz(_)) => {
            text::written(|out| write_json_timestamp(*micros, Some(notation.zone), out))
        }
        (_, Type::Date) => text::format(value, ty, notation.zone),
        _ => text::format(value, ty, notation),
    }
}

fn write(value: &Value, ty: &Type, notation: Notation, out: &mut String) {
    match (value, ty) {
        (Value::Null, _) => out.push_str("null"),
        (Value::Text(json), Type::Json | Type::Jsonb) => out.push_str(json),
        (Value::Text(text), _) => write_string(text, out),
        (Value::List(items), Type::Array(element)) => {
            out.push('[');
            for (position, item) in items.iter().enumerate() {
                out.extend((position > 0).then_some(','));
                write(item, element, notation, out);
            }
            out.push(']');
        }
        (Value::List(values), Type::Record(fields)) => {
            out.push('{');
            for (position, (value, field)) in values.iter().zip(fields.iter()).enumerate() {
                out.extend((position > 0).then_some(','));
                write_string(&field.name, out);
                out.push(':');
                write(value, &field.ty, notation, out);
            }
            out.push('}');
        }
        _ => {
            let is_bare = match value {
                Value::Float(number) => number.is_finite(),
                Value::Numeric(number) => number.is_finite(),
                _ => ty.is_integer() || *ty == Type::Bool,
            };
            let text = scalar_text(value, ty, notation);
            if is_bare { out.push_str(&text) } else { write_string(&text, out) }
        }
    }
}
