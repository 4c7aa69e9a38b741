//! Who may change which defaults of settings. The server knows the settings, and checks their values.

use freshet_types::{Result, SqlState};

use super::Definer;
use crate::binder::fail;
use crate::catalog::{FIRST_ROLE, Scope, denied};
use crate::parser::ast::{Defaults, Ident};
use crate::statement::Definition;

impl Definer<'_> {
    pub(super) fn defaults(&self, defaults: &Defaults) -> Result<Definition> {
        let Defaults { scope, role, database, edit, .. } = defaults;
        let role = self.binder.role(role.as_ref().map_or("", |role| &role.text))?;
        if let Some(database) = database {
            self.check_database(database)?;
        }
        match scope {
            Scope::System => self.require_superuser("run ALTER SYSTEM")?,
            Scope::AllRoles => self.require_superuser("alter the settings of all roles")?,
            Scope::Database => self.require_database_owner()?,
            Scope::Role | Scope::RoleInDatabase if role == self.binder.context.role => {}
            Scope::Role | Scope::RoleInDatabase => self.require_superuser("alter a role")?,
        }
        Ok(Definition::Defaults { holder: scope.holder(role), scope: *scope, edit: edit.clone() })
    }

    /// Clients reach the one database as `postgres` too.
    pub(super) fn check_database(&self, Ident { text, .. }: &Ident) -> Result<()> {
        if text != self.binder.context.database && text != "postgres" {
            return fail(
                SqlState::INVALID_CATALOG_NAME,
                format!("database \"{text}\" does not exist"),
            );
        }
        Ok(())
    }

    pub(super) fn require_database_owner(&self) -> Result<()> {
        if !self.catalog.acts_as(self.binder.context.role, FIRST_ROLE) {
            return Err(denied(format!(
                "must be owner of database {}",
                self.binder.context.database
            )));
        }
        Ok(())
    }
}
