//! A body that is a query over its arguments alone, such as one that unnests and sorts an array.
//!
//! It is for where a subquery cannot become a join: the step of an aggregate, an acceptor, a check.
//! Queries and their executor are built on this crate, so the plan is held as text, and the server
//! supplies what runs it.

use std::sync::{Arc, OnceLock};

use freshet_types::{Error, Result, Value};
use serde::{Deserialize, Serialize};

use super::Cache;

pub type Compiled = Arc<dyn Fn(Vec<Value>) -> Result<Value> + Send + Sync>;
pub type Compiler = fn(&str) -> Result<Compiled>;

static COMPILER: OnceLock<Compiler> = OnceLock::new();

pub fn set_compiler(compiler: Compiler) {
    COMPILER.get_or_init(|| compiler);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct QueryBody {
    plan: String,
    #[serde(skip)]
    compiled: Cache<Compiled>,
}

impl QueryBody {
    pub fn new(plan: String) -> Self {
        Self { plan, compiled: Cache::default() }
    }

    pub(super) fn run(&self, arguments: Vec<Value>) -> Result<Value> {
        let compile = COMPILER.get().ok_or_else(|| Error::internal("nothing runs queries here"))?;
        self.compiled.get(|| compile(&self.plan))?(arguments)
    }
}
