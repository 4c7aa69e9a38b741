//! Works out which field of a date or a time each token of its text gives.

use super::abbreviations::{self, Abbreviation};
use super::lexer::{self, Fault, Token, find_name, offset, split_fraction};
use super::{
    Civil, JULIAN_EPOCH, MICROS_PER_DAY, MICROS_PER_HOUR, MONTH_NAMES, TimeZone, UNIX_EPOCH_MICROS,
    WEEKDAY_NAMES,
};
use crate::Error;
use crate::style::DateOrder;

pub enum Zone {
    /// Seconds east of Greenwich.
    Offset(i32),
    Named(TimeZone),
}

/// What the text has said so far. Nothing may be said twice.
#[derive(Default)]
pub struct Fields {
    order: DateOrder,
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    weekday: Option<usize>,
    /// The year had at most two digits, and so lies between 1970 and 2069.
    short_year: bool,
    named_month: bool,
    /// The date was a Julian day, so its year counts through zero.
    is_julian: bool,
    before_christ: Option<bool>,
    pub time: Option<i64>,
    afternoon: Option<bool>,
    pub zone: Option<Zone>,
    /// Summer time was named: by the word `dst` if true, and else by the zone's abbreviation.
    summer: Option<bool>,
    /// `epoch` or an infinity.
    pub special: Option<i64>,
}

fn set<T>(field: &mut Option<T>, value: T) -> Result<(), Fault> {
    field.replace(value).map_or(Ok(()), |_| Err(Fault::Syntax))
}

/// Reads a run of digits that fits an `integer`.
fn integer(digits: &str) -> Result<i64, Fault> {
    let value = lexer::integer(digits)?;
    if value > i32::MAX.into() { Err(Fault::FieldOverflow) } else { Ok(value) }
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

impl Fields {
    pub fn of_timestamp(text: &str, order: DateOrder) -> Result<Self, Fault> {
        let mut fields = Self::read(text, order, false)?;
        if fields.special.is_none() {
            fields.finish_time()?;
        } else if !fields.is_blank() || fields.time.is_some() || fields.zone.is_some() {
            return Err(Fault::Syntax);
        }
        Ok(fields)
    }

    /// The value of a `time`. A date and a zone are checked, and then dropped.
    pub fn time_of_day(text: &str, order: DateOrder) -> Result<i64, Fault> {
        let mut fields = Self::read(text, order, true)?;
        if !fields.is_blank() {
            fields.days()?;
        }
        fields.time.ok_or(Fault::Syntax)?;
        fields.finish_time()?;
        let needs_date = match &fields.zone {
            Some(Zone::Named(zone)) => zone.needs_date(),
            _ => false,
        };
        if needs_date && !fields.has_date() || fields.special.is_some() || fields.weekday.is_some()
        {
            return Err(Fault::Syntax);
        }
        fields.time.ok_or(Fault::Syntax)
    }

    /// In a `time`, a number on its own is a time rather than part of a date.
    fn read(text: &str, order: DateOrder, is_time: bool) -> Result<Self, Fault> {
        let text = text.to_ascii_lowercase();
        let mut fields = Self { order, ..Self::default() };
        let tokens = lexer::tokens(&text)?;
        // A `time` may start with a date only if a time or a zone's name follows.
        let mut may_be_date =
            matches!(tokens[..], [_, Token::Time(_), ..] | [_, .., Token::Joined(_)]);
        let mut tokens = tokens.into_iter();
        while let Some(token) = tokens.next() {
            match token {
                Token::Time(time) => fields.clock(time)?,
                Token::Word("t") if is_time || fields.has_date() => match tokens.next() {
                    Some(Token::Time(time)) => fields.clock(time)?,
                    Some(Token::Number(time) | Token::Joined(time)) => fields.packed_time(time)?,
                    _ => return Err(Fault::Syntax),
                },
                Token::Word("j" | "jd" | "julian") => match tokens.next() {
                    Some(Token::Number(day)) => fields.julian_day(day)?,
                    Some(Token::Joined(day)) if let Some((day, west)) = day.split_once('-') => {
                        fields.julian_day(day)?;
                        set(&mut fields.time, 0)?;
                        set(&mut fields.zone, Zone::Offset(offset(true, west)?))?;
                    }
                    _ => return Err(Fault::Syntax),
                },
                Token::Word(word) => fields.word(word)?,
                Token::Number(number) if is_time => fields.packed_time(number)?,
                Token::Number(number) => fields.lone_number(number)?,
                Token::Joined(text) => {
                    let is_date =
                        if is_time { may_be_date } else { fields.month.and(fields.day).is_none() };
                    if is_date {
                        fields.date(text)?;
                    } else if !starts_with_digit(text) {
                        let zone = TimeZone::lookup(text).map_err(Fault::Other)?;
                        set(&mut fields.zone, Zone::Named(zone))?;
                    } else if text.contains('-') && fields.time.is_none() {
                        fields.packed_time(text)?;
                    } else {
                        return Err(Fault::Syntax);
                    }
                }
                Token::Signed(negative, "infinity") => {
                    set(&mut fields.special, if negative { i64::MIN } else { i64::MAX })?
                }
                Token::Signed(negative, text) => {
                    set(&mut fields.zone, Zone::Offset(offset(negative, text)?))?
                }
            }
            may_be_date = false;
        }
        Ok(fields)
    }

    /// Applies `am` and `pm`, and checks that `dst` has an offset to go with.
    fn finish_time(&mut self) -> Result<(), Fault> {
        if let Some(afternoon) = self.afternoon {
            let time = self.time.unwrap_or(0);
            if time >= 13 * MICROS_PER_HOUR {
                return Err(Fault::FieldOverflow);
            }
            if self.time.is_some() || self.has_date() {
                let half_day = MICROS_PER_DAY / 2;
                self.time = Some(time % half_day + i64::from(afternoon) * half_day);
            }
        }
        if self.time > Some(MICROS_PER_DAY) {
            return Err(Fault::FieldOverflow);
        }
        if self.summer == Some(true) && !matches!(self.zone, Some(Zone::Offset(_))) {
            return Err(Fault::Syntax);
        }
        Ok(())
    }

    fn is_blank(&self) -> bool {
        self.year.or(self.month).or(self.day).is_none()
    }

    fn has_date(&self) -> bool {
        self.year.and(self.month).and(self.day).is_some()
    }

    fn clock(&mut self, text: &str) -> Result<(), Fault> {
        match lexer::time(text, false)? {
            time if time > MICROS_PER_DAY => Err(Fault::FieldOverflow),
            time => set(&mut self.time, time),
        }
    }

    fn word(&mut self, word: &str) -> Result<(), Fault> {
        if let Some(month) = find_name(&MONTH_NAMES, word) {
            // In `8 Jan`, the number was taken for a month before the name came.
            if !self.named_month && self.day.is_none() {
                self.day = self.month.take_if(|number| (1..=31).contains(number));
            }
            self.named_month = true;
            return set(&mut self.month, month as i64 + 1);
        }
        match word {
            "at" | "on" => Ok(()),
            "am" | "pm" => set(&mut self.afternoon, word == "pm"),
            "ad" | "bc" => set(&mut self.before_christ, word == "bc"),
            "dst" => {
                if let Some(Zone::Offset(seconds)) = &mut self.zone {
                    *seconds += 3600;
                }
                set(&mut self.summer, true)
            }
            "allballs" => set(&mut self.time, 0).and(set(&mut self.zone, Zone::Offset(0))),
            "epoch" => set(&mut self.special, UNIX_EPOCH_MICROS),
            "infinity" => set(&mut self.special, i64::MAX),
            // A cast must give the same value every time, or a view could not retract its result.
            "now" | "today" | "tomorrow" | "yesterday" => Err(Fault::Other(
                Error::unsupported(format!("the date/time input \"{word}\""))
                    .with_hint("Use now() or current_date."),
            )),
            _ if let Some(day) = find_name(&WEEKDAY_NAMES, word) => set(&mut self.weekday, day),
            _ if let Some(Abbreviation::Fixed { seconds, is_summer }) =
                abbreviations::find(word) =>
            {
                if is_summer {
                    set(&mut self.summer, false)?;
                }
                set(&mut self.zone, Zone::Offset(seconds))
            }
            _ => {
                let zone = TimeZone::lookup(word).map_err(|_| Fault::Syntax)?;
                set(&mut self.zone, Zone::Named(zone))
            }
        }
    }

    /// Reads parts joined by punctuation, which must complete the date. Of the other fields, only
    /// a zone may come before them.
    fn date(&mut self, text: &str) -> Result<(), Fault> {
        let parts =
            || text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
        let mut named_month = false;
        for name in parts().filter(|part| !starts_with_digit(part)) {
            set(&mut self.month, find_name(&MONTH_NAMES, name).ok_or(Fault::Syntax)? as i64 + 1)?;
            named_month = true;
        }
        for number in parts().filter(|part| starts_with_digit(part)) {
            self.number(number, named_month)?;
        }
        let has_others = self.time.is_some()
            || self.weekday.is_some()
            || self.afternoon.or(self.before_christ).or(self.summer).is_some();
        if self.has_date() && !has_others { Ok(()) } else { Err(Fault::Syntax) }
    }

    /// Reads a number that stands alone: a field, or several that are packed together.
    fn lone_number(&mut self, number: &str) -> Result<(), Fault> {
        match (number.contains('.'), number.len() >= 6) {
            (true, _) if self.is_blank() => self.date(number),
            (true, _) => self.packed_time(number),
            (false, true) if self.is_blank() => self.packed_date(number),
            (false, true) if self.time.is_none() && self.has_date() => self.packed_time(number),
            (false, true) if self.time.is_none() => Err(Fault::Syntax),
            (false, _) => self.number(number, self.named_month),
        }
    }

    /// Places one number of a date, by its length and by what came before it.
    fn number(&mut self, digits: &str, named_month: bool) -> Result<(), Fault> {
        let value = integer(digits)?;
        let is_long = digits.len() > 2;
        let leads_with_year = is_long || self.order == DateOrder::YearFirst;
        match (self.year, self.month, self.day) {
            (Some(_), None, None) if digits.len() == 3 && (1..=366).contains(&value) => {
                (self.day_of_year, self.month, self.day) = (Some(value), Some(1), Some(1));
            }
            (None, month, None) if leads_with_year && (month.is_none() || named_month) => {
                (self.year, self.short_year) = (Some(value), !is_long);
            }
            (None, None, None) if self.order == DateOrder::DayFirst => self.day = Some(value),
            // In `08 Jan 1999`, the day was taken for a year.
            (Some(day), Some(_), None) if named_month && is_long && self.short_year => {
                (self.year, self.day, self.short_year) = (Some(value), Some(day), false);
            }
            (_, None, _) => self.month = Some(value),
            (_, _, None) => self.day = Some(value),
            (None, ..) => (self.year, self.short_year) = (Some(value), !is_long),
            _ => return self.packed_time(digits),
        }
        Ok(())
    }

    /// Reads `19990108` or `990108`.
    fn packed_date(&mut self, digits: &str) -> Result<(), Fault> {
        let packed = lexer::integer(digits)?;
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
        let civil = Civil::from_days(integer(digits)? - JULIAN_EPOCH);
        if digits.len() < number.len() {
            set(&mut self.time, (fraction * MICROS_PER_DAY as f64) as i64)?;
        }
        self.is_julian = true;
        set(&mut self.year, civil.year)?;
        set(&mut self.month, civil.month)?;
        set(&mut self.day, civil.day)
    }

    pub fn days(&self) -> Result<i64, Fault> {
        let year = match (self.year, self.before_christ) {
            (year, _) if self.is_julian => year,
            (Some(year), None | Some(false)) if self.short_year => {
                Some(year + if year < 70 { 2000 } else { 1900 })
            }
            (Some(0), _) => return Err(Fault::FieldOverflow),
            (Some(year), Some(true)) => Some(1 - year),
            (year, _) => year,
        };
        if self.month.is_some_and(|month| !(1..=12).contains(&month))
            || self.day.is_some_and(|day| !(1..=31).contains(&day))
        {
            return Err(Fault::FieldOverflow);
        }
        let (Some(year), Some(month), Some(day)) = (year, self.month, self.day) else {
            return Err(Fault::Syntax);
        };
        let civil = Civil::new(year, month, day).ok_or(Fault::FieldOverflow)?;
        Ok(civil.days() + self.day_of_year.map_or(0, |day| day - 1))
    }
}
