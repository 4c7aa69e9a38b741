//! Stateless flows, run by pushing chunks of rows from the changed indexes to an operator.
//!
//! Every node is linear: its output for a sum of deltas is the sum of its outputs. So rows may
//! arrive in any order, unconsolidated, and divided among workers in any way. A small change
//! goes through as encoded [`rows`], and a large one as Arrow batches.

mod changes;
mod lookup;
mod pipeline;
mod rows;

use std::cell::RefCell;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
pub(crate) use changes::Chunks;
use freshet_expr::{Context, Expr, SetCall, set};
use freshet_storage::{Entry, Keep};
use freshet_types::row::Cell;
use freshet_types::{Arena, Batch, Error, Result, SqlState, Type};

pub(crate) use pipeline::Pipeline;
use pipeline::{Path, Pipe, Source};
pub(crate) use rows::Row;
use rows::RowList;

use crate::answers::UNANSWERED;
use crate::operators::{Errors, Outbox};
use crate::plan::{Lookup, Time};
use crate::runtime::{Budget, Progress, Share, Step};
use crate::{CHUNK_ROWS, Delta, Index};

type Sink<'a> = &'a mut dyn FnMut(Delta) -> Result<()>;

/// Gathers rows as the operator does a batch of them.
pub(crate) type GatherRows<'a> = &'a dyn Fn(&[Row], &Arena, &mut Outbox);

/// The end of a flow: the operator's first half, and where that puts its entries.
struct Gatherer<'a> {
    batches: &'a mut dyn FnMut(Delta, &mut Outbox) -> Result<()>,
    rows: Option<GatherRows<'a>>,
    outbox: &'a mut Outbox,
    budget: &'a Budget,
    /// How much of the outbox the budget has been charged for.
    charged: usize,
}

impl Gatherer<'_> {
    fn take_batch(&mut self, delta: Delta) -> Result<()> {
        (self.batches)(delta, self.outbox)?;
        self.budget.check()?;
        self.charge()
    }

    #[inline]
    fn charge(&mut self) -> Result<()> {
        let grown = self.outbox.size_bytes().saturating_sub(self.charged);
        self.charged += grown;
        self.budget.count_bytes(grown)
    }
}

/// One worker's share of what a flow gives in one step.
pub(crate) struct Input<'a> {
    flow: &'a Pipeline,
    step: &'a Step,
    share: Share,
    budget: &'a Budget,
    errors: RefCell<&'a mut Errors>,
}

impl<'a> Input<'a> {
    pub fn new(
        flow: &'a Pipeline,
        step: &'a Step,
        share: Share,
        budget: &'a Budget,
        errors: &'a mut Errors,
    ) -> Self {
        Self { flow, step, share, budget, errors: RefCell::new(errors) }
    }

    pub fn context(&self) -> Context<'a> {
        self.step.context()
    }

    /// Hands each batch, none of them empty, to `gather`, while the outbox stays within budget.
    pub fn for_each(
        self,
        outbox: &mut Outbox,
        gather: impl FnMut(Delta, &mut Outbox) -> Result<()>,
    ) -> Result<()> {
        self.for_each_form(outbox, gather, None)
    }

    /// As [`Input::for_each`], but what arrives as rows goes to `rows`, if the operator has that.
    pub fn for_each_form(
        self,
        outbox: &mut Outbox,
        mut batches: impl FnMut(Delta, &mut Outbox) -> Result<()>,
        rows: Option<GatherRows>,
    ) -> Result<()> {
        let budget = self.budget;
        self.run(&mut Gatherer { batches: &mut batches, rows, outbox, budget, charged: 0 })
    }

    fn run(&self, end: &mut Gatherer) -> Result<()> {
        let (step, share) = (self.step, self.share);
        // Before a stage was filled it had seen nothing, so most paths of its joins are empty.
        let paths = self.flow.paths.iter().filter(|it| !(step.is_filling() && it.reads_before));
        if let Some(progress) = self.progress().filter(|_| share.worker == 0) {
            progress.expect(paths.clone().map(|path| self.estimated_rows(&path.source)).sum());
        }
        for path in paths {
            let (index, cells) = match &path.source {
                Source::Changes { index, cells } => (*index, cells),
                Source::Constant { types, rows } => {
                    self.constant(types, rows, &mut |delta| self.run_batch(path, delta, end))?;
                    continue;
                }
            };
            let Some(changed) = step.changes(index) else { continue };
            if changed.is_divided() || !step.evaluator.takes_rows(changed.stored_entries()) {
                let sink: Sink = &mut |delta| self.run_batch(path, delta, end);
                changes::read(step, index, cells, share, sink)?;
            } else if step.is_filling() {
                self.run_rows(path, cells, changed.part(share.worker, share.workers), end)?;
            } else {
                self.run_rows(path, cells, changes::entries(changed, share), end)?;
            }
        }
        Ok(())
    }

    fn run_batch(&self, path: &Path, delta: Delta, end: &mut Gatherer) -> Result<()> {
        let rows = delta.len();
        self.push(path.first, delta, &mut |delta| end.take_batch(delta))?;
        self.progress().inspect(|progress| progress.advance(rows));
        Ok(())
    }

    fn run_rows(
        &self,
        path: &Path,
        cells: &[Cell],
        mut entries: impl Iterator<Item = Entry<'a>>,
        end: &mut Gatherer,
    ) -> Result<()> {
        let mut is_done = false;
        while !is_done {
            Arena::with(|arena| {
                let (mut rows, mut read) = (RowList::new(), 0);
                for entry in entries.by_ref().take(CHUNK_ROWS) {
                    let row = Row::read(entry, cells, arena);
                    // An update that changes none of these cells goes no further.
                    match rows.last() {
                        Some(last) if last.cancels(&row) => _ = rows.pop(),
                        _ => rows.push(row),
                    }
                    read += 1;
                }
                is_done = read < CHUNK_ROWS;
                self.progress().inspect(|progress| progress.advance(read));
                self.deliver(path.first, &mut rows, arena, end)
            })?;
        }
        Ok(())
    }

    /// Sends rows through a pipe and all after it, and then to the operator.
    fn deliver<'r>(
        &self,
        first: Option<usize>,
        rows: &mut RowList<'r>,
        arena: &'r Arena,
        end: &mut Gatherer,
    ) -> Result<()>
    where
        'a: 'r,
    {
        let stop = if first.is_some() { self.push_rows(first, rows, arena)? } else { None };
        match (stop, end.rows) {
            _ if rows.is_empty() => Ok(()),
            (None, Some(gather)) => {
                gather(rows, arena, end.outbox);
                end.charge()
            }
            _ => {
                let delta = rows::to_delta(rows, self.flow.types_at(stop), arena);
                self.push(stop, delta, &mut |delta| end.take_batch(delta))
            }
        }
    }

    /// Only a stage that is being filled reports its progress.
    fn progress(&self) -> Option<&'a Progress> {
        self.step.progress.as_deref().filter(|_| self.step.is_filling())
    }

    fn looked_up(&self, lookup: &Lookup) -> &'a Index {
        match lookup.time {
            Time::Before => self.step.before(lookup.index),
            Time::After => self.step.after(lookup.index),
        }
    }

    fn estimated_rows(&self, source: &Source) -> u64 {
        match source {
            Source::Changes { index, .. } => {
                self.step.changes(*index).map_or(0, Index::estimated_rows)
            }
            Source::Constant { rows, .. } => rows.len() as u64,
        }
    }

    /// Sends rows through a pipe and all after it.
    #[recursive::recursive]
    fn push(&self, pipe: Option<usize>, delta: Delta, sink: Sink) -> Result<()> {
        let Some((pipe, next)) = pipe.map(|at| &self.flow.pipes[at]) else { return sink(delta) };
        let onward: Sink = &mut |delta| self.push(*next, delta, sink);
        match pipe {
            Pipe::Filter { predicate, picks, .. } => {
                let evaluate = |batch: &Batch| predicate.evaluate_predicate(batch, &self.context());
                self.isolate(delta, &evaluate, &mut |delta, keep| match picks {
                    _ if keep.values().set_indices().next().is_none() => Ok(()),
                    Some(picks) => onward(delta.pick(picks).filter(&keep)),
                    None => onward(delta.filter(&keep)),
                })
            }
            Pipe::Pick(picks) => onward(delta.pick(picks)),
            Pipe::Project { columns, .. } => self.project(delta, columns, onward),
            Pipe::Repeat { count, .. } => self.isolate(
                delta,
                &|batch| count.evaluate(batch, &self.context()),
                &mut |delta, counts| emit(repeat(delta, &counts), onward),
            ),
            Pipe::Negate => onward(delta.negated()),
            Pipe::Expand { calls, ordinality, .. } => {
                self.expand(&delta, calls, *ordinality, onward)
            }
            Pipe::Lookup { lookup, .. } => {
                let index = self.looked_up(lookup);
                let passing = self.step.is_filling().then(|| index.reopened(Some(Keep::Passing)));
                lookup::join(&delta, lookup, passing.as_ref().unwrap_or(index), &mut |joined| {
                    self.budget.spend_rows(joined.len())?;
                    onward(joined)
                })
            }
        }
    }

    fn constant(&self, types: &[Type], rows: &[Vec<Expr>], sink: Sink) -> Result<()> {
        if !self.step.is_filling() || self.share.worker != 0 || !self.share.leads {
            return Ok(());
        }
        for rows in rows.chunks(CHUNK_ROWS) {
            let mut batches = Vec::with_capacity(rows.len());
            for row in rows {
                self.project(Delta { batch: Batch::unit(), weights: vec![1] }, row, &mut |row| {
                    batches.push(row.batch);
                    Ok(())
                })?;
            }
            let weights = vec![1; batches.len()];
            emit(Delta { batch: Batch::concat(types, &batches), weights }, sink)?;
        }
        Ok(())
    }

    fn project(&self, delta: Delta, columns: &[Expr], sink: Sink) -> Result<()> {
        let evaluate = |batch: &Batch| {
            columns.iter().map(|expr| expr.evaluate(batch, &self.context())).collect()
        };
        self.isolate(delta, &evaluate, &mut |delta, columns| {
            sink(Delta { batch: Batch::new(columns, delta.len()), weights: delta.weights })
        })
    }

    /// Evaluates a whole delta, or halves of it until the rows that fail stand alone.
    fn isolate<T>(
        &self,
        delta: Delta,
        evaluate: &dyn Fn(&Batch) -> Result<T>,
        sink: &mut dyn FnMut(Delta, T) -> Result<()>,
    ) -> Result<()> {
        match evaluate(&delta.batch) {
            Ok(result) => sink(delta, result),
            Err(error) => {
                self.bisect(&delta, &error, &mut |half| self.isolate(half, evaluate, sink))
            }
        }
    }

    fn bisect(&self, delta: &Delta, error: &Error, retry: Sink) -> Result<()> {
        if !is_of_row(error)? {
            return Ok(());
        }
        if let [weight] = delta.weights[..] {
            self.errors.borrow_mut().add(error, weight);
            return Ok(());
        }
        let half = delta.len() / 2;
        retry(delta.slice(0, half))?;
        retry(delta.slice(half, delta.len() - half))
    }

    fn expand(&self, delta: &Delta, calls: &[SetCall], ordinality: bool, sink: Sink) -> Result<()> {
        let Some(error) = self.expand_until_error(delta, calls, ordinality, sink)? else {
            return Ok(());
        };
        // Chunks before the failure have gone out. The same work with opposite weights recalls them.
        self.expand_until_error(&delta.clone().negated(), calls, ordinality, sink)?;
        self.bisect(delta, &error, &mut |half| self.expand(&half, calls, ordinality, sink))
    }

    fn expand_until_error(
        &self,
        delta: &Delta,
        calls: &[SetCall],
        ordinality: bool,
        sink: Sink,
    ) -> Result<Option<Error>> {
        let chunks = match set::expand(calls, ordinality, &delta.batch, &self.context()) {
            Ok(chunks) => chunks,
            Err(error) => return Ok(Some(error)),
        };
        for chunk in chunks {
            let (sources, columns) = match chunk {
                Ok(chunk) => chunk,
                Err(error) => return Ok(Some(error)),
            };
            self.budget.spend_rows(sources.len())?;
            let mut batch = delta.batch.take(&sources);
            batch.columns.extend(columns);
            let weights = sources.iter().map(|source| delta.weights[*source as usize]).collect();
            emit(Delta { batch, weights }, sink)?;
        }
        Ok(None)
    }
}

/// Whether an error would come again when its row is retracted, and so can be stored. A
/// cancellation ends the step, and a row that waits for a model is left out of a rehearsal.
fn is_of_row(error: &Error) -> Result<bool> {
    match error.code() {
        SqlState::QUERY_CANCELED => Err(error.clone()),
        code => Ok(code != UNANSWERED),
    }
}

fn emit(delta: Delta, sink: Sink) -> Result<()> {
    if delta.is_empty() { Ok(()) } else { sink(delta) }
}

fn repeat(mut delta: Delta, counts: &ArrayRef) -> Delta {
    for (weight, count) in delta.weights.iter_mut().zip(counts.as_primitive::<Int64Type>()) {
        *weight = weight.wrapping_mul(count.unwrap_or(0).max(0));
    }
    let keep = delta.weights.iter().map(|weight| *weight != 0).collect::<Vec<_>>();
    delta.filter(&keep.into())
}
