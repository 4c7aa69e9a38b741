//! The `WITH` list of a source, a sink or a model, with its secrets filled in.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_types::{Error, Interval, Result, SqlState, TimeZone, Type, text};
use serde::{Deserialize, Serialize};

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options(pub BTreeMap<String, String>);

impl Options {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| invalid(format!("the option \"{name}\" is required")))
    }

    /// Fails on any option but `connector` and these.
    pub(crate) fn allow(&self, known: &[&[&str]]) -> Result<()> {
        let known = known.concat();
        match self.0.keys().find(|name| *name != "connector" && !known.contains(&name.as_str())) {
            Some(name) => {
                Err(invalid(format!("unknown option \"{name}\"")).with_hint(suggest(name, &known)))
            }
            None => Ok(()),
        }
    }

    /// One of `choices`, in any case.
    pub(crate) fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let Some(given) = self.get(name) else {
            let misspelled = self.0.keys().find(|other| nearest(other, &[name]).is_some());
            let error = match misspelled {
                Some(other) => invalid(format!("unknown option \"{other}\""))
                    .with_hint(suggest(other, &[name])),
                None => invalid(format!("the option \"{name}\" is required"))
                    .with_hint(suggest("", choices)),
            };
            return Err(error);
        };
        let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(given));
        found.copied().ok_or_else(|| {
            invalid(format!("invalid value for \"{name}\": \"{given}\""))
                .with_hint(suggest(given, choices))
        })
    }

    pub(crate) fn optional_choice(
        &self,
        name: &str,
        choices: &[&'static str],
    ) -> Result<Option<&'static str>> {
        self.get(name).map(|_| self.choice(name, choices)).transpose()
    }

    /// The value that goes with the option's choice, or the first if there is no such option.
    pub(crate) fn variant<T: Copy>(&self, name: &str, variants: &[(&'static str, T)]) -> Result<T> {
        let names: Vec<_> = variants.iter().map(|(name, _)| *name).collect();
        let chosen = self.optional_choice(name, &names)?;
        Ok(variants.iter().find(|(name, _)| Some(*name) == chosen).unwrap_or(&variants[0]).1)
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        let parse = |given| Ok(text::parse(given, &Type::Bool, &TimeZone::utc())?.as_bool());
        Ok(self.parsed(name, parse)?.flatten().unwrap_or(default))
    }

    pub fn count(&self, name: &str, default: usize) -> Result<usize> {
        let parse = |given: &str| {
            given
                .parse()
                .ok()
                .filter(|count| *count > 0)
                .ok_or_else(|| invalid("it must be a positive whole number"))
        };
        Ok(self.parsed(name, parse)?.unwrap_or(default))
    }

    pub(crate) fn duration(&self, name: &str, default: Duration) -> Result<Duration> {
        let parse = |given| match u64::try_from(Interval::parse(given)?.span()) {
            Ok(micros @ 1_000..) => Ok(Duration::from_micros(micros)),
            _ => Err(invalid("it must be at least a millisecond")),
        };
        Ok(self.parsed(name, parse)?.unwrap_or(default))
    }

    pub(crate) fn parsed<'a, T>(
        &'a self,
        name: &str,
        parse: impl FnOnce(&'a str) -> Result<T>,
    ) -> Result<Option<T>> {
        let explain =
            |error: Error| invalid(format!("invalid value for \"{name}\": {}", error.message()));
        self.get(name).map(parse).transpose().map_err(explain)
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}

pub(crate) fn nearest<'a>(given: &str, known: &[&'a str]) -> Option<&'a str> {
    let scored =
        known.iter().map(|name| (strsim::jaro_winkler(&given.to_lowercase(), name), *name));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

pub(crate) fn suggest(given: &str, known: &[&str]) -> String {
    match nearest(given, known) {
        Some(name) => format!("Perhaps you meant \"{name}\"."),
        None => format!("The choices are: {}.", known.join(", ")),
    }
}
