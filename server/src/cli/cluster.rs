//! The flags that make a process one node of a cluster.

use clap::builder::RangedU64ValueParser;
use freshet_database::database::Membership;
use freshet_types::{Error, Result, SqlState};

use super::listen;
use crate::Tls;

const SECRET: &str = "FRESHET_CLUSTER_SECRET";
const MIN_SECRET_BYTES: usize = 16;
const MAX_NODES: usize = 256;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// Where each node listens for the others, in order. All need the same FRESHET_CLUSTER_SECRET
    #[arg(
        long,
        value_name = "HOST:PORT,…",
        env = "FRESHET_CLUSTER",
        value_delimiter = ',',
        requires = "node"
    )]
    cluster: Vec<String>,

    /// Which of them this is. Node 0 serves SQL
    #[arg(long, value_name = "N", env = "FRESHET_NODE", requires = "cluster")]
    node: Option<usize>,

    /// From this many rows, node 0 divides an index or a change among the nodes
    #[arg(
        long,
        value_name = "N",
        env = "FRESHET_SHARD_ROWS",
        default_value_t = 16_384,
        requires = "cluster"
    )]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1 << 30))]
    shard_rows: usize,
}

impl ClusterFlags {
    /// Opens this node's port.
    pub fn membership(
        &self,
        tls: Option<Tls>,
        persist: Option<String>,
    ) -> Result<Option<Membership>> {
        let Some(node) = self.node else { return Ok(None) };
        let invalid = |message: String| Error::new(SqlState::INVALID_PARAMETER_VALUE, message);
        let addresses: Vec<_> =
            self.cluster.iter().map(|address| address.trim().to_owned()).collect();
        if addresses.len() > MAX_NODES {
            return Err(invalid(format!("a cluster may have at most {MAX_NODES} nodes")));
        }
        for (at, address) in addresses.iter().enumerate() {
            if !address.rsplit_once(':').is_some_and(|(host, port)| {
                !host.is_empty() && matches!(port.parse::<u16>(), Ok(1..))
            }) {
                return Err(invalid(format!("--cluster has \"{address}\", which is no HOST:PORT")));
            } else if addresses[..at].contains(address) {
                return Err(invalid(format!("--cluster has {address} twice")));
            }
        }
        let own = addresses
            .get(node)
            .ok_or_else(|| invalid(format!("--node must be from 0 to {}", addresses.len() - 1)))?;
        let secret = std::env::var(SECRET)
            .ok()
            .filter(|secret| secret.len() >= MIN_SECRET_BYTES)
            .ok_or_else(|| {
            invalid(format!("a cluster needs {SECRET}, of at least {MIN_SECRET_BYTES} characters"))
                .with_hint("Give every node the same one.")
        })?;
        let listener = listen::bind(own, "--cluster")?;
        Ok(Some(Membership {
            addresses,
            node,
            listener,
            secret,
            encrypts_loopback: tls.is_some(),
            tls: tls.map_or_else(Tls::temporary, Ok)?.0,
            shard_rows: self.shard_rows,
            persist,
        }))
    }
}
