//! Runs the calls of users' functions that are queries of their own. Each reads the statement's
//! snapshot, with the rows that the statement has written so far.

use std::sync::{Arc, Weak};

use freshet_database::version::Version;
use freshet_engine::Snapshot;
use freshet_expr::model::Task;
use freshet_expr::routine::Compiled;
use freshet_expr::{Environment, Host, HostFunction};
use freshet_sql::catalog::Oid;
use freshet_types::{Error, Result, Value};
use parking_lot::Mutex;

use super::{Context, Planned, Ready};

/// A host that makes these calls, and passes all others on to the session's.
pub(super) struct Calls {
    this: Weak<Calls>,
    /// It has the session's host.
    environment: Environment,
    search_breadth: usize,
    shown: Mutex<Option<Shown>>,
}

/// What the next call reads.
#[derive(Clone)]
struct Shown {
    planned: Arc<Planned>,
    version: Arc<Version>,
    snapshot: Snapshot,
}

impl Context<'_> {
    /// Becomes the host of `environment`, if the statement makes such calls.
    pub(super) fn calls(&self, ready: &Ready, environment: &mut Environment) -> Option<Arc<Calls>> {
        if ready.planned.bodies.is_empty() {
            return None;
        }
        let calls = Arc::new_cyclic(|this| Calls {
            this: this.clone(),
            environment: environment.clone(),
            search_breadth: self.settings.search_breadth,
            shown: Mutex::new(None),
        });
        environment.host = calls.clone();
        Some(calls)
    }
}

impl Calls {
    pub fn show(&self, Ready { planned, version }: &Ready, snapshot: Snapshot) {
        let (planned, version) = (planned.clone(), version.clone());
        *self.shown.lock() = Some(Shown { planned, version, snapshot });
    }

    fn run(&self, function: Oid, arguments: &[Value]) -> Result<Value> {
        let unplanned = || Error::internal("a function is called outside its statement");
        let Shown { planned, version, snapshot } =
            self.shown.lock().clone().ok_or_else(unplanned)?;
        let body = planned.bodies.get(&function).ok_or_else(unplanned)?;
        let environment = Environment {
            parameters: arguments.into(),
            host: self.this.upgrade().ok_or_else(unplanned)?,
            ..self.environment.clone()
        };
        let body = planned.executable(body, &version.catalog)?;
        body.open(&snapshot, &environment, self.search_breadth).first_value()
    }
}

impl Host for Calls {
    fn is_session(&self) -> bool {
        true
    }

    fn call(&self, function: HostFunction, arguments: &[Value]) -> Result<Value> {
        match (function, arguments) {
            (HostFunction::SeparateCall, [Value::Int(function), arguments @ ..]) => {
                self.run(*function as Oid, arguments)
            }
            _ => self.environment.host.call(function, arguments),
        }
    }

    fn ask(&self, model: u32, task: Task, inputs: &[&str]) -> Result<Vec<Value>> {
        self.environment.host.ask(model, task, inputs)
    }

    fn compile(&self, plan: &str) -> Result<Compiled> {
        self.environment.host.compile(plan)
    }
}
