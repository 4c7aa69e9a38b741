//! A stage, prepared to run.

use std::collections::BTreeMap;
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
use crate::{CHUNK_ROWS, IndexId, catch_panic};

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

/// What one worker's first half gives: runs for other workers, and the errors that its flow met.
struct Gathered {
    sent: Vec<(usize, Run)>,
    errors: Errors,
}

pub(crate) struct PreparedStage {
    pub id: IndexId,
    pub plan: Stage,
    pub json: Arc<[u8]>,
    pub inputs: Vec<IndexId>,
    /// Greater than that of every input, so that ascending heights are an order to run in.
    pub height: usize,
    /// The stage whose very runs it can take as its own.
    pub mirrors: Option<IndexId>,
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
    /// How many threads are running it now.
    pub running: AtomicU64,
    pub steps: AtomicU64,
    pub rows_read: AtomicU64,
    pub rows_written: AtomicU64,
    pub nanoseconds: AtomicU64,
}

/// Counts in [`Work::running`] until it is dropped.
struct Running<'a>(&'a Work);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Relaxed);
    }
}

impl Work {
    fn begin(&self) -> Running<'_> {
        self.running.fetch_add(1, Relaxed);
        Running(self)
    }

    /// Counts a step that passed rows on as they were.
    pub fn count_copied(&self, rows: usize) {
        self.steps.fetch_add(1, Relaxed);
        self.rows_read.fetch_add(rows as u64, Relaxed);
        self.rows_written.fetch_add(rows as u64, Relaxed);
    }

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
        let (mirrors, work, is_wrong, second_half) = Default::default();
        Ok(Self {
            id,
            plan,
            json,
            inputs,
            height,
            mirrors,
            work,
            is_wrong,
            pipeline,
            kind,
            second_half,
        })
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
        self.state_indexes().into_iter().find_map(|id| indexes.get(id).placed())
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
        let _running = self.work.begin();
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

    fn run_here(&self, step: &Step, workers: &Workers) -> Result<Written> {
        let budget = Budget::new(step.interrupt.clone());
        if !workers.are_worth_it(|| self.changed_rows(step))
            || !matches!(self.kind, Kind::Operator(_))
        {
            return self.derive(step, &budget);
        }
        let gather = |share, ()| self.gather_share(step, &budget, share);
        let mut inboxes: Vec<(Vec<Run>, Errors)> =
            (0..workers.count()).map(|_| Default::default()).collect();
        for (worker, gathered) in
            workers.divide(vec![(); workers.count()], gather).into_iter().enumerate()
        {
            let Gathered { sent, errors } = gathered?;
            inboxes[worker].1 = errors;
            sent.into_iter().for_each(|(to, run)| inboxes[to].0.push(run));
        }
        let settle =
            |share, (received, errors)| self.settle_share(step, &budget, share, received, errors);
        let shares = workers.divide(inboxes, settle).into_iter().collect::<Result<Vec<_>>>()?;
        Ok(shares.into_iter().flatten().collect())
    }

    /// What this step writes, worked out on this thread.
    pub fn derive(&self, step: &Step, budget: &Budget) -> Result<Written> {
        self.guarded(step, || match &self.kind {
            Kind::Recursion(recursion) => recursion.derive(&self.pipeline, step, budget),
            Kind::Operator(operator) => {
                let (mut outbox, mut errors) = (Outbox::alone(), Errors::default());
                let input = Input::new(&self.pipeline, step, Share::ALONE, budget, &mut errors);
                operator.gather(input, &mut outbox)?;
                self.settle(step, budget, Share::ALONE, outbox.finish_alone(), &mut errors)
            }
        })
    }

    /// What one worker of a cluster writes. Between the halves, it exchanges runs with the others.
    pub fn derive_share(
        &self,
        step: &Step,
        budget: &Budget,
        share: Share,
        exchange: impl FnOnce(Vec<(usize, Run)>) -> Result<Vec<Run>>,
    ) -> Result<Written> {
        if !matches!(self.kind, Kind::Operator(_)) {
            return self.derive(step, budget);
        }
        let mut gathered = self.gather_share(step, budget, share);
        // A worker that failed still takes part, or the others would wait for it.
        let received =
            exchange(gathered.as_mut().map(|it| std::mem::take(&mut it.sent)).unwrap_or_default());
        let errors = gathered?.errors;
        self.settle_share(step, budget, share, received?, errors)
    }

    fn gather_share(&self, step: &Step, budget: &Budget, share: Share) -> Result<Gathered> {
        let Kind::Operator(operator) = &self.kind else { unreachable!("recursion has no halves") };
        self.guarded(step, || {
            let (mut outbox, mut errors) =
                (Outbox::new(share, step.layout.clone()), Errors::default());
            operator.gather(
                Input::new(&self.pipeline, step, share, budget, &mut errors),
                &mut outbox,
            )?;
            Ok(Gathered { sent: outbox.finish().collect(), errors })
        })
    }

    fn settle_share(
        &self,
        step: &Step,
        budget: &Budget,
        share: Share,
        received: Vec<Run>,
        mut errors: Errors,
    ) -> Result<Written> {
        self.guarded(step, || {
            let mut gathered = Spool::default();
            received.into_iter().for_each(|run| gathered.push_run(run));
            self.settle(step, budget, share, gathered.finish(), &mut errors)
        })
    }

    /// Applies what was gathered for this worker, here or on the nodes that hold the state, and
    /// adds the errors that its flow met.
    #[inline(always)]
    fn settle(
        &self,
        step: &Step,
        budget: &Budget,
        share: Share,
        mut gathered: Option<Run>,
        errors: &mut Errors,
    ) -> Result<Written> {
        if let (Some(expiry), Some(run)) = (self.plan.expiry, &gathered)
            && !step.is_filling()
            && let Some(frontier) = step.before(expiry).scan().next()
            && let Some(unexpired) = self.plan.unexpired(run, frontier)
        {
            gathered = (!unexpired.is_empty()).then_some(unexpired);
        }
        let initial = step.is_filling() && share.leads && share.owner(&[]) == share.worker;
        if initial && gathered.is_none() {
            gathered = Some(Run::merge([]));
        }
        let placed = match step.cluster {
            Some(_) if self.reads_state() => self.pieces(step.indexes()),
            _ => None,
        };
        let mut written = match (gathered, placed) {
            (Some(gathered), Some(placed)) => placed.apply(self, &gathered, step.indexes())?,
            (Some(gathered), None) if gathered.len() > CHUNK_ROWS && !step.is_filling() => {
                self.apply_in_slices(gathered, step, budget)?
            }
            (Some(gathered), None) => {
                self.apply(gathered, step.indexes(), initial, budget, &step.context())?
            }
            (None, _) => Written::new(),
        };
        collect(self.id.errors(), &mut errors.0, &mut written);
        Ok(written)
    }

    /// Applies whole partitions a few at a time, so that the blocks of filed state are not all pinned at once.
    #[inline(never)]
    fn apply_in_slices(&self, gathered: Run, step: &Step, budget: &Budget) -> Result<Written> {
        let (ids, context) = (self.state_indexes(), step.context());
        let is_filed = self.reads_state() && ids.iter().any(|id| step.after(*id).has_filed_runs());
        let Some(division) = Division::of_stage(&self.plan).filter(|_| is_filed) else {
            return self.apply(gathered, step.indexes(), false, budget, &context);
        };
        let (mut spools, mut start) = (BTreeMap::<IndexId, Spool>::new(), 0);
        while start < gathered.len() {
            let last = gathered.len().min(start + CHUNK_ROWS) - 1;
            let partition = division.prefix(gathered.key(last));
            let end = gathered.skip_while(last, |key| division.prefix(key) == partition);
            let mut state = Indexes::default();
            ids.iter().for_each(|id| state.set(*id, step.after(*id).reopened(None)));
            let slice = gathered.pick(std::iter::once(start..end));
            for (id, run) in self.apply(slice, &state, false, budget, &context)? {
                spools.entry(id).or_default().push_run(run);
            }
            start = end;
        }
        Ok(spools.into_iter().filter_map(|(id, mut spool)| Some((id, spool.finish()?))).collect())
    }

    /// The second half of the operator, against indexes that can be read.
    #[inline(always)]
    pub fn apply(
        &self,
        gathered: Run,
        indexes: &Indexes,
        initial: bool,
        budget: &Budget,
        context: &Context,
    ) -> Result<Written> {
        let Kind::Operator(operator) = &self.kind else { unreachable!("recursion has no halves") };
        let private = operator.private_indexes();
        let mut written = Written::with_capacity(private + 1);
        if operator.only_gathers() {
            if !gathered.is_empty() {
                written.push((self.id, gathered));
            }
            return Ok(written);
        }
        let state = State { id: self.id, indexes, initial, budget, context };
        Writes::with(|writes| {
            operator.apply(gathered, &state, writes)?;
            for (number, spool) in writes.private[..private].iter_mut().enumerate() {
                collect(self.id.private(number), spool, &mut written);
            }
            collect(self.id, &mut writes.output, &mut written);
            collect(self.id.errors(), &mut writes.errors.0, &mut written);
            Ok(())
        })?;
        Ok(written)
    }

    /// Counts what `work` reads, and turns a panic into an error. Operators write nothing in
    /// place, so a panic leaves nothing half done.
    fn guarded<T>(&self, step: &Step, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let touched = entries_touched();
        let _scope = match &step.interrupt {
            Some(own) if !interrupt::is_current(own) => Some(interrupt::enter(Some(own.clone()))),
            _ => None,
        };
        let result = catch_panic(work);
        self.work.rows_read.fetch_add(entries_touched() - touched, Relaxed);
        result
    }
}

/// Adds the run of a spool to `written`, unless nothing is left of its entries.
#[inline(always)]
fn collect(id: IndexId, spool: &mut Spool, written: &mut Written) {
    if !spool.is_empty()
        && let Some(run) = spool.finish()
    {
        written.push((id, run));
    }
}
