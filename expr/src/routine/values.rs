//! SQL's values in a script, and back. A type that rhai lacks crosses as its text.

use freshet_types::json::{self, Json};
use freshet_types::{Error, Result, SqlState, TimeZone, Type, Value, text, vector};
use rhai::Dynamic;

const MAX_JSON_DEPTH: usize = 100;

pub fn to_script(value: Value, ty: &Type) -> Result<Dynamic> {
    Ok(match (value, ty) {
        (Value::Null, _) => Dynamic::UNIT,
        (Value::Bool(value), _) => value.into(),
        (Value::Int(value), _) if ty.is_integer() => value.into(),
        (Value::Float(value), _) => value.into(),
        (Value::Numeric(value), _) => value.to_string().parse().unwrap_or(f64::NAN).into(),
        (Value::Text(text), Type::Json | Type::Jsonb) => from_json(Json::parse(&text)?),
        (Value::Bytes(bytes), Type::Bytea) => Dynamic::from_blob(bytes),
        (Value::Bytes(bytes), Type::Vector(_)) => {
            vector::elements(&bytes).map(|element| Dynamic::from(f64::from(element))).collect()
        }
        (Value::List(items), Type::Array(element)) => {
            let items = items.into_iter().map(|item| to_script(item, element));
            Dynamic::from_array(items.collect::<Result<_>>()?)
        }
        (value, _) => text::format(&value, ty, &TimeZone::utc()).into(),
    })
}

pub fn from_script(value: Dynamic, ty: &Type) -> Result<Value> {
    let (value, zone) = (value.flatten(), TimeZone::utc());
    let kind = value.type_name();
    let mismatch = || {
        let message = format!("the function returned {kind}, and not {ty}");
        Error::new(SqlState::DATATYPE_MISMATCH, message)
    };
    match ty {
        _ if value.is_unit() => Ok(Value::Null),
        Type::Json | Type::Jsonb => {
            let mut written = String::new();
            write_json(value, 0, &mut written).ok_or_else(mismatch)?;
            text::parse(&written, ty, &zone)
        }
        Type::Bytea if value.is_blob() => Ok(Value::Bytes(value.cast())),
        Type::Array(element) if value.is_array() => {
            let items = value.cast::<rhai::Array>().into_iter();
            items.map(|item| from_script(item, element)).collect::<Result<_>>().map(Value::List)
        }
        Type::Vector(declared) if value.is_array() => {
            let real = |item: Dynamic| item.as_float().or(item.as_int().map(|n| n as f64)).ok();
            let reals: Option<Vec<_>> = value.cast::<rhai::Array>().into_iter().map(real).collect();
            let reals = reals.ok_or_else(mismatch)?.into_iter().map(|real| real as f32);
            vector::from_elements(reals, *declared).map(Value::Bytes)
        }
        _ if let Ok(number) = value.as_float() => text::parse(&number.to_string(), ty, &zone),
        _ if value.is_int() || value.is_bool() || value.is_string() || value.is_char() => {
            text::parse(&value.to_string(), ty, &zone)
        }
        _ => Err(mismatch()),
    }
}

#[recursive::recursive]
fn from_json(json: Json) -> Dynamic {
    match json {
        Json::Null => Dynamic::UNIT,
        Json::Bool(value) => value.into(),
        Json::Number(number) => {
            let digits = number.to_string();
            digits
                .parse::<i64>()
                .map_or_else(|_| digits.parse().unwrap_or(f64::NAN).into(), Dynamic::from)
        }
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(from_json).collect(),
        Json::Object(members) => Dynamic::from_map(
            members.into_iter().map(|(key, value)| (key.into(), from_json(value))).collect(),
        ),
    }
}

/// `None` if JSON cannot hold it.
fn write_json(value: Dynamic, depth: usize, out: &mut String) -> Option<()> {
    let value = (depth < MAX_JSON_DEPTH).then(|| value.flatten())?;
    if value.is_array() {
        out.push('[');
        for (at, item) in value.cast::<rhai::Array>().into_iter().enumerate() {
            out.push_str(if at > 0 { ", " } else { "" });
            write_json(item, depth + 1, out)?;
        }
        out.push(']');
    } else if value.is_map() {
        out.push('{');
        for (at, (key, item)) in value.cast::<rhai::Map>().into_iter().enumerate() {
            out.push_str(if at > 0 { ", " } else { "" });
            json::write_string(&key, out);
            out.push_str(": ");
            write_json(item, depth + 1, out)?;
        }
        out.push('}');
    } else if value.is_string() || value.is_char() {
        json::write_string(&value.to_string(), out);
    } else if value.is_unit() {
        out.push_str("null");
    } else {
        let is_plain =
            value.is_int() || value.is_bool() || value.as_float().is_ok_and(f64::is_finite);
        out.push_str(&is_plain.then(|| value.to_string())?);
    }
    Some(())
}
