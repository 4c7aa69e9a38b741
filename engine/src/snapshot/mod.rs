//! Snapshots: every index at one commit, and the stages that derive them.

mod costs;
mod damage;
mod division;
mod expiry;
mod explain;
mod graph;
mod merges;
mod refill;
mod saved;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

pub use costs::Cost;
use division::Divisions;
pub use division::{Move, Moved};
use freshet_storage::{Run, StoredRun};
use freshet_types::{Error, Result, SqlState};
use graph::Graph;
pub use merges::{Merged, PendingMerge};
pub use saved::{Saved, UNREADABLE_PLAN};

use crate::answers::{Answers, Questions};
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

/// Cloning is cheap, and a clone never sees what is done to the original.
#[derive(Clone, Default)]
pub struct Snapshot {
    indexes: Indexes,
    graph: Graph,
    failures: imbl::HashMap<IndexId, Failure>,
    /// Indexes with runs that are due to be merged.
    crowded: imbl::HashSet<IndexId>,
    /// For the stages that expire by age, the steps and writes since their last sweep.
    unswept: imbl::HashMap<IndexId, usize>,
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
    /// An index that was never written is empty. One whose files are damaged unwinds with the `Error`.
    #[expect(clippy::should_implement_trait, reason = "it gives an index, and does not subscript")]
    pub fn index(&self, id: IndexId) -> &Index {
        self.indexes.get(id)
    }

    /// As [`Index::estimated_rows`], but it reads no file.
    pub fn estimated_rows(&self, id: IndexId) -> u64 {
        self.indexes.estimated_rows(id)
    }

    /// As [`Index::size_bytes`], but it reads no file.
    pub fn size_bytes(&self, id: IndexId) -> usize {
        let in_pieces = self.indexes.pieces(id).map_or(0, |placed| placed.sum(|piece| piece.bytes));
        in_pieces + self.indexes.stored(id).iter().map(StoredRun::size_bytes).sum::<usize>()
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
        let failing = stages.filter(|id| self.failures.contains_key(id));
        let height = |id| self.graph.stage(id).map(|stage| stage.height);
        let (_, first) = failing.map(|id| (height(id), id)).min()?;
        Some(self.failures[&first].error.clone())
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
        Ok(self.derive(tables, scope, workers, false)?.0)
    }

    /// What models must answer before `root` can take this step. Their answers may raise more.
    pub fn rehearse(&self, tables: Changes, root: IndexId, workers: &Workers) -> Result<Questions> {
        Ok(self.clone().derive(tables, Scope::For(&[root]), workers, true)?.1)
    }

    fn derive(
        &mut self,
        tables: Changes,
        scope: Scope,
        workers: &Workers,
        is_rehearsal: bool,
    ) -> Result<(Changes, Questions)> {
        let needed = match scope {
            Scope::All => None,
            Scope::For(roots) => Some(self.graph.ids_checked_for(roots)),
        };
        let graph = self.graph.clone();
        let answers = self.has_memory().then(|| Answers::new(self.indexes.clone(), is_rehearsal));
        let mut step = self.begin_step(false);
        step.answers = answers.map(Arc::new);
        let (mut expiring, mut questions) = (Vec::new(), Questions::new());
        let mut due: BTreeMap<(usize, IndexId), &Arc<PreparedStage>> = BTreeMap::new();
        let readers = |id| graph.readers(id).map(|stage| ((stage.height, stage.id), stage));
        for (table, changes) in tables {
            match self.spread(table, &changes, step.indexes())? {
                Some(pieces) => step.write_pieces(table, &pieces),
                None => changes.runs().iter().for_each(|run| step.write(table, run.clone())),
            }
            self.note_runs(table, step.after(table));
            if table.is_errors() {
                self.note_errors(table.owner(), step.after(table));
            }
            due.extend(readers(table));
        }
        // Stages of one height read nothing of each other.
        let mut wave: Vec<&Arc<PreparedStage>> = Vec::new();
        while let Some(&(height, _)) = due.keys().next().filter(|_| questions.is_empty()) {
            wave.clear();
            while let Some(next) = due.first_entry().filter(|next| next.key().0 == height) {
                let stage = next.remove();
                if self.failures.get(&stage.id).is_some_and(|failure| failure.suspended) {
                    continue;
                }
                if needed.as_ref().is_some_and(|needed| !needed.contains(&stage.id)) {
                    let error = Error::internal("the view was left out of this snapshot's steps");
                    self.failures.insert(stage.id, Failure { error, suspended: true });
                    continue;
                }
                wave.push(stage);
            }
            let rows = |stage: &&Arc<PreparedStage>| stage.changed_rows(&step);
            for (stage, written) in
                workers.each(&wave, rows, |stage, workers| (*stage, stage.run(&step, workers)))
            {
                let outcome = written
                    .or_else(|error| suspension(stage, step.sync().err().unwrap_or(error)))?;
                self.record(stage, outcome, &mut step);
                if step.changes(stage.id).is_some() {
                    due.extend(readers(stage.id));
                }
                expiring.extend(stage.plan.expiry.map(|frontier| (stage, frontier)));
            }
            // Later stages would ask about rows that are not right yet.
            questions.extend(step.answers.iter().flat_map(|answers| answers.take_questions()));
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

    /// Adds the program's stages, and fills those that were not there. An error that rows cause
    /// is left for [`Snapshot::error`]; after any other, the snapshot is unchanged.
    pub fn install(
        &mut self,
        program: &Program,
        workers: &Workers,
        watcher: Option<Watcher>,
    ) -> Result<()> {
        let mut next = self.clone();
        let mut step = next.begin_step(true);
        (step.interrupt, step.progress) = watcher.map(|it| (it.interrupt, it.progress)).unzip();
        let new: Vec<_> = program.stages().iter().filter(|(id, _)| !self.has_stage(*id)).collect();
        let mut filled = Vec::new();
        for (id, plan) in &new {
            step.progress.iter().for_each(|it| it.begin_stage(filled.len() + 1, new.len()));
            let stage = next.graph.add(*id, plan.clone())?;
            for input in &stage.inputs {
                let spread = next.spread(*input, step.indexes().load(*input)?, step.indexes())?;
                spread.into_iter().for_each(|spread| step.set_state(*input, spread));
            }
            // A piece that seems lost may have been on a node that restarted before syncing it.
            let outcome = stage.run(&step, workers).or_else(|error| step.sync().and(Err(error)))?;
            next.record(&stage, outcome, &mut step);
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

    /// Drops the other unique indexes of views, which would go on failing them.
    pub fn retain_checks(&mut self, is_kept: impl Fn(IndexId) -> bool) {
        let checks =
            self.graph.stages().filter(|stage| stage.plan.is_check() && !is_kept(stage.id));
        let owned: Vec<_> = checks.flat_map(PreparedStage::owned_indexes).collect();
        owned.into_iter().for_each(|id| self.remove(id));
    }

    fn remove(&mut self, id: IndexId) {
        self.graph.remove(id);
        self.indexes.remove(id);
        self.failures.remove(&if id.is_errors() { id.owner() } else { id });
        self.crowded.remove(&id);
        self.unswept.remove(&id);
    }

    /// The step has the indexes until it is finished.
    fn begin_step(&mut self, is_filling: bool) -> Step {
        let cluster = self.divisions.as_ref().map(|it| it.cluster.clone());
        Step::new(std::mem::take(&mut self.indexes), is_filling, cluster)
    }

    fn record(
        &mut self,
        stage: &PreparedStage,
        Outcome { written, placed }: Outcome,
        step: &mut Step,
    ) {
        for (id, placed) in placed {
            step.unsynced.push(placed.clone());
            step.write_pieces(id, &placed.into());
        }
        for (id, run) in written {
            step.write(id, Arc::new(run));
            self.note_runs(id, step.after(id));
            if id == stage.id.errors() {
                self.note_errors(stage.id, step.after(id));
            }
        }
    }

    fn note_errors(&mut self, stage: IndexId, errors: &Index) {
        match Errors::first(errors) {
            Some((error, suspended)) => self.failures.insert(stage, Failure { error, suspended }),
            None => self.failures.remove(&stage),
        };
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
