//! Reads dates, times and timestamps: ISO's forms directly, and all others through [`Fields`].

use super::fields::{Fields, Zone};
use super::lexer::{self, Fault, offset};
use super::{
    Civil, MICROS_PER_DAY, MICROS_PER_SECOND, TimeZone, checked_date, join, timestamp_to_date,
};
use crate::style::DateOrder;
use crate::{Error, Result};

#[inline]
pub fn parse_date(text: &str, order: DateOrder) -> Result<i32> {
    if let Some((days, [])) = iso_date(text.as_bytes()) {
        return Ok(days as i32);
    }
    parse_any_date(text, order)
}

fn parse_any_date(text: &str, order: DateOrder) -> Result<i32> {
    let fail = |fault: Fault| fault.into_error("date", text);
    let fields = Fields::of_timestamp(text, order).map_err(fail)?;
    match fields.special {
        Some(timestamp) => Ok(timestamp_to_date(timestamp)),
        None => checked_date(fields.days().map_err(fail)?).map_err(|error| quoting(&error, text)),
    }
}

pub fn parse_time(text: &str, order: DateOrder) -> Result<i64> {
    Fields::time_of_day(text, order).map_err(|fault| fault.into_error("time", text))
}

/// With a zone, reads a `timestamptz`, which is in that zone unless it names its own.
pub fn parse_timestamp(text: &str, zone: Option<&TimeZone>, order: DateOrder) -> Result<i64> {
    let fail = |fault: Fault| {
        fault
            .into_error(if zone.is_some() { "timestamp with time zone" } else { "timestamp" }, text)
    };
    let (days, time, own_zone) = match iso_timestamp(text) {
        Some(parts) => parts,
        None => {
            let fields = Fields::of_timestamp(text, order).map_err(fail)?;
            if let Some(timestamp) = fields.special {
                return Ok(timestamp);
            }
            (fields.days().map_err(fail)?, fields.time.unwrap_or(0), fields.zone)
        }
    };
    // The local time may lie just outside the range that the instant lies in.
    let offset = match (zone, &own_zone) {
        (None, _) => 0,
        (Some(_), Some(Zone::Offset(seconds))) => *seconds,
        (Some(_), Some(Zone::Named(zone))) | (Some(zone), None) => {
            zone.local_offset(days.saturating_mul(MICROS_PER_DAY).saturating_add(time))
        }
    };
    let timestamp = join(days, time - i64::from(offset) * MICROS_PER_SECOND);
    timestamp.map_err(|error| quoting(&error, text))
}

fn quoting(error: &Error, text: &str) -> Error {
    Error::new(error.code(), format!("{error}: \"{text}\""))
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Option<i64> {
    (tens.is_ascii_digit() && ones.is_ascii_digit())
        .then(|| i64::from((tens - b'0') * 10 + (ones - b'0')))
}

/// The fast path: `1999-01-08`, and what follows it.
#[inline]
fn iso_date(text: &[u8]) -> Option<(i64, &[u8])> {
    let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = *text else { return None };
    let year = Some(100 * two_digits(y1, y2)? + two_digits(y3, y4)?).filter(|&year| year > 0)?;
    Some((Civil::new(year, two_digits(m1, m2)?, two_digits(d1, d2)?)?.days(), rest))
}

/// The fast path: `1999-01-08 04:05:06`, perhaps with a fraction and an offset.
fn iso_timestamp(text: &str) -> Option<(i64, i64, Option<Zone>)> {
    let (days, rest) = iso_date(text.as_bytes())?;
    let [b' ' | b'T', h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] = *rest else {
        return None;
    };
    let (hours, minutes, seconds) = (two_digits(h1, h2)?, two_digits(m1, m2)?, two_digits(s1, s2)?);
    let mut time =
        lexer::clock(hours, minutes, seconds, 0.0).ok().filter(|&time| time < MICROS_PER_DAY)?;
    let mut rest = rest;
    if let Some(fraction) = rest.strip_prefix(b".") {
        let digits = fraction.iter().take(6).take_while(|byte| byte.is_ascii_digit()).count();
        let value =
            fraction[..digits].iter().fold(0, |value, digit| 10 * value + i64::from(digit - b'0'));
        time += value * 10_i64.pow(6 - digits as u32);
        rest = &fraction[digits..];
    }
    let zone = match rest {
        [] => None,
        b"Z" => Some(0),
        [sign @ (b'+' | b'-'), ..] => {
            Some(offset(*sign == b'-', &text[text.len() - rest.len() + 1..]).ok()?)
        }
        _ => return None,
    };
    Some((days, time, zone.map(Zone::Offset)))
}
