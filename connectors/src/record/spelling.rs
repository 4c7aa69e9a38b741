//! Numbers and dates as people write them.
//!
//! A value that can mean only one thing is read as that. One such as `1,234` or `01/02/2024` is
//! read as an option says, or else as the other values of its column show, or else not at all.

use std::collections::BTreeMap;

use freshet_types::{Category, Error, Result, SqlState, TimeZone, Type, Value, text};
use serde::{Deserialize, Serialize};

use super::exactly;
use crate::Options;

pub const OPTIONS: &[&str] = &["decimal_separator", "date_order", "null", "time_zone"];

/// What values show of the way that their column is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence(u8);

impl Evidence {
    const POINT: Self = Self(1);
    const COMMA: Self = Self(2);
    const DAY_FIRST: Self = Self(4);
    const MONTH_FIRST: Self = Self(8);
    /// Some value cannot be read without the others.
    const NEEDED: Self = Self(16);

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// The evidence in one file, by the name of the column.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Styles(BTreeMap<String, Evidence>);

impl Styles {
    pub fn add(&mut self, column: &str, evidence: Evidence) {
        if evidence != Evidence::default() {
            self.0.entry(column.to_owned()).or_default().add(evidence);
        }
    }

    fn of(&self, column: &str) -> Evidence {
        self.0.get(column).copied().unwrap_or_default()
    }

    /// Whether values that were read by these would be read the same by `more`.
    pub fn are_settled_under(&self, more: &Self) -> bool {
        self.0.iter().all(|(column, own)| !own.has(Evidence::NEEDED) || *own == more.of(column))
    }
}

#[derive(Clone)]
pub struct Spelling {
    decimal: Option<char>,
    order: Option<&'static str>,
    /// What stands for a missing number or date.
    null: Option<String>,
    pub zone: TimeZone,
    pub styles: Styles,
    /// The file's delimiter allows for decimal commas, so a point is not taken on trust.
    pub doubts_points: bool,
}

impl Spelling {
    pub fn new(options: &Options) -> Result<Self> {
        let decimal = options.optional_choice("decimal_separator", &[".", ","])?;
        Ok(Self {
            decimal: decimal.and_then(|mark| mark.chars().next()),
            order: options.optional_choice("date_order", &["dmy", "mdy", "ymd"])?,
            null: options.get("null").map(str::to_owned),
            zone: options.parsed("time_zone", TimeZone::parse)?.unwrap_or_else(TimeZone::utc),
            styles: Styles::default(),
            doubts_points: false,
        })
    }

    pub fn read(&self, written: &str, ty: &Type, column: &str) -> Result<Value> {
        if ty.is_text() {
            return text::parse(written, ty, &self.zone);
        }
        let written = written.trim();
        match ty.category() {
            _ if written.is_empty() || Some(written) == self.null.as_deref() => Ok(Value::Null),
            Category::Numeric if let Some(number) = Number::parse(written) => {
                exactly(&self.plain_number(&number, written, ty, column)?, ty, &self.zone)
            }
            Category::DateTime if !matches!(ty, Type::Time(_)) => {
                self.read_date(written, ty, column)
            }
            _ => exactly(written, ty, &self.zone),
        }
        .map_err(|error| {
            if !is_placeholder(written) {
                return error;
            }
            error.with_hint(format!("If this means no value, set the option null = '{written}'."))
        })
    }

    fn plain_number(
        &self,
        number: &Number,
        written: &str,
        ty: &Type,
        column: &str,
    ) -> Result<String> {
        let has = |mark| self.styles.of(column).has(mark);
        let decimal = match (number.mark, self.decimal) {
            (Mark::Shows(shown), Some(given)) if shown != given => {
                return Err(invalid(format!(
                    "\"{written}\" does not have the decimal_separator '{given}'"
                )));
            }
            (Mark::Shows(decimal), _) | (_, Some(decimal)) => decimal,
            (Mark::Absent, _) => '.',
            _ if has(Evidence::POINT) && !has(Evidence::COMMA) => '.',
            _ if has(Evidence::COMMA) && !has(Evidence::POINT) => ',',
            // Few people write a whole number with three decimals.
            (Mark::Either('.'), _)
                if !has(Evidence::COMMA) && !self.doubts_points && !ty.is_integer() =>
            {
                '.'
            }
            (Mark::Either(mark), _) => {
                let message =
                    format!("in \"{written}\", '{mark}' could mark decimals or thousands");
                return Err(invalid(message).with_hint("Set the option decimal_separator."));
            }
        };
        Ok(number.plain(decimal))
    }

    fn read_date(&self, written: &str, ty: &Type, column: &str) -> Result<Value> {
        let is_compact = written.len() == 8 && written.bytes().all(|byte| byte.is_ascii_digit());
        if !is_compact && Number::parse(written).is_some() {
            return Err(number_for_time(written));
        }
        if !written.contains(|c: char| c.is_ascii_digit()) && !written.ends_with("nfinity") {
            return Err(invalid(format!("\"{written}\" is not a date")));
        }
        let Some(date) = Date::parse(written) else { return exactly(written, ty, &self.zone) };
        let shown = |evidence: Evidence| match [Evidence::DAY_FIRST, Evidence::MONTH_FIRST]
            .map(|order| evidence.has(order))
        {
            [true, false] => Some("dmy"),
            [false, true] => Some("mdy"),
            _ => None,
        };
        let [a, b, c] = date.parts;
        let known =
            (c.len() == 4).then(|| shown(date.evidence()).or(shown(self.styles.of(column))));
        let is_moot = c.len() == 4 && !date.evidence().has(Evidence::NEEDED);
        let order = self.order.filter(|order| *order != "ymd" || c.len() < 4);
        let (year, month, day) = match order.or(known.flatten()).or(is_moot.then_some("dmy")) {
            Some("dmy") => (c, b, a),
            Some("mdy") => (c, a, b),
            Some(_) => (a, b, c),
            None => {
                let message = format!("in \"{written}\", the order of day and month is unclear");
                return Err(invalid(message)
                    .with_hint("Set the option date_order to 'dmy', 'mdy' or 'ymd'."));
            }
        };
        // Two digits are the nearest year to 2020, as in PostgreSQL.
        let century = if year.len() == 4 {
            ""
        } else if year < "70" {
            "20"
        } else {
            "19"
        };
        exactly(&format!("{century}{year}-{month}-{day}{}", date.rest), ty, &self.zone)
    }
}

/// What people and spreadsheets put where a number or a date is missing.
pub fn is_placeholder(written: &str) -> bool {
    let words = ["null", "none", "na", "n/a", "#n/a", "#name?", r"\n"];
    words.iter().any(|word| written.eq_ignore_ascii_case(word))
        || written.starts_with('#') && written.ends_with('!')
        || !written.contains(char::is_alphanumeric)
}

fn invalid(message: String) -> Error {
    Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message)
}

pub fn number_for_time(number: &str) -> Error {
    invalid(format!("{number} is a number, which could count days, seconds or less from any start"))
        .with_hint("Declare the column as a number, and convert it in a view.")
}

#[derive(Clone, Copy)]
enum Mark {
    Absent,
    /// The decimal separator is this, whether or not the number has one.
    Shows(char),
    /// This could be either separator.
    Either(char),
}

/// Digits, perhaps in groups, and perhaps with decimals.
pub struct Number<'a> {
    is_negative: bool,
    body: &'a str,
    mark: Mark,
}

impl<'a> Number<'a> {
    pub fn parse(written: &'a str) -> Option<Self> {
        let negated = (written.strip_prefix(['-', '−']).or(written.strip_suffix('-')))
            .or_else(|| written.strip_prefix('(')?.strip_suffix(')'));
        let body = negated.unwrap_or(written);
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        let is_grouped = |whole: &str, other: char| {
            let mut groups = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '’']);
            let first = groups.next().unwrap_or_default();
            is_digits(whole)
                || is_digits(first)
                    && first.len() <= 3
                    && !first.starts_with('0')
                    && groups.all(|group| is_digits(group) && group.len() == 3)
        };
        let fits = |decimal: char, other: char| match body.split_once(decimal) {
            Some((whole, fraction)) => {
                is_digits(fraction) && (whole.is_empty() || is_grouped(whole, other))
            }
            None => is_grouped(body, other),
        };
        let mark = match (is_digits(body) || fits('.', ','), is_digits(body) || fits(',', '.')) {
            (false, false) => return None,
            (true, false) => Mark::Shows('.'),
            (false, true) => Mark::Shows(','),
            (true, true) => {
                body.chars().find(|c| matches!(c, '.' | ',')).map_or(Mark::Absent, Mark::Either)
            }
        };
        Some(Self { is_negative: negated.is_some(), body, mark })
    }

    /// As PostgreSQL reads it, if this is the decimal separator.
    pub fn plain(&self, decimal: char) -> String {
        let kept = self.body.chars().filter(|c| c.is_ascii_digit() || *c == decimal);
        let sign = self.is_negative.then_some('-');
        sign.into_iter().chain(kept.map(|c| if c == ',' { '.' } else { c })).collect()
    }

    /// Whether it is grouped as an address or a telephone number is.
    pub fn may_be_code(&self) -> bool {
        let is_spaced = self.body.contains(' ') && matches!(self.mark, Mark::Absent);
        is_spaced || self.body.matches('.').count() == 3 && !self.body.contains(',')
    }

    pub fn evidence(&self) -> Evidence {
        match self.mark {
            Mark::Absent => Evidence::default(),
            Mark::Shows('.') => Evidence::POINT,
            Mark::Shows(_) => Evidence::COMMA,
            Mark::Either(_) => Evidence::NEEDED,
        }
    }

    /// `None` for what is more likely a code, such as `007` or a telephone number.
    pub fn ty(&self) -> Option<Type> {
        let digits = self.body.bytes().filter(u8::is_ascii_digit).count();
        match (self.body.as_bytes(), self.mark) {
            ([b'0', b'0'..=b'9', ..], _) => None,
            (_, Mark::Absent) if digits <= 18 => Some(Type::Int8),
            _ => Some(Type::Numeric(None)),
        }
    }
}

/// Three numbers, of which the first is not a year in full, and whatever follows them.
pub struct Date<'a> {
    parts: [&'a str; 3],
    separator: char,
    pub rest: &'a str,
}

impl<'a> Date<'a> {
    pub fn parse(written: &'a str) -> Option<Self> {
        let (date, rest) = written.split_at(written.find([' ', 'T', ',']).unwrap_or(written.len()));
        let separator = date.chars().find(|c| matches!(c, '/' | '.' | '-'))?;
        let parts: [&str; 3] = date.split(separator).collect::<Vec<_>>().try_into().ok()?;
        let is_numeric = parts.iter().all(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
        let is_sized = matches!(parts.map(str::len), [1 | 2, 1 | 2, 2 | 4]);
        (is_numeric && is_sized).then(|| Self {
            parts,
            separator,
            rest: rest.trim_start_matches(','),
        })
    }

    pub fn has_full_year(&self) -> bool {
        self.parts[2].len() == 4
    }

    pub fn evidence(&self) -> Evidence {
        let [first, second] = [0, 1].map(|at| self.parts[at].parse::<u8>().unwrap_or(0));
        match self.separator {
            _ if !self.has_full_year() => Evidence::default(),
            _ if first > 12 => Evidence::DAY_FIRST,
            _ if second > 12 => Evidence::MONTH_FIRST,
            // No country writes the month first between points.
            '.' => Evidence::DAY_FIRST,
            _ if first == second => Evidence::default(),
            _ => Evidence::NEEDED,
        }
    }
}
