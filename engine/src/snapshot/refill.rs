//! Stages that have stopped following their inputs, and what their successors take over from them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use freshet_expr::Context;
use freshet_types::{Error, Result, SqlState};

use super::{Scope, Snapshot};
use crate::operators::{self, Errors, Recalled};
use crate::plan::{Arrange, Flow, Operator, Stage};
use crate::{Index, IndexId, Program, Workers};

impl Snapshot {
    /// Whether any stage cannot be read.
    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    /// The stages and tables that have errors of their own, each with its first.
    pub fn failures(&self) -> impl Iterator<Item = (IndexId, &Error)> {
        self.failures.iter().map(|(id, failure)| (id, &failure.error))
    }

    pub fn suspended_stages(&self) -> impl Iterator<Item = IndexId> {
        self.failures.iter().filter(|(_, failure)| failure.suspended).map(|(id, _)| id)
    }

    /// Why this very stage is suspended, if it is.
    pub fn suspension(&self, id: IndexId) -> Option<&Error> {
        self.failures.get(id).filter(|failure| failure.suspended).map(|failure| &failure.error)
    }

    /// Whether a stage has missed changes, because it or one that it is derived from is suspended.
    pub fn is_interrupted(&self, id: IndexId) -> bool {
        self.graph.ids_needed_by(&[id]).into_iter().any(|id| self.suspension(id).is_some())
    }

    /// A view's last stage and those below it, down to the relations that it reads.
    pub fn stages_of(&self, view: IndexId) -> Vec<IndexId> {
        let (mut found, mut open) = (hashbrown::HashSet::new(), vec![view]);
        while let Some(id) = open.pop() {
            if let Some(stage) = self.graph.stage(id).filter(|_| found.insert(id)) {
                open.extend(stage.inputs.iter().filter(|input| !input.is_relation()));
            }
        }
        found.into_iter().collect()
    }

    /// The error for a reader that has met a row with a negative weight. Only a fault can retract
    /// a row that is not there, so none of the view's state can be trusted.
    pub fn negative_weight(&self, view: IndexId, name: &str) -> Error {
        self.graph.stage(view).inspect(|stage| stage.is_wrong.store(true, Relaxed));
        let message = format!("\"{name}\" has lost a row that it never had, and so is wrong");
        Error::new(SqlState::DATA_CORRUPTED, message).with_hint(super::REFRESH_HINT)
    }

    /// Whether a reader has found a [negative weight](Snapshot::negative_weight) in a view.
    pub fn is_wrong(&self, view: IndexId) -> bool {
        self.graph.stage(view).is_some_and(|stage| stage.is_wrong.load(Relaxed))
    }

    /// Makes `id` a suspended stage that reads nothing. It keeps its rows and its readers, so a
    /// successor can be [swapped](Snapshot::swap) in later.
    pub fn suspend(&mut self, id: IndexId, reason: &Error) -> Result<()> {
        let nothing = Flow::Constant { types: Vec::new(), rows: Vec::new() };
        self.set_plan(id, Stage::new(nothing, Operator::Arrange(Arrange::by(Vec::new()))))?;
        let mut errors = Errors::default();
        errors.suspend(reason);
        let errors = errors.0.finish().map(Index::from).unwrap_or_default();
        self.note_errors(id, &errors);
        self.indexes.set(id.errors(), errors);
        Ok(())
    }

    fn set_plan(&mut self, id: IndexId, plan: Stage) -> Result<()> {
        match self.has_stage(id) {
            true => self.graph.replace(id, plan),
            false => self.graph.add(id, plan).map(drop),
        }
    }

    /// Takes an index from another snapshot, where it may have another name.
    pub fn take_index(&mut self, id: IndexId, from: &Snapshot, theirs: IndexId) {
        if from.indexes.contains(theirs) {
            self.set_stored(id, from.index(theirs).clone());
        } else {
            self.indexes.remove(id);
        }
    }

    /// Whether anything was ever stored under this name.
    pub fn has_index(&self, id: IndexId) -> bool {
        self.indexes.contains(id)
    }

    /// Adds a program of one stage, whose rows another snapshot has already.
    pub fn adopt(&mut self, program: &Program, from: &Snapshot, theirs: IndexId) -> Result<()> {
        let [(id, plan)] = program.stages() else {
            return Err(Error::internal("only one stage can be adopted"));
        };
        self.take_index(*id, from, theirs);
        self.set_plan(*id, plan.clone())
    }

    /// Replaces the rows of a view's last stage, which nothing reads yet, and drops its own errors.
    pub fn replace_rows(&mut self, root: IndexId, rows: Index) {
        self.set_index(root, rows);
        self.indexes.remove(root.errors());
        self.failures.remove(root);
    }

    /// Gives a `deduplicate` that only `root` reads the rows that its predecessor had accepted.
    pub fn recall(
        &mut self,
        id: IndexId,
        accepted: &Index,
        has_gap: bool,
        root: IndexId,
        workers: &Workers,
    ) -> Result<()> {
        let Some(Operator::Reduce(plan)) = self.plan(id).map(|stage| &stage.operator) else {
            return Err(Error::internal("no stage to recall rows into"));
        };
        let Recalled { output, state } = operators::recall(
            id,
            plan,
            &self.indexes,
            accepted,
            has_gap,
            &Context::new(&workers.bodies),
        )?;
        for (index, run) in state {
            self.indexes.get_mut(index).push(Arc::new(run));
        }
        self.note_errors(id, &self.index(id.errors()).clone());
        let changes = output.map(|run| (id, Index::from(run))).into_iter().collect();
        self.step(changes, Scope::For(&[root]), workers).map(drop)
    }
}
