//! Running stages: the state of a step, the workers that share it, and its limits.

mod budget;
mod indexes;
mod network;
mod progress;
mod stage;
mod step;
mod workers;

pub(crate) use budget::Budget;
pub use freshet_types::interrupt::Interrupt;
pub(crate) use indexes::Indexes;
pub(crate) use network::Network;
pub use progress::{Progress, Watcher};
pub(crate) use stage::{Outcome, PreparedStage, Written};
pub(crate) use step::Step;
pub use workers::Workers;
pub(crate) use workers::{Share, unshared};
