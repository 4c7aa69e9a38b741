//! Connections between the nodes of a cluster. It carries bytes, and knows nothing of their meaning.
//!
//! Every connection begins with a [handshake](handshake). Then it either carries calls, one at a
//! time, or joins a *meeting*: a connection between each two nodes, which a computation has to itself.

mod handshake;
mod link;
mod listener;
mod peer;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState};
use handshake::Purpose;
pub use link::{Link, Message};
use parking_lot::{Condvar, Mutex};
use peer::Peer;

/// A node that has been silent for this long is taken to be down.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Config {
    /// Where each node listens.
    pub addresses: Vec<String>,
    pub node: usize,
    pub secret: String,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// One line about the release and its settings, which all nodes must have in common.
    pub profile: String,
}

pub struct Mesh {
    config: Config,
    peers: Vec<Peer>,
    /// Connections that wait for this node to come to their meeting, by meeting and node.
    arrivals: Mutex<HashMap<(u64, usize), (Instant, Link)>>,
    arrived: Condvar,
}

/// A request that has been sent. Dropping it gives up on the reply.
pub struct Call<'a> {
    peer: &'a Peer,
    link: Link,
}

impl Mesh {
    /// Contacts nobody yet.
    pub fn new(config: Config) -> Arc<Self> {
        let peers =
            config.addresses.iter().enumerate().map(|(node, address)| Peer::new(node, address));
        let (peers, arrivals) = (peers.collect(), Mutex::default());
        Arc::new(Self { config, peers, arrivals, arrived: Condvar::new() })
    }

    pub fn node(&self) -> usize {
        self.config.node
    }

    pub fn address(&self, node: usize) -> &str {
        &self.config.addresses[node]
    }

    /// Why a node is down, if it is.
    pub fn failure(&self, node: usize) -> Option<Error> {
        self.peers[node].failure()
    }

    /// Fails at once if the node is known to be down.
    pub fn call(&self, node: usize, request: &[&[u8]]) -> Result<Call<'_>> {
        let peer = self.peer(node)?;
        let link = peer.take_idle()?.map_or_else(|| peer.dial(&self.config, Purpose::Calls), Ok)?;
        link.send(request).map_err(|cause| peer.lost(&cause))?;
        Ok(Call { peer, link })
    }

    /// A connection with each other one of the first `nodes`, which must all come to the meeting.
    pub fn meet(&self, meeting: u64, nodes: usize) -> Result<Vec<Option<Link>>> {
        let mut links = Vec::new();
        for node in 0..self.node() {
            links.push(Some(self.peer(node)?.dial(&self.config, Purpose::Meeting(meeting))?));
        }
        links.push(None);
        let deadline = Instant::now() + PATIENCE;
        for node in self.node() + 1..nodes {
            let (key, mut arrivals) = ((meeting, node), self.arrivals.lock());
            self.arrived.wait_while_until(&mut arrivals, |it| !it.contains_key(&key), deadline);
            let (_, link) =
                arrivals.remove(&key).ok_or_else(|| unavailable(node, "it did not join in"))?;
            links.push(Some(link));
        }
        Ok(links)
    }

    fn arrive(&self, meeting: u64, node: usize, link: Link) {
        let mut arrivals = self.arrivals.lock();
        arrivals.retain(|_, (since, _)| since.elapsed() < 2 * PATIENCE);
        arrivals.insert((meeting, node), (Instant::now(), link));
        self.arrived.notify_all();
    }

    fn peer(&self, node: usize) -> Result<&Peer> {
        let unknown = || format!("it is not in the --cluster of node {}", self.node());
        self.peers.get(node).ok_or_else(|| unavailable(node, unknown()))
    }
}

impl Call<'_> {
    /// Waits for as long as the node is up.
    pub fn reply(self) -> Result<Message> {
        let reply = self.link.receive().map_err(|cause| self.peer.lost(&cause))?;
        self.peer.keep_idle(self.link);
        Ok(reply)
    }
}

/// Drivers take this code as a reason to try the transaction again.
pub fn unavailable(node: usize, cause: impl std::fmt::Display) -> Error {
    Error::new(SqlState::SERIALIZATION_FAILURE, format!("node {node} is unavailable: {cause}"))
        .with_hint("The transaction might succeed if retried.")
}
