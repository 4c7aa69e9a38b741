//! The text form of every type, as PostgreSQL reads and writes it.

mod bytes;
mod column;
mod container;
pub(crate) mod letter;
mod number;
mod string;
mod syntax;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNanoType,
};

pub use column::ColumnParser;
pub(crate) use container::{anonymous_record, other_array_shape};
pub(crate) use number::{parse_float, write_float};
pub use string::{MAX_NAME_BYTES, from_utf8};
pub(crate) use string::{Overflow, fit};
pub(crate) use syntax::{
    invalid_syntax, is_space, split_radix, split_sign, trim, without_underscores,
};

use crate::datetime::{self, IntervalFields, output, round_micros};
use crate::{
    EnumType, Error, Interval, Json, Notation, Numeric, Result, SqlState, SystemType, Type, Value,
    json, numeric, vector,
};

/// Reads a value, and applies the type's modifier as storing it would.
pub fn parse<'a>(text: &str, ty: &Type, notation: impl Into<Notation<'a>>) -> Result<Value> {
    let notation @ Notation { zone, style } = notation.into();
    let order = style.date.order;
    Ok(match ty {
        Type::Bool => Value::Bool(parse_bool(text)?),
        Type::Int2 => Value::Int(number::parse_integer::<i16>(text, ty)?.into()),
        Type::Int4 => Value::Int(number::parse_integer::<i32>(text, ty)?.into()),
        Type::Int8 => Value::Int(number::parse_integer(text, ty)?),
        Type::Float4 => Value::Float(number::parse_float::<f32>(text, ty)?.into()),
        Type::Float8 => Value::Float(number::parse_float(text, ty)?),
        Type::Numeric(None) => Value::Numeric(Numeric::parse(text)?),
        Type::Numeric(Some(modifier)) => {
            Value::Numeric(Numeric::parse(text)?.with_modifier(*modifier)?)
        }
        Type::Text | Type::Varchar(_) | Type::Char(_) | Type::Name | Type::Unknown => {
            let (kept, padding) = fit(string::without_nul(text)?, ty, Overflow::Refuse)?;
            Value::Text(kept.to_owned() + &" ".repeat(padding))
        }
        Type::Oid => Value::Int(number::parse_oid(text)?.into()),
        Type::System(SystemType::Letter) => Value::Text(letter::write(letter::read(text))),
        Type::System(SystemType::AclItem) if !is_acl_item(text) => {
            return Err(invalid_syntax(ty, text));
        }
        Type::System(_) => Value::Text(string::without_nul(text)?.to_owned()),
        Type::Bytea => Value::Bytes(bytes::parse_bytea(text)?),
        Type::Date => Value::Int(datetime::parse_date(text, order)?.into()),
        Type::Time(digits) => Value::Int(round_micros(datetime::parse_time(text, order)?, *digits)),
        Type::Timestamp(digits) => {
            Value::Int(round_micros(datetime::parse_timestamp(text, None, order)?, *digits))
        }
        Type::TimestampTz(digits) => {
            Value::Int(round_micros(datetime::parse_timestamp(text, Some(zone), order)?, *digits))
        }
        Type::Interval => {
            Value::Interval(Interval::parse_fields(text, IntervalFields::ALL, style.interval)?)
        }
        Type::Uuid => Value::Bytes(bytes::parse_uuid(text)?),
        Type::Json => json::validate(text).map(|()| Value::Text(text.to_owned()))?,
        Type::Jsonb => Value::Text(Json::parse(text)?.to_string()),
        Type::Enum(labels) => Value::Int(parse_label(text, labels)?),
        Type::Array(element) => Value::List(container::parse_array(text, element, notation)?),
        Type::Vector(dimensions) => Value::Bytes(vector::parse(text, *dimensions)?),
        Type::Record(_) => return Err(anonymous_record()),
    })
}

fn parse_bool(text: &str) -> Result<bool> {
    let word = trim(text);
    let starts =
        |name: &str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    match (
        ["true", "yes", "on", "1"].into_iter().any(starts),
        ["false", "no", "off", "0"].into_iter().any(starts),
    ) {
        (is_true, is_false) if is_true != is_false => Ok(is_true),
        _ => Err(invalid_syntax("boolean", text)),
    }
}

/// Whether it has the form `grantee=privileges/grantor`. The roles are not looked up.
fn is_acl_item(text: &str) -> bool {
    text.match_indices('=').any(|(at, _)| {
        match trim(text[at + 1..].trim_start_matches(|c| "arwdDxtXUCTcsAm*".contains(c))) {
            "" => true,
            rest => rest.strip_prefix('/').is_some_and(|grantor| !matches!(grantor, "" | "\"\"")),
        }
    })
}

fn parse_label(text: &str, ty: &EnumType) -> Result<i64> {
    ty.labels.iter().position(|label| label == text).map(|position| position as i64).ok_or_else(
        || {
            Error::new(
                SqlState::INVALID_TEXT_REPRESENTATION,
                format!("invalid input value for enum {}: \"{text}\"", ty.name),
            )
        },
    )
}

/// Appends the text of a row that is not NULL.
pub fn write<'a>(
    array: &dyn Array,
    row: usize,
    ty: &Type,
    notation: impl Into<Notation<'a>>,
    out: &mut Vec<u8>,
) {
    let notation @ Notation { zone, style } = notation.into();
    crate::interrupt::check();
    let int32 = || array.as_primitive::<Int32Type>().value(row);
    let int64 = || array.as_primitive::<Int64Type>().value(row);
    match ty {
        Type::Bool => out.push(if array.as_boolean().value(row) { b't' } else { b'f' }),
        Type::Int2 => {
            number::write_integer(array.as_primitive::<Int16Type>().value(row).into(), out)
        }
        Type::Int4 => number::write_integer(int32().into(), out),
        Type::Int8 | Type::Oid => number::write_integer(int64(), out),
        Type::Float4 => number::write_float(
            array.as_primitive::<Float32Type>().value(row),
            style.extra_float_digits,
            out,
        ),
        Type::Float8 => number::write_float(
            array.as_primitive::<Float64Type>().value(row),
            style.extra_float_digits,
            out,
        ),
        Type::Numeric(_) => match numeric::small(array.as_binary_view().views()[row]) {
            Some((digits, scale)) => {
                numeric::write_decimal(itoa::Buffer::new().format(digits), scale, out)
            }
            None => out.extend(numeric::get(array.as_binary_view(), row).to_string().bytes()),
        },
        Type::Text
        | Type::Varchar(_)
        | Type::Char(_)
        | Type::Name
        | Type::System(_)
        | Type::Unknown
        | Type::Json
        | Type::Jsonb => {
            out.extend_from_slice(array.as_string::<i64>().value(row).as_bytes());
        }
        Type::Bytea if style.escapes_bytes => {
            bytes::write_escaped(array.as_binary::<i64>().value(row), out)
        }
        Type::Bytea => bytes::write_bytea(array.as_binary::<i64>().value(row), out),
        Type::Vector(_) => vector::write(array.as_binary::<i64>().value(row), out),
        Type::Date => output::write_date(int32(), style.date, out),
        Type::Time(_) => output::write_time(int64(), out),
        Type::Timestamp(_) => output::write_timestamp(int64(), None, style.date, out),
        Type::TimestampTz(_) => output::write_timestamp(int64(), Some(zone), style.date, out),
        Type::Interval => {
            Interval::from(array.as_primitive::<IntervalMonthDayNanoType>().value(row))
                .write(style.interval, out)
        }
        Type::Uuid => bytes::write_uuid(array.as_fixed_size_binary().value(row), out),
        Type::Enum(ty) => out.extend_from_slice(ty.labels[int32() as usize].as_bytes()),
        Type::Array(element) => {
            container::write_array(array.as_list(), row, element, notation, out)
        }
        Type::Record(fields) => {
            container::write_record(array.as_struct(), row, fields, notation, out)
        }
    }
}

/// The text of a value; `NULL` for a NULL.
pub fn format<'a>(value: &Value, ty: &Type, notation: impl Into<Notation<'a>>) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Text(text) => text.clone(),
        Value::Numeric(number) => number.to_string(),
        Value::Int(number) if ty.is_integer() => number.to_string(),
        _ => {
            written(|out| write(&Value::collect(ty, [value.clone()]), 0, ty, notation.into(), out))
        }
    }
}

/// What a writer of text produces.
pub(crate) fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8(out).expect("text forms are UTF-8")
}
