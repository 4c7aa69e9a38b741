//! The fields that `to_date` and `to_timestamp` have read, and the time that they make together.

use freshet_types::datetime::{
    Civil, JULIAN_EPOCH, MICROS_PER_SECOND, days_in_month, iso_week_start,
};
use freshet_types::{Error, Result, SqlState, TimeZone};

/// A number that is 0 counts as not given.
#[derive(Default)]
pub struct Fields {
    /// Whether the date is given by ISO weeks. They do not mix with months.
    pub is_iso: Option<bool>,
    pub century: i64,
    pub year: i64,
    /// The year's pattern had at most two digits, so a century completes it.
    pub is_short_year: bool,
    pub before_christ: i64,
    pub month: i64,
    pub week: i64,
    pub week_of_month: i64,
    pub day_of_year: i64,
    pub day: i64,
    /// From 1 for Sunday.
    pub weekday: i64,
    pub julian_day: i64,
    pub is_twelve_hour: bool,
    pub afternoon: i64,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub second_of_day: i64,
    pub millis: i64,
    pub micros: i64,
    /// The digits that the fraction is rounded to.
    pub precision: Option<u8>,
    pub offset_sign: i64,
    pub offset_hours: i64,
    pub offset_minutes: i64,
    pub named_zone: Option<TimeZone>,
}

pub fn malformed(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_DATETIME_FORMAT, message)
}

pub fn overflow(text: &str) -> Error {
    let message = format!("date/time field value out of range: \"{text}\"");
    Error::new(SqlState::DATETIME_FIELD_OVERFLOW, message)
}

fn or(given: i64, default: i64) -> i64 {
    if given == 0 { default } else { given }
}

impl Fields {
    /// The day, the time of day, and the zone if one was given. `text` is for errors.
    pub fn finish(&self, text: &str) -> Result<(i64, i64, Option<TimeZone>)> {
        let (time, day) = (self.time()?, self.day()?);
        let (day, time) = day.zip(time).ok_or_else(|| overflow(text))?;
        if self.offset_sign == 0 {
            return Ok((day, time, self.named_zone.clone()));
        }
        if !(0..16).contains(&self.offset_hours) || !(0..60).contains(&self.offset_minutes) {
            let message = format!("time zone displacement out of range: \"{text}\"");
            return Err(Error::new(SqlState::INVALID_TIME_ZONE_DISPLACEMENT_VALUE, message));
        }
        let seconds = self.offset_sign * (3600 * self.offset_hours + 60 * self.offset_minutes);
        Ok((day, time, TimeZone::fixed(seconds as i32)))
    }

    /// `None` if a field is out of range.
    fn time(&self) -> Result<Option<i64>> {
        let mut hour = or(self.hour, self.second_of_day / 3600);
        if self.is_twelve_hour {
            if !(1..=12).contains(&hour) {
                return Err(malformed(format!("hour \"{hour}\" is invalid for the 12-hour clock")));
            }
            hour = hour % 12 + 12 * self.afternoon;
        }
        let parts = [
            (hour, 24),
            (or(self.minute, self.second_of_day / 60 % 60), 60),
            (or(self.second, self.second_of_day % 60), 60),
            (1000 * self.millis + self.micros, MICROS_PER_SECOND),
        ];
        Ok(parts.iter().try_fold(0, |time, (part, limit)| {
            (0..*limit).contains(part).then(|| time * limit + part)
        }))
    }

    /// Counted through zero, which is 1 BC.
    fn year(&self) -> i64 {
        let era = if self.before_christ == 0 { 1 } else { -1 };
        let century = era * self.century;
        if century == 0 || self.year != 0 && !self.is_short_year {
            return era * self.year + i64::from(era * self.year < 0);
        }
        // A century runs from its year 01 to the next year 00.
        match (self.year % 100, century > 0) {
            (_, true) if self.year == 0 => 100 * century - 99,
            (0, true) => 100 * century,
            (0, false) => 100 * century + 1,
            (year, true) => 100 * (century - 1) + year,
            (year, false) => 100 * (century + 1) - year + 1,
        }
    }

    /// `None` if a field is out of range.
    fn day(&self) -> Result<Option<i64>> {
        let is_iso = self.is_iso == Some(true);
        let (mut civil, mut day_of_year) = (Civil::new_year(self.year()), self.day_of_year);
        if self.julian_day != 0 {
            civil = Civil::from_days(self.julian_day - JULIAN_EPOCH);
        }
        if self.week != 0 && is_iso {
            let after_monday = if self.weekday > 1 { self.weekday - 2 } else { 6 };
            let after_monday = if self.weekday == 0 { 0 } else { after_monday };
            civil = Civil::from_days(iso_week_start(civil.year, self.week) + after_monday);
        } else if self.week != 0 {
            day_of_year = 7 * self.week - 6;
        }
        let day = if self.week_of_month == 0 { self.day } else { 7 * self.week_of_month - 6 };
        (civil.month, civil.day) = (or(self.month, civil.month), or(day, civil.day));
        if day_of_year != 0 && (civil.month <= 1 || civil.day <= 1) {
            if civil.year == 0 && self.before_christ == 0 {
                return Err(malformed("cannot calculate day of year without year information"));
            }
            if is_iso {
                return Ok(Some(iso_week_start(civil.year, 1) + day_of_year - 1));
            }
            let (mut month, mut day) = (1, day_of_year);
            while month <= 12 && day > days_in_month(civil.year, month) {
                (month, day) = (month + 1, day - days_in_month(civil.year, month));
            }
            civil.month = if civil.month <= 1 { month } else { civil.month };
            civil.day = if civil.day <= 1 { day } else { civil.day };
        }
        // Without a year any day of a month will do, and one past its end falls in the next.
        let has_year = self.year != 0 || self.century != 0 || self.julian_day != 0;
        if !has_year && (1..=31).contains(&civil.day) {
            let first = Civil::new(civil.year, civil.month, 1);
            return Ok(first.map(|first| first.days() + civil.day - 1));
        }
        Ok(Civil::new(civil.year, civil.month, civil.day).map(Civil::days))
    }
}
