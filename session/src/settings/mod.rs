//! A session's settings, which change and roll back with its transaction.

mod defaults;
mod definitions;
mod listing;
mod style;
mod tuning;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use defaults::{SystemDefaults, check_default};
use definitions::DEFINITIONS;
pub(crate) use definitions::Definition;
pub use definitions::duration;
use freshet_database::built_in::FRESHET_SCHEMA;
use freshet_database::transaction::Isolation;
use freshet_sql::catalog::Scope;
use freshet_types::{Error, Field, Result, SqlState, Style, TimeZone, Type};
pub(crate) use listing::Listed;

use crate::notice::Severity;

/// Each lasts for one transaction, and has a setting for its default.
pub(crate) const MODES: [(&str, &str); 3] = [
    ("transaction_isolation", "default_transaction_isolation"),
    ("transaction_read_only", "default_transaction_read_only"),
    ("transaction_deferrable", "default_transaction_deferrable"),
];
/// What `RESET ALL` leaves alone, besides those.
const IDENTITY: [&str; 3] = ["role", "session_authorization", "is_superuser"];

/// The names of the settings that PostgreSQL has and Freshet lacks.
const LACKING: &str = include_str!("lacking.txt");

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Stored(Scope),
    /// The start of the connection.
    Client,
    Session,
}

#[derive(Clone, Debug)]
struct Entry {
    /// As `SHOW` prints it.
    text: String,
    source: Source,
}

impl Entry {
    fn new(text: &str, source: Source) -> Self {
        Self { text: text.to_owned(), source }
    }
}

/// What differs from the definitions, by name in lower case.
type Texts = BTreeMap<String, Entry>;

/// Every setting at one moment.
#[derive(Clone, Debug)]
pub(crate) struct SettingValues {
    texts: Texts,
    user: String,
    /// Of the settings that binding reads.
    pub binding_digest: u64,
    pub zone: TimeZone,
    pub style: Style,
    /// With `$user` replaced.
    pub search_path: Vec<String>,
    pub statement_timeout: Option<Duration>,
    pub lock_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub idle_in_transaction_timeout: Option<Duration>,
    pub read_only: bool,
    pub checks_bodies: bool,
    pub isolation: Isolation,
    pub search_breadth: usize,
}

impl SettingValues {
    fn new(texts: Texts) -> Result<Arc<Self>> {
        let get = |name| lookup(&texts, name).unwrap_or_default();
        let timeout = |name| definitions::duration(get(name)).filter(|time| !time.is_zero());
        let user = user(&texts);
        // The default user has the name of a system schema, which is no schema of its own.
        let own_schema = (user != FRESHET_SCHEMA).then(|| user.to_owned());
        let schemas = definitions::identifiers(get("search_path")).unwrap_or_default().into_iter();
        let mut values = Self {
            user: user.to_owned(),
            binding_digest: 0,
            zone: TimeZone::parse(get("timezone"))?,
            style: style::read(get),
            search_path: schemas
                .filter_map(|s| if s == "$user" { own_schema.clone() } else { Some(s) })
                .collect(),
            statement_timeout: timeout("statement_timeout"),
            lock_timeout: timeout("lock_timeout"),
            idle_timeout: timeout("idle_session_timeout"),
            idle_in_transaction_timeout: timeout("idle_in_transaction_session_timeout"),
            isolation: match get("transaction_isolation") {
                "serializable" => Isolation::Serializable,
                "repeatable read" => Isolation::RepeatableRead,
                _ => Isolation::ReadCommitted,
            },
            search_breadth: get("hnsw.ef_search").parse().unwrap_or(1),
            read_only: get("transaction_read_only") == "on",
            checks_bodies: get("check_function_bodies") == "on",
            texts,
        };
        let bound_with = (&values.user, &values.search_path, &values.zone, values.style);
        values.binding_digest = foldhash::quality::FixedState::default().hash_one(bound_with);
        Ok(Arc::new(values))
    }

    fn with(&self, name: &str, entry: Option<Entry>) -> Result<Arc<Self>> {
        let mut texts = self.texts.clone();
        match entry {
            Some(entry) => texts.insert(name.to_owned(), entry),
            None => texts.remove(name),
        };
        Self::new(texts)
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        lookup(&self.texts, name).ok_or_else(|| unrecognized(name))
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn session_user(&self) -> &str {
        &self.texts["session_authorization"].text
    }

    /// Whether `client_min_messages` lets such a notice through.
    pub fn sends(&self, severity: Severity) -> bool {
        match lookup(&self.texts, "client_min_messages") {
            Some("error") => false,
            Some("warning") => severity == Severity::Warning,
            _ => true,
        }
    }

    /// A transaction that is under way may become read-only, and change in no other way.
    pub fn check_modes_kept(&self, earlier: &Self) -> Result<()> {
        let message = if self.isolation != earlier.isolation {
            "SET TRANSACTION ISOLATION LEVEL must be called before any query"
        } else if self.get("transaction_deferrable") != earlier.get("transaction_deferrable") {
            "SET TRANSACTION [NOT] DEFERRABLE must be called before any query"
        } else if earlier.read_only && !self.read_only {
            "transaction read-write mode must be set before any query"
        } else {
            return Ok(());
        };
        Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message))
    }

    fn text(&self, definition: &Definition) -> &str {
        lookup(&self.texts, &definition.name.to_ascii_lowercase()).unwrap_or_default()
    }
}

fn lookup<'a>(texts: &'a Texts, name: &str) -> Option<&'a str> {
    match texts.get(name) {
        Some(entry) => Some(&entry.text),
        None if let Some((_, default)) = MODES.iter().find(|(mode, _)| *mode == name) => {
            lookup(texts, default)
        }
        None => Definition::find(name).map(|definition| definition.default),
    }
}

fn user(texts: &Texts) -> &str {
    let role = texts.get("role").filter(|role| role.text != "none");
    &role.unwrap_or(&texts["session_authorization"]).text
}

/// The settings at a savepoint.
#[derive(Clone)]
pub(crate) struct Scopes([Arc<SettingValues>; 2]);

#[derive(Debug)]
pub(crate) struct Settings {
    current: Arc<SettingValues>,
    /// `current` without what `SET LOCAL` did.
    on_commit: Arc<SettingValues>,
    on_rollback: Arc<SettingValues>,
    /// What `RESET` goes back to.
    initial: Arc<SettingValues>,
    reported: Option<Arc<SettingValues>>,
    /// The custom settings that were ever set. One that is rolled back or reset reads as empty.
    custom: BTreeSet<String>,
}

impl Settings {
    pub fn new(user: &str, is_superuser: bool) -> Self {
        let texts = [
            ("session_authorization", user),
            ("is_superuser", if is_superuser { "on" } else { "off" }),
        ];
        let texts =
            texts.map(|(name, text)| (name.to_owned(), Entry::new(text, Source::Client))).into();
        let initial = SettingValues::new(texts).expect("the defaults are valid");
        Self {
            current: initial.clone(),
            on_commit: initial.clone(),
            on_rollback: initial.clone(),
            initial,
            reported: None,
            custom: BTreeSet::new(),
        }
    }

    pub fn current(&self) -> &Arc<SettingValues> {
        &self.current
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        match self.current.get(name) {
            Err(_) if self.custom.contains(name) => Ok(""),
            value => value,
        }
    }

    /// The columns of `SHOW name`, or of `SHOW ALL`.
    pub fn show_fields(&self, name: Option<&str>) -> Result<Arc<[Field]>> {
        let field = |name: &str| Field { name: name.to_owned(), ty: Type::Text };
        let Some(name) = name else {
            return Ok(["name", "setting", "description"].map(field).into());
        };
        self.get(name)?;
        Ok([field(Definition::find(name).map_or(name, |definition| definition.name))].into())
    }

    /// Makes the present values those that `RESET` goes back to. What was just set is from `source`.
    pub(crate) fn keep_as_initial(&mut self, source: Source) {
        let mut values = SettingValues::clone(&self.on_commit);
        for entry in values.texts.values_mut().filter(|entry| entry.source == Source::Session) {
            entry.source = source;
        }
        self.initial = Arc::new(values);
        self.on_commit = self.initial.clone();
        self.end_transaction(true);
    }

    /// Between transactions, changes the values that nothing overrides to these.
    pub fn replace_system_defaults(&mut self, defaults: &[(String, String)]) -> Result<()> {
        let system = Source::Stored(Scope::System);
        let replaced = |values: &SettingValues| {
            let mut texts = values.texts.clone();
            texts.retain(|_, entry| entry.source != system);
            for (name, text) in defaults {
                texts.entry(name.clone()).or_insert_with(|| Entry::new(text, system));
            }
            SettingValues::new(texts)
        };
        (self.initial, self.on_commit) = (replaced(&self.initial)?, replaced(&self.on_commit)?);
        self.end_transaction(true);
        Ok(())
    }

    /// Without a value, the setting goes back to what the session started with.
    pub fn set(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        let definition = Definition::find(name);
        match definition {
            Some(definition) => definition.check_changeable()?,
            None => {
                check_custom_name(name)?;
                self.custom.insert(name.to_owned());
            }
        }
        // A `DateStyle` may name only the format or only the order, and leaves the other as it is.
        let (current, initial) = (self.current.style.date, self.initial.style.date);
        if name == "datestyle"
            && let Some(changed) =
                value.and_then(|it| style::changed_date_style(it, current, initial))
        {
            return self.put(name, &changed.to_string(), local);
        }
        match (value, definition) {
            (Some(value), Some(definition)) => self.put(name, &definition.normalize(value)?, local),
            (Some(value), None) => self.put(name, value, local),
            (None, _) => self.put_entry(name, self.initial.texts.get(name).cloned(), local),
        }
    }

    /// Stores a value that needs no check.
    pub fn put(&mut self, name: &str, text: &str, local: bool) -> Result<()> {
        self.put_entry(name, Some(Entry::new(text, Source::Session)), local)
    }

    fn put_entry(&mut self, name: &str, entry: Option<Entry>, local: bool) -> Result<()> {
        // A new default is for later transactions.
        if let Some((mode, _)) = MODES.iter().find(|(_, default)| *default == name) {
            let kept = Entry::new(self.current.get(mode)?, Source::Session);
            self.current = self.current.with(mode, Some(kept))?;
        }
        let had_local = !Arc::ptr_eq(&self.current, &self.on_commit);
        self.current = self.current.with(name, entry.clone())?;
        if !local && MODES.iter().all(|(mode, _)| *mode != name) {
            self.on_commit = match had_local {
                true => self.on_commit.with(name, entry)?,
                false => self.current.clone(),
            };
        }
        Ok(())
    }

    pub fn reset_all(&mut self) -> Result<()> {
        let reset = |values: &SettingValues, kept: &[&str]| {
            let mut texts = self.initial.texts.clone();
            for name in kept {
                let entry = match values.texts.get(*name) {
                    Some(entry) => entry.clone(),
                    None => Entry::new(values.get(name)?, Source::Session),
                };
                texts.insert((*name).to_owned(), entry);
            }
            SettingValues::new(texts)
        };
        let kept = [IDENTITY, MODES.map(|(mode, _)| mode)].concat();
        (self.current, self.on_commit) =
            (reset(&self.current, &kept)?, reset(&self.on_commit, &IDENTITY)?);
        Ok(())
    }

    pub(crate) fn scopes(&self) -> Scopes {
        Scopes([self.current.clone(), self.on_commit.clone()])
    }

    pub(crate) fn restore(&mut self, Scopes(scopes): Scopes) {
        [self.current, self.on_commit] = scopes;
    }

    /// Of all that was set since a savepoint, only `READ ONLY` ends with its release.
    pub(crate) fn release(&mut self, Scopes([earlier, _]): &Scopes) -> Result<()> {
        if self.current.read_only && !earlier.read_only {
            self.put("transaction_read_only", "off", true)?;
        }
        Ok(())
    }

    pub fn end_transaction(&mut self, has_committed: bool) {
        self.current = if has_committed { &self.on_commit } else { &self.on_rollback }.clone();
        (self.on_commit, self.on_rollback) = (self.current.clone(), self.current.clone());
    }

    /// The settings that clients track, where they changed since the last call.
    pub fn take_changed(&mut self) -> Vec<(&'static str, String)> {
        if self.reported.as_ref().is_some_and(|earlier| Arc::ptr_eq(earlier, &self.current)) {
            return Vec::new();
        }
        let earlier = self.reported.replace(self.current.clone());
        let reported = DEFINITIONS.iter().filter(|definition| definition.reported);
        reported
            .map(|definition| (definition, self.current.text(definition)))
            .filter(|(definition, text)| {
                earlier.as_ref().is_none_or(|e| e.text(definition) != *text)
            })
            .map(|(definition, text)| (definition.name, text.to_owned()))
            .collect()
    }
}

/// Checks that a role may change a setting in its session.
pub(crate) fn check_settable(name: &str, is_superuser: bool) -> Result<()> {
    Definition::find(name).map_or(Ok(()), |definition| definition.check_settable(is_superuser))
}

/// Names with a dot are the application's own.
fn check_custom_name(name: &str) -> Result<()> {
    if !name.contains('.') {
        return Err(unrecognized(name));
    }
    let is_letter = |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii();
    let is_identifier = |part: &str| {
        part.starts_with(is_letter)
            && part.chars().all(|c| is_letter(c) || c.is_ascii_digit() || c == '$')
    };
    if !name.split('.').all(is_identifier) {
        let message = format!("invalid configuration parameter name \"{name}\"");
        return Err(Error::new(SqlState::INVALID_NAME, message));
    }
    Ok(())
}

fn unrecognized(name: &str) -> Error {
    if LACKING.split_ascii_whitespace().any(|lacking| lacking == name) {
        return Error::unsupported(format!("the setting {name}"));
    }
    let message = format!("unrecognized configuration parameter \"{name}\"");
    Error::new(SqlState::UNDEFINED_OBJECT, message)
}
