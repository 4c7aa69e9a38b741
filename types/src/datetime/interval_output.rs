//! Intervals as text, in each `IntervalStyle`.

use super::output::{write_clock, write_infinity, write_padded, write_seconds, write_time};
use super::{Clock, Interval, MICROS_PER_SECOND};
use crate::style::IntervalStyle;

impl Interval {
    pub(crate) fn write(self, style: IntervalStyle, out: &mut Vec<u8>) {
        if !self.is_finite() {
            return write_infinity(self.micros < 0, out);
        }
        match style {
            IntervalStyle::Postgres => self.write_postgres(out),
            IntervalStyle::Verbose => self.write_verbose(out),
            IntervalStyle::SqlStandard => self.write_standard(out),
            IntervalStyle::Iso8601 => self.write_iso(out),
        }
    }

    /// Years, months, days, hours and minutes, and the microseconds that are left.
    fn fields(self) -> ([i64; 5], i64) {
        let (months, clock) = (i64::from(self.months), Clock::from(self.micros));
        ([months / 12, months % 12, self.days.into(), clock.hours, clock.minutes], clock.micros)
    }

    fn write_postgres(self, out: &mut Vec<u8>) {
        // A field that follows a negative one shows its sign even if it is positive.
        let mut previous: Option<i64> = None;
        let mut start_field = |value: i64, out: &mut Vec<u8>| {
            out.extend(previous.map(|_| b' '));
            if value < 0 || previous.is_some_and(|previous| previous < 0) {
                out.push(sign(value));
            }
            previous = Some(value);
        };
        for (count, unit) in self.fields().0.into_iter().zip([" year", " mon", " day"]) {
            if count != 0 {
                start_field(count, out);
                write_padded(count, 1, out);
                write_unit(unit, count == 1, out);
            }
        }
        if self.micros != 0 || self == Self::default() {
            start_field(self.micros, out);
            write_time(self.micros, out);
        }
    }

    /// If the first field is negative, all are negated and `ago` follows.
    fn write_verbose(self, out: &mut Vec<u8>) {
        let (fields, micros) = self.fields();
        let Some(first) = fields.into_iter().chain([micros]).find(|field| *field != 0) else {
            return out.extend_from_slice(b"@ 0");
        };
        out.push(b'@');
        for (count, unit) in fields.into_iter().zip([" year", " mon", " day", " hour", " min"]) {
            let count = count * first.signum();
            if count != 0 {
                out.push(b' ');
                write_minus(count, out);
                write_padded(count, 1, out);
                write_unit(unit, count == 1, out);
            }
        }
        if micros != 0 {
            out.push(b' ');
            write_minus(micros * first.signum(), out);
            write_seconds(micros, 1, out);
            write_unit(" sec", micros.abs() == MICROS_PER_SECOND, out);
        }
        if first < 0 {
            out.extend_from_slice(b" ago");
        }
    }

    /// The standard has one sign, and either months or the rest. Any other interval is written with
    /// all its fields, each with a sign.
    fn write_standard(self, out: &mut Vec<u8>) {
        let (months, days, micros) = (i64::from(self.months), i64::from(self.days), self.micros);
        let write_months = |out: &mut Vec<u8>| {
            write_padded(months / 12, 1, out);
            out.push(b'-');
            write_padded(months % 12, 1, out);
        };
        if self == Self::default() {
            out.push(b'0');
        } else if days == 0 && micros == 0 {
            write_minus(months, out);
            write_months(out);
        } else if months == 0 && days.signum() * micros.signum() >= 0 {
            write_minus(days.min(micros), out);
            if days != 0 {
                write_padded(days, 1, out);
                out.push(b' ');
            }
            write_clock(micros, 1, out);
        } else {
            out.push(sign(months));
            write_months(out);
            out.extend([b' ', sign(days)]);
            write_padded(days, 1, out);
            out.extend([b' ', sign(micros)]);
            write_clock(micros, 1, out);
        }
    }

    fn write_iso(self, out: &mut Vec<u8>) {
        if self == Self::default() {
            return out.extend_from_slice(b"PT0S");
        }
        let (fields, micros) = self.fields();
        out.push(b'P');
        for (count, unit) in fields.into_iter().zip(*b"YMDHM") {
            if unit == b'H' && self.micros != 0 {
                out.push(b'T');
            }
            if count != 0 {
                write_minus(count, out);
                write_padded(count, 1, out);
                out.push(unit);
            }
        }
        if micros != 0 {
            write_minus(micros, out);
            write_seconds(micros, 1, out);
            out.push(b'S');
        }
    }
}

fn sign(value: i64) -> u8 {
    if value < 0 { b'-' } else { b'+' }
}

fn write_minus(value: i64, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
}

fn write_unit(unit: &str, is_one: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(unit.as_bytes());
    if !is_one {
        out.push(b's');
    }
}
