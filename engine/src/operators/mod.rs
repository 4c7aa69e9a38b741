//! Stateful operators: pure functions from a delta and the old state to writes.
//!
//! An operator works in two halves, so that one implementation serves one thread or many. Each
//! worker *gathers* its share of the input into entries, which travel to the worker that owns their
//! partition. That worker *applies* the sum of what it received to the state of its partitions.
//!
//! State must be a function of the current input alone, never of the commits that led to it: a
//! stage that was backfilled and one that was maintained are interchangeable. The exceptions are
//! those that [`Stage::has_memory`] names, the graph of an approximate search, and a recursion's depths.

mod arrange;
mod hnsw;
pub(crate) mod intervals;
mod nearest;
mod ordered;
pub(crate) mod recursion;
mod reduce;
mod sorting;
mod top_k;
mod window;
mod writes;

use freshet_expr::Context;
use freshet_storage::{Entry, Run};
use freshet_types::{Error, Result, Type};
pub use hnsw::search_hnsw;
pub use recursion::MAX_RECURSION_DEPTH;
pub(crate) use reduce::{Recalled, recall};
pub(crate) use writes::{Errors, Outbox, Spool, Writes};

pub(crate) use crate::flow::{Input, Row};
use crate::plan::{Operator, Stage};
use crate::runtime::{Budget, Indexes};
use crate::{Index, IndexId};

/// An `Err` from either half suspends the stage. What a row's values cause goes to
/// [`Writes::errors`] instead, from where it can be retracted.
pub(crate) trait Operate: Send + Sync {
    /// How many indexes the operator keeps beside its output: at most [`Writes::MAX_PRIVATE`].
    fn private_indexes(&self) -> usize {
        0
    }

    /// Otherwise it can be applied anywhere.
    fn reads_state(&self) -> bool {
        true
    }

    /// Whether `apply` would only write what was gathered to the output, and so can be left out.
    fn only_gathers(&self) -> bool {
        false
    }

    /// Rows arrive in no order and unconsolidated: one may be retracted before it is inserted.
    fn gather(&self, input: Input, outbox: &mut Outbox) -> Result<()>;

    /// `gathered` is consolidated, so an entry that two workers sent has weight two.
    fn apply(&self, gathered: Run, state: &State, writes: &mut Writes) -> Result<()>;

    /// Which rows of the whole output a step may yet read, if no input lies before the frontier.
    /// The private indexes keep what they have under the keys of those.
    fn needed(&self, rows: &[Aged], frontier: i64) -> Vec<bool> {
        rows.iter().map(|(_, time)| *time >= frontier).collect()
    }
}

/// A row, and its time in [`Stage::age`]. NULL is the latest.
pub(crate) type Aged<'a> = (Entry<'a>, i64);

/// An operator's indexes as they were before the commit.
pub(crate) struct State<'a> {
    pub id: IndexId,
    pub indexes: &'a Indexes,
    /// The stage is being filled, and this worker owns the empty partition. Only then is `apply`
    /// called with nothing gathered.
    pub initial: bool,
    pub budget: &'a Budget,
    pub context: &'a Context<'a>,
}

impl<'a> State<'a> {
    pub fn output(&self) -> &'a Index {
        self.indexes.get(self.id)
    }

    pub fn private(&self, number: usize) -> &'a Index {
        self.indexes.get(self.id.private(number))
    }
}

/// Prepares an operator for input of these types. Recursion is no `Operate`: it runs other stages.
pub(crate) fn prepare(stage: &Stage, types: Vec<Type>) -> Result<Box<dyn Operate>> {
    Ok(match &stage.operator {
        Operator::Arrange(plan) => Box::new(arrange::Arrange { plan: plan.clone(), types }),
        Operator::Intervals(plan) => Box::new(intervals::Intervals { plan: plan.clone(), types }),
        Operator::Reduce(plan) => reduce::prepare(plan, types, stage.only_grows),
        Operator::TopK(plan) => Box::new(top_k::TopK::new(plan, types, stage.only_grows)?),
        Operator::Window(plan) => Box::new(window::Window::new(plan, types)?),
        Operator::Nearest(plan) => Box::new(nearest::Nearest { plan: *plan, types }),
        Operator::Hnsw(plan) => Box::new(hnsw::Hnsw(*plan)),
        Operator::Recursion(_) => {
            return Err(Error::internal("recursion prepared as a plain operator"));
        }
    })
}
