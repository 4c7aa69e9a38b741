//! Sorting, by one column of key bytes that also settles every tie.
//!
//! DataFusion keeps the best rows for a small limit. A whole sort is done here, since DataFusion's is
//! one call that cannot be interrupted.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::interleave;
use datafusion_physical_expr::PhysicalSortExpr;
use datafusion_physical_plan::sorts::sort::SortExec;
use freshet_types::{Batch, Result, Type, interrupt, row};

use crate::execution::{Counts, Execution};
use crate::fusion::{self, Pace};
use crate::keys::{self, KeyColumn};
use crate::node::{Node, Operator, Request, list};
use crate::stream::{self, BATCH_ROWS, Stream};

/// Beyond this many rows, a whole sort is quicker than a heap of the best.
const MAX_HEAP_ROWS: usize = 1 << 16;

pub struct Sort {
    pub input: Node,
    pub key: Vec<KeyColumn>,
    /// Columns whose values break the key's ties.
    pub tie_values: Vec<usize>,
    /// Columns whose exact bytes break the ties that remain.
    pub tie_bytes: Vec<usize>,
    /// The reader takes no more rows than these allow.
    pub fetch: Option<Arc<Counts>>,
    /// The input is in the order of `key` already, which leaves only its ties to be sorted.
    pub presorted: bool,
}

impl Sort {
    fn fetch(&self, execution: &Execution) -> Result<Option<usize>> {
        let Some(counts) = &self.fetch else { return Ok(None) };
        Ok(execution.cut(counts)?.end)
    }

    fn sort_column(&self, batch: &Batch) -> arrow::array::ArrayRef {
        let mut key = self.key.clone();
        key.extend(keys::ascending(self.tie_values.iter().copied()));
        let parts = [
            keys::encode(batch, &self.input.types, &key),
            row::encode(&batch.project(&self.tie_bytes).columns, batch.rows),
        ];
        keys::column(&parts, batch.rows)
    }

    /// Sorts the places of all the rows, and gathers the rows themselves as they are read.
    fn sorted(&self, input: impl IntoIterator<Item = Result<Batch>>) -> Result<Stream> {
        let (mut batches, mut keys, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for batch in input {
            let batch = batch?;
            if batch.rows == 0 {
                continue;
            }
            let column = self.sort_column(&batch).as_binary::<i64>().clone();
            let place = |row| Place::new(column.value(row), batches.len(), row);
            places.extend((0..batch.rows).map(place));
            batches.push(batch);
            keys.push(column);
        }
        let key = |place: &Place| keys[place.batch as usize].value(place.row as usize);
        places.sort_unstable_by(|left, right| {
            interrupt::check();
            left.prefix.cmp(&right.prefix).then_with(|| key(left).cmp(key(right)))
        });
        let starts = (0..places.len()).step_by(BATCH_ROWS);
        Ok(Box::new(starts.map(move |start| {
            gather(&batches, &places[start..places.len().min(start + BATCH_ROWS)])
        })))
    }
}

/// Where a row is in the input.
struct Place {
    /// The first bytes of its key, which settle most comparisons.
    prefix: [u64; 2],
    batch: u32,
    row: u32,
}

impl Place {
    fn new(key: &[u8], batch: usize, row: usize) -> Self {
        let (mut bytes, length) = ([0; 16], key.len().min(16));
        bytes[..length].copy_from_slice(&key[..length]);
        let prefix = u128::from_be_bytes(bytes);
        Self {
            prefix: [(prefix >> 64) as u64, prefix as u64],
            batch: batch as u32,
            row: row as u32,
        }
    }
}

fn gather(batches: &[Batch], places: &[Place]) -> Result<Batch> {
    if let [only] = batches {
        return Ok(only.take(&places.iter().map(|place| place.row).collect::<Vec<_>>()));
    }
    let cells: Vec<_> = places.iter().map(|it| (it.batch as usize, it.row as usize)).collect();
    let mut columns = Vec::new();
    for column in 0..batches[0].columns.len() {
        let parts: Vec<&dyn Array> = batches.iter().map(|batch| &*batch.columns[column]).collect();
        columns.push(interleave(&parts, &cells)?);
    }
    Ok(Batch::new(columns, places.len()))
}

impl Operator for Sort {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let types = self.input.types.clone();
        if self.presorted {
            // One row more shows where the last wanted row's ties end.
            let wanted = request.wanted.map(|rows| rows.saturating_add(1));
            let input = self.input.open(Request { wanted, ..request });
            let groups = stream::whole_groups(input, types, self.key.clone());
            return Ok(stream::flat_map(groups, move |batch| self.sorted([Ok(batch)])));
        }
        let input = self.input.open(request.all());
        let Some(fetch) = self.fetch(&request.execution)?.filter(|rows| *rows <= MAX_HEAP_ROWS)
        else {
            return self.sorted(input);
        };
        let input = input.map(move |batch| {
            let mut batch = batch?;
            batch.columns.push(self.sort_column(&batch));
            Ok(batch)
        });
        let schema = fusion::schema(types.iter().chain([&Type::Bytea]));
        let order = PhysicalSortExpr::new_default(fusion::column(types.len()));
        let sort = SortExec::new([order].into(), fusion::source(schema, Box::new(input))?);
        fusion::run(&sort.with_fetch(Some(fetch)), types.len(), Pace::Batches)
    }

    fn describe(&self, execution: &Execution) -> Result<String> {
        let name = if self.presorted { "Sort ties of" } else { "Sort" };
        let fetch = self.fetch(execution)?.map(|rows| format!(", best {rows}")).unwrap_or_default();
        Ok(format!("{name} [{}]{fetch}", list(self.key.iter().map(keys::describe))))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }
}
