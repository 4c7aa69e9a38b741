//! Roles, memberships and privileges.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_types::{Error, Result, SqlState};

use super::Definer;
use crate::binder::fail;
use crate::catalog::{CatalogChange, EVERYBODY, FIRST_ROLE, Object, Oid, Privilege, Role, denied};
use crate::parser::ast::{Access, Ident, ObjectKind, RoleOptions, Securables};
use crate::statement::Definition;

impl Definer<'_> {
    pub(super) fn access(&mut self, access: &Access) -> Result<(&'static str, Definition)> {
        let put = |role: Role| CatalogChange::Put(Object::Role(Arc::new(role)));
        let (tag, changes) = match access {
            Access::CreateRole { name, options } => {
                self.require_superuser("create a role")?;
                let role = self.configured(
                    Role { oid: self.oid(), ..Role::default() },
                    Some(name),
                    options,
                )?;
                ("CREATE ROLE", vec![put(role)])
            }
            Access::AlterRole { name, options } => {
                let role = self.existing_role(name)?;
                let RoleOptions {
                    superuser,
                    login,
                    connection_limit,
                    password: _,
                    rename,
                    member_of,
                } = options;
                if role.oid != self.binder.context.role
                    || superuser.or(*login).is_some()
                    || connection_limit.is_some()
                    || rename.is_some()
                    || !member_of.is_empty()
                {
                    self.require_superuser("alter a role")?;
                }
                ("ALTER ROLE", vec![put(self.configured(role, rename.as_ref(), options)?)])
            }
            Access::DatabaseLimit { name, limit } => {
                self.check_database(name)?;
                self.require_database_owner()?;
                let mut owner =
                    self.catalog.role(FIRST_ROLE).expect("it cannot be dropped").clone();
                owner.database_connection_limit = connection_limit(*limit)?;
                ("ALTER DATABASE", vec![put(owner)])
            }
            Access::DropRoles { names, if_exists } => {
                ("DROP ROLE", self.drop_roles(names, *if_exists)?)
            }
            Access::Membership { grants, roles, members, grantor } => {
                self.require_superuser("change a role's members")?;
                if let Some(grantor) = grantor
                    && self.binder.role(&grantor.text)? != FIRST_ROLE
                {
                    return Err(Error::unsupported("GRANTED BY other than the first superuser"));
                }
                let members = members.iter().map(|member| {
                    self.with_memberships(self.existing_role(member)?, roles, *grants)
                });
                (
                    if *grants { "GRANT ROLE" } else { "REVOKE ROLE" },
                    members.map(|member| member.map(put)).collect::<Result<_>>()?,
                )
            }
            Access::Privileges { grants, privileges, on, grantees } => (
                if *grants { "GRANT" } else { "REVOKE" },
                self.privileges(*grants, privileges, on, grantees)?,
            ),
        };
        Ok((tag, Definition::Changes(changes)))
    }

    pub(super) fn require_superuser(&self, action: &str) -> Result<()> {
        match self.catalog.is_superuser(self.binder.context.role) {
            true => Ok(()),
            false => Err(denied(format!("permission denied to {action}"))
                .with_detail("Only a superuser may.")),
        }
    }

    fn existing_role(&self, name: &Ident) -> Result<Role> {
        Ok(self.catalog.role(self.binder.role(&name.text)?).cloned().unwrap_or_default())
    }

    fn configured(
        &self,
        mut role: Role,
        name: Option<&Ident>,
        options: &RoleOptions,
    ) -> Result<Role> {
        if let Some(Ident { text, .. }) = name {
            if text.starts_with("pg_") || text == "public" || text == "none" {
                return fail(SqlState::RESERVED_NAME, format!("role name \"{text}\" is reserved"));
            }
            role.name.clone_from(text);
        }
        role.is_superuser = options.superuser.unwrap_or(role.is_superuser);
        role.can_log_in = options.login.unwrap_or(role.can_log_in);
        if let Some(limit) = options.connection_limit {
            role.connection_limit = connection_limit(limit)?;
        }
        if role.oid == FIRST_ROLE && !(role.is_superuser && role.can_log_in) {
            return Err(Error::unsupported("taking SUPERUSER or LOGIN from the first superuser"));
        }
        if let Some(password) = &options.password {
            role.verifier = password
                .as_deref()
                .filter(|password| !password.is_empty())
                .map(self.binder.context.make_verifier)
                .transpose()?;
        }
        self.catalog.check_names(&Object::Role(Arc::new(role.clone())))?;
        self.with_memberships(role, &options.member_of, true)
    }

    fn with_memberships(&self, mut member: Role, roles: &[Ident], grants: bool) -> Result<Role> {
        for role in roles {
            let oid = self.binder.role(&role.text)?;
            if grants && self.catalog.memberships(oid).contains(&member.oid) {
                let message =
                    format!("role \"{}\" is a member of role \"{}\"", role.text, member.name);
                return fail(SqlState::INVALID_GRANT_OPERATION, message);
            }
            _ = if grants { member.member_of.insert(oid) } else { member.member_of.remove(&oid) };
        }
        Ok(member)
    }

    fn drop_roles(&mut self, names: &[Ident], if_exists: bool) -> Result<Vec<CatalogChange>> {
        self.require_superuser("drop a role")?;
        let mut dropped = BTreeSet::new();
        for Ident { text, .. } in names {
            match self.binder.role(text) {
                Err(error) if if_exists => self.notice(
                    SqlState::SUCCESSFUL_COMPLETION,
                    format!("{}, skipping", error.message()),
                ),
                Ok(oid) if oid == self.binder.context.role || oid == FIRST_ROLE => {
                    return fail(
                        SqlState::OBJECT_IN_USE,
                        format!("role \"{text}\" is in use, and cannot be dropped"),
                    );
                }
                oid => drop(dropped.insert(oid?)),
            }
        }
        let mut changes = Vec::new();
        for oid in &dropped {
            let users: Vec<String> =
                self.catalog.dependents(*oid).map(|user| self.catalog.describe(user)).collect();
            if !users.is_empty() {
                let message = format!(
                    "{} cannot be dropped because some objects depend on it",
                    self.catalog.describe(*oid)
                );
                return Err(Error::new(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message)
                    .with_detail(format!("It owns, or has privileges on: {}", users.join(", "))));
            }
        }
        for member in self.catalog.objects().filter_map(|object| self.catalog.role(object.oid())) {
            if !member.member_of.is_disjoint(&dropped) {
                let member = Role { member_of: &member.member_of - &dropped, ..member.clone() };
                changes.push(CatalogChange::Put(Object::Role(Arc::new(member))));
            }
        }
        Ok(changes.into_iter().chain(dropped.into_iter().map(CatalogChange::Remove)).collect())
    }

    fn privileges(
        &mut self,
        grants: bool,
        listed: &[Privilege],
        on: &Securables,
        grantees: &[Ident],
    ) -> Result<Vec<CatalogChange>> {
        let grantees = grantees.iter().map(|name| {
            if name.text == "public" { Ok(EVERYBODY) } else { self.binder.role(&name.text) }
        });
        let grantees: Vec<Oid> = grantees.collect::<Result<_>>()?;
        let mut changed = BTreeMap::new();
        for oid in self.securables(on)? {
            let mut object = self.catalog.object(oid).expect("it was found").clone();
            self.binder.check_changeable(&object)?;
            let possible = Privilege::of_kind(object.acl_kind());
            if let Some(other) = listed.iter().find(|privilege| !possible.contains(privilege)) {
                let message = format!(
                    "invalid privilege type {} for {}",
                    format!("{other:?}").to_uppercase(),
                    object.noun()
                );
                return fail(SqlState::INVALID_GRANT_OPERATION, message);
            }
            let privileges =
                if listed.is_empty() { possible } else { listed.iter().copied().collect() };
            let meta = object.meta_mut();
            for grantee in &grantees {
                let (listed, adds) = match *grantee == meta.owner {
                    true => (&mut meta.renounced, !grants),
                    false => (meta.grants.entry(*grantee).or_default(), grants),
                };
                *listed = if adds { &*listed | &privileges } else { &*listed - &privileges };
            }
            meta.grants.retain(|_, held| !held.is_empty());
            changed.insert(oid, CatalogChange::Put(object));
        }
        Ok(changed.into_values().collect())
    }

    fn securables(&mut self, on: &Securables) -> Result<Vec<Oid>> {
        match on {
            Securables::Database => Ok(Vec::new()),
            Securables::Named(ObjectKind::Schema, names) => {
                names.iter().map(|name| self.binder.schema(name.last())).collect()
            }
            Securables::Named(ObjectKind::Model, names) => {
                let missing = |name| {
                    Error::new(
                        SqlState::UNDEFINED_OBJECT,
                        format!("model \"{name}\" does not exist"),
                    )
                };
                names
                    .iter()
                    .map(|name| {
                        self.binder.find(ObjectKind::Model, name)?.ok_or_else(|| missing(name))
                    })
                    .collect()
            }
            Securables::Named(_, names) => {
                names.iter().map(|name| Ok(self.binder.relation(name)?.oid)).collect()
            }
            Securables::Within(kind, names) => {
                let schemas: Vec<Oid> = names
                    .iter()
                    .map(|name| self.binder.schema(name.last()))
                    .collect::<Result<_>>()?;
                let within =
                    self.catalog.relations().filter(|relation| schemas.contains(&relation.schema));
                Ok(within
                    .filter(|relation| {
                        relation.kind.has_rows()
                            && relation.sequence().is_some() == (*kind == ObjectKind::Sequence)
                    })
                    .map(|relation| relation.oid)
                    .collect())
            }
        }
    }
}

/// -1 stands for no limit.
fn connection_limit(limit: i64) -> Result<Option<u32>> {
    if !(-1..=i32::MAX.into()).contains(&limit) {
        return fail(
            SqlState::INVALID_PARAMETER_VALUE,
            format!("invalid connection limit: {limit}"),
        );
    }
    Ok(u32::try_from(limit).ok())
}
