//! The stored defaults of settings: what may be stored, and how sessions take them up.

use std::sync::Arc;

use freshet_sql::Catalog;
use freshet_sql::catalog::{Assignments, FIRST_ROLE, Scope};
use freshet_types::{Error, Result};
use parking_lot::RwLock;

use super::definitions::{Definition, cannot_be_changed, not_permitted};
use super::{IDENTITY, MODES, Source, check_custom_name};
use crate::session::{Notice, Session, Severity};

/// What `ALTER SYSTEM` had stored when the server started, or at the last `pg_reload_conf()`.
pub(crate) struct SystemDefaults(RwLock<Arc<Assignments>>);

impl SystemDefaults {
    pub fn new(catalog: &Catalog) -> Self {
        Self(RwLock::new(Self::stored(catalog)))
    }

    pub fn reload(&self, catalog: &Catalog) {
        *self.0.write() = Self::stored(catalog);
    }

    fn stored(catalog: &Catalog) -> Arc<Assignments> {
        Arc::new(catalog.defaults(Scope::System, FIRST_ROLE).to_vec())
    }
}

/// Checks that a role may store a value as a default, or remove one. Gives the name to store it under.
pub(crate) fn check_default(
    name: &str,
    value: Option<&str>,
    scope: Scope,
    is_superuser: bool,
) -> Result<String> {
    let Some(definition) = Definition::find(name) else {
        check_custom_name(name)?;
        // Applications put decisions about access in custom settings.
        return if is_superuser { Ok(name.to_owned()) } else { Err(not_permitted(name)) };
    };
    if scope != Scope::System {
        definition.check_settable(is_superuser)?;
    } else if IDENTITY.contains(&name) || MODES.iter().any(|(mode, _)| *mode == name) {
        return Err(cannot_be_changed(name));
    }
    match value {
        Some(value) => drop(definition.normalize(value)?),
        None => definition.check_changeable()?,
    }
    Ok(definition.name.to_owned())
}

impl Session {
    /// Starts the session with the defaults of the system, the database and its role. One that no
    /// longer holds, such as a role that was dropped, is skipped with a warning.
    pub(in crate::session) fn take_defaults(&mut self) {
        self.follow_system_defaults();
        let catalog = &self.database.shared.latest().catalog;
        for scope in [Scope::AllRoles, Scope::Database, Scope::Role, Scope::RoleInDatabase] {
            for (name, value) in catalog.defaults(scope, self.state.login.1) {
                let name = name.to_ascii_lowercase();
                if let Err(error) = self.state.assign(&name, Some(value), false, catalog) {
                    self.warn_of_default(error);
                }
                self.state.settings.lock().keep_as_initial(Source::Stored(scope));
            }
        }
    }

    /// Takes up the last `pg_reload_conf()`, unless a transaction is open.
    pub(in crate::session) fn follow_system_defaults(&mut self) {
        if self.is_internal() || self.transaction.is_some() {
            return;
        }
        let loaded = self.database.shared.system_defaults.0.read().clone();
        if self.system_defaults.as_ref().is_some_and(|own| Arc::ptr_eq(own, &loaded)) {
            return;
        }
        let mut texts = Vec::new();
        for (name, value) in loaded.iter() {
            let text = Definition::find(name).map_or(Ok(value.clone()), |it| it.normalize(value));
            match text {
                Ok(text) => texts.push((name.to_ascii_lowercase(), text)),
                Err(error) => self.warn_of_default(error),
            }
        }
        let replaced = self.state.settings.lock().replace_system_defaults(&texts);
        if let Err(error) = replaced {
            self.warn_of_default(error);
        }
        self.system_defaults = Some(loaded);
    }

    /// The server's own work, such as expiry, must not be stopped by a default meant for clients.
    pub(in crate::session) fn is_internal(&self) -> bool {
        self.state.login.0.is_empty()
    }

    fn warn_of_default(&mut self, report: Error) {
        self.notices.push(Notice { severity: Severity::Warning, report });
    }
}
