//! Indexes that are divided among the nodes of a cluster.
//!
//! An index is a sum of runs, and a run may as well be elsewhere. A **piece** is a run that some
//! node holds, durably and unchanging, and whose keys all hash to that node. Only node 0 knows which
//! pieces make up which index at which commit, so snapshots, transactions and DDL are as on one
//! machine. The other nodes keep pieces, and compute on those that a request names.
//!
//! A small commit adds its runs to the index's **top**, on node 0, and fetches the keys that it looks
//! up. The top is [spread](moves) when it has grown. A large change is spread at once, and then
//! its stages run as a [task](tasks) on every node.

mod division;
mod leases;
mod moves;
mod pages;
mod placed;
mod protocol;
mod reads;
mod stages;
mod tasks;

use std::net::TcpListener;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

pub use division::Division;
use freshet_mesh::Mesh;
use freshet_storage::Pieces;
use freshet_types::{Error, Result};
pub use leases::Census;
use leases::Leases;
pub(crate) use moves::Work;
pub use pages::{Page, Sieve};
pub use placed::Placed;
pub(crate) use placed::{Layout, Piece};
use protocol::Request;
use stages::Prepared;

use crate::Index;

/// An index of wide rows is divided as if it had one for each so many bytes.
const USUAL_ROW_BYTES: usize = 256;

pub struct ClusterConfig {
    /// The mesh may know more: those that have left, and may still hold pieces.
    pub nodes: usize,
    pub workers: usize,
    /// Runs the bodies of functions that are queries.
    pub bodies: freshet_expr::Standalone,
    /// From this many rows, an index or a change is divided.
    pub shard_rows: usize,
    /// For the threads that answer requests, whose plans nest as deeply as sessions allow.
    pub stack_bytes: usize,
}

/// This process, as a node.
pub struct Cluster {
    config: ClusterConfig,
    mesh: Arc<Mesh>,
    pieces: Arc<Pieces>,
    leases: Mutex<Leases>,
    prepared: Mutex<Prepared>,
    /// How many this node has made of each for rows or work.
    requests: Vec<AtomicU64>,
}

pub struct NodeStatus {
    pub address: String,
    pub failure: Option<Error>,
    pub requests: u64,
}

impl Cluster {
    /// Answers other nodes for as long as the process lives.
    pub fn start(
        config: ClusterConfig,
        mesh: Arc<Mesh>,
        listener: TcpListener,
        pieces: Pieces,
    ) -> Result<Arc<Self>> {
        let requests = (0..config.nodes).map(|_| AtomicU64::new(0)).collect();
        let (leases, prepared) = (Mutex::new(Leases::new()), Mutex::default());
        let cluster =
            Arc::new(Self { config, mesh, pieces: Arc::new(pieces), leases, prepared, requests });
        let (own, ClusterConfig { nodes, stack_bytes, .. }) = (cluster.clone(), &cluster.config);
        cluster.mesh.serve(listener, *nodes, *stack_bytes, move |request, link| {
            own.answer(request, link)
        })?;
        Ok(cluster)
    }

    pub fn nodes(&self) -> usize {
        self.config.nodes
    }

    /// Asks the node, so a folder that is not the database's shows too.
    pub fn status(self: &Arc<Self>, node: usize) -> NodeStatus {
        NodeStatus {
            address: self.mesh.address(node).to_owned(),
            failure: self.ask(node, Request::Status, Vec::new()).err(),
            requests: self.requests[node].load(Ordering::Relaxed),
        }
    }

    /// As far as heartbeats tell.
    pub fn is_whole(&self) -> bool {
        (0..self.nodes()).all(|node| self.mesh.is_up(node))
    }

    fn own(&self) -> usize {
        self.mesh.node()
    }

    /// Whether an index has enough on this node to be spread.
    pub(crate) fn is_large(&self, index: &Index) -> bool {
        let weigh = |run: &Arc<crate::Run>| run.len().max(run.size_bytes() / USUAL_ROW_BYTES);
        self.nodes() > 1 && index.top().iter().map(weigh).sum::<usize>() >= self.config.shard_rows
    }
}

/// What these mutexes guard is whole after any panic.
fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
