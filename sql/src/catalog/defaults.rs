//! The values that sessions start with, as `ALTER ROLE`, `ALTER DATABASE` and `ALTER SYSTEM` set them.

use serde::{Deserialize, Serialize};

use super::{Catalog, FIRST_ROLE, Oid};

/// Names and values as they were written, in the order in which they were first set.
pub type Assignments = Vec<(String, String)>;

/// Which sessions a default is for. Each scope overrides those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scope {
    System,
    AllRoles,
    Database,
    Role,
    RoleInDatabase,
}

impl Scope {
    /// The role that stores the defaults of this scope for `role`. Those that are for every role
    /// are with the first superuser, who owns the database and cannot be dropped.
    pub fn holder(self, role: Oid) -> Oid {
        if self >= Scope::Role { role } else { FIRST_ROLE }
    }
}

impl Catalog {
    pub fn defaults(&self, scope: Scope, role: Oid) -> &[(String, String)] {
        let holder = self.role(scope.holder(role));
        holder.and_then(|holder| holder.defaults.get(&scope)).map_or(&[], Vec::as_slice)
    }
}

/// Sets a name, which keeps its place if it has one.
pub fn assign(assignments: &mut Assignments, name: &str, value: String) {
    match assignments.iter_mut().find(|(known, _)| known == name) {
        Some((_, old)) => *old = value,
        None => assignments.push((name.to_owned(), value)),
    }
}
