//! Users' functions and aggregates. Each call is bound from the definition anew.

use freshet_types::{Type, Value};
use serde::{Deserialize, Serialize};

use super::Oid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// One that has no name has the empty one.
    pub parameters: Vec<(String, Type)>,
    pub ty: Type,
    pub strict: bool,
    pub language: Language,
    pub promises: Promises,
}

/// What a definition tells PostgreSQL's planner to expect. The letters are those of `pg_proc`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promises {
    pub volatility: char,
    pub parallel: char,
    pub is_leakproof: bool,
    pub cost: f32,
}

impl Promises {
    /// Only a volatile function sees the rows that its own statement has written.
    pub fn is_volatile(&self) -> bool {
        self.volatility == 'v'
    }
}

impl Default for Promises {
    fn default() -> Promises {
        Promises { volatility: 'v', parallel: 'u', is_leakproof: false, cost: 100.0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Language {
    /// The query is the relation's stored one.
    Sql,
    Rhai(String),
    Aggregate(Aggregate),
    /// SQL that did not bind when it was written, with the search path of that moment.
    Unchecked {
        body: String,
        search_path: Vec<String>,
    },
}

/// Of an aggregate that has moving functions, these are those.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    pub state: Type,
    pub initial: Value,
    pub step: Callee,
    pub inverse: Option<Callee>,
    pub finish: Option<Callee>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Callee {
    Stored(Oid),
    BuiltIn(String),
}

impl Function {
    pub fn types(&self) -> Vec<Type> {
        self.parameters.iter().map(|(_, ty)| ty.clone()).collect()
    }

    pub fn is_aggregate(&self) -> bool {
        matches!(self.language, Language::Aggregate(_))
    }

    /// As in `add(integer, integer)`.
    pub fn signature(&self, name: &str) -> String {
        let types: Vec<_> = self.parameters.iter().map(|(_, ty)| ty.to_string()).collect();
        format!("{name}({})", types.join(", "))
    }
}
