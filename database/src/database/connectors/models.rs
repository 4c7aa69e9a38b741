//! Asks models, and stores what they answer.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use freshet_connectors::{Abilities, Model, Wait};
use freshet_engine::{Questions, stored_answer, write_answer};
use freshet_expr::model::Task;
use freshet_sql::Catalog;
use freshet_sql::catalog::{Oid, Relation};
use freshet_storage::{Run, RunBuilder};
use freshet_types::{Result, Value};
use parking_lot::Mutex;

use super::commit_rows;
use crate::STACK_BYTES;
use crate::database::Shared;
use crate::secrets::Opened;

/// Those that have been loaded, by their identities.
pub struct Models {
    downloads: PathBuf,
    loaded: Mutex<HashMap<String, Arc<Loaded>>>,
}

pub struct Loaded {
    opened: Opened,
    model: Box<dyn Model>,
    /// Held while answers are fetched to be stored, so that no input is asked about or stored twice.
    storing: Arc<Mutex<()>>,
}

fn identity(model: &Relation) -> &str {
    model.link.as_ref().and_then(|link| link.identity.as_deref()).unwrap_or_default()
}

impl Models {
    pub fn new(data: &Path) -> Self {
        Self { downloads: data.join("models"), loaded: Mutex::default() }
    }

    pub(super) fn retain(&self, catalog: &Catalog) {
        let mut loaded = self.loaded.lock();
        loaded
            .retain(|name, _| catalog.relations().any(|it| it.is_model() && identity(it) == name));
    }
}

impl Shared {
    pub fn load_model(&self, model: &Relation, catalog: &Catalog) -> Result<Arc<Loaded>> {
        let (Models { downloads, loaded }, opened) =
            (&self.connectors.models, self.connectors.vault.options(model, catalog)?);
        if let Some(known) =
            loaded.lock().get(identity(model)).filter(|known| known.opened == opened)
        {
            return Ok(known.clone());
        }
        let connected = freshet_connectors::model(&opened.options, downloads)
            .map_err(|error| opened.redact(error))?;
        let mut loaded = loaded.lock();
        let storing =
            loaded.get(identity(model)).map(|old| old.storing.clone()).unwrap_or_default();
        let new = Arc::new(Loaded { opened, model: connected, storing });
        loaded.insert(identity(model).to_owned(), new.clone());
        Ok(new)
    }

    /// Commits each batch of answers as it comes, so that a crash loses only those on their way.
    pub fn store_answers(&self, questions: &Questions, wait: Wait) -> Result<()> {
        questions
            .iter()
            .try_for_each(|((model, task), inputs)| self.store(*model, *task, inputs, wait))
    }

    /// Asks a model as `catalog` defines it, and gives what its index lacks. Nothing is committed.
    pub fn fetch_answers(
        &self,
        model: &Relation,
        catalog: &Catalog,
        task: Task,
        inputs: &BTreeSet<String>,
        wait: Wait,
    ) -> Result<Run> {
        let (run, inputs) =
            (Mutex::new(RunBuilder::new(0)), Vec::from_iter(inputs.iter().map(String::as_str)));
        self.load_model(model, catalog)?.ask(task, &inputs, wait, &|inputs, answers| {
            for (input, answer) in inputs.iter().zip(&answers) {
                write_answer(&mut run.lock(), task, input, answer);
            }
            Ok(())
        })?;
        Ok(run.into_inner().finish())
    }

    fn store(&self, answers: Oid, task: Task, inputs: &BTreeSet<String>, wait: Wait) -> Result<()> {
        let catalog = self.latest().catalog.clone();
        let model = catalog.model_with_answers(answers).ok_or_else(freshet_connectors::restart)?;
        let (loaded, id) = (self.load_model(model, &catalog)?, model.indexes[0].id);
        let _storing = loaded.storing.lock();
        let stored = self.latest().snapshot.index(id).clone();
        let inputs = inputs
            .iter()
            .map(String::as_str)
            .filter(|input| stored_answer(&stored, task, input).is_none());
        loaded.ask(task, &inputs.collect::<Vec<_>>(), wait, &|inputs, answers| {
            let mut run = RunBuilder::new(0);
            inputs
                .iter()
                .zip(&answers)
                .for_each(|(input, answer)| write_answer(&mut run, task, input, answer));
            commit_rows(
                self,
                model.oid,
                |now| now.indexes[0].id == id && identity(now) == identity(model),
                (id, Arc::new(run.finish())),
            )
        })
    }
}

type Take<'a> = &'a (dyn Fn(&[&str], Vec<Result<Value>>) -> Result<()> + Sync);

impl Loaded {
    pub fn abilities(&self) -> Abilities {
        self.model.abilities()
    }

    /// Hands each batch to `take`, in no order. After a failure no further batch is begun.
    pub fn ask(&self, task: Task, inputs: &[&str], wait: Wait, take: Take) -> Result<()> {
        let Abilities { batch, concurrency, .. } = self.abilities();
        let batches = inputs.chunks(if task == Task::Embed { batch } else { 1 });
        let (helpers, batches) =
            (concurrency.min(batches.len()).saturating_sub(1), Mutex::new(batches));
        let work = || {
            let asked = std::iter::from_fn(|| batches.lock().next()).try_for_each(|batch| {
                // This fails if the answers are no longer wanted.
                wait(Duration::ZERO)?;
                let answers = match task {
                    Task::Embed => self.model.embed(batch, wait),
                    Task::Complete => self.model.complete(batch[0], wait),
                };
                let redact =
                    |answer: Result<Value>| answer.map_err(|error| self.opened.redact(error));
                take(
                    batch,
                    answers
                        .map_err(|error| self.opened.redact(error))?
                        .into_iter()
                        .map(redact)
                        .collect(),
                )
            });
            asked.inspect_err(|_| batches.lock().by_ref().for_each(drop))
        };
        std::thread::scope(|scope| {
            // Whoever commits an answer may step the other commits of its group.
            let spawn = |_| {
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok()
            };
            let helpers: Vec<_> = (0..helpers).filter_map(spawn).collect();
            let joined = |helper: std::thread::ScopedJoinHandle<_>| {
                helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            helpers.into_iter().fold(work(), |outcome, helper| outcome.and(joined(helper)))
        })
    }
}
