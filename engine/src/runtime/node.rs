//! A stage, prepared to run.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use freshet_storage::Run;
use freshet_types::{Error, Result};

use super::{Budget, Share, Step, Workers};
use crate::IndexId;
use crate::flow::Pipeline;
use crate::index::entries_touched;
use crate::operators::recursion::Recursion;
use crate::operators::{self, Aged, Errors, Input, Operate, Outbox, Spool, State, Writes};
use crate::plan::{Operator, Stage};

/// Runs to add to a stage's indexes.
pub(crate) type Written = Vec<(IndexId, Run)>;

pub(crate) struct Node {
    pub id: IndexId,
    pub stage: Stage,
    pub json: Arc<[u8]>,
    pub inputs: Vec<IndexId>,
    /// Greater than that of every input, so that ascending heights are an order to run in.
    pub height: usize,
    pub work: Work,
    pipeline: Pipeline,
    kind: Kind,
}

enum Kind {
    Operator(Box<dyn Operate>),
    Recursion(Recursion),
}

/// What a stage has done since the process started.
#[derive(Default)]
pub(crate) struct Work {
    pub steps: AtomicU64,
    pub rows_read: AtomicU64,
    pub rows_written: AtomicU64,
    pub nanoseconds: AtomicU64,
}

impl Node {
    pub fn new(id: IndexId, stage: Stage, height: usize) -> Result<Self> {
        let types = stage.input.types();
        let kind = match &stage.operator {
            Operator::Recursion(plan) => Kind::Recursion(Recursion::new(id, plan, types)?),
            _ => Kind::Operator(operators::prepare(&stage, types)?),
        };
        let (json, inputs) = (stage.to_json().into(), stage.inputs().into_iter().collect());
        let pipeline = Pipeline::new(&stage.input);
        Ok(Self { id, stage, json, inputs, height, work: Work::default(), pipeline, kind })
    }

    /// The stages inside this one.
    pub fn body(&self) -> &[Node] {
        match &self.kind {
            Kind::Operator(_) => &[],
            Kind::Recursion(recursion) => recursion.body(),
        }
    }

    /// Every index that this stage writes.
    pub fn owned_indexes(&self) -> Vec<IndexId> {
        let mut owned = match &self.kind {
            Kind::Operator(operator) => {
                (0..operator.private_indexes()).map(|number| self.id.private(number)).collect()
            }
            Kind::Recursion(recursion) => recursion.private_indexes(),
        };
        owned.extend([self.id, self.id.errors()]);
        owned
    }

    /// See [`Operate::needed`].
    pub fn needed(&self, rows: &[Aged], frontier: i64) -> Vec<bool> {
        match &self.kind {
            Kind::Operator(operator) => operator.needed(rows, frontier),
            Kind::Recursion(_) => vec![true; rows.len()],
        }
    }

    pub fn changed_rows(&self, step: &Step) -> usize {
        let changed = self.inputs.iter().filter_map(|input| step.changes(*input));
        changed.map(|index| index.stored_entries()).sum()
    }

    /// What this step writes, worked out here or, if there is much to do, on the workers.
    pub fn run(self: &Arc<Self>, step: &Step, workers: &Workers) -> Result<Written> {
        let started = Instant::now();
        let budget = Budget::new(step.interrupt.clone());
        let is_large = workers.are_worth_it(|| self.changed_rows(step));
        let written = if is_large && matches!(self.kind, Kind::Operator(_)) {
            let (node, step) = (self.clone(), step.clone());
            let shares = workers.run(move |peer| {
                node.derive_share(&step, &budget, peer.share(), |runs| peer.exchange(runs))
            })?;
            shares.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect()
        } else {
            self.derive(step, &budget)?
        };
        let rows: usize = written.iter().map(|(_, run)| run.len()).sum();
        self.work.steps.fetch_add(1, Relaxed);
        self.work.rows_written.fetch_add(rows as u64, Relaxed);
        self.work.nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        Ok(written)
    }

    /// What this step writes, worked out on this thread.
    pub fn derive(&self, step: &Step, budget: &Budget) -> Result<Written> {
        let keep = |runs: Vec<(usize, Run)>| runs.into_iter().map(|(_, run)| run).collect();
        self.derive_share(step, budget, Share::ALONE, keep)
    }

    fn derive_share(
        &self,
        step: &Step,
        budget: &Budget,
        share: Share,
        exchange: impl FnOnce(Vec<(usize, Run)>) -> Vec<Run>,
    ) -> Result<Written> {
        let operator = match &self.kind {
            Kind::Operator(operator) => operator,
            Kind::Recursion(recursion) => {
                return self.guarded(step, || recursion.derive(&self.pipeline, step, budget));
            }
        };
        let mut errors = Errors::default();
        let mut sent = Vec::new();
        let gathering = self.guarded(step, || {
            let mut outbox = Outbox::new(share);
            let input = Input::new(&self.pipeline, step, share, budget, &mut errors);
            operator.gather(input, &mut outbox)?;
            sent.extend(outbox.finish());
            Ok(())
        });
        // A worker that failed still takes part, or the others would wait for it.
        let received = exchange(sent);
        gathering?;
        if received.is_empty() && errors.0.size_bytes() == 0 && !step.is_filling() {
            return Ok(Written::new());
        }
        self.guarded(step, || {
            let mut gathered = Spool::default();
            let frontier =
                self.stage.expiry.filter(|_| self.stage.age.is_none() && !step.is_filling());
            let frontier = frontier.and_then(|id| step.before(id).first_key());
            for run in received {
                let passed = frontier.filter(|key| !run.is_empty() && run.key(0) < *key);
                gathered.push_run(passed.map(|key| run.suffix(key)).unwrap_or(run));
            }
            let initial = step.is_filling() && share.owner(&[]) == share.worker;
            let private = (0..operator.private_indexes()).map(|_| Spool::default()).collect();
            let mut writes = Writes { output: Spool::default(), private, errors };
            if let Some(gathered) = gathered.finish().or_else(|| initial.then(|| Run::merge([]))) {
                let state = State { id: self.id, indexes: step.indexes(), initial };
                operator.apply(gathered, &state, &mut writes)?;
            }
            let private = writes.private.into_iter().enumerate();
            let spools = private
                .map(|(number, spool)| (self.id.private(number), spool))
                .chain([(self.id, writes.output), (self.id.errors(), writes.errors.0)]);
            Ok(spools.filter_map(|(id, spool)| Some((id, spool.finish()?))).collect())
        })
    }

    /// Counts what `work` reads, and turns a panic into an error. Operators write nothing in
    /// place, so a panic leaves nothing half done.
    fn guarded<T>(&self, step: &Step, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let touched = entries_touched();
        let work = || catch_unwind(AssertUnwindSafe(work));
        let result = match &step.answers {
            Some(answers) => freshet_expr::model::lending(answers.clone(), work),
            None => work(),
        };
        self.work.rows_read.fetch_add(entries_touched() - touched, Relaxed);
        let panicked = |_| Error::internal("an operator of the view panicked");
        result.unwrap_or_else(|panic| Err(panic.downcast().map_or_else(panicked, |damage| *damage)))
    }
}
