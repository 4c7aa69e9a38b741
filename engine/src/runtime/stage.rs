//! A stage, prepared to run.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use freshet_expr::Context;
use freshet_storage::Run;
use freshet_types::{Result, interrupt};

use super::{Budget, Indexes, Share, Step, Workers};
use crate::cluster::{Cluster, Division, Layout, Placed};
use crate::flow::Pipeline;
use crate::index::entries_touched;
use crate::operators::recursion::Recursion;
use crate::operators::{self, Aged, Errors, Input, Operate, Outbox, Spool, State, Writes};
use crate::plan::{Flow, Operator, Stage};
use crate::{IndexId, catch_panic};

/// Runs to add to a stage's indexes.
pub(crate) type Written = Vec<(IndexId, Run)>;

pub(crate) struct Outcome {
    pub written: Written,
    /// What the nodes of a cluster wrote, and kept.
    pub placed: Vec<(IndexId, Arc<Placed>)>,
}

impl From<Written> for Outcome {
    fn from(written: Written) -> Self {
        Self { written, placed: Vec::new() }
    }
}

pub(crate) struct PreparedStage {
    pub id: IndexId,
    pub plan: Stage,
    pub json: Arc<[u8]>,
    pub inputs: Vec<IndexId>,
    /// Greater than that of every input, so that ascending heights are an order to run in.
    pub height: usize,
    pub work: Work,
    /// A reader has found a negative weight in its rows.
    pub is_wrong: AtomicBool,
    pipeline: Pipeline,
    kind: Kind,
    second_half: OnceLock<String>,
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

impl Work {
    /// Adds the steps and the time of a stage that this one takes over from. Its rows are left out,
    /// since those that fill a view are no changes to it.
    pub fn inherit(&self, other: &Work) {
        self.steps.fetch_add(other.steps.load(Relaxed), Relaxed);
        self.nanoseconds.fetch_add(other.nanoseconds.load(Relaxed), Relaxed);
    }
}

impl PreparedStage {
    pub fn new(id: IndexId, plan: Stage, height: usize) -> Result<Self> {
        let types = plan.input.types();
        let kind = match &plan.operator {
            Operator::Recursion(plan) => Kind::Recursion(Recursion::new(id, plan, types)?),
            _ => Kind::Operator(operators::prepare(&plan, types)?),
        };
        let (json, inputs) = (plan.to_json().into(), plan.inputs().into_iter().collect());
        let pipeline = Pipeline::new(&plan.input);
        let (work, is_wrong, second_half) = Default::default();
        Ok(Self { id, plan, json, inputs, height, work, is_wrong, pipeline, kind, second_half })
    }

    /// The stages inside this one.
    pub fn body(&self) -> &[PreparedStage] {
        match &self.kind {
            Kind::Operator(_) => &[],
            Kind::Recursion(recursion) => recursion.body(),
        }
    }

    /// Every index that this stage writes.
    pub fn owned_indexes(&self) -> Vec<IndexId> {
        [self.state_indexes(), vec![self.id.errors()]].concat()
    }

    /// All of those but its errors.
    pub fn state_indexes(&self) -> Vec<IndexId> {
        let mut owned = match &self.kind {
            Kind::Operator(operator) => {
                (0..operator.private_indexes()).map(|number| self.id.private(number)).collect()
            }
            Kind::Recursion(recursion) => recursion.private_indexes(),
        };
        owned.push(self.id);
        owned
    }

    pub fn reads_state(&self) -> bool {
        matches!(&self.kind, Kind::Operator(operator) if operator.reads_state())
    }

    /// How its indexes are divided, or would be.
    pub fn layout(&self, indexes: &Indexes, cluster: &Cluster) -> Option<Layout> {
        let present = self.pieces(indexes).map(|placed| placed.layout.with(Vec::new()));
        present.or_else(|| Some(cluster.layout(Division::of_stage(&self.plan)?)))
    }

    fn pieces<'a>(&self, indexes: &'a Indexes) -> Option<&'a Arc<Placed>> {
        self.state_indexes().into_iter().find_map(|id| indexes.pieces(id))
    }

    /// Its plan without its flow, for a node that only applies what another gathered.
    pub fn second_half(&self) -> &str {
        self.second_half.get_or_init(|| {
            let input = Flow::Constant { types: self.plan.input.types(), rows: Vec::new() };
            let plan = Stage {
                only_grows: self.plan.only_grows,
                ..Stage::new(input, self.plan.operator.clone())
            };
            String::from_utf8_lossy(&plan.to_json()).into_owned()
        })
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
    pub fn run(self: &Arc<Self>, step: &Step, workers: &Workers) -> Result<Outcome> {
        let started = Instant::now();
        let outcome = match self.run_on_nodes(step)? {
            Some(outcome) => outcome,
            None => self.run_here(step, workers)?.into(),
        };
        let kept: usize =
            outcome.placed.iter().map(|(_, placed)| placed.sum(|it| it.entries)).sum();
        let rows = kept + outcome.written.iter().map(|(_, run)| run.len()).sum::<usize>();
        self.work.steps.fetch_add(1, Relaxed);
        self.work.rows_written.fetch_add(rows as u64, Relaxed);
        self.work.nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        Ok(outcome)
    }

    fn run_on_nodes(self: &Arc<Self>, step: &Step) -> Result<Option<Outcome>> {
        let is_in_pieces =
            |id: &IndexId| step.changes(*id).is_some_and(|changed| changed.is_divided());
        match (&step.cluster, &self.kind) {
            // Only node 0 has what models have answered.
            (Some(cluster), Kind::Operator(_))
                if self.inputs.iter().any(is_in_pieces) && !self.plan.input.calls_model() =>
            {
                cluster.run_task(self, step)
            }
            _ => Ok(None),
        }
    }

    fn run_here(self: &Arc<Self>, step: &Step, workers: &Workers) -> Result<Written> {
        let budget = Budget::new(step.interrupt.clone());
        if !workers.are_worth_it(|| self.changed_rows(step))
            || !matches!(self.kind, Kind::Operator(_))
        {
            return self.derive(step, &budget);
        }
        let (stage, shared) = (self.clone(), step.clone());
        let shares = workers.run(move |peer| {
            stage.derive_share(&shared, &budget, peer.share(), |runs| peer.exchange(runs))
        });
        match shares {
            Ok(shares) => {
                Ok(shares.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
            }
            // The view is not to blame if threads cannot be had.
            Err(_) => self.derive(step, &Budget::new(step.interrupt.clone())),
        }
    }

    /// What this step writes, worked out on this thread.
    pub fn derive(&self, step: &Step, budget: &Budget) -> Result<Written> {
        let keep = |runs: Vec<(usize, Run)>| Ok(runs.into_iter().map(|(_, run)| run).collect());
        self.derive_share(step, budget, Share::ALONE, keep)
    }

    pub fn derive_share(
        &self,
        step: &Step,
        budget: &Budget,
        share: Share,
        exchange: impl FnOnce(Vec<(usize, Run)>) -> Result<Vec<Run>>,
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
            let mut outbox = Outbox::new(share, step.layout.clone());
            let input = Input::new(&self.pipeline, step, share, budget, &mut errors);
            operator.gather(input, &mut outbox)?;
            sent.extend(outbox.finish());
            Ok(())
        });
        // A worker that failed still takes part, or the others would wait for it.
        let received = exchange(sent);
        let received = gathering.and(received)?;
        if received.is_empty() && errors.0.size_bytes() == 0 && !step.is_filling() {
            return Ok(Written::new());
        }
        self.guarded(step, || {
            let mut gathered = Spool::default();
            let frontier = self.plan.expiry.filter(|_| !step.is_filling());
            let frontier = frontier.and_then(|id| step.before(id).scan().next());
            for run in received {
                gathered.push_run(
                    frontier
                        .and_then(|frontier| self.plan.unexpired(&run, frontier))
                        .unwrap_or(run),
                );
            }
            let initial = step.is_filling() && share.leads && share.owner(&[]) == share.worker;
            let placed = step
                .cluster
                .as_ref()
                .filter(|_| operator.reads_state())
                .and_then(|_| self.pieces(step.indexes()));
            let mut written =
                match (gathered.finish().or_else(|| initial.then(|| Run::merge([]))), placed) {
                    (Some(gathered), Some(placed)) => {
                        placed.apply(self, &gathered, step.indexes())?
                    }
                    (Some(gathered), None) => {
                        self.apply(gathered, step.indexes(), initial, budget, &step.context())?
                    }
                    (None, _) => Written::new(),
                };
            written.extend(errors.0.finish().map(|run| (self.id.errors(), run)));
            Ok(written)
        })
    }

    /// The second half of the operator, against indexes that can be read.
    pub fn apply(
        &self,
        gathered: Run,
        indexes: &Indexes,
        initial: bool,
        budget: &Budget,
        context: &Context,
    ) -> Result<Written> {
        let Kind::Operator(operator) = &self.kind else { unreachable!("recursion has no halves") };
        let private = (0..operator.private_indexes()).map(|_| Spool::default()).collect();
        let mut writes = Writes { output: Spool::default(), private, errors: Errors::default() };
        operator.apply(
            gathered,
            &State { id: self.id, indexes, initial, budget, context },
            &mut writes,
        )?;
        let private = writes.private.into_iter().enumerate();
        let spools = private
            .map(|(number, spool)| (self.id.private(number), spool))
            .chain([(self.id, writes.output), (self.id.errors(), writes.errors.0)]);
        Ok(spools.filter_map(|(id, spool)| Some((id, spool.finish()?))).collect())
    }

    /// Counts what `work` reads, and turns a panic into an error. Operators write nothing in
    /// place, so a panic leaves nothing half done.
    fn guarded<T>(&self, step: &Step, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let touched = entries_touched();
        let _scope = step.interrupt.is_some().then(|| interrupt::enter(step.interrupt.clone()));
        let result = catch_panic(work);
        self.work.rows_read.fetch_add(entries_touched() - touched, Relaxed);
        result
    }
}
