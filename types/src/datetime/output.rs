//! Dates and times as text, in each `DateStyle`.

use super::{
    Civil, Clock, MICROS_PER_SECOND, MONTH_NAMES, TimeZone, WEEKDAY_NAMES, is_finite,
    is_finite_date, split, weekday,
};
use crate::style::{DateFormat, DateOrder, DateStyle};

/// A zone's abbreviation, which is ASCII, is cut to this length.
const MAX_ABBREVIATION_BYTES: usize = 10;

/// Writes the size of `value`, with zeros in front up to `width`.
pub(super) fn write_padded(value: i64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs());
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

pub(super) fn write_infinity(negative: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if negative { b"-infinity" } else { b"infinity" });
}

fn write_day(civil: Civil, DateStyle { format, order }: DateStyle, out: &mut Vec<u8>) {
    let (year, month, day) = ((civil.year_of_era(), 4), (civil.month, 2), (civil.day, 2));
    let ordered =
        if order == DateOrder::DayFirst { [day, month, year] } else { [month, day, year] };
    let (fields, separator) = match format {
        DateFormat::Iso => ([year, month, day], b'-'),
        DateFormat::Sql => (ordered, b'/'),
        DateFormat::Postgres => (ordered, b'-'),
        DateFormat::German => ([day, month, year], b'.'),
    };
    for (value, width) in fields {
        write_padded(value, width, out);
        out.push(separator);
    }
    out.pop();
}

fn write_era(civil: Civil, out: &mut Vec<u8>) {
    if civil.year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

pub fn write_date(date: i32, style: DateStyle, out: &mut Vec<u8>) {
    if !is_finite_date(date) {
        return write_infinity(date < 0, out);
    }
    let civil = Civil::from_days(date.into());
    write_day(civil, style, out);
    write_era(civil, out);
}

/// Writes the size of `micros` as a clock shows it.
pub fn write_time(micros: i64, out: &mut Vec<u8>) {
    write_clock(micros, 2, out);
}

pub(super) fn write_clock(micros: i64, hour_digits: usize, out: &mut Vec<u8>) {
    let clock = Clock::from(micros);
    write_padded(clock.hours, hour_digits, out);
    out.push(b':');
    write_padded(clock.minutes, 2, out);
    out.push(b':');
    write_seconds(clock.micros, 2, out);
}

/// Writes the size of `micros` in seconds, with only as many decimals as it needs.
pub(super) fn write_seconds(micros: i64, width: usize, out: &mut Vec<u8>) {
    write_padded(micros / MICROS_PER_SECOND, width, out);
    if micros % MICROS_PER_SECOND != 0 {
        out.push(b'.');
        write_padded(micros % MICROS_PER_SECOND, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// With a zone, writes a `timestamptz`.
pub fn write_timestamp(
    timestamp: i64,
    zone: Option<&TimeZone>,
    style: DateStyle,
    out: &mut Vec<u8>,
) {
    if !is_finite(timestamp) {
        return write_infinity(timestamp < 0, out);
    }
    let offset = zone.map_or(0, |zone| zone.offset(timestamp));
    let (days, time) = split(timestamp + i64::from(offset) * MICROS_PER_SECOND);
    let civil = Civil::from_days(days);
    if style.format == DateFormat::Postgres {
        let weekday = &WEEKDAY_NAMES[weekday(days) as usize][..3];
        let (month, day) = (&MONTH_NAMES[civil.month as usize - 1][..3], civil.day);
        out.extend(match style.order {
            DateOrder::DayFirst => format!("{weekday} {day:02} {month} ").into_bytes(),
            _ => format!("{weekday} {month} {day:02} ").into_bytes(),
        });
        write_time(time, out);
        out.push(b' ');
        write_padded(civil.year_of_era(), 4, out);
    } else {
        write_day(civil, style, out);
        out.push(b' ');
        write_time(time, out);
    }
    match zone {
        Some(_) if style.format == DateFormat::Iso => write_offset(offset, false, out),
        Some(zone) => {
            out.push(b' ');
            out.extend(zone.abbreviation(timestamp).bytes().take(MAX_ABBREVIATION_BYTES));
        }
        None => {}
    }
    write_era(civil, out);
}

/// JSON's form is ISO's with a `T`, and always has the offset's minutes.
pub fn write_json_timestamp(timestamp: i64, zone: Option<&TimeZone>, out: &mut Vec<u8>) {
    if !is_finite(timestamp) {
        return write_infinity(timestamp < 0, out);
    }
    let offset = zone.map_or(0, |zone| zone.offset(timestamp));
    let (days, time) = split(timestamp + i64::from(offset) * MICROS_PER_SECOND);
    let civil = Civil::from_days(days);
    write_day(civil, DateStyle::default(), out);
    out.push(b'T');
    write_time(time, out);
    if zone.is_some() {
        write_offset(offset, true, out);
    }
    write_era(civil, out);
}

pub fn write_offset(seconds: i32, always_minutes: bool, out: &mut Vec<u8>) {
    let seconds = i64::from(seconds);
    out.push(if seconds < 0 { b'-' } else { b'+' });
    write_padded(seconds / 3600, 2, out);
    if always_minutes || seconds % 3600 != 0 {
        out.push(b':');
        write_padded(seconds / 60 % 60, 2, out);
    }
    if seconds % 60 != 0 {
        out.push(b':');
        write_padded(seconds % 60, 2, out);
    }
}
