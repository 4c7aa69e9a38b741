//! `to_char` for timestamps and intervals.

use freshet_types::datetime::{
    self, Civil, Clock, JULIAN_EPOCH, MICROS_PER_SECOND, MONTH_NAMES, WEEKDAY_NAMES, iso_week,
    weekday,
};
use freshet_types::{Error, Result, SqlState, Value};

use super::time_tokens::{Case, Pattern, Token, tokens};
use super::{ordinal_suffix, roman};
use crate::functions::time::zone_of;
use crate::table::{Row, Table};

struct Parts {
    /// Of an interval, its years, months and days.
    civil: Civil,
    /// `None` for an interval.
    day: Option<i64>,
    micros: i64,
    offset_seconds: i64,
    zone_name: String,
}

enum Piece {
    /// With the digits to pad it to.
    Number(i64, usize),
    /// A number that is already spelled.
    Digits(String),
    /// With the characters to pad it to.
    Word(String, usize),
}

fn to_char(row: Row, tokens: &[Token]) -> Result<Value> {
    match Parts::new(row) {
        Some(parts) if !row.text(1).is_empty() => parts.write(tokens),
        _ => Ok(Value::Null),
    }
}

pub(super) fn register(table: &mut Table) {
    for t in ["timestamp", "timestamptz", "interval"] {
        let entry = table.batch(&format!("to_char({t}, text) -> text"), |call| {
            let constant = call.scalar(1).and_then(Value::as_text).map(tokens);
            call.map(&mut |row| match &constant {
                Some(tokens) => to_char(row, tokens),
                None => to_char(row, &tokens(row.text(1))),
            })
        });
        entry.for_row(|row| to_char(row, &tokens(row.text(1))));
        if t == "timestamptz" {
            entry.zoned();
        }
    }
}

impl Parts {
    /// `None` if the value is infinite.
    fn new(row: Row) -> Option<Parts> {
        let (zone, mut offset_seconds, mut zone_name) = (zone_of(&row, 0), 0, String::new());
        let (civil, day, micros) = match row.value(0) {
            Value::Interval(interval) if interval.is_finite() => {
                let months = i64::from(interval.months);
                (
                    Civil { year: months / 12, month: months % 12, day: interval.days.into() },
                    None,
                    interval.micros,
                )
            }
            Value::Int(at) if datetime::is_finite(at) => {
                if let Some(zone) = zone {
                    (offset_seconds, zone_name) = (zone.offset(at).into(), zone.abbreviation(at));
                }
                let (day, micros) = datetime::split(at + offset_seconds * MICROS_PER_SECOND);
                (Civil::from_days(day), Some(day), micros)
            }
            _ => return None,
        };
        Some(Parts { civil, day, micros, offset_seconds, zone_name })
    }

    fn write(&self, tokens: &[Token]) -> Result<Value> {
        let mut out = String::new();
        for token in freshet_types::interrupt::interruptible(tokens.iter()) {
            match token {
                Token::Separator(character) => out.push(*character),
                Token::Text(text) => out.push_str(text),
                Token::Pattern(pattern) => out.push_str(&spell(self.piece(pattern)?, pattern)),
            }
        }
        Ok(Value::Text(out))
    }

    fn piece(&self, &Pattern { name, is_trimmed, .. }: &Pattern) -> Result<Piece> {
        use Piece::{Digits, Number, Word};
        let (civil, clock) = (self.civil, Clock::from(self.micros));
        let day = || {
            let message = "invalid format specification for an interval value";
            self.day.ok_or_else(|| Error::new(SqlState::INVALID_DATETIME_FORMAT, message))
        };
        // The ISO patterns take an interval's fields for a date, whose months run over into years.
        let iso_day = || {
            let first = Civil::new_year(civil.year).add_months(civil.month as i32 - 1);
            self.day.unwrap_or_else(|| first.days() + civil.day - 1)
        };
        let day_of_year = || match self.day {
            Some(_) => civil.day_of_year(),
            None => 360 * civil.year + 30 * civil.month + civil.day,
        };
        let of_era =
            |year| if self.day.is_some() { Civil::new_year(year).year_of_era() } else { year };
        // The sign takes one of the places.
        let narrow = |number: i64, places: usize| Number(number, places - usize::from(number < 0));
        let digits = |year: i64| {
            let shown = if name.len() < 4 { year % 10_i64.pow(name.len() as u32) } else { year };
            narrow(shown, name.len() + usize::from(of_era(civil.year) < 0 && name.len() > 1))
        };
        let dotted =
            |word: &str| Word(if name.len() == 4 { word.into() } else { word.replace('.', "") }, 0);
        let (fraction, offset) = (clock.micros % MICROS_PER_SECOND, self.offset_seconds.abs());
        let sign = if self.offset_seconds < 0 { '-' } else { '+' };
        Ok(match name {
            "HH24" => Number(clock.hours, 2),
            "HH" | "HH12" if clock.hours % 12 == 0 => Number(12, 2 + usize::from(clock.hours < 0)),
            "HH" | "HH12" => Number(clock.hours % 12, 2),
            "MI" => Number(clock.minutes, 2),
            "SS" => Number(clock.micros / MICROS_PER_SECOND, 2),
            "SSSS" | "SSSSS" => Number(self.micros / MICROS_PER_SECOND, 0),
            "MS" => Digits(format!("{:03}", fraction / 1000)),
            "US" => Digits(format!("{fraction:06}")),
            "AM" | "PM" | "A.M." | "P.M." => {
                dotted(if clock.hours % 24 >= 12 { "P.M." } else { "A.M." })
            }
            "AD" | "BC" | "A.D." | "B.C." => {
                day().map(|_| dotted(if civil.year > 0 { "A.D." } else { "B.C." }))?
            }
            "YYYY" | "YYY" | "YY" | "Y" => digits(of_era(civil.year)),
            "Y,YYY" => {
                Digits(format!("{},{:03}", of_era(civil.year) / 1000, of_era(civil.year) % 1000))
            }
            "IYYY" | "IYY" | "IY" | "I" => digits(of_era(iso_week(iso_day()).0)),
            "CC" if self.day.is_none() => Number(civil.year / 100, 2),
            "CC" => Number(
                if civil.year > 0 { (civil.year + 99) / 100 } else { civil.year / 100 - 1 },
                2,
            ),
            "Q" if civil.month == 0 => Word(String::new(), 0),
            "Q" => Number((civil.month - 1) / 3 + 1, 0),
            "MM" => Number(civil.month, 2),
            "MONTH" => day().map(|_| Word(MONTH_NAMES[civil.month as usize - 1].into(), 9))?,
            "MON" => day().map(|_| Word(MONTH_NAMES[civil.month as usize - 1][..3].into(), 0))?,
            "RM" => match (civil.year.signum(), civil.month) {
                (0, 0) => Word(String::new(), 0),
                (years, 0) => Word(roman(if years > 0 { 12 } else { 1 }), 4),
                // Negative months count back from December.
                (_, month) => Word(roman(if month < 0 { 13 + month } else { month }), 4),
            },
            "DAY" => Word(WEEKDAY_NAMES[weekday(day()?) as usize].into(), 9),
            "DY" => Word(WEEKDAY_NAMES[weekday(day()?) as usize][..3].into(), 0),
            "DD" => narrow(civil.day, 2),
            "DDD" => narrow(day_of_year(), 3),
            "IDDD" => Number(7 * (iso_week(iso_day()).1 - 1) + weekday(iso_day() - 1) + 1, 3),
            "D" => Number(weekday(day()?) + 1, 0),
            "ID" => Number(weekday(day()? - 1) + 1, 0),
            "W" => Number((civil.day - 1) / 7 + 1, 0),
            "WW" => narrow((day_of_year() - 1) / 7 + 1, 2),
            "IW" => Number(iso_week(iso_day()).1, 2),
            "J" => Number(iso_day() + JULIAN_EPOCH, 0),
            "TZ" => day().map(|_| Word(self.zone_name.clone(), 0))?,
            "TZH" => day().map(|_| Word(format!("{sign}{:02}", offset / 3600), 0))?,
            "TZM" => day().map(|_| Word(format!("{:02}", offset / 60 % 60), 0))?,
            "OF" => {
                let minutes = if offset % 3600 == 0 {
                    String::new()
                } else {
                    format!(":{:02}", offset / 60 % 60)
                };
                day().map(|_| {
                    Word(
                        format!(
                            "{sign}{:01$}{minutes}",
                            offset / 3600,
                            if is_trimmed { 0 } else { 2 }
                        ),
                        0,
                    )
                })?
            }
            "FX" => Word(String::new(), 0),
            _ => {
                let places = name.as_bytes()[2] - b'0';
                let shown = fraction / 10_i64.pow(6 - u32::from(places));
                Digits(format!("{shown:00$}", usize::from(places)))
            }
        })
    }
}

fn spell(piece: Piece, pattern: &Pattern) -> String {
    let width = |width: usize| if pattern.is_trimmed { 0 } else { width };
    match piece {
        Piece::Number(number, digits) => {
            let digits = format!("{number:00$}", width(digits + usize::from(number < 0)));
            spell(Piece::Digits(digits), pattern)
        }
        Piece::Digits(digits) => {
            let suffix = pattern.ordinal.map(|upper| ordinal_suffix(&digits, upper));
            digits + suffix.unwrap_or_default().as_str()
        }
        Piece::Word(word, length) => {
            let word = match pattern.case {
                Case::Upper => word.to_uppercase(),
                Case::Capitalised => word,
                Case::Lower => word.to_lowercase(),
            };
            format!("{word:0$}", width(length))
        }
    }
}
