//! The stored defaults of settings, and what may be stored.

use std::sync::Arc;

use freshet_sql::Catalog;
use freshet_sql::catalog::{Assignments, FIRST_ROLE, Scope};
use freshet_types::Result;
use parking_lot::RwLock;

use super::definitions::{Definition, cannot_be_changed, not_permitted};
use super::{IDENTITY, MODES, check_custom_name};

/// What `ALTER SYSTEM` had stored when the server started, or at the last `pg_reload_conf()`.
pub(crate) struct SystemDefaults(RwLock<Arc<Assignments>>);

impl SystemDefaults {
    pub fn new(catalog: &Catalog) -> Self {
        Self(RwLock::new(Self::stored(catalog)))
    }

    pub fn reload(&self, catalog: &Catalog) {
        *self.0.write() = Self::stored(catalog);
    }

    pub fn loaded(&self) -> Arc<Assignments> {
        self.0.read().clone()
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
