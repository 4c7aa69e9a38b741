//! `WITH RECURSIVE`: rows derived from rows, each at a depth one greater than its source.
//!
//! Delta rule: the input proposes rows at depths. Proposals are settled in order of depth, and
//! each round's result is fed back through the step, which proposes or withdraws rows one deeper.
//! `UNION ALL` accepts every proposal. `UNION` accepts a row once, at a depth that one of its
//! proposals does not exceed, so a row's support is always shallower than itself and a cycle cannot
//! hold itself up. That is its least depth, but it keeps a slightly greater one that it has: moving a
//! subtree up, or back down, then changes none of the rows in it.
//! State: for `UNION`, the proposals and the accepted rows, both by row and then depth.
//! Cost: the derivations that change, or that change depth.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use freshet_storage::{Entry, Run, RunBuilder};
use freshet_types::{Error, Result, SqlState, Type, row};

use super::{Errors, Input, Outbox, Spool};
use crate::flow::Pipeline;
use crate::plan;
use crate::runtime::{Budget, PreparedStage, Share, Step, Written};
use crate::{Changes, Index, IndexId};

/// A row derived through more steps than this is an error.
pub const MAX_RECURSION_DEPTH: usize = 100_000;

/// How much deeper than it need be a row may stay.
const SLACK: u32 = 16;

/// A key ends with a byte that keeps it below [`past_prefix`](crate::past_prefix), and the depth.
const DEPTH_BYTES: usize = 5;

fn with_depth(row_key: &[u8], depth: u32) -> Vec<u8> {
    [row_key, &[1], &depth.to_be_bytes()].concat()
}

fn split_depth(key: &[u8]) -> (&[u8], u32) {
    let depth = key.last_chunk().expect("a key with a depth");
    (&key[..key.len() - DEPTH_BYTES], u32::from_be_bytes(*depth))
}

pub(crate) struct Recursion {
    id: IndexId,
    working: IndexId,
    body: Vec<PreparedStage>,
    distinct: bool,
    types: Vec<Type>,
}

/// What waits to be settled at one depth.
#[derive(Default)]
struct Round {
    /// For `UNION ALL`.
    proposals: RunBuilder,
    /// For `UNION`: the keys of rows to look at again.
    rows: BTreeSet<Vec<u8>>,
}

impl Recursion {
    pub fn new(id: IndexId, plan: &plan::Recursion, types: Vec<Type>) -> Result<Self> {
        let body = plan.body.iter().map(|(id, stage)| PreparedStage::new(*id, stage.clone(), 0));
        let body = body.collect::<Result<_>>()?;
        Ok(Self { id, working: plan.working, body, distinct: plan.distinct, types })
    }

    pub fn body(&self) -> &[PreparedStage] {
        &self.body
    }

    fn proposals(&self) -> IndexId {
        self.id.private(0)
    }

    fn accepted(&self) -> IndexId {
        self.id.private(1)
    }

    pub fn private_indexes(&self) -> Vec<IndexId> {
        let body = self.body.iter().flat_map(PreparedStage::owned_indexes);
        body.chain([self.proposals(), self.accepted()]).collect()
    }

    /// Runs rounds until none is left, on a copy of `outer`.
    pub fn derive(&self, input: &Pipeline, outer: &Step, budget: &Budget) -> Result<Written> {
        let mut step = outer.clone();
        let mut rounds: BTreeMap<u32, Round> = BTreeMap::new();
        let mut written: BTreeMap<IndexId, Spool> = BTreeMap::new();
        let (mut output, mut errors) = (Spool::default(), Errors::default());
        let mut write = |step: &mut Step, index: IndexId, run: Run| {
            budget.spend_bytes(run.size_bytes())?;
            // The body's errors are this stage's, where readers look for them.
            let kept = if index == index.owner().errors() { self.id.errors() } else { index };
            let spool = written.entry(kept).or_default();
            run.iter().for_each(|entry| spool.push(entry.key, entry.row, entry.weight));
            step.write(index, Arc::new(run));
            Ok::<_, Error>(())
        };
        loop {
            for stage in &self.body {
                for (index, run) in stage.derive(&step, budget)? {
                    write(&mut step, index, run)?;
                }
            }
            if let Some(proposed) = self.propose(input, &step, budget, &mut errors)? {
                self.schedule(&proposed, &mut rounds);
                if self.distinct {
                    write(&mut step, self.proposals(), proposed)?;
                }
            }
            let Some((depth, round)) = rounds.pop_first() else { break };
            let settled = match self.distinct {
                true => self.settle(depth, &round.rows, &step, &mut rounds),
                false => round.proposals.finish(),
            };
            budget.spend_bytes(settled.size_bytes())?;
            let fed = feed_back(&settled, &mut output, &mut errors);
            if self.distinct {
                write(&mut step, self.accepted(), settled)?;
            }
            step.advance(Changes::from([(self.working, Index::from(fed))]));
        }
        written.insert(self.id, output);
        if let Some(run) = errors.0.finish() {
            written.entry(self.id.errors()).or_default().push_run(run);
        }
        Ok(written.into_iter().filter_map(|(id, mut spool)| Some((id, spool.finish()?))).collect())
    }

    /// The input's change, keyed by row and depth, without the depth column.
    fn propose(
        &self,
        flow: &Pipeline,
        step: &Step,
        budget: &Budget,
        errors: &mut Errors,
    ) -> Result<Option<Run>> {
        let mut outbox = Outbox::alone();
        let input = Input::new(flow, step, Share::ALONE, budget, errors);
        input.for_each(&mut outbox, |mut delta, outbox| {
            let depths = delta.batch.columns.pop().expect("a depth column");
            let depths = depths.as_primitive::<Int64Type>().values();
            let keys = delta.ascending_keys(0..delta.batch.columns.len(), &self.types);
            let rows = delta.rows();
            for (at, weight) in delta.weights.iter().enumerate() {
                let key = with_depth(keys.get(at), depths[at] as u32);
                outbox.push_alone(&key, rows.get(at), *weight);
            }
            Ok(())
        })?;
        Ok(outbox.finish_alone())
    }

    fn schedule(&self, proposed: &Run, rounds: &mut BTreeMap<u32, Round>) {
        for entry in proposed.iter() {
            let (row_key, depth) = split_depth(entry.key);
            let round = rounds.entry(depth).or_default();
            if self.distinct {
                round.rows.insert(row_key.to_vec());
            } else {
                round.proposals.push(entry.key, entry.row, entry.weight);
            }
        }
    }

    /// The change to the accepted rows, given that all shallower ones are settled.
    fn settle(
        &self,
        depth: u32,
        row_keys: &BTreeSet<Vec<u8>>,
        step: &Step,
        rounds: &mut BTreeMap<u32, Round>,
    ) -> Run {
        let (proposals, accepted) = (step.after(self.proposals()), step.after(self.accepted()));
        let depth_of = |entry: &Entry| split_depth(entry.key).1;
        // The least depth also decides which spelling is shown, and which rows are too deep.
        let is_exact = self.types.iter().any(Type::has_spellings)
            || step.after(self.id.errors()).first_key().is_some();
        let slack = if is_exact { 0 } else { SLACK };
        let mut change = RunBuilder::default();
        for row_key in row_keys {
            let current = accepted.prefix(row_key).next();
            if current.is_some_and(|current| depth_of(&current) < depth) {
                continue;
            }
            let best = proposals.prefix(row_key).next();
            let support = best.filter(|best| depth_of(best) <= depth);
            if let Some(current) = current {
                let own = depth_of(&current);
                if own > depth && (support.is_none() || own - depth <= slack) {
                    // Whether anything still holds it up shows once all above it is settled.
                    rounds.entry(own).or_default().rows.insert(row_key.clone());
                    continue;
                }
                change.push(current.key, current.row, -1);
            }
            match (support, best) {
                (Some(best), _) => change.push(&with_depth(row_key, depth), best.row, 1),
                // That proposal may rest on this very row, so it waits for its own round.
                (None, Some(deeper)) => {
                    rounds.entry(depth_of(&deeper)).or_default().rows.insert(row_key.clone());
                }
                (None, None) => {}
            }
        }
        change.finish()
    }
}

/// Shows settled rows, and returns them with their depths for the next round. Those that are too
/// deep become errors, which a later commit can retract.
fn feed_back(settled: &Run, output: &mut Spool, errors: &mut Errors) -> Run {
    let depths = settled.iter().map(|entry| i64::from(split_depth(entry.key).1));
    let depths: ArrayRef = Arc::new(Int64Array::from_iter_values(depths));
    let depth_cells = row::encode(&[depths], settled.len());
    let mut fed = RunBuilder::default();
    for (entry, depth_cell) in settled.iter().zip(depth_cells.iter()) {
        let (row_key, depth) = split_depth(entry.key);
        if depth as usize > MAX_RECURSION_DEPTH {
            let message = format!("recursion is deeper than {MAX_RECURSION_DEPTH} rounds");
            errors.add(&Error::new(SqlState::STATEMENT_TOO_COMPLEX, message), entry.weight);
        } else {
            output.push(row_key, entry.row, entry.weight);
            fed.push(entry.key, &[entry.row, depth_cell].concat(), entry.weight);
        }
    }
    fed.finish()
}
