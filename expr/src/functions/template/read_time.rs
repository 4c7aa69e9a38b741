//! `to_date` and `to_timestamp`: reads the fields of a text as a template says.

use freshet_types::datetime::{
    self, MICROS_PER_DAY, MICROS_PER_SECOND, MONTH_NAMES, WEEKDAY_NAMES, checked_date, round_micros,
};
use freshet_types::{Error, Result, TimeZone, Value};

use super::roman;
use super::time_fields::{Fields, malformed, overflow};
use super::time_tokens::{Pattern, Token, is_separator, is_space, tokens};
use crate::table::{Row, Table};

const ISO_PATTERNS: &[&str] = &["IYYY", "IYY", "IY", "I", "IW", "ID", "IDDD"];
const GREGORIAN_PATTERNS: &[&str] =
    &["Y,YYY", "YYYY", "YYY", "YY", "Y", "MONTH", "MON", "MM", "RM", "WW", "W", "DDD", "DD", "D"];
/// The patterns whose text does not start with a digit.
const WORDS: &[&str] = &[
    "A.D.", "A.M.", "AD", "AM", "B.C.", "BC", "DAY", "DY", "FX", "MONTH", "MON", "OF", "P.M.",
    "PM", "RM", "TZH", "TZ",
];
const MAX_ABBREVIATION_BYTES: usize = 10;

pub(super) fn register(table: &mut Table) {
    table.rows("to_date(text, text) -> date", |row| {
        let (day, ..) = read(row)?.finish(row.text(0))?;
        Ok(Value::Int(checked_date(day)?.into()))
    });
    let timestamp = |row: Row| {
        let fields = read(row)?;
        let (day, time, zone) = fields.finish(row.text(0))?;
        let local = day.saturating_mul(MICROS_PER_DAY).saturating_add(time);
        let offset = i64::from(zone.as_ref().unwrap_or(row.zone()).local_offset(local));
        let instant = datetime::join(day, time - offset * MICROS_PER_SECOND)?;
        Ok(Value::Int(round_micros(instant, fields.precision)))
    };
    table.rows("to_timestamp(text, text) -> timestamptz", timestamp).zoned();
}

fn read(row: Row) -> Result<Fields> {
    let (mut fields, tokens) = (Fields::default(), tokens(row.text(1)));
    let text = row.text(0);
    let mut reader = Reader { text, rest: text, is_exact: false, surplus: 0, is_abutted: false };
    for (position, token) in freshet_types::interrupt::interruptible(tokens.iter()).enumerate() {
        if reader.rest.is_empty() {
            break;
        }
        match token {
            Token::Pattern(Pattern { name: "FX", .. }) => reader.is_exact = true,
            Token::Pattern(pattern) => {
                let digit_follows = match tokens.get(position + 1) {
                    Some(Token::Text(text)) => {
                        text.starts_with(|first: char| first.is_ascii_digit())
                    }
                    Some(Token::Pattern(next)) => !WORDS.contains(&next.name),
                    Some(Token::Separator(_)) | None => false,
                };
                reader.is_abutted =
                    digit_follows && !pattern.is_trimmed && pattern.ordinal.is_none();
                reader.skip_spaces();
                reader.field(pattern.name, &mut fields)?;
                if pattern.ordinal.is_some() && !WORDS.contains(&pattern.name) {
                    (0..2).for_each(|_| _ = reader.skip(|_| true));
                }
                reader.surplus = 0;
                reader.skip_spaces();
            }
            Token::Separator(_) | Token::Text(_) => {
                if position == 0 {
                    reader.skip_spaces();
                }
                reader.literal(token);
            }
        }
    }
    Ok(fields)
}

/// A field may be given twice only with the same value.
fn set(field: &mut i64, value: i64, name: &str) -> Result<()> {
    if *field != 0 && *field != value {
        return Err(malformed(format!(
            "conflicting values for \"{name}\" field in formatting string"
        )));
    }
    *field = value;
    Ok(())
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
    /// After `FX`, each character of the template stands for exactly one of the text.
    is_exact: bool,
    /// How many more characters have been skipped since the last field than the template had.
    surplus: i64,
    /// A digit follows the current pattern at once, so its number has exactly the pattern's width.
    is_abutted: bool,
}

impl Reader<'_> {
    fn skip(&mut self, test: impl Fn(char) -> bool) -> bool {
        self.rest.strip_prefix(test).map(|rest| self.rest = rest).is_some()
    }

    fn skip_spaces(&mut self) {
        while !self.is_exact && self.skip(is_space) {
            self.surplus += 1;
        }
    }

    /// A separator skips one separator, if there is one. Any other character skips one of any kind,
    /// unless a space has been skipped in its place.
    fn literal(&mut self, token: &Token) {
        match token {
            Token::Text(text) => {
                for _ in text.chars() {
                    if self.surplus > 0 && !self.is_exact {
                        self.surplus -= 1;
                    } else {
                        self.skip(|_| true);
                    }
                }
            }
            _ if self.is_exact => _ = self.skip(|_| true),
            _ => self.surplus -= i64::from(!self.skip(is_separator)),
        }
    }

    fn field(&mut self, name: &str, fields: &mut Fields) -> Result<()> {
        let is_iso = ISO_PATTERNS.contains(&name);
        if (is_iso || GREGORIAN_PATTERNS.contains(&name))
            && *fields.is_iso.get_or_insert(is_iso) != is_iso
        {
            return Err(malformed("invalid combination of date conventions")
                .with_hint("A template has either months or ISO weeks."));
        }
        fields.is_twelve_hour |= matches!(name, "HH" | "HH12" | "AM" | "PM" | "A.M." | "P.M.");
        let (field, value) = match name {
            "YYYY" | "YYY" | "YY" | "Y" | "IYYY" | "IYY" | "IY" | "I" => {
                let (year, length) = self.measured(name, name.len())?;
                // A short year is the one nearest to 2020.
                let base = match year {
                    _ if name.len() == 4 || length >= 4 => 0,
                    ..70 | 100..520 => 2000,
                    70..100 => 1900,
                    _ => 1000,
                };
                fields.is_short_year = name.len() <= 2;
                (&mut fields.year, year + base)
            }
            "Y,YYY" => {
                self.is_abutted = false;
                let thousands = self.number(name, 1)?;
                if !self.skip(|next| next == ',') {
                    return Err(self.invalid(name));
                }
                fields.is_short_year = false;
                (&mut fields.year, 1000 * thousands + self.digits(name, 3)?.0)
            }
            "MS" => {
                let (value, length) = self.measured(name, 3)?;
                (&mut fields.millis, value * 10_i64.pow(3 - length.min(3) as u32))
            }
            "US" | "FF1" | "FF2" | "FF3" | "FF4" | "FF5" | "FF6" => {
                let digits = name.strip_prefix("FF").and_then(|digits| digits.parse::<u8>().ok());
                fields.precision = digits.or(fields.precision);
                let (value, length) = self.measured(name, digits.unwrap_or(6).into())?;
                (&mut fields.micros, value * 10_i64.pow(6 - length.min(6) as u32))
            }
            "HH" | "HH12" | "HH24" => (&mut fields.hour, self.number(name, 2)?),
            "MI" => (&mut fields.minute, self.number(name, 2)?),
            "SS" => (&mut fields.second, self.number(name, 2)?),
            "SSSS" | "SSSSS" => (&mut fields.second_of_day, self.number(name, name.len())?),
            "CC" => (&mut fields.century, self.number(name, 2)?),
            "MM" => (&mut fields.month, self.number(name, 2)?),
            "WW" | "IW" => (&mut fields.week, self.number(name, 2)?),
            "W" => (&mut fields.week_of_month, self.number(name, 1)?),
            "DDD" | "IDDD" => (&mut fields.day_of_year, self.number(name, 3)?),
            "DD" => (&mut fields.day, self.number(name, 2)?),
            "D" => (&mut fields.weekday, self.number(name, 1)?),
            "ID" => {
                let day = self.number(name, 1)?;
                (&mut fields.weekday, if day >= 7 { 1 } else { day + 1 })
            }
            "J" => (&mut fields.julian_day, self.number(name, 1)?),
            "MONTH" => (&mut fields.month, self.word(name, MONTH_NAMES)? + 1),
            "MON" => (&mut fields.month, self.word(name, MONTH_NAMES.map(|it| &it[..3]))? + 1),
            "RM" => (&mut fields.month, self.word(name, (1..=12).map(roman))? + 1),
            "DAY" => (&mut fields.weekday, self.word(name, WEEKDAY_NAMES)? + 1),
            "DY" => (&mut fields.weekday, self.word(name, WEEKDAY_NAMES.map(|it| &it[..3]))? + 1),
            "AM" | "PM" => (&mut fields.afternoon, self.word(name, ["AM", "PM"])?),
            "A.M." | "P.M." => (&mut fields.afternoon, self.word(name, ["A.M.", "P.M."])?),
            "AD" | "BC" => (&mut fields.before_christ, self.word(name, ["AD", "BC"])?),
            "A.D." | "B.C." => (&mut fields.before_christ, self.word(name, ["A.D.", "B.C."])?),
            "TZ" if self.rest.starts_with(|first: char| first.is_ascii_alphabetic()) => {
                (fields.named_zone, fields.offset_sign) = (Some(self.abbreviation(name)?), 0);
                return Ok(());
            }
            "TZH" | "OF" | "TZ" => {
                fields.offset_sign = self.sign();
                set(&mut fields.offset_hours, self.number(name, 2)?, name)?;
                if name == "TZH" || !self.skip(|next| next == ':') {
                    return Ok(());
                }
                (&mut fields.offset_minutes, self.number(name, 2)?)
            }
            "TZM" => {
                fields.offset_sign = if fields.offset_sign < 0 { -1 } else { 1 };
                (&mut fields.offset_minutes, self.number(name, 2)?)
            }
            // A quarter does not say which of its days is meant.
            _ => return self.number(name, 1).map(drop),
        };
        set(field, value, name)
    }

    /// An offset's sign, which may just have been skipped as a separator too many.
    fn sign(&mut self) -> i64 {
        let was_skipped =
            self.surplus > 0 && self.text[..self.text.len() - self.rest.len()].ends_with('-');
        if self.skip(|next| next == '-') {
            -1
        } else if self.skip(|next| next == '+' || next == ' ') || !was_skipped {
            1
        } else {
            -1
        }
    }

    /// The longest abbreviation of a zone that comes next.
    fn abbreviation(&mut self, name: &str) -> Result<TimeZone> {
        let letters = self.rest.bytes().take_while(u8::is_ascii_alphabetic).count();
        for length in (1..=letters.min(MAX_ABBREVIATION_BYTES)).rev() {
            if let Some(zone) = TimeZone::abbreviated(&self.rest[..length]) {
                self.rest = &self.rest[length..];
                return Ok(zone);
            }
        }
        Err(self.invalid(name))
    }

    fn invalid(&self, name: &str) -> Error {
        let word = self.rest.split_whitespace().next().unwrap_or("");
        malformed(format!("invalid value \"{word}\" for \"{name}\""))
    }

    fn number(&mut self, name: &str, width: usize) -> Result<i64> {
        Ok(self.measured(name, width)?.0)
    }

    /// A number, and how many characters it took, with its sign and the spaces before it.
    fn measured(&mut self, name: &str, width: usize) -> Result<(i64, usize)> {
        let before = self.rest.len();
        self.rest = self.rest.trim_start_matches(is_space);
        let (value, length) =
            self.digits(name, if self.is_abutted { width } else { usize::MAX })?;
        if self.is_abutted && length < width {
            return Err(malformed(format!("field \"{name}\" requires {width} characters")));
        }
        Ok((value, before - self.rest.len()))
    }

    /// A number of at most so many characters, and their count.
    fn digits(&mut self, name: &str, most: usize) -> Result<(i64, usize)> {
        let sign = usize::from(self.rest.starts_with(['+', '-']));
        let digits = self.rest[sign..].bytes().take(most - sign).take_while(u8::is_ascii_digit);
        let (number, rest) = self.rest.split_at(sign + digits.count());
        if number.len() == sign {
            return Err(self.invalid(name));
        }
        self.rest = rest;
        Ok((number.parse::<i32>().map_err(|_| overflow(number))?.into(), number.len()))
    }

    /// The position of the longest word that comes next.
    fn word(&mut self, name: &str, words: impl IntoIterator<Item: AsRef<str>>) -> Result<i64> {
        let mut found = None;
        for (word, position) in words.into_iter().zip(0..) {
            let word = word.as_ref();
            if self.rest.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word)) {
                found = found.max(Some((word.len(), position)));
            }
        }
        let (length, position) = found.ok_or_else(|| self.invalid(name))?;
        self.rest = &self.rest[length..];
        Ok(position)
    }
}
