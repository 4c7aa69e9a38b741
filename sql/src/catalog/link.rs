//! How a source, a sink or a model reaches the world outside.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Oid;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub connector: String,
    /// Without `connector`.
    pub options: BTreeMap<String, LinkOption>,
    /// A source whose columns follow those upstream.
    pub is_inferred: bool,
    /// What the outside knows it by. Sources that have the same one are followed together.
    pub identity: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkOption {
    /// Any value may hold a password, so all are encrypted.
    Sealed(String),
    Secret(Oid),
}

impl Link {
    pub fn secrets(&self) -> impl Iterator<Item = Oid> {
        self.options.values().filter_map(|option| match option {
            LinkOption::Sealed(_) => None,
            LinkOption::Secret(oid) => Some(*oid),
        })
    }
}
