//! Running stages: the state of a step, the workers that share it, and its limits.

mod budget;
mod indexes;
mod node;
mod step;
mod workers;

pub(crate) use budget::Budget;
pub use budget::Interrupt;
pub(crate) use indexes::Indexes;
pub(crate) use node::{Node, Written};
pub(crate) use step::Step;
pub(crate) use workers::Share;
pub use workers::Workers;
