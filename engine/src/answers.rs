//! What models have answered: an index for each model, from which views take their results. This is
//! a stored format.
//!
//! The key is the task and the SHA-256 of the input. The row is a kind, and then the vector, the text
//! or the error.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use freshet_expr::model::Task;
use freshet_storage::RunBuilder;
use freshet_types::{Error, Result, SqlState, Value};
use sha2::{Digest, Sha256};

use crate::runtime::Indexes;
use crate::{Entry, Index, IndexId};

const VECTOR: u8 = 0;
const TEXT: u8 = 1;
const ERROR: u8 = 2;

/// Rows that meet this in a rehearsal are left out of it.
pub(crate) const UNANSWERED: SqlState = SqlState::new("55A01");

/// The inputs that each model has yet to answer, for each task.
pub type Questions = BTreeMap<(u32, Task), BTreeSet<String>>;

fn key(task: Task, input: &str) -> Vec<u8> {
    [&[task as u8][..], &Sha256::digest(input)].concat()
}

pub fn stored_answer(answers: &Index, task: Task, input: &str) -> Option<Result<Value>> {
    let (kind, bytes) = answers.get(&key(task, input)).next()?.row.split_first()?;
    Some(match *kind {
        VECTOR => Ok(Value::Bytes(bytes.to_vec())),
        TEXT => Ok(Value::Text(String::from_utf8_lossy(bytes).into_owned())),
        _ => Err(serde_json::from_slice(bytes).unwrap_or_else(Error::internal)),
    })
}

/// The answers that are no errors. `None` if all are such.
pub fn without_failures(answers: &Index) -> Option<Index> {
    let is_failure = |entry: &Entry| entry.row.first() == Some(&ERROR);
    answers.scan().find(is_failure)?;
    let mut kept = RunBuilder::new(0);
    for entry in answers.scan().filter(|entry| !is_failure(entry)) {
        kept.push(entry.key, entry.row, entry.weight);
    }
    Some(kept.finish().into())
}

/// The input must have no answer yet.
pub fn write_answer(run: &mut RunBuilder, task: Task, input: &str, answer: &Result<Value>) {
    let row = match answer {
        Ok(Value::Bytes(vector)) => [&[VECTOR], &vector[..]].concat(),
        Ok(text) => [&[TEXT], text.as_text().unwrap_or_default().as_bytes()].concat(),
        Err(error) => [vec![ERROR], serde_json::to_vec(error).expect("plain text")].concat(),
    };
    run.push(&key(task, input), &row, 1);
}

/// The answers that a step sees.
pub(crate) struct Answers {
    indexes: Indexes,
    /// Only in a rehearsal.
    unanswered: Option<Mutex<Questions>>,
}

impl Answers {
    pub fn new(indexes: Indexes, is_rehearsal: bool) -> Self {
        Self { indexes, unanswered: is_rehearsal.then(Mutex::default) }
    }

    pub fn take_questions(&self) -> Questions {
        let take = |questions: &Mutex<_>| {
            std::mem::take(&mut *questions.lock().unwrap_or_else(PoisonError::into_inner))
        };
        self.unanswered.as_ref().map(take).unwrap_or_default()
    }

    pub fn ask(&self, model: u32, task: Task, inputs: &[&str]) -> Result<Vec<Value>> {
        let index = self.indexes.get(IndexId::table(model));
        let found: Vec<_> = inputs.iter().map(|input| stored_answer(index, task, input)).collect();
        if found.iter().all(Option::is_some) {
            return found.into_iter().flatten().collect();
        }
        let Some(questions) = &self.unanswered else {
            return Err(Error::new(SqlState::QUERY_CANCELED, "a model's stored result is missing"));
        };
        let missing = inputs.iter().zip(found).filter(|(_, found)| found.is_none());
        let mut questions = questions.lock().unwrap_or_else(PoisonError::into_inner);
        questions
            .entry((model, task))
            .or_default()
            .extend(missing.map(|(input, _)| input.to_string()));
        Err(Error::new(UNANSWERED, "the model has not answered yet"))
    }
}
