//! The settings that exist, and the values that each of them takes.

use std::time::Duration;

use freshet_sql::catalog::denied;
use freshet_sql::parameter::{self, MAX_INTEGER, Quantity, Unit};
use freshet_types::{Error, Result, SqlState, TimeZone};

use super::style::{INTERVAL_STYLES, changed_date_style};
use super::tuning::TUNING;

pub struct Definition {
    pub name: &'static str,
    pub default: &'static str,
    pub description: &'static str,
    /// Clients are told when it changes.
    pub reported: bool,
    pub kind: Kind,
    pub setter: Setter,
}

/// Who may change a setting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setter {
    Anybody,
    Superuser,
    /// Only `ALTER SYSTEM`.
    System,
}

pub enum Kind {
    /// Describes the server, and cannot be set.
    Constant,
    Text,
    Bool,
    /// A boolean of which only the default is supported.
    FixedBool,
    /// One of these words; PostgreSQL's others are not supported.
    OneOf(&'static [&'static str]),
    /// One of these words, which are all that PostgreSQL has.
    Enum(&'static [&'static str]),
    Number(Quantity),
    /// A timeout that can only be off.
    NoTimeout,
    Encoding,
    DateStyle,
    Zone,
    Identifiers,
}

pub const fn setting(
    name: &'static str,
    default: &'static str,
    kind: Kind,
    description: &'static str,
) -> Definition {
    Definition { name, default, description, reported: false, kind, setter: Setter::Anybody }
}

const MILLISECONDS: Quantity = Quantity::integer(0.0, MAX_INTEGER).of(Unit::MILLISECONDS);
const TIMEOUT: Kind = Kind::Number(MILLISECONDS);
const TABLESPACE: Kind = Kind::Enum(&["", "pg_default"]);
const LOCALE: Kind = Kind::OneOf(&["C", "POSIX", "C.UTF-8", "C.utf8"]);
const DURABILITY: Kind = Kind::Enum(&["local", "remote_write", "remote_apply", "on", "off"]);
const ISOLATION: Kind =
    Kind::Enum(&["serializable", "repeatable read", "read committed", "read uncommitted"]);
const LEVELS: Kind = Kind::Enum(&[
    "debug5", "debug4", "debug3", "debug2", "debug1", "log", "info", "notice", "warning", "error",
]);

#[rustfmt::skip]
pub static DEFINITIONS: &[Definition] = &[
    setting("application_name", "", Kind::Text, "What the client calls itself.").reported(),
    setting("bytea_output", "hex", Kind::Enum(&["hex", "escape"]), "How bytea is printed."),
    setting("check_function_bodies", "on", Kind::Bool, "Whether CREATE FUNCTION refuses a body that does not bind."),
    setting("client_encoding", "UTF8", Kind::Encoding, "The encoding of the client's text.").reported(),
    setting("client_min_messages", "notice", LEVELS, "The least severe message that is sent."),
    setting("DateStyle", "ISO, MDY", Kind::DateStyle, "How dates are printed and read.").reported(),
    setting("default_table_access_method", "heap", Kind::Enum(&["heap"]), "The kind of new tables."),
    setting("default_tablespace", "", TABLESPACE, "Where new tables are kept."),
    setting("default_transaction_deferrable", "off", Kind::Bool, "No effect: a reader never has to retry."),
    setting("default_transaction_isolation", "read committed", ISOLATION, "The isolation of new transactions."),
    setting("default_transaction_read_only", "off", Kind::Bool, "Whether new transactions refuse writes.").reported(),
    setting("extra_float_digits", "1", Kind::Number(Quantity::integer(-15.0, 3.0)), "Above 0, floats print in their shortest exact form; else they are rounded."),
    setting("hnsw.ef_search", "40", Kind::Number(Quantity::integer(1.0, 1000.0)), "How many candidates a search of an HNSW index keeps."),
    setting("idle_in_transaction_session_timeout", "0", TIMEOUT, "How long a transaction may idle."),
    setting("idle_session_timeout", "0", TIMEOUT, "How long a session may idle."),
    setting("in_hot_standby", "off", Kind::Constant, "Whether the server is a replica.").reported(),
    setting("integer_datetimes", "on", Kind::Constant, "Whether times are integers.").reported(),
    setting("IntervalStyle", "postgres", Kind::Enum(INTERVAL_STYLES), "How intervals are printed.").reported(),
    setting("is_superuser", "on", Kind::Constant, "Whether the user may do everything.").reported(),
    setting("jit", "off", Kind::Bool, "No effect: queries are never compiled."),
    setting("lock_timeout", "0", TIMEOUT, "How long a statement may wait for a lock."),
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
    setting("statement_timeout", "0", TIMEOUT, "How long a statement may run."),
    setting("synchronize_seqscans", "on", Kind::Bool, "No effect: every scan starts at the first row."),
    setting("synchronous_commit", "on", DURABILITY, "No effect: a commit always waits until it is durable."),
    setting("TimeZone", "UTC", Kind::Zone, "The zone in which times are printed and read.").reported(),
    setting("transaction_deferrable", "off", Kind::Bool, "No effect: a reader never has to retry."),
    setting("transaction_isolation", "read committed", ISOLATION, "The isolation of this transaction."),
    setting("transaction_read_only", "off", Kind::Bool, "Whether this transaction refuses writes."),
    setting("transaction_timeout", "0", Kind::NoTimeout, "How long a transaction may run."),
    setting("xmloption", "content", Kind::Enum(&["content", "document"]), "No effect: there is no xml type."),
];

/// Those of which Freshet has only what the default asks for.
#[rustfmt::skip]
static FIXED: &[Definition] = &[
    setting("array_nulls", "on", Kind::FixedBool, "Whether NULL in an array's text is a null."),
    setting("backslash_quote", "safe_encoding", Kind::OneOf(&["safe_encoding", "on"]), "Whether a backslash can escape a quote."),
    setting("block_size", "8192", Kind::Constant, "The size of the pages that some settings count."),
    setting("default_text_search_config", "pg_catalog.simple", Kind::Text, "No effect: there is no full-text search."),
    setting("default_with_oids", "off", Kind::FixedBool, "Whether rows have oids."),
    setting("exit_on_error", "off", Kind::FixedBool, "Whether an error ends the session."),
    setting("lc_messages", "C", Kind::Text, "No effect: messages are in English.").set_by(Setter::Superuser),
    setting("lc_monetary", "C", LOCALE, "How to_char prints currencies."),
    setting("lc_numeric", "C", LOCALE, "How to_char prints numbers."),
    setting("lc_time", "C", LOCALE, "How to_char names days and months."),
    setting("max_connections", "500", Kind::Constant, "The most SQL connections at one time."),
    setting("max_function_args", "100", Kind::Constant, "The most arguments that clients need to expect."),
    setting("password_encryption", "scram-sha-256", Kind::OneOf(&["scram-sha-256"]), "How passwords are stored."),
    setting("quote_all_identifiers", "off", Kind::FixedBool, "Whether definitions quote every name."),
    setting("scram_iterations", "4096", Kind::OneOf(&["4096"]), "How many times a password is hashed."),
    setting("session_replication_role", "origin", Kind::OneOf(&["origin", "local"]), "Whether foreign keys are checked.").set_by(Setter::Superuser),
    setting("ssl_renegotiation_limit", "0", Kind::OneOf(&["0"]), "How often TLS is negotiated again."),
    setting("superuser_reserved_connections", "3", Kind::Constant, "How many connections are kept for superusers."),
    setting("temp_tablespaces", "", TABLESPACE, "Where temporary tables are kept."),
    setting("timezone_abbreviations", "Default", Kind::OneOf(&["Default"]), "Which abbreviations of zones are known."),
    setting("transform_null_equals", "off", Kind::FixedBool, "Whether = NULL means IS NULL."),
];

impl Definition {
    const fn reported(mut self) -> Self {
        self.reported = true;
        self
    }

    pub const fn set_by(mut self, setter: Setter) -> Self {
        self.setter = setter;
        self
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        DEFINITIONS.iter().chain(FIXED).chain(TUNING)
    }

    pub fn find(name: &str) -> Option<&'static Self> {
        Self::all().find(|definition| definition.name.eq_ignore_ascii_case(name))
    }

    pub fn check_changeable(&self) -> Result<()> {
        if matches!(self.kind, Kind::Constant) {
            return Err(cannot_be_changed(self.name));
        }
        Ok(())
    }

    /// Checks that a role may give it a value for some sessions only.
    pub fn check_settable(&self, is_superuser: bool) -> Result<()> {
        match self.setter {
            Setter::System => Err(cannot_be_changed(self.name).with_hint("Use ALTER SYSTEM.")),
            Setter::Superuser if !is_superuser => Err(not_permitted(self.name)),
            _ => Ok(()),
        }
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
            Kind::OneOf(words) => parameter::word(words, value).map(str::to_owned),
            Kind::Enum(words) => {
                let hint = || format!("Available values: {}.", words.join(", "));
                let word = parameter::word(words, value);
                Some(word.ok_or_else(|| invalid().with_hint(hint()))?.to_owned())
            }
            Kind::Number(quantity) => {
                let number = quantity.parse(value).ok_or_else(invalid)?;
                Some(quantity.print(self.in_range(number, quantity)?))
            }
            Kind::NoTimeout => duration(value).ok_or_else(invalid)?.is_zero().then(|| "0".into()),
            Kind::Encoding => match lower.replace(|c: char| !c.is_alphanumeric(), "").as_str() {
                "utf8" | "unicode" => Some("UTF8".into()),
                // It asks for no conversion.
                "sqlascii" => Some("SQL_ASCII".into()),
                _ => None,
            },
            Kind::DateStyle => {
                let style = changed_date_style(value, Default::default(), Default::default());
                Some(style.ok_or_else(invalid)?.to_string())
            }
            Kind::Zone => Some(TimeZone::parse(value).map_err(|_| invalid())?.name().into()),
            Kind::Identifiers => {
                Some(identifiers(value).map(|_| value.into()).ok_or_else(invalid)?)
            }
        };
        supported.ok_or_else(|| Error::unsupported(format!("{} = \"{value}\"", self.name)))
    }

    fn in_range(&self, number: f64, quantity: Quantity) -> Result<f64> {
        if quantity.contains(number) {
            return Ok(number);
        }
        let [number, min, max] = [number, quantity.min, quantity.max]
            .map(|it| format!("{} {}", quantity.print_bare(it), quantity.unit.name));
        let message = format!(
            "{} is outside the valid range for parameter \"{}\" ({} .. {})",
            number.trim_end(),
            self.name,
            min.trim_end(),
            max.trim_end()
        );
        Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message))
    }

    fn boolean(&self, value: &str) -> Result<&'static str> {
        match parameter::boolean(value) {
            Some(true) => Ok("on"),
            Some(false) => Ok("off"),
            None => {
                let message = format!("parameter \"{}\" requires a Boolean value", self.name);
                Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message))
            }
        }
    }
}

pub fn cannot_be_changed(name: &str) -> Error {
    let message = format!("parameter \"{name}\" cannot be changed");
    Error::new(SqlState::CANT_CHANGE_RUNTIME_PARAM, message)
}

pub fn not_permitted(name: &str) -> Error {
    denied(format!("permission denied to set parameter \"{name}\""))
}

/// A number with a unit, or else of milliseconds.
pub fn duration(text: &str) -> Option<Duration> {
    let ms = MILLISECONDS.parse(text).filter(|ms| MILLISECONDS.contains(*ms))?;
    Some(Duration::from_millis(ms as u64))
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
