//! Changes the values that sessions start with.

use std::sync::Arc;

use freshet_sql::Catalog;
use freshet_sql::catalog::{CatalogChange, Object, Oid, Scope, assign};
use freshet_sql::statement::DefaultsEdit;
use freshet_types::Result;

use super::Definer;
use crate::settings::check_default;

impl Definer<'_, '_> {
    pub(super) fn change_defaults(
        &mut self,
        holder: Oid,
        scope: Scope,
        edit: &DefaultsEdit,
        catalog: &Catalog,
    ) -> Result<()> {
        let is_superuser =
            catalog.is_superuser(self.context.session.role(&self.context.settings, catalog)?);
        let check = |name: &str, value| check_default(name, value, scope, is_superuser);
        let mut role = catalog.role(holder).expect("the binder found it").clone();
        let assignments = role.defaults.entry(scope).or_default();
        match edit {
            DefaultsEdit::Set { name, value } => {
                assign(assignments, &check(name, Some(value))?, value.clone());
            }
            DefaultsEdit::FromCurrent(name) => {
                let value = self.context.session.setting(name)?;
                let name = check_default(name, Some(&value), scope, is_superuser)?;
                assign(assignments, &name, value);
            }
            DefaultsEdit::Reset(name) => {
                let name = check(name, None)?;
                assignments.retain(|(known, _)| *known != name);
            }
            DefaultsEdit::ResetAll if is_superuser => assignments.clear(),
            // A role cannot shed what only a superuser may set for it.
            DefaultsEdit::ResetAll => assignments.retain(|(name, _)| check(name, None).is_err()),
        }
        role.defaults.retain(|_, assignments| !assignments.is_empty());
        self.context.transaction.change_catalog(&[CatalogChange::Put(Object::Role(Arc::new(role)))])
    }
}
