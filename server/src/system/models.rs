//! `embed()` and `llm()` in a one-off query. It takes a view's stored answer where there is one, and
//! otherwise asks the model once for the statement.

use std::collections::BTreeSet;

use freshet_engine::{IndexId, stored_answer};
use freshet_expr::model::{Models, Task};
use freshet_types::{Result, Value};

use super::View;

impl Models for View {
    fn ask(&self, model: u32, task: Task, inputs: &[&str]) -> Result<Vec<Value>> {
        let stored = self.version.snapshot.index(IndexId::table(model));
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
            let loaded =
                self.database.load_model(self.catalog().relation(model), self.catalog())?;
            loaded.ask(
                task,
                &unknown,
                &|duration| self.interrupt.sleep(duration),
                &|inputs, answers| {
                    self.answers.lock().extend(
                        inputs.iter().map(|input| (model, task, input.to_string())).zip(answers),
                    );
                    Ok(())
                },
            )?;
        }
        inputs.iter().map(|input| known(input).expect("it has been answered")).collect()
    }
}
