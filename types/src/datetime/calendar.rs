//! The proleptic Gregorian calendar. Days are counted from 2000-01-01, and the year 0 is 1 BC.

use super::{MICROS_PER_HOUR, MICROS_PER_MINUTE};

/// The Julian day number of 2000-01-01.
pub const JULIAN_EPOCH: i64 = 2_451_545;

/// The calendar repeats every 400 years.
pub(super) const DAYS_PER_CYCLE: i64 = 146_097;

/// Years are computed from March on, which puts the leap day last.
const MARCH_2000: i64 = 60;

pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

pub const WEEKDAY_NAMES: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// A day in the calendar. Months and days count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Civil {
    /// The day, if the calendar has it and its year fits 32 bits.
    #[inline]
    pub fn new(year: i64, month: i64, day: i64) -> Option<Self> {
        let exists = i32::try_from(year).is_ok()
            && (1..=12).contains(&month)
            && (1..=days_in_month(year, month)).contains(&day);
        exists.then_some(Self { year, month, day })
    }

    pub fn new_year(year: i64) -> Self {
        Self { year, month: 1, day: 1 }
    }

    #[inline]
    pub fn from_days(days: i64) -> Self {
        let cycle = (days - MARCH_2000).div_euclid(DAYS_PER_CYCLE);
        // In quarter days, every century and every year within one has the same length.
        let quarters = 4 * (days - MARCH_2000).rem_euclid(DAYS_PER_CYCLE) as u32 + 3;
        let (century, quarters) =
            (quarters / DAYS_PER_CYCLE as u32, (quarters % DAYS_PER_CYCLE as u32) | 3);
        let (year, day_of_year) = (100 * century + quarters / 1461, quarters % 1461 / 4);
        let month = (5 * day_of_year + 2) / 153;
        Self {
            year: 2000 + 400 * cycle + i64::from(year) + i64::from(month >= 10),
            month: i64::from((month + 2) % 12 + 1),
            day: i64::from(day_of_year - (153 * month + 2) / 5 + 1),
        }
    }

    #[inline]
    pub fn days(self) -> i64 {
        let year = self.year - 2000 - i64::from(self.month < 3);
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        MARCH_2000 + 365 * year + leap_days + (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1
    }

    /// The same day of another month, or that month's last.
    pub fn add_months(self, months: i32) -> Self {
        let months = 12 * self.year + self.month - 1 + i64::from(months);
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12) + 1);
        Self { year, month, day: self.day.min(days_in_month(year, month)) }
    }

    /// Counted from 1.
    pub fn day_of_year(self) -> i64 {
        self.days() - Self::new_year(self.year).days() + 1
    }

    /// The year as it is written before "AD" or "BC".
    pub fn year_of_era(self) -> i64 {
        if self.year > 0 { self.year } else { 1 - self.year }
    }
}

/// A length of time in the units of a clock. All fields have the same sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    pub hours: i64,
    pub minutes: i64,
    /// The seconds and their fraction.
    pub micros: i64,
}

impl From<i64> for Clock {
    fn from(micros: i64) -> Self {
        Self {
            hours: micros / MICROS_PER_HOUR,
            minutes: micros % MICROS_PER_HOUR / MICROS_PER_MINUTE,
            micros: micros % MICROS_PER_MINUTE,
        }
    }
}

#[inline]
pub fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// 0 for Sunday to 6 for Saturday.
pub fn weekday(days: i64) -> i64 {
    (days + 6).rem_euclid(7)
}

/// The ISO year and week. A week starts on Monday and belongs to the year of its Thursday.
pub fn iso_week(days: i64) -> (i64, i64) {
    let thursday = Civil::from_days(days - weekday(days - 1) + 3);
    (thursday.year, (thursday.day_of_year() + 6) / 7)
}

/// The Monday of an ISO week.
pub fn iso_week_start(year: i64, week: i64) -> i64 {
    let fourth = Civil::new_year(year).days() + 3;
    fourth - weekday(fourth - 1) + 7 * (week - 1)
}
