//! Rounds: runs of one operator over a working table that has other rows each time.

use std::sync::Arc;

use freshet_types::{Batch, Error, Result};

use crate::execution::{Buffers, Execution};
use crate::node::{Node, Operator, Request};
use crate::stream::{self, Stream};

/// What one run reads.
pub struct Round {
    id: usize,
    rows: Batch,
    outer: Option<Arc<Round>>,
    pub buffers: Buffers,
}

/// The rows that `body` gives while the working table `id` holds `rows`.
pub fn run(body: &Node, id: usize, rows: Batch, request: Request) -> Stream {
    let round =
        Arc::new(Round { id, rows, outer: request.round.clone(), buffers: Buffers::default() });
    Box::new(Running {
        output: body.open(Request { round: Some(round.clone()), ..request }),
        round,
    })
}

struct Running {
    output: Stream,
    round: Arc<Round>,
}

impl Iterator for Running {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.output.next()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.round.buffers.clear();
    }
}

/// The rows of the enclosing round with this id.
pub struct WorkingTable(pub usize);

impl Operator for WorkingTable {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let mut rounds = std::iter::successors(request.round, |round| round.outer.clone());
        let round = rounds.find(|round| round.id == self.0);
        let round = round.ok_or_else(|| Error::internal("a working table outside its round"))?;
        Ok(stream::pieces(round.rows.clone()))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        Ok("Working table".into())
    }
}
