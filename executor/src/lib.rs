//! One-off queries over a snapshot.
//!
//! The planner turns a logical plan into a tree of operators, each of which yields a lazy stream
//! of batches. Joining, grouping and top-k run on DataFusion. Scans, filters, projections and
//! limits are plain iterators, so a read by key costs no more than its seek.

mod effects;
mod fusion;
mod keys;
mod node;
mod operators;
mod planner;
mod stream;

use std::sync::Arc;

use freshet_engine::Snapshot;
use freshet_expr::Environment;
use freshet_expr::routine::Compiled;
use freshet_sql::{Catalog, Query};
use freshet_types::{Batch, Result, Value};

use node::{Node, Request};
pub use operators::recursive::MAX_RECURSION_ROWS;
use planner::{Planner, Unordered};

/// A query's result, in its output columns and order. It is computed as it is read, no batch is
/// empty, and nothing follows an error. The reading thread's
/// [interrupt](freshet_types::interrupt) stops it by unwinding.
pub struct Rows {
    root: Node,
    stream: stream::Stream,
}

impl Rows {
    fn new(root: Node) -> Self {
        Self { stream: root.open(Request::default()), root }
    }

    /// The same rows from their start, for a reader that may stop after any of them.
    #[must_use]
    pub fn on_demand(self) -> Self {
        Self { stream: self.root.open(Request { wanted: Some(1), ..Request::default() }), ..self }
    }
}

impl Iterator for Rows {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        self.stream.find(|batch| !matches!(batch, Ok(Batch { rows: 0, .. })))
    }
}

/// Runs a resolved and optimised query. A search of an HNSW index keeps `breadth` candidates.
pub fn execute(
    query: &Query,
    catalog: &Catalog,
    snapshot: &Snapshot,
    breadth: usize,
) -> Result<Rows> {
    let root = Planner::new(catalog, snapshot, Unordered::First, Some(breadth)).query(query)?;
    Ok(Rows::new(root))
}

/// What runs the body of a function that is a query over its arguments alone.
pub fn compile_body(plan: &str) -> Result<Compiled> {
    let ((query, zone, style), catalog, snapshot) =
        (Query::from_body(plan)?, Catalog::empty(), Snapshot::default());
    let query = freshet_sql::optimize(query, &catalog, &|_| 0)?;
    Ok(Arc::new(move |parameters| {
        let mut query = query.clone();
        query.resolve(&Environment {
            zone: zone.clone(),
            style,
            parameters,
            ..Environment::default()
        })?;
        let first = recompute(&query, &catalog, &snapshot)?.next().transpose()?;
        Ok(first.map_or(Value::Null, |batch| Value::get(&batch.columns[0], 0)))
    }))
}

/// As [`execute`], but a `LIMIT` without an order keeps the rows that a materialized view keeps,
/// which takes reading all of its input.
pub fn recompute(query: &Query, catalog: &Catalog, snapshot: &Snapshot) -> Result<Rows> {
    let root = Planner::new(catalog, snapshot, Unordered::Least, None).query(query)?;
    Ok(Rows::new(root))
}

/// The lines of `EXPLAIN` for a resolved and optimised query.
pub fn explain(
    query: &Query,
    catalog: &Catalog,
    snapshot: &Snapshot,
    breadth: usize,
) -> Result<Vec<String>> {
    Ok(Planner::new(catalog, snapshot, Unordered::First, Some(breadth)).query(query)?.explain())
}
