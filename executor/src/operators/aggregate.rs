//! `GROUP BY`: DataFusion's hash tables number the groups, and the accumulators that views use
//! compute the results.
//!
//! Once memory runs out, the groups so far go on taking rows. The rows of all others are spilled by the
//! hash of their key, and each partition is grouped afterwards.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::not;
use datafusion_expr::EmitTo;
use datafusion_physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion_physical_plan::aggregates::order::GroupClustering;
use freshet_expr::aggregate::Grouped;
use freshet_expr::{AggregateCall, Expr};
use freshet_types::row::Cell;
use freshet_types::{Batch, Result, Type, row};
use hashbrown::HashSet;

use super::scan::Scan;
use super::slices::{KeptOrder, Slices};
use crate::execution::Execution;
use crate::keys::KeyColumn;
use crate::node::{Node, Operator, Request, list};
use crate::spill::{self, Held, Partitions, Scratch};
use crate::stream::{self, Stream};
use crate::{fusion, keys};

pub struct Aggregate {
    pub input: Node,
    pub keys: Vec<Expr>,
    pub calls: Vec<AggregateCall>,
    /// An order by some of the keys, and the columns of the input that those are.
    pub kept: Option<(KeptOrder, Vec<KeyColumn>)>,
}

/// About what a group takes for its place in the table, and for each call.
const SLOT_BYTES: usize = 48;

/// The rows that an aggregate has had no room for.
struct Overflow {
    /// The hashes of the groups that it has. A key that only shares one becomes such a group too.
    kept: HashSet<u64>,
    partitions: Partitions,
}

impl Aggregate {
    /// The rows of `input` have their keys after their own columns. They have been spilled `depth` times.
    fn group(
        self: Arc<Self>,
        input: Stream,
        execution: Arc<Execution>,
        depth: u64,
    ) -> Result<Stream> {
        let (context, width) = (&execution.context(), self.input.types.len());
        let types: Vec<Type> = self.keys.iter().map(Expr::ty).collect();
        let mut groups = (!types.is_empty()).then(|| Groups::new(types.clone())).transpose()?;
        let mut accumulators: Vec<_> = self.calls.iter().map(Grouped::new).collect();
        let (mut count, mut held, mut overflow) =
            (usize::from(groups.is_none()), Held::default(), None::<Overflow>);
        for batch in input {
            let (mut batch, mut added) = (batch?, 0);
            let numbers = match &mut groups {
                None => vec![0; batch.rows],
                Some(groups) => {
                    if let Some(Overflow { kept, partitions }) = &mut overflow {
                        let hashes =
                            groups.hashes(&groups.in_table_form(&batch.columns[width..]), depth);
                        let is_kept =
                            BooleanArray::from_iter(hashes.iter().map(|hash| kept.contains(hash)));
                        let others = hashes.into_iter().filter(|hash| !kept.contains(hash));
                        partitions.push(&batch.filter(&not(&is_kept)?), others)?;
                        batch = batch.filter(&is_kept);
                    }
                    let numbers = groups.number(&batch.columns[width..], batch.rows)?;
                    let new =
                        groups.table.len() - std::mem::replace(&mut count, groups.table.len());
                    if new > 0 {
                        let keys = Batch::new(batch.columns[width..].to_vec(), batch.rows);
                        let slots = SLOT_BYTES * (1 + self.calls.len());
                        added = new * (spill::size_of(&keys) / batch.rows + slots);
                    }
                    numbers
                }
            };
            for accumulator in &mut accumulators {
                // Its results are one more copy.
                added += 2 * accumulator.update(&batch, &numbers, count, context)?;
            }
            if let Some(groups) = &mut groups
                && overflow.is_none()
                && !held.grow(added)
            {
                let partitions = Partitions::new(&Scratch::new()?);
                overflow = Some(Overflow { kept: groups.own_hashes(depth)?, partitions });
            }
        }
        if count == 0 {
            return Ok(stream::empty());
        }
        let mut columns = groups.map(Groups::finish).transpose()?.unwrap_or_default();
        for accumulator in accumulators {
            columns.push(accumulator.finish(count, context)?);
        }
        let own: Stream = Box::new(held.during(stream::pieces(Batch::new(columns, count))));
        let Some(Overflow { partitions, .. }) = overflow else { return Ok(own) };
        let (partitions, execution) =
            (partitions.finish(&[&self.input.types[..], &types].concat())?, execution.clone());
        let others = partitions
            .into_iter()
            .map(move |rows| self.clone().group(rows, execution.clone(), depth + 1));
        Ok(stream::concat(std::iter::once(Ok(own)).chain(others)))
    }
}

impl Aggregate {
    fn run(self: Arc<Self>, input: Stream, execution: Arc<Execution>) -> Result<Stream> {
        let (aggregate, own) = (self.clone(), execution.clone());
        let input = input.filter(|batch| !matches!(batch, Ok(Batch { rows: 0, .. })));
        let keyed = input.map(move |batch| {
            let mut batch = batch?;
            let keys = keys::evaluate(&aggregate.keys, &batch, &own.context())?;
            batch.columns.extend(keys);
            Ok(batch)
        });
        self.group(Box::new(keyed), execution, 0)
    }
}

impl Operator for Aggregate {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let Some((_, key)) = self.kept.as_ref().filter(|(kept, _)| kept.is_due(&request)) else {
            let input = self.input.open(request.all_asked());
            return self.run(input, request.execution);
        };
        let (execution, rows) = (request.execution.clone(), request.wanted.unwrap_or(usize::MAX));
        let slices =
            Slices::new(self.input.open(request), self.input.types.clone(), key.clone(), rows);
        Ok(stream::concat(slices.map(move |slice| {
            let (kept, _) = self.kept.as_ref().expect("it was found");
            kept.sorter.sorted(self.clone().run(slice, execution.clone())?)
        })))
    }

    fn origin(&self, column: usize) -> Option<(&Scan, usize)> {
        self.input.origin(keys::same_key_column(self.keys.get(column)?)?)
    }

    fn size(&self, request: &Request) -> usize {
        if self.keys.is_empty() { 1 } else { self.input.size(request) }
    }

    fn describe(&self, execution: &Arc<Execution>) -> Result<String> {
        let call = |call: &AggregateCall| format!("{}({})", call.function, list(&call.arguments));
        let (calls, request) = (list(self.calls.iter().map(call)), Request::new(execution.clone()));
        let is_sliced = self.kept.as_ref().is_some_and(|(kept, _)| kept.is_due(&request));
        let manner = if is_sliced { ", a few groups at a time" } else { "" };
        Ok(format!("Aggregate [{calls}] by [{}]{manner}", list(&self.keys)))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }
}

/// The distinct keys, numbered in the order of their first rows.
struct Groups {
    types: Vec<Type>,
    table: Box<dyn GroupValues>,
    /// The columns that the table holds as key bytes.
    encoded: Vec<usize>,
    /// Each group's least cells for those columns, which is how a view spells it too.
    spellings: Vec<Vec<u8>>,
}

impl Groups {
    fn new(types: Vec<Type>) -> Result<Self> {
        let table =
            new_group_values(fusion::schema(types.iter().map(table_type)), &GroupClustering::None);
        let encoded = (0..types.len()).filter(|at| !keys::is_native(&types[*at])).collect();
        Ok(Self { types, table: table.map_err(fusion::error)?, encoded, spellings: Vec::new() })
    }

    fn in_table_form(&self, keys: &[ArrayRef]) -> Vec<ArrayRef> {
        let mut columns = keys.to_vec();
        for at in &self.encoded {
            columns[*at] = keys::encoded(&keys[*at], &self.types[*at]);
        }
        columns
    }

    /// Of keys that are in the table's form.
    fn hashes(&self, columns: &[ArrayRef], depth: u64) -> Vec<u64> {
        let types: Vec<Type> = self.types.iter().map(table_type).cloned().collect();
        let keys = Batch::new(columns.to_vec(), columns[0].len());
        spill::hashes(&keys::encode(&keys, &types, &keys::ascending(0..types.len())), depth)
            .collect()
    }

    /// The table shows its keys only by giving them up, so it is filled again, in the same order.
    fn own_hashes(&mut self, depth: u64) -> Result<HashSet<u64>> {
        let columns = self.table.emit(EmitTo::All).map_err(fusion::error)?;
        self.table = Self::new(self.types.clone())?.table;
        self.table.intern(&columns, &mut Vec::new()).map_err(fusion::error)?;
        Ok(self.hashes(&columns, depth).into_iter().collect())
    }

    fn number(&mut self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let columns = self.in_table_form(keys);
        let spelled: Vec<_> = self.encoded.iter().map(|at| keys[*at].clone()).collect();
        let mut numbers = Vec::with_capacity(rows);
        self.table.intern(&columns, &mut numbers).map_err(fusion::error)?;
        if !spelled.is_empty() {
            self.spellings.resize(self.table.len(), Vec::new());
            for (cells, group) in row::encode(&spelled, rows).iter().zip(&numbers) {
                let least = &mut self.spellings[*group];
                if least.is_empty() || cells < least.as_slice() {
                    cells.clone_into(least);
                }
            }
        }
        Ok(numbers.into_iter().map(|group| group as u32).collect())
    }

    fn finish(mut self) -> Result<Vec<ArrayRef>> {
        let mut columns = self.table.emit(EmitTo::All).map_err(fusion::error)?;
        let cells = Cell::leading(self.encoded.iter().map(|at| self.types[*at].clone()));
        let rows: Vec<&[u8]> = self.spellings.iter().map(Vec::as_slice).collect();
        for (at, spelled) in self.encoded.iter().zip(row::decode(&rows, &cells)) {
            columns[*at] = spelled;
        }
        Ok(columns)
    }
}

fn table_type(ty: &Type) -> &Type {
    if keys::is_native(ty) { ty } else { &Type::Bytea }
}
