//! SQL's values in a script, and back. Apart from `numeric`, a type that rhai lacks crosses as its text.

use freshet_types::json::{self, Json};
use freshet_types::{Error, Numeric, Result, SqlState, TimeZone, Type, Value, text, vector};
use rhai::{Dynamic, Engine, NativeCallContext};

use super::decimal::{self, Outcome};

const MAX_JSON_DEPTH: usize = 100;

/// Replaces rhai's functions for JSON, which know only its own numbers.
pub fn register(engine: &mut Engine) {
    engine.register_fn("to_json", |map: rhai::Map| -> Outcome<String> {
        let mut written = String::new();
        write_json(map.into(), "", 0, &mut written).ok_or("JSON cannot hold the map")?;
        Ok(written)
    });
    engine.register_fn(
        "parse_json",
        |context: NativeCallContext, text: &str| -> Outcome<Dynamic> {
            match Json::parse(text) {
                Ok(json) => Ok(from_json(json)),
                Err(_) => context.engine().parse_json(text, true).map(Dynamic::from_map),
            }
        },
    );
}

pub fn to_script(value: Value, ty: &Type) -> Result<Dynamic> {
    Ok(match (value, ty) {
        (Value::Null, _) => Dynamic::UNIT,
        (Value::Bool(value), _) => value.into(),
        (Value::Int(value), _) if ty.is_integer() => value.into(),
        (Value::Float(value), _) => value.into(),
        (Value::Numeric(value), _) => Dynamic::from(value),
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
            write_json(value, " ", 0, &mut written).ok_or_else(mismatch)?;
            text::parse(&written, ty, &zone)
        }
        Type::Bytea if value.is_blob() => Ok(Value::Bytes(value.cast())),
        Type::Array(element) if value.is_array() => {
            let items = value.cast::<rhai::Array>().into_iter();
            items.map(|item| from_script(item, element)).collect::<Result<_>>().map(Value::List)
        }
        Type::Vector(declared) if value.is_array() => {
            let real =
                |item: Dynamic| item.as_float().ok().or_else(|| Some(decimal::of(&item)?.to_f64()));
            let reals: Option<Vec<_>> = value.cast::<rhai::Array>().into_iter().map(real).collect();
            let reals = reals.ok_or_else(mismatch)?.into_iter().map(|real| real as f32);
            vector::from_elements(reals, *declared).map(Value::Bytes)
        }
        _ if let Some(number) = value.clone().try_cast::<Numeric>() => {
            let number = if ty.is_integer() { number.trim_scale() } else { number };
            text::parse(&number.to_string(), ty, &zone)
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
        Json::Number(number) => match number.to_i64() {
            Some(integer) if number.scale() == 0 => integer.into(),
            _ => Dynamic::from(number),
        },
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(from_json).collect(),
        Json::Object(members) => Dynamic::from_map(
            members.into_iter().map(|(key, value)| (key.into(), from_json(value))).collect(),
        ),
    }
}

/// `None` if JSON cannot hold it. `space` follows each comma and colon.
fn write_json(value: Dynamic, space: &str, depth: usize, out: &mut String) -> Option<()> {
    let value = (depth < MAX_JSON_DEPTH).then(|| value.flatten())?;
    if value.is_array() {
        out.push('[');
        for (at, item) in value.cast::<rhai::Array>().into_iter().enumerate() {
            if at > 0 {
                out.extend([",", space]);
            }
            write_json(item, space, depth + 1, out)?;
        }
        out.push(']');
    } else if value.is_map() {
        out.push('{');
        for (at, (key, item)) in value.cast::<rhai::Map>().into_iter().enumerate() {
            if at > 0 {
                out.extend([",", space]);
            }
            json::write_string(&key, out);
            out.extend([":", space]);
            write_json(item, space, depth + 1, out)?;
        }
        out.push('}');
    } else if value.is_string() || value.is_char() {
        json::write_string(&value.to_string(), out);
    } else if let Some(number) = value.clone().try_cast::<Numeric>() {
        out.push_str(&number.is_finite().then(|| number.to_string())?);
    } else if value.is_unit() {
        out.push_str("null");
    } else {
        let is_plain =
            value.is_int() || value.is_bool() || value.as_float().is_ok_and(f64::is_finite);
        out.push_str(&is_plain.then(|| value.to_string())?);
    }
    Some(())
}
