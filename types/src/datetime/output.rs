//! Dates and times as text, in the styles `ISO` and `postgres`.

use super::{
    Civil, Clock, Interval, MICROS_PER_SECOND, TimeZone, is_finite, is_finite_date, split,
};

/// Writes the size of `value`, with zeros in front up to `width`.
fn write_padded(value: i64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs());
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

fn write_infinity(negative: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if negative { b"-infinity" } else { b"infinity" });
}

/// Writes a day, then whatever `rest` writes, then the era.
fn write_day(days: i64, out: &mut Vec<u8>, rest: impl FnOnce(&mut Vec<u8>)) {
    let civil = Civil::from_days(days);
    write_padded(civil.year_of_era(), 4, out);
    for field in [civil.month as u8, civil.day as u8] {
        out.extend_from_slice(&[b'-', b'0' + field / 10, b'0' + field % 10]);
    }
    rest(out);
    if civil.year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

pub fn write_date(date: i32, out: &mut Vec<u8>) {
    if is_finite_date(date) {
        write_day(date.into(), out, |_| {})
    } else {
        write_infinity(date < 0, out)
    }
}

/// Writes the size of `micros` as a clock shows it.
pub fn write_time(micros: i64, out: &mut Vec<u8>) {
    let clock = Clock::from(micros);
    write_padded(clock.hours, 2, out);
    for field in [clock.minutes, clock.micros / MICROS_PER_SECOND] {
        out.push(b':');
        write_padded(field, 2, out);
    }
    if micros % MICROS_PER_SECOND != 0 {
        out.push(b'.');
        write_padded(micros % MICROS_PER_SECOND, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// With a zone, writes a `timestamptz`. JSON's form has a `T`, and always the offset's minutes.
pub fn write_timestamp(timestamp: i64, zone: Option<&TimeZone>, for_json: bool, out: &mut Vec<u8>) {
    if !is_finite(timestamp) {
        return write_infinity(timestamp < 0, out);
    }
    let offset = zone.map(|zone| zone.offset(timestamp));
    let (day, time) = split(timestamp + i64::from(offset.unwrap_or(0)) * MICROS_PER_SECOND);
    write_day(day, out, |out| {
        out.push(if for_json { b'T' } else { b' ' });
        write_time(time, out);
        if let Some(offset) = offset {
            write_offset(offset, for_json, out);
        }
    });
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

pub fn write_interval(interval: Interval, out: &mut Vec<u8>) {
    if !interval.is_finite() {
        return write_infinity(interval.micros < 0, out);
    }
    // A field that follows a negative one shows its sign even if it is positive.
    let mut previous: Option<i64> = None;
    let mut start_field = |value: i64, out: &mut Vec<u8>| {
        out.extend(previous.map(|_| b' '));
        if value < 0 || previous.is_some_and(|previous| previous < 0) {
            out.push(if value < 0 { b'-' } else { b'+' });
        }
        previous = Some(value);
    };
    for (count, unit) in
        [(interval.months / 12, " year"), (interval.months % 12, " mon"), (interval.days, " day")]
    {
        if count != 0 {
            start_field(count.into(), out);
            write_padded(count.into(), 1, out);
            out.extend_from_slice(unit.as_bytes());
            out.extend((count != 1).then_some(b's'));
        }
    }
    if interval.micros != 0 || interval == Interval::default() {
        start_field(interval.micros, out);
        write_time(interval.micros, out);
    }
}
