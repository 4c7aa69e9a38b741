//! Values that binary formats give as bare numbers, as JSON that a column of their type can read.

use freshet_types::{Result, TimeZone, Type, Value, datetime, text};

use super::Json;

const DAY_MICROS: i128 = datetime::MICROS_PER_DAY as i128;
/// From 1970 to 2000.
const EPOCH_MICROS: i128 = -datetime::UNIX_EPOCH_MICROS as i128;

#[derive(Clone, Copy)]
pub enum Unit {
    Days,
    Millis,
    Micros,
    Nanos,
}

/// A date or a timestamp that counts from 1970, a time from midnight, or an interval.
pub fn moment(count: i64, unit: Unit, ty: &Type) -> Result<Json> {
    let micros = match (i128::from(count), unit) {
        (days, Unit::Days) => days * DAY_MICROS,
        (millis, Unit::Millis) => millis * 1000,
        (micros, Unit::Micros) => micros,
        (nanos, Unit::Nanos) => nanos.div_euclid(1000),
    };
    let value = match ty {
        Type::Interval => return Ok(format!("{micros} microseconds").into()),
        Type::Time(_) if (0..=DAY_MICROS).contains(&micros) => micros as i64,
        Type::Time(_) => return Err(datetime::out_of_range("time")),
        Type::Date => {
            datetime::checked_date((micros - EPOCH_MICROS).div_euclid(DAY_MICROS) as i64)?.into()
        }
        _ => datetime::checked_timestamp(micros - EPOCH_MICROS)?,
    };
    Ok(text::format(&Value::Int(value), ty, &TimeZone::utc()).into())
}

/// JSON has no number for NaN or the infinities.
pub fn float(value: impl std::fmt::Debug) -> Json {
    let text = format!("{value:?}");
    text.parse().unwrap_or(Json::String(text))
}
