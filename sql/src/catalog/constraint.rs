//! `CHECK` constraints and foreign keys. Primary and unique keys are indexes.

use serde::{Deserialize, Serialize};

use super::{Oid, Relation, RelationIndex, RowExpr};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constraint {
    pub oid: Oid,
    pub name: String,
    pub rule: Rule,
    /// False while it is `NOT VALID`: older rows may break it.
    pub is_validated: bool,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    Check(RowExpr),
    Foreign(ForeignKey),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub columns: Vec<usize>,
    pub parent: Oid,
    /// For each of `columns`, a position in the parent.
    pub referenced: Vec<usize>,
    pub behaviour: Behaviour,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Behaviour {
    pub on_delete: Reaction,
    pub on_update: Reaction,
    pub match_full: bool,
    pub deferrable: bool,
    pub initially_deferred: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reaction {
    #[default]
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

impl Reaction {
    /// Each with its keywords and its letter in `pg_constraint`.
    pub const ALL: [(Reaction, &str, char); 5] = [
        (Self::NoAction, "no action", 'a'),
        (Self::Restrict, "restrict", 'r'),
        (Self::Cascade, "cascade", 'c'),
        (Self::SetNull, "set null", 'n'),
        (Self::SetDefault, "set default", 'd'),
    ];
}

impl Constraint {
    pub fn foreign_key(&self) -> Option<&ForeignKey> {
        if let Rule::Foreign(key) = &self.rule { Some(key) } else { None }
    }

    /// The positions of its own table's attributes that it reads.
    pub fn columns(&self) -> Vec<usize> {
        match &self.rule {
            Rule::Check(check) => check.columns(),
            Rule::Foreign(key) => key.columns.clone(),
        }
    }
}

impl Relation {
    /// A unique index on exactly these attributes, in any order.
    pub fn key_on(&self, positions: &[usize]) -> Option<&RelationIndex> {
        self.indexes.iter().find(|index| {
            let is_plain = index.unique && index.computed.is_none();
            is_plain
                && index.key.len() == positions.len()
                && positions.iter().all(|at| index.reads(*at))
        })
    }
}
