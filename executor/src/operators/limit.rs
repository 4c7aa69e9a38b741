//! `OFFSET` and `LIMIT` within each partition of a sorted input. Without partitions, it stops
//! reading as soon as it has its rows.

use std::sync::Arc;

use arrow::array::BooleanArray;
use freshet_types::{Batch, Result, Value};

use crate::execution::{Counts, Cut, Execution};
use crate::keys::{self, KeyColumn};
use crate::node::{Node, Operator, Request, list};
use crate::stream::{self, Stream};

pub struct Limit {
    pub input: Node,
    pub partition: Vec<KeyColumn>,
    pub counts: Arc<Counts>,
    /// For `WITH TIES`, the order in which rows tie.
    pub ties: Option<Vec<KeyColumn>>,
}

/// How far a pass has come in its current partition.
#[derive(Default)]
struct Progress {
    partition: Vec<u8>,
    seen: usize,
    /// The order key of the last row within the limit, until a row differs from it.
    tied: Option<Vec<u8>>,
}

impl Limit {
    fn cut(&self, batch: &Batch, cut: Cut, progress: &mut Progress) -> Batch {
        let end = cut.end.unwrap_or(usize::MAX);
        if self.partition.is_empty() && self.ties.is_none() {
            let within = |position: usize| position.saturating_sub(progress.seen).min(batch.rows);
            let (from, to) = (within(cut.offset), within(end));
            progress.seen += batch.rows;
            return batch.slice(from, to - from);
        }
        let partitions = keys::encode(batch, &self.input.types, &self.partition);
        let ties = self.ties.as_ref().map(|order| keys::encode(batch, &self.input.types, order));
        let keep = (0..batch.rows).map(|row| {
            if partitions.get(row) != progress.partition {
                partitions.get(row).clone_into(&mut progress.partition);
                (progress.seen, progress.tied) = (0, None);
            }
            progress.seen += 1;
            let key = ties.as_ref().map(|ties| ties.get(row));
            if progress.seen == end {
                progress.tied = key.map(<[u8]>::to_vec);
            } else if progress.tied.as_deref() != key {
                progress.tied = None;
            }
            progress.seen > cut.offset && (progress.seen <= end || progress.tied.is_some())
        });
        batch.filter(&BooleanArray::from(keep.collect::<Vec<bool>>()))
    }
}

impl Operator for Limit {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let cut = request.execution.cut(&self.counts)?;
        if cut.end == Some(cut.offset) {
            return Ok(stream::empty());
        }
        let last = cut.end.filter(|_| self.partition.is_empty());
        let asked = request.wanted.map(|rows| rows.saturating_add(cut.offset));
        let wanted = last.into_iter().chain(asked).min();
        let mut input = self.input.open(Request { wanted, ..request.all() });
        let mut progress = Progress::default();
        Ok(stream::from_fn(move || {
            if last.is_some_and(|last| progress.seen >= last) && progress.tied.is_none() {
                return Ok(None);
            }
            Ok(input.next().transpose()?.map(|batch| self.cut(&batch, cut, &mut progress)))
        }))
    }

    fn describe(&self, execution: &Arc<Execution>) -> Result<String> {
        let cut = execution.cut(&self.counts)?;
        let mut line = match cut.end {
            Some(end) => format!("Limit {}", end - cut.offset),
            None => "Limit all".into(),
        };
        if self.ties.is_some() {
            line += " with ties";
        }
        if cut.offset > 0 {
            line += &format!(" offset {}", cut.offset);
        }
        if !self.partition.is_empty() {
            line += &format!(" per [{}]", list(self.partition.iter().map(keys::describe)));
        }
        Ok(line)
    }

    /// The counts are not evaluated for this, as they may fail or have effects.
    fn size(&self, request: &Request) -> usize {
        let limit = self.counts.limit.as_literal().and_then(Value::as_int);
        let limit = limit.filter(|_| self.partition.is_empty()).and_then(|it| it.try_into().ok());
        self.input.size(request).min(limit.unwrap_or(usize::MAX))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }
}
