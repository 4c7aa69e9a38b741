//! `WITH RECURSIVE`: the seed's rows, then round after round of the step over the rows of the
//! round before. A round runs only when its rows are wanted, so a `LIMIT` can end an endless one.

use std::sync::Arc;

use arrow::array::BooleanArray;
use freshet_engine::MAX_RECURSION_DEPTH;
use freshet_types::{Batch, Error, Result, SqlState};
use hashbrown::HashSet;

use super::rounds;
use crate::execution::Execution;
use crate::keys;
use crate::node::{Node, Operator, Request};
use crate::stream::{self, Stream};

/// The most rows that one recursion may give.
pub const MAX_RECURSION_ROWS: usize = 50_000_000;

pub struct Recursive {
    pub id: usize,
    pub seed: Node,
    pub step: Node,
    pub distinct: bool,
}

struct Pass {
    recursion: Arc<Recursive>,
    request: Request,
    input: Stream,
    depth: usize,
    rows: usize,
    /// The rows of this round so far.
    found: Vec<Batch>,
    /// For `UNION`, the key of every row given.
    seen: HashSet<Box<[u8]>>,
}

impl Pass {
    fn next(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(batch) = self.input.next() {
                return self.admit(batch?).map(Some);
            }
            if self.found.is_empty() {
                return Ok(None);
            }
            let rows = Batch::concat(&self.recursion.seed.types, &std::mem::take(&mut self.found));
            self.input =
                rounds::run(&self.recursion.step, self.recursion.id, rows, self.request.all());
            self.depth += 1;
        }
    }

    fn admit(&mut self, mut batch: Batch) -> Result<Batch> {
        if self.recursion.distinct {
            let types = &self.recursion.seed.types;
            let keys = keys::encode(&batch, types, &keys::ascending(0..types.len()));
            let is_new = |key: &[u8]| !self.seen.contains(key) && self.seen.insert(key.into());
            batch = batch.filter(&BooleanArray::from(keys.iter().map(is_new).collect::<Vec<_>>()));
        }
        if batch.rows == 0 {
            return Ok(batch);
        }
        self.rows += batch.rows;
        let exceeded = if self.depth > MAX_RECURSION_DEPTH {
            format!("is deeper than {MAX_RECURSION_DEPTH} rounds")
        } else if self.rows > MAX_RECURSION_ROWS {
            format!("gives more than {MAX_RECURSION_ROWS} rows")
        } else {
            self.found.push(batch.clone());
            return Ok(batch);
        };
        let message = format!("recursion {exceeded}");
        Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message))
    }
}

impl Operator for Recursive {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let mut pass = Pass {
            input: self.seed.open(request.all()),
            recursion: self,
            request,
            depth: 0,
            rows: 0,
            found: Vec::new(),
            seen: HashSet::new(),
        };
        Ok(stream::from_fn(move || pass.next()))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        Ok(format!("Recursive union{}", if self.distinct { "" } else { " all" }))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.seed, &self.step]
    }

    fn is_endless(&self) -> bool {
        true
    }
}
