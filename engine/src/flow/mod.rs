//! Stateless flows, run by pushing chunks of rows from the changed indexes to an operator.
//!
//! Every node is linear: its output for a sum of deltas is the sum of its outputs. So rows may
//! arrive in any order, unconsolidated, and divided among workers in any way.

mod changes;
mod lookup;

use std::cell::RefCell;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use freshet_expr::{Expr, SetCall, set};
use freshet_types::{Batch, Result, Type};

use crate::Delta;
use crate::operators::{Errors, Outbox};
use crate::plan::{Flow, Time};
use crate::runtime::{Budget, Share, Step};

type Sink<'a> = &'a mut dyn FnMut(Delta) -> Result<()>;

/// One worker's share of what a flow gives in one step.
pub(crate) struct Input<'a> {
    flow: &'a Flow,
    step: &'a Step,
    share: Share,
    budget: &'a Budget,
    errors: RefCell<&'a mut Errors>,
}

impl<'a> Input<'a> {
    pub fn new(
        flow: &'a Flow,
        step: &'a Step,
        share: Share,
        budget: &'a Budget,
        errors: &'a mut Errors,
    ) -> Self {
        Self { flow, step, share, budget, errors: RefCell::new(errors) }
    }

    /// Hands each chunk, none of them empty, to `gather`, while the outbox stays within budget.
    pub fn for_each(
        self,
        outbox: &mut Outbox,
        mut gather: impl FnMut(Delta, &mut Outbox) -> Result<()>,
    ) -> Result<()> {
        let mut charged = 0;
        self.run(self.flow, &mut |delta| {
            gather(delta, outbox)?;
            let grown = outbox.size_bytes().saturating_sub(charged);
            charged += grown;
            self.budget.spend_bytes(grown)
        })
    }

    #[recursive::recursive]
    fn run(&self, flow: &Flow, sink: Sink) -> Result<()> {
        match flow {
            Flow::Changes { index, cells } => match self.step.changes(*index) {
                Some(changed) => changes::read(changed, cells, self.share, sink),
                None => Ok(()),
            },
            Flow::Constant { types, rows } => self.constant(types, rows, sink),
            Flow::Filter { input, predicate } => self.run(input, &mut |delta| {
                let evaluate = |batch: &Batch| predicate.evaluate_predicate(batch);
                self.isolate(delta, &evaluate, &mut |delta, keep| emit(delta.filter(&keep), sink))
            }),
            Flow::Project { input, columns } => {
                self.run(input, &mut |delta| self.project(delta, columns, sink))
            }
            Flow::Repeat { input, count } => self.run(input, &mut |delta| {
                self.isolate(delta, &|batch| count.evaluate(batch), &mut |delta, counts| {
                    emit(repeat(delta, &counts), sink)
                })
            }),
            Flow::Negate(input) => self.run(input, &mut |delta| sink(delta.negated())),
            Flow::Union(inputs) => inputs.iter().try_for_each(|input| self.run(input, sink)),
            Flow::Expand { input, calls, ordinality } => {
                self.run(input, &mut |delta| self.expand(&delta, calls, *ordinality, sink))
            }
            // Before a stage was filled it had seen nothing, so most paths of its joins are empty.
            Flow::Lookup { lookup, .. }
                if self.step.is_filling() && lookup.time == Time::Before =>
            {
                Ok(())
            }
            Flow::Lookup { input, lookup } => self.run(input, &mut |delta| {
                let index = match lookup.time {
                    Time::Before => self.step.before(lookup.index),
                    Time::After => self.step.after(lookup.index),
                };
                lookup::join(&delta, lookup, index, &mut |joined| {
                    self.budget.spend_rows(joined.len())?;
                    sink(joined)
                })
            }),
        }
    }

    fn constant(&self, types: &[Type], rows: &[Vec<Expr>], sink: Sink) -> Result<()> {
        if !self.step.is_filling() || self.share.worker != 0 {
            return Ok(());
        }
        for rows in rows.chunks(crate::CHUNK_ROWS) {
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
        let evaluate = |batch: &Batch| columns.iter().map(|expr| expr.evaluate(batch)).collect();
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

    fn bisect(&self, delta: &Delta, error: &freshet_types::Error, retry: Sink) -> Result<()> {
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
    ) -> Result<Option<freshet_types::Error>> {
        let chunks = match set::expand(calls, ordinality, &delta.batch) {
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
