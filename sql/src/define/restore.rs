//! The statements that only a dump needs. `pg_dump --create` makes the database that is there
//! already, and with `--clean` drops it first. `pg_dump --clean` alone drops a watermark as the rule
//! that the catalogs show it as.

use std::sync::Arc;

use freshet_types::{Error, Result, SqlState};

use super::{Definer, nothing};
use crate::binder::{Locate, fail};
use crate::catalog::{
    Catalog, CatalogChange, FIRST_ROLE, Object, PUBLIC_SCHEMA, Relation, RelationKind, Scope,
    WATERMARK_RULE,
};
use crate::parser::ast::{Ident, Name, Restore, Setting};
use crate::statement::Definition;

/// The options of `CREATE DATABASE`, with the values that the one database has.
const DATABASE_OPTIONS: [(&str, &[&str]); 7] = [
    ("template", &["template0", "template1"]),
    ("encoding", &["utf8", "utf-8"]),
    ("locale_provider", &["libc"]),
    ("locale", &["c.utf-8"]),
    ("lc_collate", &["c", "posix", "c.utf-8"]),
    ("lc_ctype", &["c.utf-8"]),
    ("tablespace", &["pg_default"]),
];

impl Definer<'_> {
    pub(super) fn restore(&mut self, restore: &Restore) -> Result<(&'static str, Definition)> {
        Ok(match restore {
            Restore::CreateDatabase { name, options } => {
                self.create_database(name, options)?;
                ("CREATE DATABASE", nothing())
            }
            Restore::DropDatabase { name, if_exists } => {
                ("DROP DATABASE", self.drop_database(name, *if_exists)?)
            }
            Restore::DatabaseOwner { name, owner } => {
                if name.text != self.binder.context.database {
                    let message = format!("database \"{}\" does not exist", name.text);
                    return fail(SqlState::INVALID_CATALOG_NAME, message);
                }
                self.require_superuser("change the owner of the database")?;
                if self.binder.role(&owner.text)? != FIRST_ROLE {
                    return Err(Error::unsupported("changing the owner of the database"));
                }
                ("ALTER DATABASE", nothing())
            }
            Restore::DropRule { name, table, if_exists, cascade } => {
                let is_missing = |error: &Error| {
                    [SqlState::UNDEFINED_TABLE, SqlState::UNDEFINED_OBJECT].contains(&error.code())
                };
                match self.drop_rule(name, table, *cascade) {
                    Err(error) if *if_exists && is_missing(&error) => {
                        let message = format!("{}, skipping", error.message());
                        self.notice(SqlState::SUCCESSFUL_COMPLETION, message);
                        ("DROP RULE", nothing())
                    }
                    dropped => ("DROP RULE", dropped?),
                }
            }
        })
    }

    /// The objects that a new database does not have. Roles belong to the server.
    fn contents(&self) -> impl Iterator<Item = &Object> {
        self.catalog.objects().filter(|object| {
            let schema = object.schema().unwrap_or(object.oid());
            !matches!(object, Object::Role(_))
                && object.oid() != PUBLIC_SCHEMA
                && !self.catalog.is_temporary(schema)
        })
    }

    /// The one database cannot go, so it becomes as it was when new.
    fn drop_database(&mut self, name: &Ident, if_exists: bool) -> Result<Definition> {
        if name.text != self.binder.context.database {
            let message = format!("database \"{}\" does not exist", name.text);
            if !if_exists {
                return fail(SqlState::INVALID_CATALOG_NAME, message);
            }
            self.notice(SqlState::SUCCESSFUL_COMPLETION, format!("{message}, skipping"));
            return Ok(nothing());
        }
        self.require_database_owner()?;
        let mut changes = self.drop_objects(self.contents().map(Object::oid).collect(), true)?;
        changes.extend(Catalog::new().object(PUBLIC_SCHEMA).cloned().map(CatalogChange::Put));
        for object in self.catalog.objects() {
            let Object::Role(old) = object else { continue };
            let mut role = Arc::unwrap_or_clone(old.clone());
            role.defaults
                .retain(|scope, _| !matches!(scope, Scope::Database | Scope::RoleInDatabase));
            role.database_connection_limit = None;
            if role != **old {
                changes.push(CatalogChange::Put(Object::Role(Arc::new(role))));
            }
        }
        Ok(Definition::Changes(changes))
    }

    /// The one database counts as new for as long as it is empty.
    fn create_database(&self, name: &Ident, options: &[Setting]) -> Result<()> {
        let database = self.binder.context.database;
        if name.text != database {
            return Err(Error::unsupported("CREATE DATABASE")
                .with_hint(format!("Freshet has one database, \"{database}\".")));
        }
        self.require_superuser("create a database")?;
        if self.contents().next().is_some() {
            return fail(
                SqlState::DUPLICATE_DATABASE,
                format!("database \"{database}\" already exists"),
            );
        }
        for Setting { name, value, .. } in options {
            let value = value.as_deref().unwrap_or_default();
            let holds = DATABASE_OPTIONS.iter().any(|(option, values)| {
                *option == name.text && values.iter().any(|it| it.eq_ignore_ascii_case(value))
            });
            if !holds {
                let what = format!("a database with {} = {value}", name.text.to_uppercase());
                return Err(Error::unsupported(what)).at(name.at);
            }
        }
        Ok(())
    }

    fn drop_rule(&mut self, name: &Ident, table: &Name, cascade: bool) -> Result<Definition> {
        let old = self.binder.relation(table)?;
        if name.text == "_RETURN" && old.stored_query.is_some() {
            let message = format!(
                "cannot drop rule _RETURN because {} requires it",
                self.catalog.describe(old.oid)
            );
            return fail(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message);
        }
        if name.text != WATERMARK_RULE || old.timing.watermark.is_none() {
            let message =
                format!("rule \"{}\" for relation \"{}\" does not exist", name.text, old.name);
            return fail(SqlState::UNDEFINED_OBJECT, message);
        }
        self.binder.check_changeable(&Object::Relation(old.clone()))?;
        // A materialized view may have freed state that only the watermark made unnecessary.
        let mut users = self.catalog.derived_from(old.oid);
        users.retain(|oid| {
            matches!(self.catalog.relation(*oid).kind, RelationKind::MaterializedView(_))
        });
        let what = format!("the watermark of {}", self.catalog.describe(old.oid));
        let mut changes = self.cascade(&what, &users, cascade)?;
        let mut table = Relation::clone(old);
        // A watermark that is added later must not find the old one.
        (table.timing.watermark, table.timing.reset) = (None, Some(self.oid()));
        changes.push(CatalogChange::Put(table.into()));
        Ok(Definition::Changes(changes))
    }
}
