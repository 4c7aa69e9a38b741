//! Connections between the nodes of a cluster. It carries bytes, and knows nothing of their meaning.
//!
//! Every connection begins with a [handshake](handshake). Then it either carries calls, one at a
//! time, or joins a *meeting*: a connection between each two nodes, which a computation has to itself.

mod handshake;
mod link;
mod listener;
mod peer;

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState};
use handshake::Purpose;
pub use link::{Link, Message};
use parking_lot::{Condvar, Mutex};
use peer::Peer;

/// A node that has been silent for this long is taken to be down.
const PATIENCE: Duration = Duration::from_secs(5);
/// A connection for a meeting that this node never heard of is closed after this long.
const MAX_WAIT: Duration = Duration::from_secs(3600);

pub struct Config {
    /// Where each node listens.
    pub addresses: Vec<String>,
    pub node: usize,
    pub secret: String,
    /// Any certificate will do: see the handshake.
    pub tls: Arc<rustls::ServerConfig>,
    /// Connections beyond loopback always have TLS.
    pub encrypts_loopback: bool,
    /// One line about the release and its settings, which all nodes must have in common.
    pub profile: String,
}

pub struct Mesh {
    config: Config,
    peers: Vec<Peer>,
    meetings: Mutex<Meetings>,
    arrived: Condvar,
}

#[derive(Default)]
struct Meetings {
    /// Connections that wait for this node to come to their meeting, by meeting and node.
    arrivals: HashMap<(u64, usize), (Instant, Link)>,
    /// Those that it gave up on, so that a latecomer is turned away and does not wait for ever.
    abandoned: HashSet<u64>,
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
        let (peers, meetings) = (peers.collect(), Mutex::default());
        Arc::new(Self { config, peers, meetings, arrived: Condvar::new() })
    }

    pub fn node(&self) -> usize {
        self.config.node
    }

    pub fn address(&self, node: usize) -> &str {
        &self.config.addresses[node]
    }

    /// As far as heartbeats tell. A node that has not answered yet is not.
    pub fn is_up(&self, node: usize) -> bool {
        node == self.node() || self.peers[node].is_up()
    }

    /// Fails at once if the node is known to be down.
    pub fn call(&self, node: usize, request: &[&[u8]]) -> Result<Call<'_>> {
        let peer = self.peer(node)?;
        let link = peer.take_idle()?.map_or_else(|| peer.dial(&self.config, Purpose::Calls), Ok)?;
        link.send(request).map_err(|cause| peer.lost(&cause))?;
        Ok(Call { peer, link })
    }

    /// A connection with each other one of the first `nodes`, which may come `delay` later than usual.
    pub fn meet(&self, meeting: u64, nodes: usize, delay: Duration) -> Result<Vec<Option<Link>>> {
        let deadline = Instant::now() + PATIENCE + delay;
        let link = |node: usize| match node.cmp(&self.node()) {
            Ordering::Less => {
                self.peer(node)?.dial(&self.config, Purpose::Meeting(meeting)).map(Some)
            }
            Ordering::Equal => Ok(None),
            Ordering::Greater => self.await_arrival(meeting, node, deadline).map(Some),
        };
        (0..nodes).map(link).collect::<Result<_>>().inspect_err(|_| {
            let mut meetings = self.meetings.lock();
            meetings.arrivals.retain(|(other, _), _| *other != meeting);
            meetings.abandoned.insert(meeting);
        })
    }

    fn await_arrival(&self, meeting: u64, node: usize, deadline: Instant) -> Result<Link> {
        let (peer, mut meetings) = (self.peer(node)?, self.meetings.lock());
        loop {
            if let Some((_, link)) = meetings.arrivals.remove(&(meeting, node)) {
                return Ok(link);
            } else if let Some(failure) = peer.failure() {
                return Err(failure);
            } else if Instant::now() > deadline {
                return Err(unavailable(node, "it did not join in"));
            }
            self.arrived.wait_for(&mut meetings, peer::HEARTBEAT);
        }
    }

    fn arrive(&self, meeting: u64, node: usize, link: Link) {
        let Meetings { arrivals, abandoned } = &mut *self.meetings.lock();
        arrivals.retain(|_, (since, _)| since.elapsed() < MAX_WAIT);
        if !abandoned.contains(&meeting) {
            arrivals.insert((meeting, node), (Instant::now(), link));
            self.arrived.notify_all();
        }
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
