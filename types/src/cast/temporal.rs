//! Casts among dates, times, timestamps and intervals.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{Int32Type, Int64Type, IntervalMonthDayNanoType};

use super::CastContext;
use crate::datetime::{
    MICROS_PER_DAY, beyond_timestamps, checked_timestamp, date_to_timestamp, is_finite,
    round_micros, split, timestamp_to_date,
};
use crate::{Datum, Error, Interval, Result, SqlState, TimeZone, Type};

pub fn cast(
    array: &ArrayRef,
    from: &Type,
    to: &Type,
    context: CastContext,
    zone: &TimeZone,
) -> Result<ArrayRef> {
    let settled = |result, is_late| settled(result, is_late, context);
    let micros: Int64Array = match from {
        Type::Date => array
            .as_primitive::<Int32Type>()
            .try_unary(|date| settled(date_to_timestamp(date), date > 0))?,
        Type::Interval => array
            .as_primitive::<IntervalMonthDayNanoType>()
            .try_unary(|interval| time_of(interval.into()))?,
        _ => array.as_primitive().clone(),
    };
    let micros: Int64Array =
        match (matches!(from, Type::TimestampTz(_)), matches!(to, Type::TimestampTz(_))) {
            (true, false) => micros.unary_opt(|instant| Some(zone.wall_clock(instant))),
            (false, true) => micros.try_unary(|local| settled(zone.to_utc(local), local > 0))?,
            _ => micros,
        };
    Ok(match *to {
        Type::Date => Arc::new(micros.unary::<_, Int32Type>(timestamp_to_date)),
        Type::Interval => {
            Arc::new(micros.unary::<_, IntervalMonthDayNanoType>(|time| {
                Interval::from_micros(time).to_arrow()
            }))
        }
        Type::Time(digits) => {
            Arc::new(micros.unary_opt::<_, Int64Type>(|micros| to_time(micros, from, digits)))
        }
        Type::Timestamp(digits) | Type::TimestampTz(digits) => Arc::new(
            micros.try_unary::<_, Int64Type, _>(|micros| to_timestamp(micros, digits, context))?,
        ),
        _ => unreachable!("no cast leads from {from} to {to}"),
    })
}

/// [`cast`] for one value that is not NULL.
pub fn cast_datum(
    datum: Datum,
    from: &Type,
    to: &Type,
    context: CastContext,
    zone: &TimeZone,
) -> Result<Datum<'static>> {
    let micros = match (datum, from) {
        (Datum::Int(date), Type::Date) => {
            settled(date_to_timestamp(date as i32), date > 0, context)?
        }
        (Datum::Int(micros), _) => micros,
        (Datum::Interval(interval), _) => time_of(interval)?,
        _ => unreachable!("{datum:?} is not of type {from}"),
    };
    let micros = match (matches!(from, Type::TimestampTz(_)), matches!(to, Type::TimestampTz(_))) {
        (true, false) => zone.wall_clock(micros),
        (false, true) => settled(zone.to_utc(micros), micros > 0, context)?,
        _ => micros,
    };
    Ok(match *to {
        Type::Date => Datum::Int(timestamp_to_date(micros).into()),
        Type::Interval => Datum::Interval(Interval::from_micros(micros)),
        Type::Time(digits) => to_time(micros, from, digits).map_or(Datum::Null, Datum::Int),
        Type::Timestamp(digits) | Type::TimestampTz(digits) => {
            Datum::Int(to_timestamp(micros, digits, context)?)
        }
        _ => unreachable!("no cast leads from {from} to {to}"),
    })
}

/// In a comparison, a time beyond the range of timestamps is no error.
#[inline]
fn settled(result: Result<i64>, is_late: bool, context: CastContext) -> Result<i64> {
    match result {
        Err(_) if context == CastContext::Comparison => Ok(beyond_timestamps(is_late)),
        result => result,
    }
}

#[inline]
fn to_time(micros: i64, from: &Type, digits: Option<u8>) -> Option<i64> {
    let time = if matches!(from, Type::Time(_)) { micros } else { split(micros).1 };
    is_finite(micros).then(|| round_micros(time, digits))
}

#[inline]
fn to_timestamp(micros: i64, digits: Option<u8>, context: CastContext) -> Result<i64> {
    if !is_finite(micros) {
        return Ok(micros);
    }
    settled(checked_timestamp(round_micros(micros, digits).into()), micros > 0, context)
}

fn time_of(interval: Interval) -> Result<i64> {
    if !interval.is_finite() {
        return Err(Error::new(
            SqlState::DATETIME_FIELD_OVERFLOW,
            "cannot convert infinite interval to time",
        ));
    }
    Ok(interval.micros.rem_euclid(MICROS_PER_DAY))
}
