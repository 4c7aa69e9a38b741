//! The settings that decide how values are read from text and written as text.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::TimeZone;

/// `DateStyle`, `IntervalStyle`, `extra_float_digits` and `bytea_output`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Style {
    pub date: DateStyle,
    pub interval: IntervalStyle,
    /// How many digits to add to those that a float is sure of, which is zero or fewer. `None`
    /// writes the shortest form that reads back exactly.
    pub extra_float_digits: Option<i8>,
    /// `bytea` is written with escapes, and not in hexadecimal.
    pub escapes_bytes: bool,
}

impl Style {
    pub fn in_zone(self, zone: &TimeZone) -> Notation<'_> {
        Notation { zone, style: self }
    }
}

/// All that the text of a value depends on. A zone alone stands for the default style in it.
#[derive(Clone, Copy, Debug)]
pub struct Notation<'a> {
    pub zone: &'a TimeZone,
    pub style: Style,
}

impl<'a> From<&'a TimeZone> for Notation<'a> {
    fn from(zone: &'a TimeZone) -> Self {
        Style::default().in_zone(zone)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DateStyle {
    pub format: DateFormat,
    pub order: DateOrder,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DateFormat {
    /// `1997-12-17 07:37:16-08`
    #[default]
    Iso,
    /// `12/17/1997 07:37:16 PST`
    Sql,
    /// `Wed Dec 17 07:37:16 1997 PST`
    Postgres,
    /// `17.12.1997 07:37:16 PST`
    German,
}

/// The order of the fields of a date whose text leaves it open, such as `01/02/03`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DateOrder {
    #[default]
    MonthFirst,
    DayFirst,
    YearFirst,
}

impl DateStyle {
    /// Applies the words of a value of `DateStyle`, which may name only a format or only an order.
    /// The word `default` stands for `initial`. `None` if a word is unknown or contradicts another.
    pub fn changed(self, words: &[String], initial: Self) -> Option<Self> {
        fn name<T: PartialEq + Copy>(named: &mut Option<T>, value: T) -> Option<()> {
            (*named.get_or_insert(value) == value).then_some(())
        }
        let (mut format, mut order, mut unnamed) = (None, None, self);
        for word in words {
            match word.to_ascii_lowercase().as_str() {
                "iso" => name(&mut format, DateFormat::Iso)?,
                "sql" => name(&mut format, DateFormat::Sql)?,
                "german" => {
                    name(&mut format, DateFormat::German)?;
                    unnamed.order = DateOrder::DayFirst;
                }
                "ymd" => name(&mut order, DateOrder::YearFirst)?,
                "dmy" => name(&mut order, DateOrder::DayFirst)?,
                "mdy" | "us" => name(&mut order, DateOrder::MonthFirst)?,
                "default" => unnamed = initial,
                word if word.starts_with("postgres") => name(&mut format, DateFormat::Postgres)?,
                word if word.starts_with("euro") => name(&mut order, DateOrder::DayFirst)?,
                word if word.starts_with("noneuro") => name(&mut order, DateOrder::MonthFirst)?,
                _ => return None,
            }
        }
        Some(Self {
            format: format.unwrap_or(unnamed.format),
            order: order.unwrap_or(unnamed.order),
        })
    }
}

impl fmt::Display for DateStyle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = match self.format {
            DateFormat::Iso => "ISO",
            DateFormat::Sql => "SQL",
            DateFormat::Postgres => "Postgres",
            DateFormat::German => "German",
        };
        let order = match self.order {
            DateOrder::MonthFirst => "MDY",
            DateOrder::DayFirst => "DMY",
            DateOrder::YearFirst => "YMD",
        };
        write!(f, "{format}, {order}")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum IntervalStyle {
    /// `1 year 2 mons 3 days 04:05:06`
    #[default]
    Postgres,
    /// `@ 1 year 2 mons 3 days 4 hours 5 mins 6 secs`
    Verbose,
    /// `+1-2 +3 +4:05:06`
    SqlStandard,
    /// `P1Y2M3DT4H5M6S`
    Iso8601,
}
