//! Runs the calls of users' functions that are queries of their own. Each reads the statement's
//! snapshot, with the rows that the statement has written so far.

use std::sync::{Arc, Weak};

use freshet_database::database::Version;
use freshet_engine::Snapshot;
use freshet_expr::model::{Models, Task};
use freshet_expr::routine::SEPARATE_CALL;
use freshet_expr::{Environment, Host, HostLink};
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
        environment.host = HostLink(Some(calls.clone()));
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
        let mut body = planned.bodies.get(&function).ok_or_else(unplanned)?.clone();
        body.resolve(&Environment {
            parameters: arguments.to_vec(),
            host: HostLink(self.this.upgrade().map(|this| this as Arc<dyn Host>)),
            ..self.environment.clone()
        })?;
        let mut rows =
            freshet_executor::execute(&body, &version.catalog, &snapshot, self.search_breadth)?;
        let first = rows.next().transpose()?;
        Ok(first.map_or(Value::Null, |batch| Value::get(&batch.columns[0], 0)))
    }

    fn session(&self) -> &dyn Host {
        self.environment.host.0.as_deref().expect("a statement has a host")
    }
}

impl Host for Calls {
    fn call(&self, name: &str, arguments: &[Value]) -> Result<Value> {
        match (name, arguments) {
            (SEPARATE_CALL, [Value::Int(function), arguments @ ..]) => {
                self.run(*function as Oid, arguments)
            }
            _ => self.session().call(name, arguments),
        }
    }
}

impl Models for Calls {
    fn ask(&self, model: u32, task: Task, inputs: &[&str]) -> Result<Vec<Value>> {
        self.session().ask(model, task, inputs)
    }
}
