//! Sequences. Their values are no part of the catalog, as they never roll back.

use freshet_types::Type;
use serde::{Deserialize, Serialize};

use super::Oid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sequence {
    pub ty: Type,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub cache: i64,
    pub cycles: bool,
    /// A restart makes a new counter with this number and this first value, so it can roll back.
    pub counter: (Oid, i64),
    /// The table and the position of the column that it is dropped with.
    pub owned_by: Option<(Oid, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub sequence: Oid,
    pub always: bool,
}
