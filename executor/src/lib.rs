//! One-off queries over a snapshot.

use freshet_engine::Snapshot;
use freshet_sql::catalog::Catalog;
use freshet_sql::plan::Query;
use freshet_types::{Batch, Result};

/// A query's result, in its output columns and order. It is computed as it is read.
pub struct Rows(Box<dyn Iterator<Item = Result<Batch>> + Send>);

impl Iterator for Rows {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        self.0.next()
    }
}

/// Runs a resolved and optimised query.
pub fn execute(_query: &Query, _catalog: &Catalog, _snapshot: &Snapshot) -> Result<Rows> {
    todo!()
}

/// The lines of `EXPLAIN` for a resolved and optimised query.
pub fn explain(_query: &Query, _catalog: &Catalog, _snapshot: &Snapshot) -> Result<Vec<String>> {
    todo!()
}
