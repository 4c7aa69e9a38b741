//! `Window`: each row beside functions of the rows around it.
//!
//! Delta rule: a result depends on the rows within the call's reach, and on a summary of those
//! beyond. So the summaries are brought up to date first. Then the rows that are within reach of a
//! changed row or a changed summary are evaluated again, and those that differ are replaced.
//!
//! State: the output, which also serves as the sorted input; beside each row, the carry of the rows
//! before it and after it, for frames that are unbounded on that side; for whole-partition frames,
//! each partition's totals or candidates; and the error of each row that fails.
//!
//! Cost: a few seeks per changed row, plus the rows within twice the calls' reach of it, plus the
//! rows whose carry changes. Appending under `row_number` or a running sum changes no other carry.
//! Peers are within the reach of `RANGE` and `GROUPS` frames. The whole partition is within the
//! reach of `percent_rank`, `cume_dist`, `ntile`, an offset that varies by row, and a frame that
//! is unbounded on both sides and excludes rows.
//!
//! Every copy of a row is an entry, so a row whose total weight is negative suspends the stage.

mod carries;
mod position;
mod results;
mod spans;
mod wholes;

use std::sync::Arc;

use freshet_expr::window::{Call, Reach, Summary};
use freshet_expr::{Context, Expr, SortKey};
use freshet_storage::{Entry, Run};
use freshet_types::row::Cell;
use freshet_types::{Batch, Error, Result, Type, row};

use super::sorting::Sorting;
use super::{Aged, Input, Operate, Outbox, State, Writes};
use crate::{Index, plan};

/// The private indexes.
const BEFORE: usize = 0;
const AFTER: usize = 1;
const WHOLES: usize = 2;
const FAILURES: usize = 3;

pub struct Window {
    types: Vec<Type>,
    sorting: Sorting,
    order: Vec<SortKey>,
    calls: Vec<Call>,
    summaries: Vec<Option<Summary>>,
    /// The furthest that any call looks.
    behind: Reach,
    ahead: Reach,
    /// The input columns that the order and the calls read. Their expressions index this list.
    cells: plan::Cells,
}

impl Window {
    pub fn new(plan: &plan::Window, types: Vec<Type>) -> Result<Self> {
        let sorting = Sorting::new(&plan.partition, &plan.order, types.len())?;
        let (mut order, mut calls) = (plan.order.clone(), plan.calls.clone());
        let arguments = calls.iter_mut().flat_map(|call| call.exprs_mut());
        let exprs: Vec<_> = order.iter_mut().map(|key| &mut key.expr).chain(arguments).collect();
        let mut read = Vec::new();
        exprs.iter().for_each(|expr| expr.visit_columns(&mut |column| read.push(column)));
        read.sort_unstable();
        read.dedup();
        for expr in exprs {
            expr.replace_columns(&mut |column, ty| {
                Some(Expr::Column(read.binary_search(&column).ok()?, ty.clone()))
            });
        }

        let calls = calls
            .iter()
            .map(|call| Call::new(call, &order, &Context::default()))
            .collect::<Result<Vec<_>>>()?;
        let (mut behind, mut ahead, mut summaries) =
            (Reach::default(), Reach::default(), Vec::new());
        for dependence in calls.iter().map(Call::dependence) {
            behind.include(dependence.behind);
            ahead.include(dependence.ahead);
            summaries.push(dependence.summary);
        }
        let cells =
            read.into_iter().map(|column| Cell::new(column, types[column].clone())).collect();
        Ok(Self { types, sorting, order, calls, summaries, behind, ahead, cells })
    }

    /// The columns that the order and the calls read.
    fn decode(&self, entries: &[Entry]) -> Batch {
        let rows: Vec<&[u8]> = entries.iter().map(|entry| entry.row).collect();
        Batch::new(row::decode(&rows, &self.cells), rows.len())
    }

    /// The calls that have this summary, with their numbers.
    fn summarised(&self, summary: Summary) -> impl Iterator<Item = (usize, &Call)> {
        self.calls.iter().enumerate().filter(move |(at, _)| self.summaries[*at] == Some(summary))
    }
}

/// A private index as it is after `changes`, which also go to `writes`.
fn updated(number: usize, changes: Run, state: &State, writes: &mut Writes) -> Index {
    for entry in changes.iter() {
        writes.private[number].push(entry.key, entry.row, entry.weight);
    }
    state.private(number).stacked(&changes.into())
}

impl Operate for Window {
    fn private_indexes(&self) -> usize {
        FAILURES + 1
    }

    fn gather(&self, input: Input, outbox: &mut Outbox) -> Result<()> {
        input.for_each(outbox, |delta, outbox| {
            self.place(&delta, outbox);
            Ok(())
        })
    }

    fn needed(&self, rows: &[Aged], frontier: i64) -> Vec<bool> {
        let partitions = rows.chunk_by(|(one, _), (other, _)| {
            position::partition(one.key) == position::partition(other.key)
        });
        let flags = partitions.flat_map(|rows| {
            let first = self.first_needed(rows, frontier);
            (0..rows.len()).map(move |at| at >= first)
        });
        flags.collect()
    }

    fn apply(&self, gathered: Run, state: &State, writes: &mut Writes) -> Result<()> {
        // Deleted entries as the output has them, and inserted ones without their results.
        let changes = Arc::new(position::number_copies(&gathered, state.output())?);
        let rows = state.output().stacked(&Index::from_runs([changes.clone()]));
        for deleted in changes.iter().filter(|entry| entry.weight < 0) {
            writes.output.push(deleted.key, deleted.row, deleted.weight);
        }

        let mut changed = spans::of_changes(&changes, state.output());
        let mut carries = |number: usize, summary: Summary| {
            let carried = self.carry(
                summary,
                &changes,
                &rows,
                state.private(number),
                &mut changed,
                state.context,
            )?;
            Ok::<_, Error>(updated(number, carried, state, writes))
        };
        let (before, after) = (carries(BEFORE, Summary::Before)?, carries(AFTER, Summary::After)?);
        let wholes = self.summarise_wholes(&gathered, state, writes)?;
        changed
            .extend(wholes.changed.iter().filter_map(|partition| spans::whole(&rows, partition)));

        let targets = self.widen(spans::unite(changed), &rows, &self.ahead, &self.behind);
        let contexts = self.widen(targets.clone(), &rows, &self.behind, &self.ahead);
        let sources = results::Sources {
            rows: &rows,
            before,
            after,
            wholes,
            failures: state.private(FAILURES),
            budget: state.budget,
            context: state.context,
        };
        self.replace_results(&targets, &contexts, &sources, writes)
    }
}
