//! Runs a join or an aggregate on one slice of its input after another, for a reader that stops early.
//!
//! Each slice is four times as long as the last. So the work follows the rows that are read, and a
//! reader that goes on to the end costs little more than one run over everything.

use std::sync::Arc;

use freshet_types::{Batch, Result, Type};
use parking_lot::Mutex;

use super::sort::Sorter;
use crate::access::Sorted;
use crate::keys::{self, KeyColumn};
use crate::node::Request;
use crate::sortedness::Sortedness;
use crate::stream::{self, Stream};

const GROWTH: usize = 4;

/// An order that an operator promises to keep, in the executions in which its input has it.
pub struct KeptOrder {
    pub input: Sortedness,
    /// For the rows that one slice gives.
    pub sorter: Sorter,
}

impl KeptOrder {
    pub fn is_due(&self, request: &Request) -> bool {
        request.asked.is_empty() && self.input.in_execution(&request.execution) != Sorted::No
    }
}

pub struct Slices {
    source: Arc<Mutex<Source>>,
    /// The next slice has at least so many rows, unless it is the last.
    pub rows: usize,
    /// Each after that has at least so many.
    pub later_rows: usize,
}

struct Source {
    input: Stream,
    types: Arc<[Type]>,
    /// Rows that agree in these columns are in one slice.
    key: Vec<KeyColumn>,
    /// What has been read of the next slice.
    ahead: Option<Batch>,
    /// How many rows the open slice still lacks, and the key of the last that it has.
    open: Option<(usize, Vec<u8>)>,
    has_ended: bool,
}

impl Source {
    fn next(&mut self) -> Result<Option<Batch>> {
        let Some((lacking, mut last_key)) = self.open.take() else { return Ok(None) };
        if lacking == 0 && self.key.is_empty() {
            return Ok(None);
        }
        let Some(batch) = self.ahead.take().map(Ok).or_else(|| self.input.next()) else {
            self.has_ended = true;
            return Ok(None);
        };
        let batch = batch?;
        if !self.key.is_empty() && batch.rows > 0 && batch.rows >= lacking {
            let keys = keys::encode(&batch, &self.types, &self.key);
            if lacking > 0 {
                last_key = keys.get(lacking - 1).to_vec();
            }
            if let Some(end) = (lacking..batch.rows).find(|row| keys.get(*row) != last_key) {
                self.ahead = Some(batch.slice(end, batch.rows - end));
                return Ok(Some(batch.slice(0, end)));
            }
        }
        self.open = Some((lacking.saturating_sub(batch.rows), last_key));
        Ok(Some(batch))
    }
}

impl Slices {
    pub fn new(input: Stream, types: Arc<[Type]>, key: Vec<KeyColumn>, rows: usize) -> Self {
        let source = Source { input, types, key, ahead: None, open: None, has_ended: false };
        Self { source: Arc::new(Mutex::new(source)), rows: rows.max(1), later_rows: 0 }
    }
}

impl Iterator for Slices {
    type Item = Stream;

    /// There is none after a slice that was not read to its end: its reader had no use for any row.
    fn next(&mut self) -> Option<Stream> {
        let mut source = self.source.lock();
        if source.has_ended || source.open.as_ref().is_some_and(|(lacking, _)| *lacking > 0) {
            return None;
        }
        source.open = Some((self.rows, Vec::new()));
        self.rows = self.rows.saturating_mul(GROWTH).max(self.later_rows);
        let source = self.source.clone();
        Some(stream::from_fn(move || source.lock().next()))
    }
}
