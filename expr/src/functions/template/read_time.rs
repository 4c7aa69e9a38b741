//! `to_date` and `to_timestamp`.

use freshet_types::datetime::{
    self, Civil, JULIAN_EPOCH, MICROS_PER_SECOND, MONTH_NAMES, WEEKDAY_NAMES, checked_date,
    iso_week_start,
};
use freshet_types::{Error, Result, SqlState, TimeZone, Value};
use hashbrown::HashMap;

use super::roman;
use super::time_tokens::{Pattern, Token, tokens};
use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    table.rows("to_date(text, text) -> date", |row| {
        let (day, _) = Reader::read(row)?.local(row.text(0))?;
        Ok(Value::Int(checked_date(day)?.into()))
    });
    let timestamp = |row: Row| {
        let reader = Reader::read(row)?;
        let (day, time) = reader.local(row.text(0))?;
        let zone = reader.zone(row.text(0))?;
        zone.as_ref().unwrap_or(row.zone()).to_utc(datetime::join(day, time)?).map(Value::Int)
    };
    table.rows("to_timestamp(text, text) -> timestamptz", timestamp).zoned();
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    /// What has been read, by the chief pattern for each field.
    fields: HashMap<&'static str, i64>,
    named_zone: Option<TimeZone>,
}

fn malformed(message: String) -> Error {
    Error::new(SqlState::INVALID_DATETIME_FORMAT, message)
}

fn overflow(text: &str) -> Error {
    Error::new(
        SqlState::DATETIME_FIELD_OVERFLOW,
        format!("date/time field value out of range: \"{text}\""),
    )
}

fn is_separator(character: char) -> bool {
    character.is_ascii() && !character.is_ascii_alphanumeric()
}

impl<'a> Reader<'a> {
    fn read(row: Row<'a>) -> Result<Self> {
        let (mut reader, tokens) =
            (Reader { rest: row.text(0), ..Reader::default() }, tokens(row.text(1)));
        for (position, token) in tokens.iter().enumerate() {
            let next = tokens.get(position + 1);
            match token {
                _ if reader.rest.is_empty() => break,
                Token::Text(text) => {
                    // A minus before an offset is its sign.
                    let signs = matches!(
                        next,
                        Some(Token::Pattern(Pattern { name: "TZH" | "OF" | "TZ", .. }))
                    );
                    for expected in text.chars() {
                        let skips = |found: char| {
                            !is_separator(expected)
                                || is_separator(found) && !(signs && found == '-')
                        };
                        reader.rest = reader.rest.strip_prefix(skips).unwrap_or(reader.rest);
                    }
                }
                Token::Pattern(pattern) => {
                    let is_abutted = match next {
                        Some(Token::Text(text)) => {
                            text.starts_with(|first: char| first.is_ascii_digit())
                        }
                        Some(Token::Pattern(next)) => {
                            !["MON", "MONTH", "DAY", "DY", "AM", "PM", "TZ", "TZH", "OF"]
                                .contains(&next.name)
                        }
                        None => false,
                    };
                    reader.rest = reader.rest.trim_start();
                    reader.field(
                        pattern,
                        is_abutted && !pattern.is_trimmed && pattern.ordinal.is_none(),
                    )?;
                    if pattern.ordinal.is_some() {
                        reader.rest = reader.rest.get(2..).unwrap_or("");
                    }
                    reader.rest = reader.rest.trim_start();
                }
            }
        }
        Ok(reader)
    }

    /// A number that another follows at once has exactly its pattern's width.
    fn field(&mut self, &Pattern { name, .. }: &Pattern, is_fixed: bool) -> Result<()> {
        let width = |digits: usize| is_fixed.then_some(digits);
        let (field, value) = match name {
            "FX" => return Ok(()),
            "YYYY" | "YYY" | "YY" | "Y" | "IYYY" | "IYY" | "IY" | "I" => {
                let (year, digits) = self.number(name, width(name.len()))?;
                // A short year is the one nearest to 2020.
                let base = match year {
                    _ if name.len() == 4 || digits >= 4 => 0,
                    ..70 | 100..520 => 2000,
                    70..100 => 1900,
                    _ => 1000,
                };
                ("YYYY", year + base)
            }
            "MS" | "US" | "FF1" | "FF2" | "FF3" | "FF4" | "FF5" | "FF6" => {
                let (value, digits) = self.number(name, width(if name == "MS" { 3 } else { 6 }))?;
                ("US", value * 10_i64.pow(6_u32.saturating_sub(digits as u32)))
            }
            "HH" | "HH12" => ("HH12", self.number(name, width(2))?.0),
            "SSSS" | "SSSSS" => ("SSSS", self.number(name, width(5))?.0),
            "DDD" | "IDDD" => (name, self.number(name, width(3))?.0),
            "D" | "ID" | "Q" | "W" => (name, self.number(name, width(1))?.0),
            "MONTH" => ("MM", self.word(name, MONTH_NAMES.map(String::from))? + 1),
            "MON" => ("MM", self.word(name, MONTH_NAMES.map(|name| name[..3].into()))? + 1),
            "RM" => ("MM", self.word(name, (1..=12).map(roman))? + 1),
            "DAY" => ("D", self.word(name, WEEKDAY_NAMES.map(String::from))? + 1),
            "DY" => ("D", self.word(name, WEEKDAY_NAMES.map(|name| name[..3].into()))? + 1),
            "AM" | "PM" | "A.M." | "P.M." => {
                ("PM", self.word(name, ["AM", "PM", "A.M.", "P.M."].map(String::from))? % 2)
            }
            "AD" | "BC" | "A.D." | "B.C." => {
                ("BC", self.word(name, ["AD", "BC", "A.D.", "B.C."].map(String::from))? % 2)
            }
            "TZ" if self.rest.starts_with(char::is_alphabetic) => {
                let length =
                    self.rest.find(|next: char| !next.is_alphabetic()).unwrap_or(self.rest.len());
                let zone = TimeZone::abbreviated(&self.rest[..length].to_lowercase());
                self.named_zone = Some(zone.ok_or_else(|| self.invalid(name))?);
                self.rest = &self.rest[length..];
                return Ok(());
            }
            "TZH" | "OF" | "TZ" => {
                self.fields.insert("sign", if self.rest.starts_with('-') { -1 } else { 1 });
                let hours = self.number(name, width(2))?.0.abs();
                if name != "TZH"
                    && let Some(rest) = self.rest.strip_prefix(':')
                {
                    self.rest = rest;
                    let minutes = self.number(name, None)?.0;
                    self.fields.insert("TZM", minutes);
                }
                ("TZH", hours)
            }
            "Y,YYY" | "CC" => {
                return Err(Error::unsupported(format!("reading the pattern {name}")));
            }
            _ => (name, self.number(name, width(2))?.0),
        };
        match self.fields.insert(field, value) {
            Some(earlier) if earlier != value => Err(malformed(format!(
                "conflicting values for \"{name}\" field in formatting string"
            ))),
            _ => Ok(()),
        }
    }

    fn invalid(&self, name: &str) -> Error {
        let word = self.rest.split_whitespace().next().unwrap_or("");
        malformed(format!("invalid value \"{word}\" for \"{name}\""))
    }

    /// With the number of its digits.
    fn number(&mut self, name: &str, width: Option<usize>) -> Result<(i64, usize)> {
        let sign = usize::from(self.rest.starts_with(['+', '-']));
        let digits = self.rest[sign..]
            .bytes()
            .take_while(u8::is_ascii_digit)
            .take(width.unwrap_or(usize::MAX))
            .count();
        if digits == 0 || width.is_some_and(|width| digits < width) {
            return Err(self.invalid(name));
        }
        let (number, rest) = self.rest.split_at(sign + digits);
        self.rest = rest;
        Ok((number.parse::<i32>().map_err(|_| overflow(number))?.into(), digits))
    }

    /// The position of the longest word that comes next.
    fn word(&mut self, name: &str, words: impl IntoIterator<Item = String>) -> Result<i64> {
        let comes = |word: &String| {
            self.rest.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word))
        };
        let found = words
            .into_iter()
            .zip(0..)
            .filter(|(word, _)| comes(word))
            .max_by_key(|(word, _)| word.len());
        let (word, position) = found.ok_or_else(|| self.invalid(name))?;
        self.rest = &self.rest[word.len()..];
        Ok(position)
    }

    fn get(&self, field: &str) -> Option<i64> {
        self.fields.get(field).copied()
    }

    /// The day and the time of day.
    fn local(&self, text: &str) -> Result<(i64, i64)> {
        let or = |field, default| self.get(field).unwrap_or(default);
        let year = if self.get("BC") == Some(1) { -or("YYYY", 0) } else { or("YYYY", 0) };
        let year = year + i64::from(year < 0);
        let first = Civil::new_year(year).days();
        let day = if let Some(julian) = self.get("J") {
            Some(julian - JULIAN_EPOCH)
        } else if let Some(week) = self.get("IW") {
            Some(iso_week_start(year, week) + or("ID", 1) - 1)
        } else if let Some(day) = self.get("IDDD") {
            Some(iso_week_start(year, 1) + day - 1)
        } else if let Some(day) = self.get("DDD").or(self.get("WW").map(|week| 7 * week - 6)) {
            Some(first + day - 1).filter(|day| Civil::from_days(*day).year == year)
        } else {
            let (month, day) = (or("MM", 0), or("DD", 7 * or("W", 1) - 6));
            Civil::new(year, month + i64::from(month == 0), day + i64::from(day == 0))
                .map(Civil::days)
        };
        let mut hour = or("HH24", or("HH12", 0));
        if self.get("HH12").or(self.get("PM")).is_some() {
            if !(1..=12).contains(&hour) {
                return Err(malformed(format!("hour \"{hour}\" is invalid for the 12-hour clock")));
            }
            hour = hour % 12 + 12 * or("PM", 0);
        }
        let parts =
            [(hour, 24), (or("MI", 0), 60), (or("SS", 0), 60), (or("US", 0), MICROS_PER_SECOND)];
        let time = parts.iter().try_fold(0, |time, (part, limit)| {
            (0..*limit).contains(part).then(|| time * limit + part)
        });
        day.zip(time.map(|time| time + or("SSSS", 0) * MICROS_PER_SECOND))
            .ok_or_else(|| overflow(text))
    }

    fn zone(&self, text: &str) -> Result<Option<TimeZone>> {
        let Some(sign) = self.get("sign") else { return Ok(self.named_zone.clone()) };
        let (hours, minutes) = (self.get("TZH").unwrap_or(0), self.get("TZM").unwrap_or(0));
        if hours > 15 || !(0..60).contains(&minutes) {
            let message = format!("time zone displacement out of range: \"{text}\"");
            return Err(Error::new(SqlState::INVALID_TIME_ZONE_DISPLACEMENT_VALUE, message));
        }
        Ok(TimeZone::fixed((sign * (3600 * hours + 60 * minutes)) as i32))
    }
}
