//! Privileges, as the catalogs list them and as functions ask about them.

use std::collections::BTreeSet;

use freshet_database::built_in::DATABASE_NAME;
use freshet_expr::quote_identifier;
use freshet_sql::catalog::{EVERYBODY, Oid, Privilege};
use freshet_types::{Error, Result, SqlState, Value};

use super::Introspection;
use super::objects::DATABASE;

const GRANT_OPTION: &str = " with grant option";
const ADMIN_OPTION: &str = " with admin option";

impl Introspection {
    /// An error can quote a row.
    pub(super) fn may_read(&self, relation: Oid) -> bool {
        self.catalog().require(self.role, relation, Privilege::Select).is_ok()
    }

    /// A view's error can also quote the rows that it is computed from.
    pub(super) fn may_see_errors(&self, relation: Oid) -> bool {
        self.may_read(relation) && self.catalog().may_read_inputs(self.role, relation)
    }

    /// Whether a role has any privilege of a list, on an object of the `kind` that they belong to.
    pub(super) fn has_privilege(
        &self,
        role: Oid,
        kind: char,
        oid: Oid,
        list: &str,
    ) -> Result<Option<bool>> {
        let known = Privilege::of_kind(kind);
        let find = |word: &str| Privilege::named(word).filter(|it| known.contains(it));
        let (catalog, wanted) = (self.catalog(), parse(list, &[GRANT_OPTION], find)?);
        if let Some(other) = catalog.object(oid).filter(|it| kind == 's' && it.acl_kind() != kind) {
            let message = format!("\"{}\" is not a sequence", other.name());
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message));
        }
        Ok(catalog.object(oid).map(|object| {
            wanted.into_iter().any(|(privilege, to_grant)| match to_grant {
                true => catalog.acts_as(role, object.meta().owner),
                // A superuser has every privilege on a catalog, though writing to one is not supported.
                false => {
                    catalog.allows(role, oid, privilege)
                        || kind == 'r' && catalog.is_superuser(role)
                }
            })
        }))
    }

    /// Every member inherits and may set the role, and only a superuser may grant it.
    pub(super) fn has_role(&self, role: Oid, other: Oid, list: &str) -> Result<bool> {
        let find = |word: &str| matches!(word, "member" | "usage" | "set").then_some(());
        let (catalog, wanted) = (self.catalog(), parse(list, &[GRANT_OPTION, ADMIN_OPTION], find)?);
        Ok(catalog.is_superuser(role)
            || catalog.acts_as(role, other) && wanted.iter().any(|((), to_grant)| !to_grant))
    }

    /// Everybody may call every function.
    pub(super) fn may_execute(&self, role: Oid, function: Oid, list: &str) -> Result<Option<bool>> {
        let wanted = parse(list, &[GRANT_OPTION], |word| (word == "execute").then_some(()))?;
        Ok(self.catalog().procedure(function).map(|function| {
            self.catalog().acts_as(role, self.owner_of(&function))
                || wanted.iter().any(|((), to_grant)| !to_grant)
        }))
    }

    /// Everybody may connect and make temporary tables, and only a superuser may create a schema.
    pub(super) fn has_database_privilege(&self, role: Oid, list: &str) -> Result<bool> {
        let is_common = |word: &str| match word {
            "connect" | "temp" | "temporary" => Some(true),
            "create" => Some(false),
            _ => None,
        };
        let wanted = parse(list, &[GRANT_OPTION], is_common)?;
        Ok(self.catalog().is_superuser(role) || wanted.contains(&(true, false)))
    }

    /// The database is given by its oid, or by a name that must exist.
    pub(super) fn is_the_database(&self, database: &Value) -> Result<bool> {
        match database.as_text() {
            Some(name) if name != DATABASE_NAME => {
                let message = format!("database \"{name}\" does not exist");
                Err(Error::new(SqlState::INVALID_CATALOG_NAME, message))
            }
            Some(_) => Ok(true),
            None => Ok(database.as_int() == Some(DATABASE.into())),
        }
    }

    /// The column is given by its number, or by a name that must exist.
    pub(super) fn has_column(&self, table: Oid, column: &Value) -> Result<bool> {
        let Some(table) = self.catalog().get_relation(table) else { return Ok(false) };
        match column.as_text() {
            Some(name) if table.position(name).is_none() => {
                let message =
                    format!("column \"{name}\" of relation \"{}\" does not exist", table.name);
                Err(Error::new(SqlState::UNDEFINED_COLUMN, message))
            }
            Some(_) => Ok(true),
            None => {
                Ok(table.visible().any(|(at, _)| column.as_int() == Some(table.number(at).into())))
            }
        }
    }

    /// Who holds which privileges on an object, the owner first.
    pub(super) fn grants(&self, oid: Oid) -> Vec<(Oid, BTreeSet<Privilege>)> {
        let Some(object) = self.catalog().object(oid) else { return Vec::new() };
        let (owner, all) = (object.meta().owner, Privilege::of_kind(object.acl_kind()));
        let others =
            object.meta().grants.clone().into_iter().filter(|(grantee, _)| *grantee != owner);
        let kept = &all - &object.meta().renounced;
        [(owner, kept)].into_iter().chain(others).filter(|(_, held)| !held.is_empty()).collect()
    }

    pub(super) fn default_acl(&self, kind: char, owner: Oid) -> Vec<String> {
        // Privileges on functions and on the database cannot be granted or revoked.
        if let Some((common, own)) = match kind {
            'f' => Some(("X", "X")),
            'd' => Some(("Tc", "CTc")),
            _ => None,
        } {
            let owner = self.object_name(owner).map(quote_identifier).unwrap_or_default();
            return vec![format!("={common}/{owner}"), format!("{owner}={own}/{owner}")];
        }
        let grantees = (kind == 'T').then_some(EVERYBODY).into_iter().chain([owner]);
        grantees.map(|grantee| self.acl_item(grantee, &Privilege::of_kind(kind), owner)).collect()
    }

    /// `None` while the owner has all privileges, and nobody else has any.
    pub(super) fn acl(&self, oid: Oid) -> Option<Vec<String>> {
        let meta = self.catalog().object(oid)?.meta();
        if meta.grants.is_empty() && meta.renounced.is_empty() {
            return None;
        }
        let item = |(grantee, held): &(Oid, _)| self.acl_item(*grantee, held, meta.owner);
        Some(self.grants(oid).iter().map(item).collect())
    }

    fn acl_item(&self, grantee: Oid, privileges: &BTreeSet<Privilege>, owner: Oid) -> String {
        let name = |oid| {
            self.catalog().role(oid).map(|role| quote_identifier(&role.name)).unwrap_or_default()
        };
        let letters: String = Privilege::ALL
            .iter()
            .filter(|(privilege, ..)| privileges.contains(privilege))
            .map(|(.., letter)| letter)
            .collect();
        format!("{}={letters}/{}", name(grantee), name(owner))
    }
}

/// Each item of a list with commas, and whether it ends in one of the `options`.
fn parse<T>(
    list: &str,
    options: &[&str],
    find: impl Fn(&str) -> Option<T>,
) -> Result<Vec<(T, bool)>> {
    let item = |written: &str| {
        let words = written.to_ascii_lowercase();
        let bare = options.iter().find_map(|option| words.strip_suffix(option));
        let found = find(bare.unwrap_or(&words)).ok_or_else(|| {
            let message = format!("unrecognized privilege type: \"{written}\"");
            Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
        })?;
        Ok((found, bare.is_some()))
    };
    list.split(',').map(str::trim).map(item).collect()
}
