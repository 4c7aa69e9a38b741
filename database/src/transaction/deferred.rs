//! The checks of foreign keys that a transaction has put off until its commit.

use foldhash::HashMap;
use freshet_sql::catalog::{Oid, Relation};
use freshet_types::{Batch, Error, Result, SqlState, Type};

/// The checks that wait for the commit, and what `SET CONSTRAINTS` has said.
#[derive(Clone, Default)]
pub struct Deferred {
    pub checks: Vec<KeyCheck>,
    pub all: Option<bool>,
    pub named: HashMap<Oid, bool>,
}

/// Keys that a child has gained, or that the parent has lost.
#[derive(Clone)]
pub struct KeyCheck {
    pub child: Oid,
    pub constraint: Oid,
    pub keys: Batch,
    pub types: Vec<Type>,
    pub is_lost: bool,
}

impl Deferred {
    /// Fails if a foreign key whose checks are waiting is about to be dropped or altered.
    pub fn check_kept(&self, old: &Relation, new: &Relation) -> Result<()> {
        let key = |table: &Relation, oid: Oid| {
            table.constraints.iter().find(|it| it.oid == oid)?.foreign_key().cloned()
        };
        let is_changed =
            |check: &KeyCheck| key(old, check.constraint) != key(new, check.constraint);
        if self.checks.iter().any(|check| check.child == old.oid && is_changed(check)) {
            let message = format!(
                "cannot alter a foreign key of \"{}\" while its checks are deferred",
                old.name
            );
            return Err(Error::new(SqlState::OBJECT_IN_USE, message)
                .with_hint("Run SET CONSTRAINTS ALL IMMEDIATE first."));
        }
        Ok(())
    }
}
