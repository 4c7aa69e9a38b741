//! Calls of models. An expression never makes one itself: it asks whoever evaluates it.
//!
//! A statement's [`Host`] may go to the model. A view has only stored results, which it lends to its
//! thread while a stage runs.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::ArrayRef;
use freshet_types::{Error, Result, Type, Value};

use crate::table::{Call, Table};
use crate::{Expr, Function, HostLink};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    /// Its result is a `vector`.
    Embed,
    /// Its result is a `text`.
    Complete,
}

pub trait Models: Send + Sync {
    /// A result for each input, none of which is blank.
    fn ask(&self, model: u32, task: Task, inputs: &[&str]) -> Result<Vec<Value>>;
}

thread_local! {
    static LENT: RefCell<Option<Arc<dyn Models>>> = const { RefCell::new(None) };
}

/// Runs `work`, which must not panic, with `models` for the calls that have no host.
pub fn lending<T>(models: Arc<dyn Models>, work: impl FnOnce() -> T) -> T {
    let outer = LENT.replace(Some(models));
    let result = work();
    LENT.set(outer);
    result
}

impl Task {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Embed, Self::Complete].into_iter().find(|task| task.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Embed => "embed",
            Self::Complete => "llm",
        }
    }

    /// A call whose result has the type `ty`.
    pub fn call(self, model: u32, input: Expr, ty: Type) -> Expr {
        let function = Function::named(self.name()).next().expect("the table has it");
        Expr::apply(function, vec![Expr::Literal(Value::Int(model.into()), Type::Oid), input], ty)
    }
}

impl Expr {
    pub fn calls_model(&self) -> bool {
        let calls =
            |node: &Expr| matches!(node, Expr::Call { function, .. } if function.task().is_some());
        self.find(&calls).is_some()
    }
}

pub(crate) fn register(table: &mut Table) {
    table.model("embed(oid, text) -> vector", Task::Embed);
    table.model("llm(oid, text) -> text", Task::Complete);
}

/// Services refuse a blank input, so it gives NULL.
pub(crate) fn evaluate(task: Task, call: &Call, host: &HostLink) -> Result<ArrayRef> {
    let inputs =
        call.live_rows().map(|row| Some(row?.text(1)).filter(|text| !text.trim().is_empty()));
    let inputs: Vec<Option<&str>> = inputs.collect();
    let (model, asked) =
        (call.row(0).int(0) as u32, Vec::from_iter(inputs.iter().flatten().copied()));
    let results = match (&host.0, LENT.with_borrow(Clone::clone)) {
        (Some(host), _) => host.ask(model, task, &asked),
        (None, Some(lent)) => lent.ask(model, task, &asked),
        (None, None) => Err(Error::unsupported(format!("{}() here", task.name()))),
    };
    let mut results = results?.into_iter();
    let results =
        inputs.iter().map(|input| input.and_then(|_| results.next()).unwrap_or(Value::Null));
    Ok(Value::collect(call.ty, results))
}
