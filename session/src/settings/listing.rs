//! The settings as `SHOW ALL` and `pg_settings` list them.

use freshet_sql::catalog::Scope;
use freshet_sql::parameter::Quantity;

use super::definitions::{Definition, Kind, Setter};
use super::{SettingValues, Settings, Source};

/// Settings that exist only so that old clients and dumps can turn them off.
const UNLISTED: [&str; 2] = ["default_with_oids", "ssl_renegotiation_limit"];

pub(crate) struct Listed {
    pub name: &'static str,
    pub description: &'static str,
    /// As `SHOW` prints it.
    pub shown: String,
    /// These three have no unit.
    pub value: String,
    pub boot_value: String,
    pub reset_value: String,
    pub quantity: Option<Quantity>,
    pub words: Option<&'static [&'static str]>,
    pub type_name: &'static str,
    pub context: &'static str,
    pub source: &'static str,
}

impl Settings {
    /// In the order of their names.
    pub fn list(&self) -> Vec<Listed> {
        let listed = Definition::all().filter(|definition| !UNLISTED.contains(&definition.name));
        let mut all: Vec<Listed> = listed.map(|definition| self.describe(definition)).collect();
        all.sort_by_cached_key(|setting| setting.name.to_ascii_lowercase());
        all
    }

    fn describe(&self, definition: &'static Definition) -> Listed {
        let (type_name, quantity, words) = match definition.kind {
            Kind::Bool | Kind::FixedBool => ("bool", None, None),
            Kind::Number(it) => (if it.is_integer { "integer" } else { "real" }, Some(it), None),
            Kind::Enum(words) => ("enum", None, Some(words)),
            _ => ("string", None, None),
        };
        let bare = |text: &str| {
            let number = quantity.and_then(|it| Some(it.print_bare(it.parse(text)?)));
            number.unwrap_or_else(|| text.to_owned())
        };
        Listed {
            name: definition.name,
            description: definition.description,
            shown: self.current.text(definition).to_owned(),
            value: bare(self.current.text(definition)),
            boot_value: bare(definition.default),
            reset_value: bare(self.initial.text(definition)),
            quantity,
            words,
            type_name,
            context: match definition.setter {
                _ if matches!(definition.kind, Kind::Constant) => "internal",
                Setter::Anybody => "user",
                Setter::Superuser => "superuser",
                Setter::System => "sighup",
            },
            source: source(&self.current, definition),
        }
    }
}

fn source(values: &SettingValues, definition: &Definition) -> &'static str {
    let entry = values.texts.get(&definition.name.to_ascii_lowercase());
    match entry.map(|entry| entry.source) {
        None => "default",
        Some(Source::Stored(Scope::System)) => "configuration file",
        Some(Source::Stored(Scope::AllRoles)) => "global",
        Some(Source::Stored(Scope::Database)) => "database",
        Some(Source::Stored(Scope::Role)) => "user",
        Some(Source::Stored(Scope::RoleInDatabase)) => "database user",
        Some(Source::Client) => "client",
        Some(Source::Session) => "session",
    }
}
