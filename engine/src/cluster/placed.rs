//! The part of an index that is in pieces.

use std::sync::Arc;

use freshet_storage::Run;
use freshet_types::{Error, Result, SqlState};
use serde::{Deserialize, Serialize};

use super::leases::Lease;
use super::reads::Replica;
use super::{Cluster, Division};

/// This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub division: Division,
    /// How many there were to divide among.
    pub nodes: usize,
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub node: usize,
    pub number: u64,
    pub entries: usize,
    pub retractions: usize,
    pub bytes: usize,
}

/// No node drops a piece while one of these names it.
pub struct Placed {
    pub(crate) layout: Layout,
    lease: Lease,
    /// Only for the length of a task.
    pub(super) replica: Option<Replica>,
}

impl std::fmt::Debug for Placed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.layout.fmt(f)
    }
}

impl Piece {
    pub fn new(node: usize, number: u64, run: &Run) -> Self {
        Self {
            node,
            number,
            entries: run.len(),
            retractions: run.retractions(),
            bytes: run.size_bytes(),
        }
    }
}

impl Layout {
    pub fn with(&self, pieces: Vec<Piece>) -> Self {
        Self { division: self.division.clone(), nodes: self.nodes, pieces }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.division == other.division && self.nodes == other.nodes
    }

    pub(super) fn numbers_on(&self, node: usize) -> Vec<u64> {
        self.pieces.iter().filter(|piece| piece.node == node).map(|piece| piece.number).collect()
    }

    #[inline]
    pub fn node(&self, key: &[u8]) -> usize {
        self.division.node(key, self.nodes)
    }

    pub(super) fn split(&self, run: &Run) -> Vec<Run> {
        run.split(self.nodes, |key| self.node(key))
    }
}

impl Placed {
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(&self.layout).expect("a layout is plain data")
    }

    pub(crate) fn cluster(&self) -> &Arc<Cluster> {
        &self.lease.cluster
    }

    pub(crate) fn sum(&self, figure: impl Fn(&Piece) -> usize) -> usize {
        self.layout.pieces.iter().map(figure).sum()
    }

    /// The pieces of both, which are divided alike.
    pub(crate) fn stacked(one: Option<&Arc<Self>>, other: Option<&Arc<Self>>) -> Option<Arc<Self>> {
        let Some((one, other)) = one.zip(other) else { return one.or(other).cloned() };
        let (first, second) = (&one.layout, &other.layout);
        assert!(first.is_like(second), "one index is divided in two ways");
        Some(one.cluster().placed(first.with([&first.pieces[..], &second.pieces].concat())))
    }
}

impl Cluster {
    pub(crate) fn placed(self: &Arc<Self>, layout: Layout) -> Arc<Placed> {
        self.placed_with(layout, None)
    }

    pub(super) fn placed_with(
        self: &Arc<Self>,
        layout: Layout,
        replica: Option<Replica>,
    ) -> Arc<Placed> {
        let lease = self.lease(layout.pieces.iter().map(|piece| piece.number).collect());
        Arc::new(Placed { layout, lease, replica })
    }

    /// Takes back what [`Placed::to_json`] gave.
    pub fn placed_from_json(self: &Arc<Self>, json: &[u8]) -> Result<Arc<Placed>> {
        let unreadable = |cause| {
            Error::new(
                SqlState::DATA_CORRUPTED,
                format!("a list of pieces cannot be read: {cause}"),
            )
        };
        serde_json::from_slice(json).map(|layout| self.placed(layout)).map_err(unreadable)
    }

    /// No pieces yet, for the cluster as it is now.
    pub(crate) fn layout(&self, division: Division) -> Layout {
        Layout { division, nodes: self.nodes(), pieces: Vec::new() }
    }
}
