//! The text form of every type, as PostgreSQL reads and writes it.

mod bytes;
mod column;
mod container;
pub(crate) mod letter;
mod number;
mod string;
mod syntax;

use arrow::array::{Array, AsArray};

pub use column::ColumnParser;
pub(crate) use container::{anonymous_record, other_array_shape};
pub(crate) use number::{parse_float, write_float};
pub use string::{MAX_NAME_BYTES, from_utf8};
pub(crate) use string::{Overflow, fit};
pub(crate) use syntax::{
    invalid_syntax, is_space, split_radix, split_sign, trim, without_underscores,
};

use crate::datetime::{self, IntervalFields, output, round_micros};
use crate::layout::elements;
use crate::{
    Datum, EnumType, Error, Interval, Json, Notation, Numeric, Result, SqlState, SystemType, Type,
    Value, json, numeric, vector,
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
    let notation = notation.into();
    crate::interrupt::check();
    if let Some(datum) = Datum::in_array(array, row, ty) {
        return write_scalar(datum, ty, notation, out);
    }
    let write_item = |(array, row, ty): (&dyn Array, usize, &Type), out: &mut Vec<u8>| {
        write(array, row, ty, notation, out)
    };
    match ty {
        Type::Array(element) => {
            let lists = array.as_list::<i64>();
            let values = lists.values().as_ref();
            let item = |at| values.is_valid(at).then_some((values, at, &**element));
            container::write_array(elements(lists.value_offsets(), row).map(item), write_item, out)
        }
        Type::Record(fields) => {
            let columns = array.as_struct().columns().iter().zip(fields.iter());
            let items = columns.map(|(column, field)| {
                column.is_valid(row).then_some((column.as_ref(), row, &field.ty))
            });
            container::write_record(items, write_item, out)
        }
        _ => out.extend(numeric::get(array.as_binary_view(), row).to_string().bytes()),
    }
}

/// Appends the text of a value that is not NULL.
pub fn write_datum(datum: Datum, ty: &Type, notation: Notation, out: &mut Vec<u8>) {
    let Datum::List(_) = datum else { return write_scalar(datum, ty, notation, out) };
    let items = datum.items(ty).map(|item| Some(item).filter(|(item, _)| !item.is_null()));
    let write_item = |(item, ty): (Datum, &Type), out: &mut Vec<u8>| {
        crate::interrupt::check();
        write_datum(item, ty, notation, out)
    };
    match ty {
        Type::Array(_) => container::write_array(items, write_item, out),
        _ => container::write_record(items, write_item, out),
    }
}

#[inline(always)]
fn write_scalar(datum: Datum, ty: &Type, Notation { zone, style }: Notation, out: &mut Vec<u8>) {
    match (datum, ty) {
        (Datum::Bool(value), _) => out.push(if value { b't' } else { b'f' }),
        (Datum::Int(date), Type::Date) => output::write_date(date as i32, style.date, out),
        (Datum::Int(time), Type::Time(_)) => output::write_time(time, out),
        (Datum::Int(time), Type::Timestamp(_)) => {
            output::write_timestamp(time, None, style.date, out)
        }
        (Datum::Int(time), Type::TimestampTz(_)) => {
            output::write_timestamp(time, Some(zone), style.date, out)
        }
        (Datum::Int(label), Type::Enum(ty)) => {
            out.extend_from_slice(ty.labels[label as usize].as_bytes())
        }
        (Datum::Int(value), _) => number::write_integer(value, out),
        (Datum::Float(value), Type::Float4) => {
            number::write_float(value as f32, style.extra_float_digits, out)
        }
        (Datum::Float(value), _) => number::write_float(value, style.extra_float_digits, out),
        (Datum::Decimal(digits, scale), _) => {
            numeric::write_decimal(itoa::Buffer::new().format(digits), scale, out)
        }
        (Datum::WideNumeric(_), _) => out.extend(datum.to_numeric().to_string().bytes()),
        (Datum::Text(text), _) => out.extend_from_slice(text.as_bytes()),
        (Datum::Bytes(value), Type::Uuid) => bytes::write_uuid(value, out),
        (Datum::Bytes(value), Type::Vector(_)) => vector::write(value, out),
        (Datum::Bytes(value), _) if style.escapes_bytes => bytes::write_escaped(value, out),
        (Datum::Bytes(value), _) => bytes::write_bytea(value, out),
        (Datum::Interval(value), _) => value.write(style.interval, out),
        (Datum::Null | Datum::List(_), _) => unreachable!("{datum:?} is not a scalar"),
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
