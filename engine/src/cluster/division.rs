//! Which node holds a key: the one that the hash of its leading parts names. This is a stored format.

use freshet_types::Type;
use freshet_types::key::{Order, Part};
use serde::{Deserialize, Serialize};

use crate::plan::{Operator, Stage};

/// Keeps the choice of a node apart from that of a worker.
const SEED: u64 = 1;

/// The parts that are hashed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Division(Vec<Part>);

impl Division {
    /// By as many of these as come before the first that nests. `None` if that leaves none.
    pub fn new<'a>(parts: impl IntoIterator<Item = (&'a Type, Order)>) -> Option<Self> {
        let parts: Vec<_> =
            parts.into_iter().map_while(|(ty, order)| Part::new(ty, order)).collect();
        (!parts.is_empty()).then_some(Self(parts))
    }

    /// That of all a stage's indexes but its errors. An operator finds a whole partition on one node.
    pub(crate) fn of_stage(stage: &Stage) -> Option<Self> {
        let ascending =
            |columns: &[usize]| columns.iter().map(|column| (*column, Order::ASC)).collect();
        let key: Vec<(usize, Order)> = match &stage.operator {
            // It is small, and is cut where it is.
            _ if stage.expiry.is_some() => return None,
            Operator::Arrange(plan) => plan.key.iter().copied().take(1).collect(),
            Operator::Reduce(plan) => ascending(&Vec::from_iter(0..plan.keys)),
            Operator::TopK(plan) => ascending(&plan.partition),
            Operator::Window(plan) => ascending(&plan.partition),
            // Each of their reads depends on the last.
            Operator::Intervals(_)
            | Operator::Recursion(_)
            | Operator::Nearest(_)
            | Operator::Hnsw(_) => return None,
        };
        let types = stage.input.types();
        Self::new(key.into_iter().map(|(column, order)| (&types[column], order)))
    }

    /// The hashed parts, if the bytes have them all.
    #[inline]
    pub(crate) fn prefix<'a>(&self, key: &'a [u8]) -> Option<&'a [u8]> {
        let length = self.0.iter().try_fold(0, |at, part| Some(at + part.length(&key[at..])?))?;
        Some(&key[..length])
    }

    #[inline]
    pub(super) fn node(&self, key: &[u8], nodes: usize) -> usize {
        node_of(self.prefix(key).unwrap_or(key), nodes)
    }

    /// The one node that holds all the keys from `lower` to `upper`, if one does. An empty `upper`
    /// stands for the keys that begin with `lower`.
    #[inline]
    pub(super) fn only_node(&self, lower: &[u8], upper: &[u8], nodes: usize) -> Option<usize> {
        let prefix =
            self.prefix(lower).filter(|prefix| upper.is_empty() || upper.starts_with(prefix))?;
        Some(node_of(prefix, nodes))
    }
}

#[inline]
fn node_of(prefix: &[u8], nodes: usize) -> usize {
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(prefix, SEED);
    ((u128::from(hash) * nodes as u128) >> 64) as usize
}
