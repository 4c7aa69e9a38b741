//! A body that is a query over its arguments alone, such as one that unnests and sorts an array.
//!
//! It is for where a subquery cannot become a join: the step of an aggregate, an acceptor, a check.
//! Queries and their executor are built on this crate, so the plan is held as text, and the host
//! compiles it.

use std::sync::Arc;

use freshet_types::{Result, Value};
use serde::{Deserialize, Serialize};

use super::Cache;
use crate::Host;

pub type Compiled = Arc<dyn Fn(Vec<Value>) -> Result<Value> + Send + Sync>;
pub type Compiler = fn(&str) -> Result<Compiled>;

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

    pub(super) fn run(&self, arguments: Vec<Value>, host: &dyn Host) -> Result<Value> {
        if let Some(Ok(compiled)) = self.compiled.0.get() {
            return compiled(arguments);
        }
        // A failure is not kept, since the next host may succeed.
        let compiled = host.compile(&self.plan)?;
        self.compiled.get(|| Ok(compiled))?(arguments)
    }
}
