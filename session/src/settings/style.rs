//! The settings that make up a [`Style`].

use freshet_types::Style;
use freshet_types::style::{DateStyle, IntervalStyle};

use super::definitions::identifiers;

pub const INTERVAL_STYLES: &[&str] = &["postgres", "postgres_verbose", "sql_standard", "iso_8601"];

/// `get` gives the text of a setting, which has been checked.
pub fn read<'a>(get: impl Fn(&'static str) -> &'a str) -> Style {
    let default = DateStyle::default();
    Style {
        date: changed_date_style(get("datestyle"), default, default).unwrap_or_default(),
        interval: match get("intervalstyle") {
            "postgres_verbose" => IntervalStyle::Verbose,
            "sql_standard" => IntervalStyle::SqlStandard,
            "iso_8601" => IntervalStyle::Iso8601,
            _ => IntervalStyle::Postgres,
        },
        extra_float_digits: get("extra_float_digits").parse().ok().filter(|digits| *digits <= 0),
        escapes_bytes: get("bytea_output") == "escape",
    }
}

/// What `SET DateStyle` makes of the current style; `None` if the value is invalid.
pub fn changed_date_style(
    value: &str,
    current: DateStyle,
    initial: DateStyle,
) -> Option<DateStyle> {
    current.changed(&identifiers(value)?, initial)
}
