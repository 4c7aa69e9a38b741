//! Roles and privileges.

use super::{Ident, Name, ObjectKind};
use crate::catalog::{Privilege, Scope};
use crate::statement::DefaultsEdit;

#[derive(Clone, Debug)]
pub enum Access {
    CreateRole {
        name: Ident,
        options: RoleOptions,
    },
    AlterRole {
        name: Ident,
        options: RoleOptions,
    },
    /// `ALTER DATABASE … CONNECTION LIMIT`.
    DatabaseLimit {
        name: Ident,
        limit: i64,
    },
    DropRoles {
        names: Vec<Ident>,
        if_exists: bool,
    },
    /// `GRANT`, or else `REVOKE`.
    Membership {
        grants: bool,
        roles: Vec<Ident>,
        members: Vec<Ident>,
        grantor: Option<Ident>,
    },
    /// No privileges mean all.
    Privileges {
        grants: bool,
        privileges: Vec<Privilege>,
        on: Securables,
        grantees: Vec<Ident>,
    },
}

/// `ALTER ROLE`, `ALTER DATABASE` or `ALTER SYSTEM` with `SET` or `RESET`.
#[derive(Clone, Debug)]
pub struct Defaults {
    pub tag: &'static str,
    pub scope: Scope,
    pub role: Option<Ident>,
    pub database: Option<Ident>,
    pub edit: DefaultsEdit,
}

#[derive(Clone, Default)]
pub struct RoleOptions {
    pub superuser: Option<bool>,
    pub login: Option<bool>,
    pub connection_limit: Option<i64>,
    pub password: Option<Option<String>>,
    pub rename: Option<Ident>,
    pub member_of: Vec<Ident>,
}

/// Keeps the password out of any log.
impl std::fmt::Debug for RoleOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RoleOptions").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
pub enum Securables {
    Named(ObjectKind, Vec<Name>),
    /// `ALL TABLES IN SCHEMA` or `ALL SEQUENCES IN SCHEMA`.
    Within(ObjectKind, Vec<Name>),
    Database,
}
