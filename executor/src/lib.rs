//! One-off queries over a snapshot.
//!
//! [`compile`] turns a logical plan into a tree of operators, once. The tree holds no snapshot and
//! no parameter, so any number of sessions may [open](Executable::open) it at once. Each operator
//! then yields a lazy stream of batches. Joining, grouping and top-k run on DataFusion. Scans,
//! filters, projections and limits are plain iterators, so a read by key costs no more than its seek.

mod access;
mod effects;
mod execution;
mod fusion;
mod keys;
mod node;
mod operators;
mod planner;
mod sortedness;
mod spill;
mod stream;

use std::sync::Arc;

use freshet_engine::Snapshot;
use freshet_expr::routine::Compiled;
use freshet_expr::{Environment, Standalone};
use freshet_sql::{Catalog, Query};
use freshet_types::{Batch, Result, Value};

use execution::{Execution, Slots};
pub use keys::same_key_column;
use node::{Node, Request};
pub use operators::recursive::MAX_RECURSION_ROWS;
use planner::{Planner, Unordered};
pub use spill::{limit_memory, spilled_bytes};

/// The host of the expressions that no session evaluates. It runs the bodies that are queries.
pub const BODIES: Standalone = Standalone(Some(compile_body));

/// A compiled query. It is good for as long as the relations that it reads keep their definitions.
pub struct Executable {
    root: Node,
    slots: Slots,
    has_effects: bool,
}

/// Compiles an optimised query.
pub fn compile(query: &Query, catalog: &Catalog) -> Result<Executable> {
    Executable::new(query, Planner::new(catalog, Unordered::First))
}

/// As [`compile`], for a reader that has a limit of its own.
pub fn compile_for_first_rows(query: &Query, catalog: &Catalog) -> Result<Executable> {
    Executable::new(query, Planner::new(catalog, Unordered::First).under_limit())
}

/// As [`compile`], but for the rows that a materialized view has. No search is approximate, and a
/// `LIMIT` without an order reads all of its input.
pub fn compile_as_view(query: &Query, catalog: &Catalog) -> Result<Executable> {
    Executable::new(query, Planner::new(catalog, Unordered::Least))
}

impl Executable {
    fn new(query: &Query, planner: Planner) -> Result<Self> {
        let (root, slots) = planner.query(query)?;
        Ok(Self { root, slots, has_effects: query.has_effects() })
    }

    /// Starts an execution. A search of an HNSW index keeps `breadth` candidates.
    pub fn open(&self, snapshot: &Snapshot, environment: &Environment, breadth: usize) -> Rows {
        self.start(snapshot, environment, breadth, None)
    }

    /// For a reader that may stop after any row: no call with effects is made for the rest. It
    /// expects to read `wanted` rows, or else all.
    pub fn open_on_demand(
        &self,
        snapshot: &Snapshot,
        environment: &Environment,
        breadth: usize,
        wanted: Option<usize>,
    ) -> Rows {
        self.start(snapshot, environment, breadth, if self.has_effects { Some(1) } else { wanted })
    }

    fn start(
        &self,
        snapshot: &Snapshot,
        environment: &Environment,
        breadth: usize,
        wanted: Option<usize>,
    ) -> Rows {
        let execution = Arc::new(Execution::new(self.slots, snapshot, environment, breadth));
        let request = Request { wanted, ..Request::new(execution.clone()) };
        Rows { stream: self.root.open(request), execution }
    }

    /// The lines of `EXPLAIN`, with the choices that such an execution would make.
    pub fn explain(
        &self,
        snapshot: &Snapshot,
        environment: &Environment,
        breadth: usize,
    ) -> Result<Vec<String>> {
        self.root.explain(&Arc::new(Execution::new(self.slots, snapshot, environment, breadth)))
    }
}

/// A query's result, in its output columns and order. It is computed as it is read, no batch is
/// empty, and nothing follows an error. The reading thread's
/// [interrupt](freshet_types::interrupt) stops it by unwinding.
pub struct Rows {
    stream: stream::Stream,
    execution: Arc<Execution>,
}

impl Rows {
    /// The first column of the first row, or NULL: what a function with this body returns.
    pub fn first_value(mut self) -> Result<Value> {
        let first = self.next().transpose()?;
        Ok(first.map_or(Value::Null, |batch| Value::get(&batch.columns[0], 0)))
    }
}

impl Iterator for Rows {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        self.stream.find(|batch| !matches!(batch, Ok(Batch { rows: 0, .. })))
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.execution.buffers.clear();
    }
}

/// What runs the body of a function that is a query over its arguments alone.
fn compile_body(plan: &str) -> Result<Compiled> {
    let ((query, zone, style), catalog, snapshot) =
        (Query::from_body(plan)?, Catalog::empty(), Snapshot::default());
    let body = compile_as_view(&freshet_sql::optimize(query, &catalog, &|_| 0)?, &catalog)?;
    let environment =
        Environment { parameters: Arc::default(), zone, style, host: Arc::new(BODIES) };
    Ok(Arc::new(move |arguments| {
        let environment = Environment { parameters: arguments.into(), ..environment.clone() };
        body.open(&snapshot, &environment, 0).first_value()
    }))
}
