//! The bodies of users' functions. A plan holds its own copy, so it needs no catalog to run.

mod decimal;
mod query;
mod rewrite;
mod script;
mod values;

use arrow::array::ArrayRef;
use freshet_types::{Batch, Error, Result, Type, Value};
pub use query::{Compiled, Compiler, QueryBody};
pub use script::Script;
use serde::{Deserialize, Serialize};

use crate::{Context, Expr};

/// The name of [`HostFunction::SeparateCall`](crate::HostFunction::SeparateCall).
pub const SEPARATE_CALL: &str = "freshet_call";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Body {
    /// Its columns are the arguments.
    Sql(Expr),
    Query(QueryBody),
    Rhai(Script),
}

/// A function as it is called.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Routine {
    pub name: String,
    pub parameters: Vec<Type>,
    pub ty: Type,
    /// A NULL argument gives NULL, and the body does not run.
    pub strict: bool,
    pub body: Body,
}

impl Routine {
    /// `arguments` has a column for each parameter.
    pub fn evaluate(&self, arguments: &Batch, context: &Context) -> Result<ArrayRef> {
        let results = match &self.body {
            // The binder has made it as strict as it should be.
            Body::Sql(body) => body.evaluate(arguments, context),
            Body::Query(query) => self.each(arguments, |values| query.run(values, context.host)),
            Body::Rhai(script) => self.each(arguments, |values| script.run(self, values)),
        };
        results.map_err(|error| in_function(error, &self.name))
    }

    pub fn call(&self, arguments: Vec<Value>, context: &Context) -> Result<Value> {
        let columns = arguments.into_iter().zip(&self.parameters);
        let columns = columns.map(|(value, ty)| Value::collect(ty, [value])).collect();
        Ok(Value::get(&self.evaluate(&Batch::new(columns, 1), context)?, 0))
    }

    fn each(
        &self,
        arguments: &Batch,
        run: impl Fn(Vec<Value>) -> Result<Value>,
    ) -> Result<ArrayRef> {
        let result = |row| {
            let values: Vec<_> =
                arguments.columns.iter().map(|column| Value::get(column, row)).collect();
            if self.strict && values.iter().any(Value::is_null) {
                Ok(Value::Null)
            } else {
                run(values)
            }
        };
        Ok(Value::collect(&self.ty, (0..arguments.rows).map(result).collect::<Result<Vec<_>>>()?))
    }
}

/// Names the innermost function in which an error arose.
pub(crate) fn in_function(error: Error, name: &str) -> Error {
    match error.context() {
        None => error.with_context(format!("function {name}")),
        Some(_) => error,
    }
}

/// What is worked out from the rest of a body when it first runs, and so is no part of what it is.
#[derive(Clone)]
struct Cache<T>(std::sync::OnceLock<Result<T>>);

impl<T> Cache<T> {
    fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        self.0.get_or_init(make).as_ref().map_err(Clone::clone)
    }
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(std::sync::OnceLock::new())
    }
}

impl<T> PartialEq for Cache<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Cache<T> {}

impl<T> std::hash::Hash for Cache<T> {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

impl<T> std::fmt::Debug for Cache<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cache")
    }
}
