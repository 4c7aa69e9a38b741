//! `embed()` and `llm()` in a one-off query. It takes a view's stored answer where there is one, and
//! otherwise asks the model once for the statement.

use std::collections::BTreeSet;

use freshet_engine::stored_answer;
use freshet_expr::model::Task;
use freshet_types::{Error, Result, SqlState, Value, interrupt};
use parking_lot::Mutex;

use super::{Answers, Introspection};

impl Introspection {
    pub(super) fn answers_to(&self, model: u32, task: Task, inputs: &[&str]) -> Result<Vec<Value>> {
        let catalog = self.catalog();
        let relation = catalog.get_relation(model).or_else(|| catalog.model_with_answers(model));
        let relation = relation.ok_or_else(|| {
            let message = "the model has been altered since this expression was defined";
            Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        })?;
        let (model, stored) = (relation.oid, self.version.snapshot.index(relation.indexes[0].id));
        let known = |input: &str| {
            stored_answer(stored, task, input)
                .or_else(|| self.answers.lock().get(&(model, task, input.to_owned())).cloned())
        };
        let unknown = Vec::from_iter(
            BTreeSet::from_iter(inputs.iter().copied())
                .into_iter()
                .filter(|input| known(input).is_none()),
        );
        if !unknown.is_empty() {
            let answers = self.ask_model(model, task, &unknown)?;
            self.answers.lock().extend(answers);
        }
        inputs.iter().map(|input| known(input).expect("it has been answered")).collect()
    }

    fn ask_model(&self, model: u32, task: Task, inputs: &[&str]) -> Result<Answers> {
        let (database, catalog) = (self.database.clone(), self.catalog().clone());
        let inputs: Vec<String> = inputs.iter().map(|input| input.to_string()).collect();
        interrupt::detach(move |abandoned| {
            let loaded = database.load_model(catalog.relation(model), &catalog)?;
            let inputs: Vec<&str> = inputs.iter().map(String::as_str).collect();
            let all = Mutex::new(Answers::new());
            let wait = |duration| interrupt::sleep(abandoned, duration);
            loaded.ask(task, &inputs, &wait, &|inputs, answers| {
                let questions = inputs.iter().map(|input| (model, task, input.to_string()));
                all.lock().extend(questions.zip(answers));
                Ok(())
            })?;
            Ok(all.into_inner())
        })
    }
}
