//! Running stages: the state of a step, the workers that share it, and its limits.

mod budget;
mod node;
mod step;
mod workers;

pub(crate) use budget::Budget;
pub(crate) use node::{Node, Written};
pub(crate) use step::{Indexes, Step};
pub(crate) use workers::Share;
pub use workers::Workers;
