//! The functions whose result is made from the values in order: `string_agg`, `array_agg`, the JSON
//! ones, `top_k` and those of users.

use std::iter::repeat_n;

use arrow::array::ArrayRef;
use freshet_types::{Error, Json, Notation, Result, SqlState, Type, Value, json};

use super::AggregateFunction::*;
use super::arguments::decode_columns;
use crate::{AggregateCall, Context};

/// PostgreSQL's limit on the size of one value.
const MAX_BYTES: usize = 1 << 30;

/// The result of a collecting call, from the key, cells and copies of each value, in order.
pub fn collect<'a>(
    call: &AggregateCall,
    values: impl Iterator<Item = (&'a [u8], &'a [u8], i64)>,
    context: &Context,
) -> Result<Value> {
    if let Some(reducer) = &call.reducer {
        return reducer.result(reducer.fold(call, values, context)?, context);
    }
    let (mut rows, mut bytes, mut previous) = (Vec::new(), 0usize, None);
    let mut room = usize::MAX;
    for (key, cells, copies) in values {
        if call.function == TopK && previous.is_none() {
            room = top_count(call, cells)?;
        }
        let repeats = previous.replace(key) == Some(key);
        let copies = if call.distinct { usize::from(!repeats) } else { copies as usize }.min(room);
        room -= copies;
        bytes = bytes.saturating_add(copies.saturating_mul(cells.len() + size_of::<&[u8]>()));
        if bytes > MAX_BYTES {
            let message = format!("result of {} exceeds the maximum allowed size", call.function);
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        rows.extend(repeat_n(cells, copies));
        if room == 0 {
            break;
        }
    }
    if rows.is_empty() {
        return Ok(Value::Null);
    }
    let columns = decode_columns(call, &rows);
    let notation = context.notation(&call.zone, call.style);
    let (first, last) = (&columns[0], &columns[columns.len() - 1]);
    let ty = call.arguments[columns.len() - 1].ty();
    let keys = values_of(first).map(|key| object_key(call, &key, notation));
    let jsonb = values_of(last).map(|value| json::to_jsonb(&value, &ty, notation));
    Ok(match call.function {
        StringAgg => join(values_of(first), values_of(last), &call.ty),
        JsonAgg => json_array(values_of(last), &ty, notation),
        JsonbAgg => Value::Text(Json::Array(jsonb.collect::<Result<_>>()?).to_string()),
        JsonObjectAgg => {
            let mut text = String::new();
            for (key, value) in keys.zip(values_of(last)) {
                text.push_str(if text.is_empty() { "{ " } else { ", " });
                json::write_string(&key?, &mut text);
                text.push_str(" : ");
                text.push_str(&json::to_json(&value, &ty, notation));
            }
            Value::Text(text + " }")
        }
        JsonbObjectAgg => {
            let members = keys.zip(jsonb).map(|(key, value)| Ok((key?, value?)));
            Value::Text(Json::object(members.collect::<Result<_>>()?).to_string())
        }
        _ => Value::List(values_of(first).collect()),
    })
}

/// The second argument of `top_k`.
fn top_count(call: &AggregateCall, cells: &[u8]) -> Result<usize> {
    match Value::get(&decode_columns(call, &[cells])[1], 0) {
        Value::Int(count @ 1..) => Ok(count as usize),
        _ => Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "the k of top_k must be positive")),
    }
}

fn values_of(column: &ArrayRef) -> impl Iterator<Item = Value> {
    (0..column.len()).map(|row| Value::get(column, row))
}

/// Each value but the first is preceded by its own delimiter.
fn join(
    values: impl Iterator<Item = Value>,
    delimiters: impl Iterator<Item = Value>,
    ty: &Type,
) -> Value {
    let pieces = delimiters.zip(values).flat_map(<[Value; 2]>::from).skip(1);
    let (mut text, mut bytes) = (String::new(), Vec::new());
    for piece in pieces {
        text.push_str(piece.as_text().unwrap_or_default());
        bytes.extend_from_slice(piece.as_bytes().unwrap_or_default());
    }
    if *ty == Type::Bytea { Value::Bytes(bytes) } else { Value::Text(text) }
}

fn json_array(values: impl Iterator<Item = Value>, ty: &Type, notation: Notation) -> Value {
    let mut text = String::new();
    for value in values {
        text.push_str(match value {
            _ if text.is_empty() => "[",
            // PostgreSQL starts a line for each array or record.
            Value::List(_) => ", \n ",
            _ => ", ",
        });
        text.push_str(&json::to_json(&value, ty, notation));
    }
    Value::Text(text + "]")
}

fn object_key(call: &AggregateCall, key: &Value, notation: Notation) -> Result<String> {
    let (code, message) = match call.function {
        _ if !key.is_null() => return json::to_key(key, &call.arguments[0].ty(), notation),
        JsonObjectAgg => {
            (SqlState::NULL_VALUE_NOT_ALLOWED, "null value not allowed for object key")
        }
        _ => (SqlState::INVALID_PARAMETER_VALUE, "field name must not be null"),
    };
    Err(Error::new(code, message))
}
