//! Sorting, on DataFusion, by one column of key bytes that also settles every tie.

use std::sync::Arc;

use arrow::compute::sort_to_indices;
use datafusion_physical_expr::PhysicalSortExpr;
use datafusion_physical_plan::sorts::sort::SortExec;
use freshet_types::{Batch, Result, Type, row};

use crate::fusion::{self, Pace};
use crate::keys::{self, KeyColumn};
use crate::node::{Node, Operator, Request, list};
use crate::stream::{self, Stream};

/// Beyond this many rows, a whole sort is quicker than a heap of the best.
const MAX_HEAP_ROWS: usize = 1 << 16;

pub struct Sort {
    pub input: Node,
    pub key: Vec<KeyColumn>,
    /// Columns whose values break the key's ties.
    pub tie_values: Vec<usize>,
    /// Columns whose exact bytes break the ties that remain.
    pub tie_bytes: Vec<usize>,
    /// The reader takes no more rows than this.
    pub fetch: Option<usize>,
    /// The input is in the order of `key` already, which leaves only its ties to be sorted.
    pub presorted: bool,
}

impl Sort {
    fn sort_column(&self, batch: &Batch) -> arrow::array::ArrayRef {
        let mut key = self.key.clone();
        key.extend(keys::ascending(self.tie_values.iter().copied()));
        let parts = [
            keys::encode(batch, &self.input.types, &key),
            row::encode(&batch.project(&self.tie_bytes).columns, batch.rows),
        ];
        keys::column(&parts, batch.rows)
    }
}

impl Operator for Sort {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let types = self.input.types.clone();
        if self.presorted {
            // One row more shows where the last wanted row's ties end.
            let wanted = request.wanted.map(|rows| rows.saturating_add(1));
            let input = self.input.open(Request { wanted, ..request });
            return Ok(Box::new(stream::whole_groups(input, types, self.key.clone()).map(
                move |batch| {
                    let batch = batch?;
                    Ok(batch.take(sort_to_indices(&self.sort_column(&batch), None, None)?.values()))
                },
            )));
        }
        let fetch = self.fetch.filter(|rows| *rows <= MAX_HEAP_ROWS);
        let input = self.input.open(request.all()).map(move |batch| {
            let mut batch = batch?;
            batch.columns.push(self.sort_column(&batch));
            Ok(batch)
        });
        let schema = fusion::schema(types.iter().chain([&Type::Bytea]));
        let order = PhysicalSortExpr::new_default(fusion::column(types.len()));
        let sort = SortExec::new([order].into(), fusion::source(schema, Box::new(input))?);
        fusion::run(&sort.with_fetch(fetch), types.len(), Pace::Batches)
    }

    fn describe(&self) -> String {
        let name = if self.presorted { "Sort ties of" } else { "Sort" };
        let fetch = self.fetch.map(|rows| format!(", best {rows}")).unwrap_or_default();
        format!("{name} [{}]{fetch}", list(self.key.iter().map(keys::describe)))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }
}
