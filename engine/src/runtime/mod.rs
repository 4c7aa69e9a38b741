//! Running stages: the state of a step, the workers that share it, and its limits.

mod budget;
mod exchange;
mod indexes;
mod network;
mod pool;
mod progress;
mod stage;
mod step;
mod workers;

pub(crate) use budget::Budget;
pub(crate) use exchange::unshared;
pub use freshet_types::interrupt::Interrupt;
pub(crate) use indexes::Indexes;
pub(crate) use network::Network;
pub use pool::on_each_worker;
pub use progress::{Progress, Watcher};
pub(crate) use stage::{Outcome, PreparedStage, Written};
pub(crate) use step::Step;
pub(crate) use workers::Share;
pub use workers::Workers;
