//! Roles, ownership and privileges.

use std::collections::{BTreeMap, BTreeSet};

use freshet_types::{Error, Result, SqlState};
use serde::{Deserialize, Serialize};

use super::{
    Assignments, Catalog, FIRST_USER_OID, Named, Object, Oid, PUBLIC_SCHEMA, RelationKind, Scope,
};

/// The superuser that a new database has.
pub const FIRST_ROLE: Oid = 10;
/// `PUBLIC`, as a grantee.
pub const EVERYBODY: Oid = 0;
/// The catalogs that only a superuser may read, as in PostgreSQL.
const SUPERUSERS_CATALOGS: [&str; 13] = [
    "pg_authid",
    "pg_backend_memory_contexts",
    "pg_config",
    "pg_file_settings",
    "pg_hba_file_rules",
    "pg_ident_file_mappings",
    "pg_largeobject",
    "pg_replication_origin_status",
    "pg_shadow",
    "pg_shmem_allocations",
    "pg_statistic",
    "pg_statistic_ext_data",
    "pg_user_mapping",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Role {
    pub oid: Oid,
    pub name: String,
    pub is_superuser: bool,
    pub can_log_in: bool,
    /// How many sessions it may have at once, unless it is a superuser.
    pub connection_limit: Option<u32>,
    /// With the first superuser, who owns the database: how many sessions it may have before only
    /// superusers are let in.
    pub database_connection_limit: Option<u32>,
    /// A SCRAM verifier, never the password.
    pub verifier: Option<String>,
    /// The roles whose privileges it has too.
    pub member_of: BTreeSet<Oid>,
    /// Of settings, for each scope of which it is the [holder](Scope::holder).
    pub defaults: BTreeMap<Scope, Assignments>,
    pub meta: Meta,
}

/// In the order in which PostgreSQL lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Privilege {
    Insert,
    Select,
    Update,
    Delete,
    Truncate,
    References,
    Trigger,
    Usage,
    Create,
    Maintain,
}

impl Privilege {
    /// Each with its keyword and its letter in an `aclitem`.
    pub const ALL: [(Privilege, &str, char); 10] = [
        (Self::Insert, "insert", 'a'),
        (Self::Select, "select", 'r'),
        (Self::Update, "update", 'w'),
        (Self::Delete, "delete", 'd'),
        (Self::Truncate, "truncate", 'D'),
        (Self::References, "references", 'x'),
        (Self::Trigger, "trigger", 't'),
        (Self::Usage, "usage", 'U'),
        (Self::Create, "create", 'C'),
        (Self::Maintain, "maintain", 'm'),
    ];

    pub fn named(keyword: &str) -> Option<Privilege> {
        Self::ALL
            .iter()
            .find(|(_, name, _)| name.eq_ignore_ascii_case(keyword))
            .map(|entry| entry.0)
    }

    /// Those that exist on an object of this kind: `r` a relation, `s` a sequence, `n` a schema.
    pub fn of_kind(kind: char) -> BTreeSet<Privilege> {
        let letters = match kind {
            'r' => "arwdDxtm",
            's' | 'S' => "rwU",
            'n' => "UC",
            _ => "U",
        };
        Self::ALL
            .iter()
            .filter(|(.., letter)| letters.contains(*letter))
            .map(|entry| entry.0)
            .collect()
    }
}

/// What every object has, whatever its kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meta {
    pub owner: Oid,
    pub grants: BTreeMap<Oid, BTreeSet<Privilege>>,
    /// The privileges that have been revoked from the owner.
    pub renounced: BTreeSet<Privilege>,
    pub comment: Option<String>,
}

impl Meta {
    pub fn owned_by(owner: Oid) -> Meta {
        Meta { owner, grants: BTreeMap::new(), renounced: BTreeSet::new(), comment: None }
    }

    /// The new owner has what the old one had, and keeps what it had been granted.
    pub fn give_to(&mut self, owner: Oid) {
        self.owner = owner;
        self.renounced = &self.renounced - &self.grants.remove(&owner).unwrap_or_default();
    }
}

impl Default for Meta {
    fn default() -> Meta {
        Meta::owned_by(FIRST_ROLE)
    }
}

impl Catalog {
    pub fn role(&self, oid: Oid) -> Option<&Role> {
        if let Object::Role(role) = self.object(oid)? { Some(role) } else { None }
    }

    pub fn database_connection_limit(&self) -> Option<u32> {
        self.role(FIRST_ROLE)?.database_connection_limit
    }

    pub fn is_superuser(&self, role: Oid) -> bool {
        self.role(role).is_some_and(|role| role.is_superuser)
    }

    /// The role, and all that it is a member of, however indirectly.
    pub fn memberships(&self, role: Oid) -> BTreeSet<Oid> {
        let (mut found, mut open) = (BTreeSet::new(), vec![role]);
        while let Some(oid) = open.pop() {
            if found.insert(oid) {
                open.extend(self.role(oid).into_iter().flat_map(|role| &role.member_of));
            }
        }
        found
    }

    /// Whether `role` may do all that `other` may.
    pub fn acts_as(&self, role: Oid, other: Oid) -> bool {
        self.is_superuser(role) || self.memberships(role).contains(&other)
    }

    /// Anybody may read what is built in, apart from a few catalogs, and nobody may change it. Who may delete a late
    /// row depends on the row.
    pub fn allows(&self, role: Oid, oid: Oid, privilege: Privilege) -> bool {
        if oid < FIRST_USER_OID && oid != PUBLIC_SCHEMA {
            if (oid, privilege) == (super::LATE_ROWS, Privilege::Delete) {
                return true;
            }
            let is_private =
                self.object(oid).is_some_and(|it| SUPERUSERS_CATALOGS.contains(&it.name()));
            return matches!(privilege, Privilege::Select | Privilege::Usage)
                && (!is_private || self.is_superuser(role));
        }
        let Some(meta) = self.object(oid).map(Object::meta) else { return false };
        let is_granted =
            |grantee: &Oid| meta.grants.get(grantee).is_some_and(|set| set.contains(&privilege));
        self.is_superuser(role)
            || self.acts_as(role, meta.owner) && !meta.renounced.contains(&privilege)
            || self.memberships(role).iter().chain([&EVERYBODY]).any(is_granted)
    }

    /// A view shows the present rows of what it reads, so its owner must still be allowed to read those.
    pub fn require(&self, role: Oid, oid: Oid, privilege: Privilege) -> Result<()> {
        self.require_own(role, oid, privilege)?;
        // A function reads with the privileges of whoever queries, even from within a plain view.
        // It is a materialized view's owner who runs that view's query.
        let start = (privilege == Privilege::Select).then_some((oid, role));
        let (mut seen, mut open) = (BTreeSet::new(), Vec::from_iter(start));
        while let Some((oid, caller)) = open.pop() {
            let Some(view) = self.get_relation(oid) else { continue };
            let (reader, caller) = match view.kind {
                RelationKind::Function(_) => (caller, caller),
                RelationKind::View(_) => (view.meta.owner, caller),
                _ => (view.meta.owner, view.meta.owner),
            };
            let source = view.stored_query.iter().filter(|_| seen.insert((oid, caller)));
            for named in source.flat_map(|source| source.sql.names.values()) {
                match *named {
                    Named::Object(read) if self.get_relation(read).is_some() => {
                        self.require_own(reader, read, privilege)?;
                        open.push((read, caller));
                    }
                    Named::Function(called) => open.push((called, caller)),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Whether the role may read every table and materialized view that a relation is computed from.
    pub fn may_read_inputs(&self, role: Oid, relation: Oid) -> bool {
        self.foundations([relation]).into_iter().all(|oid| {
            let is_stored = self.get_relation(oid).is_some_and(|input| input.kind.is_stored());
            oid == relation || !is_stored || self.allows(role, oid, Privilege::Select)
        })
    }

    /// A materialized view's error can quote its inputs, so a role that may not read those is told
    /// only the code.
    pub fn view_error(&self, role: Oid, view: Oid, error: Error) -> Error {
        if self.may_read_inputs(role, view) {
            return error;
        }
        Error::new(error.code(), format!("{} has an error", self.describe(view)))
            .with_hint("Its cause is shown to roles that may read all that the view reads.")
    }

    fn require_own(&self, role: Oid, oid: Oid, privilege: Privilege) -> Result<()> {
        match self.object(oid).filter(|_| !self.allows(role, oid, privilege)) {
            Some(object) => {
                Err(denied(format!("permission denied for {} {}", object.noun(), object.name())))
            }
            None => Ok(()),
        }
    }

    pub fn require_owner(&self, role: Oid, object: &Object) -> Result<()> {
        if object.oid() < FIRST_USER_OID && object.oid() != PUBLIC_SCHEMA {
            return Err(denied(format!(
                "permission denied: {} belongs to the system",
                self.describe(object.oid())
            )));
        }
        match self.acts_as(role, object.meta().owner) {
            true => Ok(()),
            false => Err(denied(format!("must be owner of {} {}", object.noun(), object.name()))),
        }
    }
}

pub fn denied(message: impl Into<String>) -> Error {
    Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message)
}
