//! A step in progress: every index before the commit, after it, and the difference.

use std::sync::{Arc, Mutex, PoisonError};

use freshet_expr::model::Task;
use freshet_expr::program::Evaluator;
use freshet_expr::routine::Compiled;
use freshet_expr::{Context, Host, Standalone};
use freshet_storage::Run;
use freshet_types::{Result, Value, interrupt};

use super::{Indexes, Interrupt, Progress};
use crate::answers::Answers;
use crate::cluster::{Cluster, Layout, Placed};
use crate::flow::Chunks;
use crate::{Changes, Index, IndexId};

#[derive(Clone)]
pub(crate) struct Step {
    before: Indexes,
    after: Indexes,
    changes: Changes,
    /// For each index of `changes` that has been read, what its readers have decoded.
    chunks: Arc<Mutex<hashbrown::HashMap<IndexId, Arc<Chunks>>>>,
    /// A new stage sees all that its inputs hold as one change, to nothing.
    filling: bool,
    /// Where a view may call a model.
    pub answers: Option<Arc<Answers>>,
    /// Runs the bodies of functions that are queries.
    pub bodies: Standalone,
    pub evaluator: Evaluator,
    pub interrupt: Option<Interrupt>,
    pub progress: Option<Arc<Progress>>,
    /// Where indexes may be divided.
    pub cluster: Option<Arc<Cluster>>,
    /// In a task, how its stage is divided.
    pub layout: Option<Layout>,
    /// What tasks have written, and their nodes may still be making durable.
    pub unsynced: Vec<Arc<Placed>>,
}

impl Step {
    pub fn new(indexes: Indexes, filling: bool, cluster: Option<Arc<Cluster>>) -> Self {
        Self { cluster, ..Self::midway([indexes.clone(), indexes], Changes::new(), filling) }
    }

    /// A step whose first changes are written already: those to tables, or all that one stage of
    /// another node's step needs.
    pub fn midway([before, after]: [Indexes; 2], changes: Changes, filling: bool) -> Self {
        Self {
            before,
            after,
            changes,
            chunks: Arc::default(),
            filling,
            answers: None,
            bodies: Standalone::default(),
            evaluator: Evaluator::from_environment(),
            interrupt: interrupt::current(),
            progress: None,
            cluster: None,
            layout: None,
            unsynced: Vec::new(),
        }
    }

    /// Replaces an index with what equals it wherever it will be read.
    pub fn set_state(&mut self, id: IndexId, index: Index) {
        self.after.set(id, index);
    }

    /// What the stages' expressions are evaluated in. Their zones and styles are pinned.
    pub fn context(&self) -> Context<'_> {
        Context::new(self)
    }

    pub fn is_filling(&self) -> bool {
        self.filling
    }

    pub fn before(&self, id: IndexId) -> &Index {
        self.before.get(id)
    }

    pub fn after(&self, id: IndexId) -> &Index {
        self.after.get(id)
    }

    /// Holds the old state of every stage that has not run yet.
    pub fn indexes(&self) -> &Indexes {
        &self.after
    }

    pub fn changes(&self, id: IndexId) -> Option<&Index> {
        self.changes.get(&id).or_else(|| self.filling.then(|| self.after(id)))
    }

    /// The changes of an index. Stages read them only once they are complete.
    pub fn chunks(&self, id: IndexId, changed: &Index) -> Arc<Chunks> {
        let mut chunks = self.chunks.lock().unwrap_or_else(PoisonError::into_inner);
        chunks.entry(id).or_insert_with(|| Arc::new(Chunks::new(changed))).clone()
    }

    /// Adds a run to an index, and gives the index as it then is.
    pub fn write(&mut self, id: IndexId, run: Arc<Run>) -> &Index {
        if id == id.owner() && !self.filling {
            self.changes.entry(id).or_default().push(run.clone());
        }
        let index = self.after.get_mut(id);
        index.push(run);
        index
    }

    /// Gives an index that equalled `source` before the step the runs that `source` has now.
    pub fn copy(&mut self, source: IndexId, id: IndexId) {
        if let Some(change) = self.changes.get(&source).cloned() {
            let own = self.changes.entry(id).or_default();
            *own = own.stacked(&change);
        }
        self.after.set(id, self.after.get(source).clone());
    }

    pub fn write_pieces(&mut self, id: IndexId, pieces: &Index) {
        let changes =
            (id == id.owner() && !self.filling).then(|| self.changes.entry(id).or_default());
        for index in changes.into_iter().chain([self.after.get_mut(id)]) {
            *index = index.stacked(pieces);
        }
    }

    /// Begins another step on top of this one, with changes that are read but not kept.
    pub fn advance(&mut self, changes: Changes) {
        self.before = self.after.clone();
        (self.changes, self.chunks) = (changes, Arc::default());
        self.filling = false;
    }

    /// Waits until the nodes have made the step's pieces durable. Only then may the step be kept.
    pub fn sync(&mut self) -> Result<()> {
        self.unsynced.drain(..).try_for_each(|placed| placed.sync())
    }

    pub fn finish(self) -> (Indexes, Changes) {
        (self.after, self.changes)
    }
}

impl Host for Step {
    fn ask(&self, model: u32, task: Task, inputs: &[&str]) -> Result<Vec<Value>> {
        self.answers.as_ref().ok_or_else(|| task.unavailable())?.ask(model, task, inputs)
    }

    fn compile(&self, plan: &str) -> Result<Compiled> {
        self.bodies.compile(plan)
    }
}
