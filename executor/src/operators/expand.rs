//! The operators that make many rows of one, a batch at a time however many that is.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use freshet_expr::{Expr, SetCall, set};
use freshet_types::Result;

use crate::effects::Effects;
use crate::execution::Execution;
use crate::node::{Node, Operator, Request, list};
use crate::stream::{self, BATCH_ROWS, Stream};

/// Each row beside the rows that set-returning functions give for it.
pub struct Expand {
    input: Node,
    calls: Vec<SetCall>,
    ordinality: bool,
    effects: Effects,
}

impl Expand {
    pub fn new(input: Node, calls: Vec<SetCall>, ordinality: bool) -> Self {
        let arguments: Vec<Expr> = calls.iter().flat_map(SetCall::exprs).cloned().collect();
        Self { input, calls, ordinality, effects: Effects::of(&arguments) }
    }
}

impl Operator for Expand {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let execution = request.execution.clone();
        // One row of input may give all the rows that are wanted.
        let wanted = request.wanted.map(|_| 1);
        let input = self.effects.paced(self.input.open(Request { wanted, ..request }), wanted);
        Ok(stream::flat_map(input, move |batch| {
            let chunks = set::expand(&self.calls, self.ordinality, &batch, &execution.context())?;
            Ok(Box::new(chunks.map(move |chunk| {
                let (rows, columns) = chunk?;
                let mut output = batch.take(&rows);
                output.columns.extend(columns);
                Ok(output)
            })))
        }))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        let call = |call: &SetCall| format!("{}({})", call.function.name(), list(&call.arguments));
        Ok(format!("Expand [{}]", list(self.calls.iter().map(call))))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }
}

/// Each row, as many times as `count` says.
pub struct Repeat {
    pub input: Node,
    pub count: Expr,
}

impl Operator for Repeat {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let execution = request.execution.clone();
        Ok(stream::flat_map(self.input.open(request), move |batch| {
            let counts = self.count.evaluate(&batch, &execution.context())?;
            let counts: Vec<_> = counts.as_primitive::<Int64Type>().iter().collect();
            let mut rows = (0..).zip(counts).flat_map(|(row, count)| {
                std::iter::repeat_n(row, usize::try_from(count.unwrap_or(0)).unwrap_or(0))
            });
            Ok(stream::from_fn(move || {
                let rows: Vec<u32> = rows.by_ref().take(BATCH_ROWS).collect();
                Ok((!rows.is_empty()).then(|| batch.take(&rows)))
            }))
        }))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        Ok(format!("Repeat {}", self.count))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }
}
