//! The settings that exist, and the values that each of them takes.

use std::time::Duration;

use freshet_types::{Error, Result, SqlState, TimeZone, Type, Value, text};

pub struct Definition {
    pub name: &'static str,
    pub default: &'static str,
    pub description: &'static str,
    /// Clients are told when it changes.
    pub reported: bool,
    kind: Kind,
}

enum Kind {
    /// Describes the server, and cannot be set.
    Constant,
    Text,
    Bool,
    /// A boolean of which only the default is supported.
    FixedBool,
    /// One of these words; PostgreSQL's others are not supported.
    OneOf(&'static [&'static str]),
    /// From 1 to this.
    Count(usize),
    Duration,
    /// A timeout that can only be off.
    NoTimeout,
    Encoding,
    DateStyle,
    Zone,
    Identifiers,
}

const fn setting(
    name: &'static str,
    default: &'static str,
    kind: Kind,
    description: &'static str,
) -> Definition {
    Definition { name, default, description, reported: false, kind }
}

const ISOLATION: Kind =
    Kind::OneOf(&["read committed", "read uncommitted", "repeatable read", "serializable"]);
const LEVELS: Kind = Kind::OneOf(&[
    "debug5", "debug4", "debug3", "debug2", "debug1", "log", "info", "notice", "warning", "error",
]);

#[rustfmt::skip]
pub static DEFINITIONS: &[Definition] = &[
    setting("application_name", "", Kind::Text, "What the client calls itself.").reported(),
    setting("bytea_output", "hex", Kind::OneOf(&["hex"]), "How bytea is printed."),
    setting("check_function_bodies", "on", Kind::Bool, "Whether CREATE FUNCTION refuses a body that does not bind."),
    setting("client_encoding", "UTF8", Kind::Encoding, "The encoding of the client's text.").reported(),
    setting("client_min_messages", "notice", LEVELS, "The least severe message that is sent."),
    setting("DateStyle", "ISO, MDY", Kind::DateStyle, "How dates are printed and read.").reported(),
    setting("default_table_access_method", "heap", Kind::OneOf(&["heap"]), "The kind of new tables."),
    setting("default_tablespace", "", Kind::OneOf(&[""]), "Where new tables are kept."),
    setting("default_transaction_deferrable", "off", Kind::Bool, "No effect: a reader never has to retry."),
    setting("default_transaction_isolation", "read committed", ISOLATION, "The isolation of new transactions."),
    setting("default_transaction_read_only", "off", Kind::Bool, "Whether new transactions refuse writes.").reported(),
    setting("extra_float_digits", "1", Kind::OneOf(&["1", "2", "3"]), "Floats print in their shortest exact form."),
    setting("hnsw.ef_search", "40", Kind::Count(1000), "How many candidates a search of an HNSW index keeps."),
    setting("idle_in_transaction_session_timeout", "0", Kind::Duration, "How long a transaction may idle."),
    setting("idle_session_timeout", "0", Kind::Duration, "How long a session may idle."),
    setting("in_hot_standby", "off", Kind::Constant, "Whether the server is a replica.").reported(),
    setting("integer_datetimes", "on", Kind::Constant, "Whether times are integers.").reported(),
    setting("IntervalStyle", "postgres", Kind::OneOf(&["postgres"]), "How intervals are printed.").reported(),
    setting("is_superuser", "on", Kind::Constant, "Whether the user may do everything.").reported(),
    setting("jit", "off", Kind::FixedBool, "Whether queries are compiled."),
    setting("lock_timeout", "0", Kind::Duration, "How long a statement may wait for a lock."),
    setting("max_identifier_length", "63", Kind::Constant, "The longest name, in bytes."),
    setting("max_index_keys", "32", Kind::Constant, "The most columns of a key that clients need to expect."),
    setting("role", "none", Kind::Text, "Whose privileges count."),
    setting("row_security", "on", Kind::Bool, "No effect: there are no row policies."),
    setting("search_path", "\"$user\", public", Kind::Identifiers, "The schemas in which names are found."),
    setting("server_encoding", "UTF8", Kind::Constant, "The encoding of stored text.").reported(),
    setting("server_version", "17.0", Kind::Constant, "The PostgreSQL release that is followed.").reported(),
    setting("server_version_num", "170000", Kind::Constant, "That release as a number."),
    setting("session_authorization", "", Kind::Text, "The user who connected.").reported(),
    setting("standard_conforming_strings", "on", Kind::FixedBool, "Whether backslashes in strings are literal.").reported(),
    setting("statement_timeout", "0", Kind::Duration, "How long a statement may run."),
    setting("synchronize_seqscans", "on", Kind::Bool, "No effect: every scan starts at the first row."),
    setting("synchronous_commit", "on", Kind::FixedBool, "Whether a commit waits until it is durable."),
    setting("TimeZone", "UTC", Kind::Zone, "The zone in which times are printed and read.").reported(),
    setting("transaction_deferrable", "off", Kind::Bool, "No effect: a reader never has to retry."),
    setting("transaction_isolation", "read committed", ISOLATION, "The isolation of this transaction."),
    setting("transaction_read_only", "off", Kind::Bool, "Whether this transaction refuses writes."),
    setting("transaction_timeout", "0", Kind::NoTimeout, "How long a transaction may run."),
    setting("xmloption", "content", Kind::OneOf(&["content", "document"]), "No effect: there is no xml type."),
];

impl Definition {
    const fn reported(mut self) -> Self {
        self.reported = true;
        self
    }

    pub fn find(name: &str) -> Option<&'static Self> {
        DEFINITIONS.iter().find(|definition| definition.name.eq_ignore_ascii_case(name))
    }

    pub fn check_changeable(&self) -> Result<()> {
        if matches!(self.kind, Kind::Constant) {
            let message = format!("parameter \"{}\" cannot be changed", self.name);
            return Err(Error::new(SqlState::CANT_CHANGE_RUNTIME_PARAM, message));
        }
        Ok(())
    }

    /// Checks a value, and spells it as `SHOW` does.
    pub fn normalize(&self, value: &str) -> Result<String> {
        self.check_changeable()?;
        let invalid = || {
            let message = format!("invalid value for parameter \"{}\": \"{value}\"", self.name);
            Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
        };
        let lower = value.to_ascii_lowercase();
        let supported = match self.kind {
            Kind::Constant | Kind::Text => Some(value.to_owned()),
            Kind::Bool => Some(self.boolean(value)?.to_owned()),
            Kind::FixedBool => (self.boolean(value)? == self.default).then(|| self.default.into()),
            Kind::OneOf(words) => words.contains(&lower.as_str()).then_some(lower),
            Kind::Count(most) => {
                let count = value.parse().ok().filter(|count| (1..=most).contains(count));
                Some(count.ok_or_else(invalid)?.to_string())
            }
            Kind::Duration => Some(print_duration(duration(value).ok_or_else(invalid)?)),
            Kind::NoTimeout => duration(value).ok_or_else(invalid)?.is_zero().then(|| "0".into()),
            Kind::Encoding => match lower.replace(|c: char| !c.is_alphanumeric(), "").as_str() {
                "utf8" | "unicode" => Some("UTF8".into()),
                // It asks for no conversion.
                "sqlascii" => Some("SQL_ASCII".into()),
                _ => None,
            },
            Kind::DateStyle => lower
                .split(',')
                .all(|word| matches!(word.trim(), "iso" | "mdy" | "us" | "noneuropean" | "default"))
                .then(|| self.default.into()),
            Kind::Zone => Some(TimeZone::parse(value).map_err(|_| invalid())?.name().into()),
            Kind::Identifiers => {
                Some(identifiers(value).map(|_| value.into()).ok_or_else(invalid)?)
            }
        };
        supported.ok_or_else(|| Error::unsupported(format!("{} = \"{value}\"", self.name)))
    }

    fn boolean(&self, value: &str) -> Result<&'static str> {
        match text::parse(value, &Type::Bool, &TimeZone::utc()) {
            Ok(Value::Bool(true)) => Ok("on"),
            Ok(_) => Ok("off"),
            Err(_) => {
                let message = format!("parameter \"{}\" requires a Boolean value", self.name);
                Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message))
            }
        }
    }
}

/// Units of time, largest first, in milliseconds.
const UNITS: [(&str, u32); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1)];

/// A number with a unit, or else of milliseconds.
pub fn duration(text: &str) -> Option<Duration> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit_ms = match unit {
        "" => 1.0,
        "us" => 0.001,
        _ => f64::from(UNITS.iter().find(|(name, _)| *name == unit)?.1),
    };
    let ms = (number.trim().parse::<f64>().ok()? * unit_ms).round();
    (0.0..=f64::from(i32::MAX)).contains(&ms).then(|| Duration::from_millis(ms as u64))
}

fn print_duration(duration: Duration) -> String {
    let ms = duration.as_millis() as u32;
    match UNITS.iter().find(|(_, unit_ms)| ms > 0 && ms.is_multiple_of(*unit_ms)) {
        Some((unit, unit_ms)) => format!("{}{unit}", ms / unit_ms),
        None => "0".into(),
    }
}

/// Splits a list of names at its commas. Those without quotes are folded to lower case.
pub fn identifiers(text: &str) -> Option<Vec<String>> {
    let (mut names, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let mut name = String::new();
        if rest.starts_with('"') {
            while let Some(quoted) = rest.strip_prefix('"') {
                let (part, after) = quoted.split_once('"')?;
                name.push_str(part);
                name.extend(after.starts_with('"').then_some('"'));
                rest = after;
            }
        } else {
            let end = rest.find(|c: char| c == ',' || c.is_whitespace()).unwrap_or(rest.len());
            name = Some(rest[..end].to_ascii_lowercase()).filter(|name| !name.is_empty())?;
            rest = &rest[end..];
        }
        names.push(name);
        if !rest.is_empty() {
            rest =
                rest.trim_start().strip_prefix(',').filter(|rest| !rest.is_empty())?.trim_start();
        }
    }
    Some(names)
}
