//! Sorting, by one column of key bytes that also settles every tie.
//!
//! DataFusion keeps the best rows for a small limit. A whole sort is done here, since DataFusion's is
//! one call that cannot be interrupted. Whenever memory runs out, the rows so far are sorted onto a
//! tape, and in the end the tapes are [merged](super::merge).

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray};
use arrow::compute::interleave;
use datafusion_physical_expr::PhysicalSortExpr;
use datafusion_physical_plan::sorts::sort::SortExec;
use freshet_types::{Batch, Result, Type, interrupt, row};

use super::merge::Merge;
use crate::execution::{Counts, Execution};
use crate::fusion::{self, Pace};
use crate::keys::{self, KeyColumn};
use crate::node::{Node, Operator, Request, list};
use crate::spill::{self, Held};
use crate::stream::{self, BATCH_ROWS, Stream};

/// Beyond this many rows, a whole sort is quicker than a heap of the best.
const MAX_HEAP_ROWS: usize = 1 << 16;

/// An order, and how rows are put in it.
pub struct Sorter {
    pub types: Arc<[Type]>,
    pub key: Vec<KeyColumn>,
    /// Columns whose values break the key's ties.
    pub tie_values: Vec<usize>,
    /// Columns whose exact bytes break the ties that remain.
    pub tie_bytes: Vec<usize>,
}

pub struct Sort {
    pub input: Node,
    pub sorter: Sorter,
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
}

impl Sorter {
    /// It leaves ties in any order.
    pub fn by(types: Arc<[Type]>, key: Vec<KeyColumn>) -> Self {
        Self { types, key, tie_values: Vec::new(), tie_bytes: Vec::new() }
    }

    fn sort_column(&self, batch: &Batch) -> ArrayRef {
        let mut key = self.key.clone();
        key.extend(keys::ascending(self.tie_values.iter().copied()));
        let parts = [
            keys::encode(batch, &self.types, &key),
            row::encode(&batch.project(&self.tie_bytes).columns, batch.rows),
        ];
        keys::column(&parts, batch.rows)
    }

    pub fn sorted(&self, input: impl IntoIterator<Item = Result<Batch>>) -> Result<Stream> {
        let (mut buffer, mut merge) = (Buffer::default(), None);
        for batch in input {
            let batch = batch?;
            if batch.rows > 0 && !buffer.add(self.sort_column(&batch), batch) {
                let merge = match &mut merge {
                    Some(merge) => merge,
                    None => merge.insert(Merge::new()?),
                };
                std::mem::take(&mut buffer).spill(merge)?;
            }
        }
        let Some(mut merge) = merge else { return Ok(buffer.finish()) };
        buffer.spill(&mut merge)?;
        merge.finish(&self.types)
    }
}

/// Rows in memory. Only their places are sorted, and the rows are gathered as they are read.
#[derive(Default)]
struct Buffer {
    batches: Vec<Batch>,
    keys: Vec<LargeBinaryArray>,
    places: Vec<Place>,
    held: Held,
}

impl Buffer {
    /// Tells whether there was room.
    fn add(&mut self, keys: ArrayRef, batch: Batch) -> bool {
        let keys = keys.as_binary::<i64>().clone();
        let bytes = spill::size_of(&batch)
            + keys.get_buffer_memory_size()
            + batch.rows * size_of::<Place>();
        self.places.extend(
            (0..batch.rows).map(|row| Place::new(keys.value(row), self.batches.len(), row)),
        );
        self.batches.push(batch);
        self.keys.push(keys);
        self.held.grow(bytes)
    }

    fn sort(&mut self) {
        self.places.sort_unstable_by(|left, right| {
            interrupt::check();
            left.prefix
                .cmp(&right.prefix)
                .then_with(|| left.key(&self.keys).cmp(right.key(&self.keys)))
        });
    }

    fn finish(mut self) -> Stream {
        self.sort();
        let Self { batches, places, held, .. } = self;
        let starts = (0..places.len()).step_by(BATCH_ROWS);
        Box::new(held.during(starts).map(move |start| {
            gather(&batches, &places[start..places.len().min(start + BATCH_ROWS)])
        }))
    }

    fn spill(mut self, merge: &mut Merge) -> Result<()> {
        self.sort();
        let encode = |batch: Batch| row::encode(&batch.columns, batch.rows);
        let rows: Vec<_> = self.batches.into_iter().map(encode).collect();
        let entry = |place: &Place| {
            (place.key(&self.keys), rows[place.batch as usize].get(place.row as usize))
        };
        merge.add(self.places.iter().map(entry))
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

    fn key<'a>(&self, keys: &'a [LargeBinaryArray]) -> &'a [u8] {
        keys[self.batch as usize].value(self.row as usize)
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
            let input = self.input.open(Request { wanted, ..request.all() });
            let groups = stream::whole_groups(input, types, self.sorter.key.clone());
            return Ok(stream::flat_map(groups, move |batch| self.sorter.sorted([Ok(batch)])));
        }
        let input = self.input.open(request.all());
        let Some(fetch) = self.fetch(&request.execution)?.filter(|rows| *rows <= MAX_HEAP_ROWS)
        else {
            return self.sorter.sorted(input);
        };
        let input = input.map(move |batch| {
            let mut batch = batch?;
            batch.columns.push(self.sorter.sort_column(&batch));
            Ok(batch)
        });
        let schema = fusion::schema(types.iter().chain([&Type::Bytea]));
        let order = PhysicalSortExpr::new_default(fusion::column(types.len()));
        let sort = SortExec::new([order].into(), fusion::source(schema, Box::new(input))?);
        fusion::run(&sort.with_fetch(Some(fetch)), types.len(), Pace::Batches)
    }

    fn describe(&self, execution: &Arc<Execution>) -> Result<String> {
        let name = if self.presorted { "Sort ties of" } else { "Sort" };
        let fetch = self.fetch(execution)?.map(|rows| format!(", best {rows}")).unwrap_or_default();
        Ok(format!("{name} [{}]{fetch}", list(self.sorter.key.iter().map(keys::describe))))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }
}
