//! Inputs that are computed once and read many times.

use std::sync::Arc;

use freshet_engine::{Index, RunBuilder};
use freshet_expr::Expr;
use freshet_types::row::Cell;
use freshet_types::{Batch, Result, Type, row};

use super::scan;
use crate::access::Access;
use crate::execution::Execution;
use crate::keys;
use crate::node::{Node, Operator, Request, list};
use crate::stream::Stream;

/// The guess at a shared input's size. Asking it would take time that doubles with each level of sharing.
const USUAL_ROWS: usize = 1000;

/// An input that is read only as far as its most demanding reader goes.
pub struct Shared {
    pub input: Node,
    /// The input reads a working table, so each round has a buffer of its own.
    pub is_per_round: bool,
}

impl Operator for Shared {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let buffers = match &request.round {
            Some(round) if self.is_per_round => &round.buffers,
            _ => &request.execution.buffers,
        };
        let buffer = buffers.get(Arc::as_ptr(&self).addr());
        buffer.lock().input.get_or_insert_with(|| self.input.open(request));
        Ok(Box::new((0..).map_while(move |position| {
            let mut buffer = buffer.lock();
            if position == buffer.batches.len() {
                let batch = buffer.input.as_mut()?.next()?;
                buffer.batches.push(batch);
            }
            Some(buffer.batches[position].clone())
        })))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        Ok("Shared".into())
    }

    fn size(&self, _: &Request) -> usize {
        USUAL_ROWS
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }
}

/// An input in a temporary index, so that each round of a recursion reads only its own matches.
pub struct Keyed {
    pub input: Node,
    pub key: Vec<Expr>,
    /// Where an execution keeps the index.
    pub slot: usize,
}

impl Keyed {
    /// Stands for it in [`Request::asked`]. Only the join just above asks it for keys.
    pub const SCAN: usize = usize::MAX;

    fn build(&self, request: &Request) -> Result<Index> {
        let types: Vec<Type> = self.key.iter().map(Expr::ty).collect();
        let (order, mut run) = (keys::ascending(0..types.len()), RunBuilder::default());
        for batch in self.input.open(request.all()) {
            let batch = batch?;
            let key = Batch::new(
                keys::evaluate(&self.key, &batch, &request.execution.context())?,
                batch.rows,
            );
            let rows = row::encode(&batch.columns, batch.rows);
            for (key, row) in keys::encode(&key, &types, &order).iter().zip(rows.iter()) {
                run.push(key, row, 1);
            }
        }
        Ok(run.finish().into())
    }
}

impl Operator for Keyed {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let index =
            request.execution.indexes[self.slot].get_or_init(|| self.build(&request)).clone()?;
        let asked = request.asked.into_iter().find(|asked| asked.scan == Self::SCAN);
        let access = asked.map_or_else(|| Access::whole(0), |asked| asked.access);
        Ok(scan::read(index, access, Cell::leading(self.input.types.iter().cloned()).into(), None))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        Ok(format!("Temporary index on [{}]", list(&self.key)))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }
}
