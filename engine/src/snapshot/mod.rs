//! Snapshots: every index at one commit, and the stages that derive them.

mod agenda;
mod costs;
mod damage;
mod division;
mod expiry;
mod explain;
mod filing;
mod footprint;
mod graph;
mod lineage;
mod merges;
mod mirrors;
mod readers;
mod refill;
mod saved;
mod truncation;

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use agenda::{Agenda, Stages};
pub use costs::Cost;
use division::Divisions;
pub use division::{Move, Moved};
pub use footprint::Footprint;
use freshet_storage::Run;
use freshet_types::{Error, Result, SqlState};
use graph::Graph;
pub use lineage::Lineage;
pub use merges::{Merged, PendingMerge};
pub use saved::{Saved, UNREADABLE_PLAN};
pub use truncation::whole_change;

use crate::answers::{Answers, Questions};
use crate::index::IdMap;
use crate::operators::Errors;
use crate::plan::Stage;
use crate::runtime::{Indexes, Outcome, PreparedStage, Step};
use crate::{Changes, Index, IndexId, Program, Watcher, Workers};

/// For an error that lasts until the view is built again.
pub const REFRESH_HINT: &str = "REFRESH MATERIALIZED VIEW builds it again.";

/// Which stages a step keeps current.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    All,
    /// Only what these indexes need. Any other stage that the changes reach is left behind for
    /// good in this snapshot: reading it, or building on it, is an error.
    For(&'a [IndexId]),
}

/// Cloning it is a few reference counts, and a clone never sees what is done to the original.
#[derive(Clone, Default)]
pub struct Snapshot {
    indexes: Indexes,
    graph: Graph,
    failures: IdMap<Failure>,
    /// Indexes with runs that are due to be merged.
    crowded: IdMap<()>,
    /// For the stages that expire by age, the steps and writes since their last sweep.
    unswept: IdMap<usize>,
    reads: Option<Arc<Reads>>,
    divisions: Option<Arc<Divisions>>,
}

/// The ranges of keys that have been read from each index.
pub type Reads = Mutex<hashbrown::HashMap<IndexId, Vec<Range<Vec<u8>>>>>;

/// Why a stage or a table cannot be read.
#[derive(Clone)]
struct Failure {
    error: Error,
    /// It no longer follows its inputs.
    suspended: bool,
}

impl Snapshot {
    /// An index that was never written is empty.
    #[expect(clippy::should_implement_trait, reason = "it gives an index, and does not subscript")]
    pub fn index(&self, id: IndexId) -> &Index {
        self.indexes.get(id)
    }

    pub fn estimated_rows(&self, id: IndexId) -> u64 {
        self.index(id).estimated_rows()
    }

    pub fn size_bytes(&self, id: IndexId) -> usize {
        self.index(id).size_bytes()
    }

    /// From now on, [`Snapshot::note_read`] adds to these.
    pub fn record_reads(&mut self, reads: Arc<Reads>) {
        self.reads = Some(reads);
    }

    pub fn note_read(&self, id: IndexId, ranges: impl Iterator<Item = Range<Vec<u8>>>) {
        if let Some(reads) = &self.reads {
            reads
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(id)
                .or_default()
                .extend(ranges);
        }
    }

    /// Stacks private changes on an index and derives nothing from them.
    pub fn overlay(&mut self, id: IndexId, changes: &Index) {
        self.indexes.set(id, self.index(id).stacked(changes));
    }

    /// As [`Snapshot::overlay`], but what is cheap to merge is merged, so it may be done many times.
    pub fn add_rows(&mut self, id: IndexId, changes: &Index) {
        let index = self.indexes.get_mut(id);
        for run in changes.runs() {
            index.push(run.clone());
        }
    }

    /// Replaces an index that no stage writes, and derives nothing from the change.
    pub fn set_index(&mut self, id: IndexId, index: Index) {
        self.note_runs(id, &index);
        if id.is_errors() {
            self.note_errors(id.owner(), &index);
        }
        self.indexes.set(id, index);
    }

    /// Whether a stage of this name is installed.
    pub fn has_stage(&self, id: IndexId) -> bool {
        self.graph.stage(id).is_some()
    }

    pub fn plan(&self, id: IndexId) -> Option<&Stage> {
        self.graph.stage(id).map(|stage| &stage.plan)
    }

    /// Whether commits must be stepped one at a time, as they were at first, to give the same state.
    pub fn has_memory(&self) -> bool {
        self.graph.remembering > 0
    }

    pub fn has_readers(&self, id: IndexId) -> bool {
        self.graph.readers(id).next().is_some()
    }

    /// Whether `root` is derived from `source`, however indirectly.
    pub fn follows(&self, root: IndexId, source: IndexId) -> bool {
        self.has_readers(source) && self.graph.ids_needed_by(&[root]).contains(&source)
    }

    /// Whether an index is `source`, or is derived from nothing else.
    pub fn follows_only(&self, root: IndexId, source: IndexId) -> bool {
        self.graph.ids_needed_by(&[root]).iter().all(|id| *id == source || self.has_stage(*id))
    }

    /// What reading this index must raise: an error in it, in anything that it is derived from, or
    /// in a unique index of one of those.
    pub fn error(&self, id: IndexId) -> Option<Error> {
        if self.failures.is_empty() {
            return None;
        }
        let stages = self.graph.ids_checked_for(&[id]).into_iter();
        let failing = stages.filter(|id| self.failures.contains(*id));
        let height = |id| self.graph.stage(id).map(|stage| stage.height);
        let (_, first) = failing.map(|id| (height(id), id)).min()?;
        self.failures.get(first).map(|failure| failure.error.clone())
    }

    /// The change for the next step that gives a table this error, or none. Reading the table, or
    /// anything that is derived from it, then raises the error.
    pub fn error_change(
        &self,
        table: IndexId,
        error: Option<&Error>,
    ) -> Option<(IndexId, Arc<Run>)> {
        let mut errors = Errors::default();
        for entry in self.index(table.errors()).scan() {
            errors.0.push(entry.key, entry.row, -entry.weight);
        }
        if let Some(error) = error {
            errors.add(error, 1);
        }
        let change = errors.0.finish().filter(|run| !run.is_empty())?;
        Some((table.errors(), Arc::new(change)))
    }

    /// Adds changes to tables, and derives what follows. Returns the change of every table and
    /// stage. A stage that fails is suspended. But if a node or a file does, so does the step, and
    /// the snapshot must be dropped.
    pub fn step(&mut self, tables: Changes, scope: Scope, workers: &Workers) -> Result<Changes> {
        if tables.keys().any(|id| id.truncated().is_some()) {
            return self.step_truncating(tables, scope, workers);
        }
        Ok(self.derive(tables, scope, workers, false)?.0)
    }

    /// What models must answer before `root` can take this step. Their answers may raise more.
    pub fn rehearse(&self, tables: Changes, root: IndexId, workers: &Workers) -> Result<Questions> {
        Ok(self.clone().derive(tables, Scope::For(&[root]), workers, true)?.1)
    }

    fn derive(
        &mut self,
        mut tables: Changes,
        scope: Scope,
        workers: &Workers,
        is_rehearsal: bool,
    ) -> Result<(Changes, Questions)> {
        let (graph, before) = (self.graph.clone(), self.indexes.clone());
        let mut due = Agenda::default();
        for (table, change) in &mut tables {
            self.write_table(*table, change)?;
            graph.wake(*table, || Some(change), &mut due);
        }
        tables.retain(|table, change| *table == table.owner() && !change.is_empty());
        let (mut expiring, mut questions) = (Vec::new(), Questions::new());
        if due.is_empty() {
            return Ok((tables, questions));
        }
        let needed = match scope {
            Scope::All => None,
            Scope::For(roots) => Some(self.graph.ids_checked_for(roots)),
        };
        let answers = self.has_memory().then(|| Answers::new(before.clone(), is_rehearsal));
        let mut step = Step::midway([before, std::mem::take(&mut self.indexes)], tables, false);
        (step.answers, step.cluster) = (answers.map(Arc::new), self.cluster());
        (step.bodies, step.evaluator) = (workers.bodies, workers.evaluator);
        let mut wave = Stages::new();
        while !due.is_empty() && questions.is_empty() {
            due.take_wave(&mut wave);
            if needed.is_some() || self.has_failures() {
                wave.retain(|stage| self.admit(stage.id, needed.as_ref()));
            }
            wave.retain(|stage| {
                let has_mirrored = self.mirror(stage, &mut step);
                if has_mirrored {
                    graph.wake(stage.id, || step.changes(stage.id), &mut due);
                }
                !has_mirrored
            });
            let rows = |stage: &&Arc<PreparedStage>| stage.changed_rows(&step);
            let mut done = workers
                .side_by_side(&wave, rows, |stage, workers| stage.run(&step, workers))
                .map(Vec::into_iter);
            for &stage in &wave {
                let written = match done.as_mut().and_then(Iterator::next) {
                    Some(written) => written,
                    None => stage.run(&step, workers),
                };
                let outcome = written
                    .or_else(|error| suspension(stage, step.sync().err().unwrap_or(error)))?;
                if self.record(stage, outcome, &mut step) {
                    graph.wake(stage.id, || step.changes(stage.id), &mut due);
                }
                if let Some(frontier) = stage.plan.expiry {
                    expiring.push((stage, frontier));
                }
            }
            // Later stages would ask about rows that are not right yet.
            if let Some(answers) = &step.answers {
                questions.extend(answers.take_questions());
            }
        }
        step.sync()?;
        let changes;
        (self.indexes, changes) = step.finish();
        for (stage, frontier) in expiring {
            let written = changes.get(&stage.id).map_or(0, Index::stored_entries);
            self.expire(stage, written, changes.contains_key(&frontier));
        }
        Ok((changes, questions))
    }

    /// Adds a change to an index that no stage writes. The change is left as its readers see it.
    fn write_table(&mut self, table: IndexId, change: &mut Index) -> Result<()> {
        if let Some(pieces) = self.spread(table, change, &self.indexes)? {
            self.indexes.set(table, self.index(table).stacked(&pieces));
            *change = pieces;
            self.note_due(table, self.index(table).has_due_runs());
        } else if !change.is_empty() {
            // What cancels among many small transactions reaches neither the table nor its views.
            if change.runs().len() > 1 {
                for run in std::mem::take(change).runs() {
                    change.push(run.clone());
                }
            }
            let index = self.indexes.get_mut(table);
            for run in change.runs() {
                index.push(run.clone());
            }
            let is_due = index.has_due_runs();
            self.note_due(table, is_due);
        }
        if table.is_errors() {
            self.note_errors(table.owner(), &self.index(table).clone());
        }
        Ok(())
    }

    /// Whether a stage that a change has reached is to run. One that is not needed is suspended.
    fn admit(&mut self, stage: IndexId, needed: Option<&hashbrown::HashSet<IndexId>>) -> bool {
        if self.suspension(stage).is_some() {
            return false;
        }
        if needed.is_some_and(|needed| !needed.contains(&stage)) {
            let error = Error::internal("the view was left out of this snapshot's steps");
            self.failures.insert(stage, Failure { error, suspended: true });
            return false;
        }
        true
    }

    /// Adds the program's stages, and fills those that were not there. An error that rows cause
    /// is left for [`Snapshot::error`]; after any other, the snapshot is unchanged.
    pub fn install(
        &mut self,
        program: &Program,
        workers: &Workers,
        watcher: Option<Watcher>,
    ) -> Result<()> {
        let mut next = self.clone();
        let mut step = next.begin_filling(workers);
        (step.interrupt, step.progress) = watcher.map(|it| (it.interrupt, it.progress)).unzip();
        let new: Vec<_> = program.stages().iter().filter(|(id, _)| !self.has_stage(*id)).collect();
        let mut filled = Vec::new();
        for (id, plan) in &new {
            step.progress.iter().for_each(|it| it.begin_stage(filled.len() + 1, new.len()));
            let stage = next.graph.add(*id, plan.clone())?;
            for input in &stage.inputs {
                let spread = next.spread(*input, step.after(*input), step.indexes())?;
                spread.into_iter().for_each(|spread| step.set_state(*input, spread));
            }
            if !next.mirror(&stage, &mut step) {
                // A piece that seems lost may have been on a node that restarted before syncing it.
                let outcome =
                    stage.run(&step, workers).or_else(|error| step.sync().and(Err(error)))?;
                next.record(&stage, outcome, &mut step);
            }
            filled.push(stage);
        }
        step.sync()?;
        next.indexes = step.finish().0;
        filled.iter().for_each(|stage| next.expire(stage, 0, true));
        *self = next;
        Ok(())
    }

    /// Gives the stage `id` the plan of `successor`, an `Arrange` that nothing reads. Returns what
    /// `id` lacks to equal it, which the next step must add, as it adds changes to tables.
    pub fn swap(&mut self, id: IndexId, successor: IndexId) -> Result<Arc<Run>> {
        let stage =
            self.graph.stage(successor).ok_or_else(|| Error::internal("no stage to swap in"))?;
        let stage = stage.clone();
        self.graph.remove(successor);
        self.graph.replace(id, stage.plan.clone())?;
        self.graph.stage(id).inspect(|own| own.work.inherit(&stage.work));
        let errors = self.index(successor.errors()).clone();
        self.note_errors(id, &errors);
        self.indexes.set(id.errors(), errors);
        let difference = self.index(successor).whole()?.stacked(&self.index(id).whole()?.negated());
        Ok(Arc::new(Run::merge(difference.runs().iter().map(Arc::as_ref))))
    }

    /// Drops every stage and index that is neither one of these nor needed by one.
    pub fn retain(&mut self, roots: impl IntoIterator<Item = IndexId>) {
        let roots: Vec<IndexId> = roots.into_iter().collect();
        let stages = self.graph.needed_by(&roots);
        let used = stages.iter().flat_map(|stage| [stage.owned_indexes(), stage.inputs.clone()]);
        let kept: hashbrown::HashSet<IndexId> = used.flatten().chain(roots).collect();
        let indexes = self.indexes.ids();
        let installed = self.graph.stages().map(|stage| stage.id);
        let unused: Vec<_> = indexes.chain(installed).filter(|id| !kept.contains(id)).collect();
        unused.into_iter().for_each(|id| self.remove(id));
    }

    /// Drops these indexes, and what they are derived from, as far as they are neither roots nor read.
    pub fn release(&mut self, mut unused: Vec<IndexId>, is_root: impl Fn(IndexId) -> bool) {
        while let Some(id) = unused.pop() {
            let owner = self.graph.stage(id.owner()).filter(|stage| stage.id != id);
            if is_root(id)
                || self.has_readers(id)
                || owner.is_some_and(|stage| stage.owned_indexes().contains(&id))
            {
                continue;
            }
            let stage = self.graph.stage(id).cloned();
            self.remove(id);
            if let Some(stage) = stage {
                unused
                    .extend(stage.owned_indexes().into_iter().chain(stage.inputs.iter().copied()));
            }
        }
    }

    /// Drops the other unique indexes of views, which would go on failing them.
    pub fn retain_checks(&mut self, is_kept: impl Fn(IndexId) -> bool) {
        let checks = self.graph.checks.ids().filter(|id| !is_kept(*id));
        let checks = checks.filter_map(|id| self.graph.stage(id));
        let owned: Vec<_> = checks.flat_map(|stage| stage.owned_indexes()).collect();
        owned.into_iter().for_each(|id| self.remove(id));
    }

    fn remove(&mut self, id: IndexId) {
        self.graph.remove(id);
        self.indexes.remove(id);
        self.failures.remove(if id.is_errors() { id.owner() } else { id });
        self.crowded.remove(id);
        self.unswept.remove(id);
    }

    /// The step has the indexes until it is finished.
    fn begin_filling(&mut self, workers: &Workers) -> Step {
        let mut step = Step::new(std::mem::take(&mut self.indexes), true, self.cluster());
        (step.bodies, step.evaluator) = (workers.bodies, workers.evaluator);
        step
    }

    /// Writes a stage's outcome, and tells whether that changed its output.
    fn record(
        &mut self,
        stage: &PreparedStage,
        Outcome { written, placed }: Outcome,
        step: &mut Step,
    ) -> bool {
        let mut has_changed = false;
        for (id, placed) in placed {
            has_changed |= id == stage.id;
            step.unsynced.push(placed.clone());
            step.write_pieces(id, &placed.into());
        }
        for (id, run) in written {
            has_changed |= id == stage.id;
            let index = step.write(id, Arc::new(run));
            self.note_runs(id, index);
            if id == stage.id.errors() {
                self.note_errors(stage.id, index);
            }
        }
        has_changed
    }

    fn note_errors(&mut self, stage: IndexId, errors: &Index) {
        match Errors::first(errors) {
            Some((error, suspended)) => self.failures.insert(stage, Failure { error, suspended }),
            None => self.failures.remove(stage),
        }
    }
}

/// A suspension is stored like any error, so it is checkpointed with the stage.
fn suspension(stage: &PreparedStage, error: Error) -> Result<Outcome> {
    // The view is not to blame for an interrupted statement, a node, a disk or a file.
    freshet_types::interrupt::poll()?;
    if matches!(
        error.code(),
        SqlState::SERIALIZATION_FAILURE
            | SqlState::DISK_FULL
            | SqlState::IO_ERROR
            | SqlState::DATA_CORRUPTED
    ) {
        return Err(error);
    }
    tracing::error!("suspending a view: {}", error.message());
    let mut errors = Errors::default();
    errors.suspend(&error.with_hint(format!("The view is suspended. {REFRESH_HINT}")));
    Ok(Vec::from_iter(errors.0.finish().map(|run| (stage.id.errors(), run))).into())
}
