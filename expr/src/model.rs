//! Calls of models. An expression never makes one itself: it asks whoever evaluates it.
//!
//! A statement's [`Host`] may go to the model. A view's has only stored results.

use arrow::array::ArrayRef;
use freshet_types::{Error, Result, Type, Value};

use crate::table::{Call, Table};
use crate::{Expr, Function, Host};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    /// Its result is a `vector`.
    Embed,
    /// Its result is a `text`.
    Complete,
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

    /// The error of a host that has no models.
    pub fn unavailable(self) -> Error {
        Error::unsupported(format!("{}() here", self.name()))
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
pub(crate) fn evaluate(task: Task, call: &Call, host: &dyn Host) -> Result<ArrayRef> {
    let inputs =
        call.live_rows().map(|row| Some(row?.text(1)).filter(|text| !text.trim().is_empty()));
    let inputs: Vec<Option<&str>> = inputs.collect();
    let (model, asked) =
        (call.row(0).int(0) as u32, Vec::from_iter(inputs.iter().flatten().copied()));
    let mut results = host.ask(model, task, &asked)?.into_iter();
    let results =
        inputs.iter().map(|input| input.and_then(|_| results.next()).unwrap_or(Value::Null));
    Ok(Value::collect(call.ty, results))
}
