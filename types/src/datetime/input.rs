//! Reads dates, times and timestamps. Ambiguous dates are month, day, year.

use super::lexer::{self, Fault, Token, integer, split_fraction};
use super::{
    Civil, JULIAN_EPOCH, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_SECOND, MONTH_NAMES, TimeZone,
    UNIX_EPOCH_MICROS, WEEKDAY_NAMES, checked_date, join, timestamp_to_date,
};
use crate::{Error, Result};

#[inline]
pub fn parse_date(text: &str) -> Result<i32> {
    if let Some((days, [])) = iso_date(text.as_bytes()) {
        return Ok(days as i32);
    }
    parse_any_date(text)
}

fn parse_any_date(text: &str) -> Result<i32> {
    let fail = |fault: Fault| fault.into_error("date", text);
    let fields = Fields::read(text, false).map_err(fail)?;
    match fields.special {
        Some(timestamp) => Ok(timestamp_to_date(timestamp)),
        None => checked_date(fields.days().map_err(fail)?).map_err(|error| quoting(&error, text)),
    }
}

pub fn parse_time(text: &str) -> Result<i64> {
    let read = || {
        let fields = Fields::read(text, true)?;
        if fields.year.or(fields.month).or(fields.day).is_some() {
            fields.days()?;
        }
        fields.time.filter(|_| fields.special.is_none()).ok_or(Fault::Syntax)
    };
    read().map_err(|fault| fault.into_error("time", text))
}

/// With a zone, reads a `timestamptz`, which is in that zone unless it names its own.
pub fn parse_timestamp(text: &str, zone: Option<&TimeZone>) -> Result<i64> {
    let fail = |fault: Fault| {
        fault
            .into_error(if zone.is_some() { "timestamp with time zone" } else { "timestamp" }, text)
    };
    let (days, time, own_zone) = match iso_timestamp(text) {
        Some(parts) => parts,
        None => {
            let fields = Fields::read(text, false).map_err(fail)?;
            if let Some(timestamp) = fields.special {
                return Ok(timestamp);
            }
            (fields.days().map_err(fail)?, fields.time.unwrap_or(0), fields.zone)
        }
    };
    let timestamp = match (zone, &own_zone) {
        (None, _) => join(days, time),
        (Some(_), Some(Zone::Offset(seconds))) => {
            join(days, time - i64::from(*seconds) * MICROS_PER_SECOND)
        }
        (Some(_), Some(Zone::Named(zone))) | (Some(zone), None) => {
            join(days, time).and_then(|local| zone.to_utc(local))
        }
    };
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

/// Reads `8`, `0800`, `08:00` or `08:00:00` as seconds.
fn offset(negative: bool, text: &str) -> Result<i32, Fault> {
    let mut fields = text.split(':').map(integer);
    let (hours, minutes, seconds) =
        match [fields.next(), fields.next(), fields.next(), fields.next()] {
            [Some(Ok(packed)), None, ..] if text.len() > 2 => (packed / 100, packed % 100, 0),
            [Some(hours), minutes, seconds, None] => {
                (hours?, minutes.unwrap_or(Ok(0))?, seconds.unwrap_or(Ok(0))?)
            }
            _ => return Err(Fault::Syntax),
        };
    if hours > 15 || minutes > 59 || seconds > 59 {
        return Err(Fault::OffsetOverflow);
    }
    let seconds = (3600 * hours + 60 * minutes + seconds) as i32;
    Ok(if negative { -seconds } else { seconds })
}

/// The position of a name, given in full or by its first three letters.
fn find_name(names: &[&str], word: &str) -> Option<usize> {
    let word =
        if matches!(word, "sept" | "tues" | "weds" | "thur" | "thurs") { &word[..3] } else { word };
    names
        .iter()
        .position(|name| name.eq_ignore_ascii_case(word) || name[..3].eq_ignore_ascii_case(word))
}

enum Zone {
    /// Seconds east of Greenwich.
    Offset(i32),
    Named(TimeZone),
}

/// What the text has said so far. Nothing may be said twice.
#[derive(Default)]
struct Fields {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    /// The year had at most two digits, and so lies between 1970 and 2069.
    short_year: bool,
    named_month: bool,
    before_christ: Option<bool>,
    time: Option<i64>,
    afternoon: Option<bool>,
    zone: Option<Zone>,
    /// `epoch` or an infinity.
    special: Option<i64>,
}

fn set<T>(field: &mut Option<T>, value: T) -> Result<(), Fault> {
    field.replace(value).map_or(Ok(()), |_| Err(Fault::Syntax))
}

impl Fields {
    /// In a `time`, a number on its own is a time rather than part of a date.
    fn read(text: &str, is_time: bool) -> Result<Self, Fault> {
        let text = text.to_ascii_lowercase();
        let is_keyword = |word: &str| {
            matches!(word, "t" | "j" | "am" | "pm") || find_name(&MONTH_NAMES, word).is_some()
        };
        let mut fields = Self::default();
        let mut tokens = lexer::tokens(&text, is_keyword)?.into_iter();
        while let Some(token) = tokens.next() {
            match token {
                Token::Time(time) => set(&mut fields.time, lexer::time(time)?)?,
                Token::Word("t") => match tokens.next() {
                    Some(Token::Time(time)) if is_time || fields.has_date() => {
                        set(&mut fields.time, lexer::time(time)?)?
                    }
                    Some(Token::Number(time) | Token::Joined(time))
                        if is_time || fields.has_date() =>
                    {
                        fields.packed_time(time)?
                    }
                    _ => return Err(Fault::Syntax),
                },
                Token::Word("j" | "jd" | "julian") => match tokens.next() {
                    Some(Token::Number(day)) => fields.julian_day(day)?,
                    _ => return Err(Fault::Syntax),
                },
                Token::Word(word) => fields.word(word)?,
                Token::Number(number) if is_time || fields.has_date() => {
                    fields.packed_time(number)?
                }
                Token::Number(number) if number.contains('.') && fields.is_blank() => {
                    fields.date(number)?
                }
                Token::Number(number) if number.len() >= 6 && fields.is_blank() => {
                    fields.packed_date(number)?
                }
                Token::Number(number) => fields.number(number)?,
                Token::Joined(text)
                    if fields.month.and(fields.day).is_none()
                        && !(is_time && fields.time.is_some()) =>
                {
                    fields.date(text)?
                }
                Token::Joined(time) if time.starts_with(|c: char| c.is_ascii_digit()) => {
                    fields.packed_time(time)?
                }
                Token::Joined(name) => set(
                    &mut fields.zone,
                    Zone::Named(TimeZone::lookup(name).map_err(Fault::Other)?),
                )?,
                Token::Signed(negative, "infinity") => {
                    set(&mut fields.special, if negative { i64::MIN } else { i64::MAX })?
                }
                Token::Signed(negative, text) => {
                    set(&mut fields.zone, Zone::Offset(offset(negative, text)?))?
                }
            }
        }
        if fields.special.is_some() && !fields.is_blank() {
            return Err(Fault::Syntax);
        }
        if let (Some(time), Some(afternoon)) = (&mut fields.time, fields.afternoon) {
            if *time >= 13 * MICROS_PER_HOUR {
                return Err(Fault::FieldOverflow);
            }
            *time = *time % (MICROS_PER_DAY / 2) + i64::from(afternoon) * (MICROS_PER_DAY / 2);
        }
        if fields.time > Some(MICROS_PER_DAY) { Err(Fault::FieldOverflow) } else { Ok(fields) }
    }

    fn is_blank(&self) -> bool {
        self.year.or(self.month).or(self.day).is_none()
    }

    fn has_date(&self) -> bool {
        self.year.and(self.month).and(self.day).is_some()
    }

    fn word(&mut self, word: &str) -> Result<(), Fault> {
        if let Some(month) = find_name(&MONTH_NAMES, word) {
            // In `8 Jan`, the number was taken for a month before the name came.
            if !self.named_month && self.day.is_none() {
                self.day = self.month.take();
            }
            self.named_month = true;
            return set(&mut self.month, month as i64 + 1);
        }
        match word {
            "at" | "on" => Ok(()),
            "am" | "pm" => set(&mut self.afternoon, word == "pm"),
            "ad" | "bc" => set(&mut self.before_christ, word == "bc"),
            "allballs" => set(&mut self.time, 0),
            "epoch" => set(&mut self.special, UNIX_EPOCH_MICROS),
            "infinity" => set(&mut self.special, i64::MAX),
            // A cast must give the same value every time, or a view could not retract its result.
            "now" | "today" | "tomorrow" | "yesterday" => Err(Fault::Other(
                Error::unsupported(format!("the date/time input \"{word}\""))
                    .with_hint("Use now() or current_date."),
            )),
            _ if find_name(&WEEKDAY_NAMES, word).is_some() => Ok(()),
            _ => match TimeZone::abbreviation_offset(word) {
                Some(seconds) => set(&mut self.zone, Zone::Offset(seconds)),
                None => set(
                    &mut self.zone,
                    Zone::Named(TimeZone::lookup(word).map_err(|_| Fault::Syntax)?),
                ),
            },
        }
    }

    /// Reads parts joined by punctuation, which must complete the date.
    fn date(&mut self, text: &str) -> Result<(), Fault> {
        let parts =
            || text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
        let is_number = |part: &&str| part.as_bytes()[0].is_ascii_digit();
        for name in parts().filter(|part| !is_number(part)) {
            set(&mut self.month, find_name(&MONTH_NAMES, name).ok_or(Fault::Syntax)? as i64 + 1)?;
            self.named_month = true;
        }
        parts().filter(is_number).try_for_each(|number| self.number(number))?;
        if self.has_date() { Ok(()) } else { Err(Fault::Syntax) }
    }

    /// Places one number of a date, by its length and by what came before it.
    fn number(&mut self, digits: &str) -> Result<(), Fault> {
        let value = integer(digits)?;
        let is_long = digits.len() > 2;
        match (self.year, self.month, self.day) {
            (Some(_), None, None) if digits.len() == 3 && (1..=366).contains(&value) => {
                (self.day_of_year, self.month, self.day) = (Some(value), Some(1), Some(1));
            }
            (None, None, None) if is_long => self.year = Some(value),
            (None, Some(_), None) if is_long && self.named_month => self.year = Some(value),
            (_, None, _) => self.month = Some(value),
            (_, _, None) => self.day = Some(value),
            (None, ..) => (self.year, self.short_year) = (Some(value), !is_long),
            _ => return Err(Fault::Syntax),
        }
        Ok(())
    }

    /// Reads `19990108` or `990108`.
    fn packed_date(&mut self, digits: &str) -> Result<(), Fault> {
        let packed = integer(digits)?;
        self.short_year = digits.len() == 6;
        (self.year, self.month, self.day) =
            (Some(packed / 10_000), Some(packed / 100 % 100), Some(packed % 100));
        Ok(())
    }

    /// Reads `040506`, `0405` or `040506.789`, perhaps followed by an offset west.
    fn packed_time(&mut self, text: &str) -> Result<(), Fault> {
        let (time, west) =
            text.split_once('-').map_or((text, None), |(time, west)| (time, Some(west)));
        if let Some(west) = west {
            set(&mut self.zone, Zone::Offset(offset(true, west)?))?;
        }
        let (digits, fraction) = split_fraction(time)?;
        let packed = match digits.len() {
            6 => integer(digits)?,
            4 => integer(digits)? * 100,
            _ => return Err(Fault::Syntax),
        };
        set(
            &mut self.time,
            lexer::clock(packed / 10_000, packed / 100 % 100, packed % 100, fraction)?,
        )
    }

    fn julian_day(&mut self, number: &str) -> Result<(), Fault> {
        let (digits, fraction) = split_fraction(number)?;
        let day = i32::try_from(integer(digits)?).map_err(|_| Fault::FieldOverflow)?;
        let civil = Civil::from_days(i64::from(day) - JULIAN_EPOCH);
        if fraction > 0.0 {
            set(&mut self.time, (fraction * MICROS_PER_DAY as f64) as i64)?;
        }
        set(&mut self.before_christ, civil.year <= 0)?;
        set(&mut self.year, civil.year_of_era())?;
        set(&mut self.month, civil.month)?;
        set(&mut self.day, civil.day)
    }

    fn days(&self) -> Result<i64, Fault> {
        if self.month.is_some_and(|month| !(1..=12).contains(&month))
            || self.day.is_some_and(|day| !(1..=31).contains(&day))
        {
            return Err(Fault::FieldOverflow);
        }
        let (Some(year), Some(month), Some(day)) = (self.year, self.month, self.day) else {
            return Err(Fault::Syntax);
        };
        let year = match self.before_christ {
            None | Some(false) if self.short_year => year + if year < 70 { 2000 } else { 1900 },
            _ if year == 0 => return Err(Fault::FieldOverflow),
            Some(true) => 1 - year,
            _ => year,
        };
        let civil = Civil::new(year, month, day).ok_or(Fault::FieldOverflow)?;
        Ok(civil.days() + self.day_of_year.map_or(0, |day| day - 1))
    }
}
