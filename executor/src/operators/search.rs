//! `ORDER BY v <=> $1 LIMIT k` over an HNSW index.
//!
//! The index proposes rows, which stand in for the relation's and are sorted like any others. Where
//! it cannot give enough, all rows are read and the result is exact.

use std::sync::Arc;

use freshet_engine::{Index, IndexId, RunBuilder, search_hnsw};
use freshet_expr::Expr;
use freshet_types::vector::Metric;
use freshet_types::{Result, Value};

use crate::execution::{Counts, Execution};

pub struct Search {
    pub index: IndexId,
    pub name: String,
    pub metric: Metric,
    /// The vector that distances are measured from.
    pub query: Expr,
    pub counts: Arc<Counts>,
}

impl Search {
    pub fn proposed(&self, execution: &Execution) -> Result<Option<Index>> {
        let Some(rows) = execution.cut(&self.counts)?.end else { return Ok(None) };
        if execution.snapshot.error(self.index).is_some() {
            return Ok(None);
        }
        let Value::Bytes(query) = self.query.evaluate_constant(&execution.context())? else {
            return Ok(None);
        };
        let graph = execution.snapshot.index(self.index);
        let found = search_hnsw(graph, self.metric, &query, execution.search_breadth.max(rows));
        if found.len() < rows {
            return Ok(None);
        }
        let mut run = RunBuilder::new(0);
        for (rank, (row, copies)) in (0_u32..).zip(&found[..rows]) {
            run.push(&rank.to_be_bytes(), row, *copies);
        }
        Ok(Some(run.finish().into()))
    }
}
