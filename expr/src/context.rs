//! What an evaluation takes from outside its expression and its rows.
//!
//! An expression is the same for every execution and every session. Its parameters, the time zone,
//! the style and the [`Host`] come in a [`Context`], so a plan can be kept and shared.

use std::sync::Arc;

use freshet_types::{Error, Notation, Result, SqlState, Style, TimeZone, Value};

use crate::HostFunction;
use crate::model::Task;
use crate::routine::{Compiled, Compiler};

static UTC: TimeZone = TimeZone::utc();

/// The default has no parameters, is in UTC, and has a host that refuses everything.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// `$1` is the first.
    pub parameters: &'a [Value],
    /// For the nodes that have no zone pinned, as `style` is for those without a style.
    pub zone: &'a TimeZone,
    pub style: Style,
    pub host: &'a dyn Host,
}

/// Computes what needs a session, a model or the executor, all of which are built on this crate.
///
/// A host is called on the thread that evaluates, with no lock held, and may itself evaluate in a
/// context of its own. A context only borrows it, so it may in turn borrow a transaction, and run
/// statements that write. [`Expr::has_effects`](crate::Expr::has_effects) tells a caller that it
/// must evaluate row by row for that.
pub trait Host {
    /// Whether [`Host::call`] may be used.
    fn is_session(&self) -> bool {
        false
    }

    fn call(&self, function: HostFunction, _arguments: &[Value]) -> Result<Value> {
        Err(Error::internal(format!("{function:?} was called outside a session")))
    }

    /// A model's result for each input, none of which is blank.
    fn ask(&self, _model: u32, task: Task, _inputs: &[&str]) -> Result<Vec<Value>> {
        Err(task.unavailable())
    }

    /// What runs the plan of a [`QueryBody`](crate::routine::QueryBody).
    fn compile(&self, plan: &str) -> Result<Compiled>;
}

/// The host where there is no session and no model. With a compiler, it runs bodies that are queries.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standalone(pub Option<Compiler>);

impl Host for Standalone {
    fn compile(&self, plan: &str) -> Result<Compiled> {
        match self.0 {
            Some(compile) => compile(plan),
            None => Err(Error::unsupported("a function whose body is a query here")),
        }
    }
}

impl Default for Context<'_> {
    fn default() -> Self {
        Self::new(&Standalone(None))
    }
}

impl<'a> Context<'a> {
    /// The default context, with a host.
    pub fn new(host: &'a dyn Host) -> Self {
        Self { parameters: &[], zone: &UTC, style: Style::default(), host }
    }

    #[inline]
    pub fn parameter(&self, index: usize) -> Result<&'a Value> {
        self.parameters.get(index).ok_or_else(|| {
            let message = format!("there is no parameter ${}", index + 1);
            Error::new(SqlState::UNDEFINED_PARAMETER, message)
        })
    }

    /// The host, for a call of the function `name`, which needs a session.
    pub(crate) fn session(&self, name: &str) -> Result<&'a dyn Host> {
        if !self.host.is_session() {
            return Err(Error::unsupported(format!("{name}() outside a session")));
        }
        Ok(self.host)
    }

    /// The zone and the style of a node that has pinned these.
    #[inline]
    pub fn notation(&self, zone: &'a Option<TimeZone>, style: Option<Style>) -> Notation<'a> {
        style.unwrap_or(self.style).in_zone(zone.as_ref().unwrap_or(self.zone))
    }
}

/// Owns what a [`Context`] borrows, for a statement whose rows are read after it has returned.
#[derive(Clone)]
pub struct Environment {
    pub parameters: Arc<[Value]>,
    pub zone: TimeZone,
    pub style: Style,
    pub host: Arc<dyn Host + Send + Sync>,
}

impl Environment {
    #[inline]
    pub fn context(&self) -> Context<'_> {
        let Self { parameters, zone, style, host } = self;
        Context { parameters, zone, style: *style, host: &**host }
    }
}
