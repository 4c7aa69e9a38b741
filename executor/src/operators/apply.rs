//! A subquery that runs in a round for each batch of its input, and so only for the rows that are read.

use std::sync::Arc;

use arrow::array::Int64Array;
use freshet_types::Result;

use super::rounds;
use crate::effects::Effects;
use crate::execution::Execution;
use crate::node::{Node, Operator, Request};
use crate::stream::{self, Stream};

pub struct Apply {
    pub id: usize,
    pub input: Node,
    /// Its working table has a batch of the input, and a number for each row.
    pub body: Node,
    /// A round has one row, which keeps the rows and the body's calls in the order of the input.
    pub is_row_by_row: bool,
}

impl Operator for Apply {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        // One row may give several, so a reader that stops early is sure to need only the first.
        let wanted = request.wanted.map(|_| 1);
        let pace = if self.is_row_by_row { Effects::Ordered } else { Effects::None };
        let input = pace.paced(self.input.open(Request { wanted, ..request.all() }), wanted);
        Ok(stream::flat_map(input, move |mut batch| {
            if batch.rows == 0 {
                return Ok(stream::empty());
            }
            batch.columns.push(Arc::new(Int64Array::from_iter_values(0..batch.rows as i64)));
            Ok(rounds::run(&self.body, self.id, batch, Request { wanted, ..request.all() }))
        }))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        Ok(format!("Apply to each {}", if self.is_row_by_row { "row" } else { "batch" }))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input, &self.body]
    }
}
