//! Dates, times, intervals and time zones.
//!
//! A date is an `i32` of days and a timestamp an `i64` of microseconds, both since 2000-01-01, with
//! the extremes standing for the infinities. A `timestamptz` counts in UTC.

mod abbreviations;
mod calendar;
mod fields;
mod input;
mod interval;
mod interval_input;
mod interval_output;
mod lexer;
pub(crate) mod output;
mod unit;
mod zone;
mod zone_list;

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

pub use calendar::{
    Civil, Clock, JULIAN_EPOCH, MONTH_NAMES, WEEKDAY_NAMES, days_in_month, iso_week,
    iso_week_start, weekday,
};
pub use input::{parse_date, parse_time, parse_timestamp};
pub use interval::Interval;
pub use interval_input::IntervalFields;
pub use unit::Unit;
pub use zone::TimeZone;
pub use zone_list::{ListedZone, zone_abbreviations, zone_names};

use crate::{Error, Result, SqlState};

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;

/// 1970-01-01, as a timestamp.
pub const UNIX_EPOCH_MICROS: i64 = -10_957 * MICROS_PER_DAY;

/// From 4714-11-24 BC to 5874897-12-31.
const DATES: Range<i64> = -JULIAN_EPOCH..2_145_031_949;

/// From 4714-11-24 BC to 294276-12-31.
const TIMESTAMPS: Range<i64> = -JULIAN_EPOCH * MICROS_PER_DAY..106_751_983 * MICROS_PER_DAY;

/// A value that does not fit its type, as in "timestamp out of range".
pub fn out_of_range(what: &str) -> Error {
    Error::new(SqlState::DATETIME_FIELD_OVERFLOW, format!("{what} out of range"))
}

#[inline]
pub fn is_finite_date(date: i32) -> bool {
    date != i32::MIN && date != i32::MAX
}

#[inline]
pub fn is_finite(timestamp: i64) -> bool {
    timestamp != i64::MIN && timestamp != i64::MAX
}

/// The finite date with this number, if there is one.
#[inline]
pub fn checked_date(days: i64) -> Result<i32> {
    if DATES.contains(&days) { Ok(days as i32) } else { Err(out_of_range("date")) }
}

/// The finite timestamp with this number, if there is one.
#[inline]
pub fn checked_timestamp(micros: i128) -> Result<i64> {
    i64::try_from(micros)
        .ok()
        .filter(|micros| TIMESTAMPS.contains(micros))
        .ok_or_else(|| out_of_range("timestamp"))
}

/// What sorts after every finite timestamp, or before them, in any zone, and is no infinity.
pub(crate) fn beyond_timestamps(is_late: bool) -> i64 {
    let margin = 2 * MICROS_PER_DAY;
    if is_late { TIMESTAMPS.end + margin } else { TIMESTAMPS.start - margin }
}

/// The timestamp that is `micros` after the start of a day.
#[inline]
pub fn join(days: i64, micros: i64) -> Result<i64> {
    checked_timestamp(i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(micros))
}

/// The day and the time of day of a finite timestamp.
#[inline]
pub fn split(timestamp: i64) -> (i64, i64) {
    (timestamp.div_euclid(MICROS_PER_DAY), timestamp.rem_euclid(MICROS_PER_DAY))
}

/// The clock, as a `timestamptz`.
pub fn now() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    UNIX_EPOCH_MICROS + elapsed.as_micros() as i64
}

#[inline]
pub fn date_to_timestamp(date: i32) -> Result<i64> {
    match date {
        i32::MIN => Ok(i64::MIN),
        i32::MAX => Ok(i64::MAX),
        _ => join(date.into(), 0)
            .map_err(|error| Error::new(error.code(), "date out of range for timestamp")),
    }
}

#[inline]
pub fn timestamp_to_date(timestamp: i64) -> i32 {
    match timestamp {
        i64::MIN => i32::MIN,
        i64::MAX => i32::MAX,
        _ => split(timestamp).0 as i32,
    }
}

/// Rounds a time or timestamp to `digits` after the point, with halves away from zero.
pub fn round_micros(micros: i64, digits: Option<u8>) -> i64 {
    match digits {
        Some(digits @ ..6) if is_finite(micros) => {
            let unit = 10_i64.pow(6 - u32::from(digits));
            micros.saturating_add(micros.signum() * (unit / 2)) / unit * unit
        }
        _ => micros,
    }
}

/// `timestamp + interval`; with a zone, `timestamptz + interval`, in which months and days move the
/// local calendar and the rest is elapsed time.
pub fn add_interval(timestamp: i64, interval: Interval, zone: Option<&TimeZone>) -> Result<i64> {
    if !interval.is_finite() {
        let opposed = !is_finite(timestamp) && timestamp != interval.micros;
        return if opposed { Err(out_of_range("timestamp")) } else { Ok(interval.micros) };
    }
    if !is_finite(timestamp) {
        return Ok(timestamp);
    }
    let move_day = |timestamp: i64, step: &dyn Fn(i64) -> i64| {
        let (day, time) = split(zone.map_or(timestamp, |zone| zone.wall_clock(timestamp)));
        let moved = join(step(day), time)?;
        zone.map_or(Ok(moved), |zone| zone.to_utc(moved))
    };
    let mut result = timestamp;
    if interval.months != 0 {
        result = move_day(result, &|day| Civil::from_days(day).add_months(interval.months).days())?;
    }
    if interval.days != 0 {
        result = move_day(result, &|day| day + i64::from(interval.days))?;
    }
    checked_timestamp(i128::from(result) + i128::from(interval.micros))
}
