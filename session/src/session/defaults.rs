//! How a session takes up the stored defaults of settings.

use std::sync::Arc;

use freshet_sql::catalog::Scope;
use freshet_types::Error;

use super::Session;
use crate::notice::{Notice, Severity};
use crate::settings::{Definition, Source};

impl Session {
    /// Starts the session with the defaults of the system, the database and its role. One that no
    /// longer holds, such as a role that was dropped, is skipped with a warning.
    pub(super) fn take_defaults(&mut self) {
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
    pub(super) fn follow_system_defaults(&mut self) {
        if self.is_internal() || self.transaction.is_some() {
            return;
        }
        let loaded = self.state.peers.system_defaults.loaded();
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
    pub(super) fn is_internal(&self) -> bool {
        self.state.login.0.is_empty()
    }

    fn warn_of_default(&mut self, report: Error) {
        self.notices.push(Notice { severity: Severity::Warning, report });
    }
}
