//! What the planner knows of the order of rows. It may turn on the index that an execution chooses,
//! and then the plan has an alternative for each outcome.

use std::sync::Arc;

use crate::access::{Paths, Sorted};
use crate::execution::Execution;
use crate::node::Node;
use crate::operators::alternatives::Alternatives;

const OUTCOMES: [Sorted; 3] = [Sorted::No, Sorted::WithTies, Sorted::Strictly];

#[derive(Clone)]
pub enum Sortedness {
    Known(Sorted),
    /// For each of [`OUTCOMES`] at a scan, the order here.
    Chosen(Arc<Paths>, [Sorted; 3]),
}

impl Sortedness {
    pub const NO: Self = Self::Known(Sorted::No);

    pub fn of_scan(paths: &Arc<Paths>) -> Self {
        let mut outcomes = paths.paths.iter().flat_map(|path| &path.orders);
        let (_, first) = *outcomes.next().expect("a relation has an index");
        match outcomes.all(|(_, other)| *other == first) {
            true => Self::Known(first),
            false => Self::Chosen(paths.clone(), OUTCOMES),
        }
    }

    pub fn is_never(&self) -> bool {
        matches!(
            self,
            Self::Known(Sorted::No) | Self::Chosen(_, [Sorted::No, Sorted::No, Sorted::No])
        )
    }

    pub fn in_execution(&self, execution: &Execution) -> Sorted {
        match self {
            Self::Known(sorted) => *sorted,
            Self::Chosen(paths, orders) => orders[execution.choice(paths).sorted as usize],
        }
    }

    /// After an operator that keeps the order, but may repeat rows or mix those that tie.
    pub fn with_ties(&self) -> Self {
        self.map(|sorted| if sorted == Sorted::No { Sorted::No } else { Sorted::WithTies })
    }

    pub fn map(&self, change: impl Fn(Sorted) -> Sorted) -> Self {
        match self {
            Self::Known(sorted) => Self::Known(change(*sorted)),
            Self::Chosen(paths, orders) => Self::Chosen(paths.clone(), orders.map(change)),
        }
    }

    /// The operator that `plan` gives for the order that rows turn out to have.
    pub fn switch(&self, plan: impl Fn(Sorted) -> Node) -> Node {
        match self {
            Self::Known(sorted) => plan(*sorted),
            Self::Chosen(paths, orders) => {
                let nodes = orders.map(plan);
                Node::new(nodes[0].types.clone(), Alternatives { paths: paths.clone(), nodes })
            }
        }
    }
}
