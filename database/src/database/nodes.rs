//! The database as node 0 of a cluster, and the other nodes, which only hold pieces for it.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use freshet_engine::cluster::{Census, Cluster, ClusterConfig, Division};
use freshet_engine::{IndexId, Snapshot};
use freshet_mesh::Mesh;
use freshet_sql::Catalog;
use freshet_sql::catalog::RelationKind;
use freshet_storage::{Checkpoint, Pieces, Recovered};
use freshet_types::{Result, SqlState};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Shared;
use crate::STACK_BYTES;
use crate::recovery::checkpoint;
use crate::version::documents::unreadable;
use crate::version::{Edit, Version, semantics};

/// It rises whenever nodes of one release could not understand each other.
const PROTOCOL: u32 = 1;
const DOCUMENT: &str = "cluster";
const RETRY: Duration = Duration::from_millis(100);

/// How this process takes part in a cluster.
pub struct Membership {
    pub addresses: Vec<String>,
    pub node: usize,
    pub listener: TcpListener,
    pub secret: String,
    pub tls: Arc<rustls::ServerConfig>,
    /// The flags give the certificate.
    pub encrypts_loopback: bool,
    pub shard_rows: usize,
    /// Where pieces are copied.
    pub persist: Option<String>,
}

/// This is a stored format.
#[derive(PartialEq, Serialize, Deserialize)]
struct Record {
    database: u64,
    /// Also the last address of each node that has left, from which its pieces are fetched.
    addresses: Vec<String>,
}

pub struct Nodes {
    pub cluster: Arc<Cluster>,
    record: Record,
    /// From before the last checkpoint of each [`Keeper`] that there is.
    censuses: Mutex<Vec<Option<Census>>>,
}

/// Who keeps checkpoints.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keeper {
    Folder,
    Copy,
}

impl Membership {
    /// Serves as a node other than 0, for as long as the process lives.
    pub fn serve(self, data: &Path, workers: usize) -> Result<()> {
        let (pieces, addresses) = (self.pieces(data)?, self.addresses.clone());
        self.start(pieces, addresses, workers).map(drop)
    }

    pub(super) fn lead(self, data: &Path, workers: usize, recovered: &Recovered) -> Result<Nodes> {
        let logged = recovered
            .tail
            .iter()
            .flat_map(|record| &record.documents)
            .rfind(|(name, _)| name == DOCUMENT);
        let json = logged
            .and_then(|(_, json)| json.as_ref())
            .or(recovered.checkpoint.documents.get(DOCUMENT));
        let known = json
            .map(|json| serde_json::from_slice::<Record>(json).map_err(|_| unreadable(DOCUMENT)))
            .transpose()?;
        let pieces = self.pieces(data)?;
        let database =
            known.as_ref().map(|it| it.database).or(pieces.database()).unwrap_or_else(rand::random);
        pieces.claim(database)?;
        let left = known.into_iter().flat_map(|it| it.addresses).skip(self.addresses.len());
        let addresses: Vec<_> = self.addresses.iter().cloned().chain(left).collect();
        if self.addresses.len() > 1 && self.persist.is_none() {
            tracing::warn!(
                "the cluster has no --persist, so each node's disk is the only copy of its data"
            );
        }
        let censuses = Mutex::new(vec![None; 1 + usize::from(self.persist.is_some())]);
        let cluster = self.start(pieces, addresses.clone(), workers)?;
        Ok(Nodes { cluster, record: Record { database, addresses }, censuses })
    }

    fn pieces(&self, data: &Path) -> Result<Pieces> {
        Pieces::open(
            data,
            self.node,
            self.persist.as_deref().map(freshet_connectors::place).transpose()?,
        )
    }

    fn start(self, pieces: Pieces, addresses: Vec<String>, workers: usize) -> Result<Arc<Cluster>> {
        let copying = if self.persist.is_some() { ", with --persist" } else { "" };
        let version = env!("CARGO_PKG_VERSION");
        let stamp = IndexId::fingerprint(semantics::stamp().as_bytes());
        let profile =
            format!("version {version}, semantics {stamp:?}, protocol {PROTOCOL}{copying}");
        let Self { node, secret, shard_rows, .. } = self;
        let mesh = Mesh::new(freshet_mesh::Config {
            addresses,
            node,
            secret,
            encrypts_loopback: self.encrypts_loopback,
            tls: self.tls,
            profile,
        });
        let config = ClusterConfig {
            nodes: self.addresses.len(),
            workers,
            bodies: freshet_executor::BODIES,
            shard_rows,
            stack_bytes: STACK_BYTES,
        };
        Cluster::start(config, mesh, self.listener, pieces)
    }
}

impl Nodes {
    /// Tells the engine the keys of a catalog's tables.
    pub(super) fn divide(&self, snapshot: &mut Snapshot, catalog: &Catalog) {
        let tables =
            catalog.relations().filter(|it| it.kind == RelationKind::Table).filter_map(|table| {
                let own = &table.indexes[0];
                let first =
                    own.key.iter().take(1).map(|(at, order)| (&table.attributes[*at].ty, *order));
                Some((own.id, Division::new(first)?))
            });
        snapshot.divide(self.cluster.clone(), tables);
    }

    /// Recovers, and moves pieces if the number of nodes has changed. Either may have to wait for a node.
    pub(super) fn recover(&self, recover: impl Fn() -> Result<Version>) -> Result<Version> {
        let mut version = patiently(recover)?;
        version.documents.apply(&[self.document()]);
        self.divide(&mut version.snapshot, &version.catalog);
        if patiently(|| version.snapshot.redivide())? {
            tracing::info!("the data has been moved to the nodes that --cluster names");
        }
        Ok(version)
    }

    /// Who the nodes are. It goes with all that may name pieces: a checkpoint, and a record of DDL.
    pub(super) fn document(&self) -> Edit {
        (DOCUMENT.to_owned(), Some(serde_json::to_vec(&self.record).expect("plain data").into()))
    }
}

impl Shared {
    /// Gives `save` a checkpoint of the latest version. Then the nodes may remove the pieces that no keeper needs.
    pub(super) fn save_latest(
        &self,
        keeper: Keeper,
        save: impl FnOnce(Checkpoint) -> Result<()>,
    ) -> Result<()> {
        let Some(Nodes { cluster, censuses, .. }) = &self.nodes else {
            let latest = checkpoint(&self.latest());
            return save(latest);
        };
        // The snapshot holds the pieces meanwhile, in case a later checkpoint is saved first.
        let (census, version) = (cluster.census(keeper == Keeper::Folder), self.latest());
        let (_snapshot, latest) = (version.snapshot.clone(), checkpoint(&version));
        drop(version);
        if keeper == Keeper::Copy && censuses.lock()[keeper as usize].is_none() {
            cluster.copy_pieces(&census)?;
        }
        save(latest)?;
        let mut censuses = censuses.lock();
        censuses[keeper as usize] = Some(census);
        let all = censuses.iter().cloned().reduce(|one, other| Some(one?.union(&other?)));
        drop(censuses);
        all.flatten().inspect(|census| cluster.sweep(census));
        Ok(())
    }
}

fn patiently<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut last = None;
    loop {
        match attempt() {
            Err(error) if error.code() == SqlState::SERIALIZATION_FAILURE => {
                if last.replace(error.clone()).as_ref() != Some(&error) {
                    tracing::warn!("waiting to start, as {}", error.message());
                }
                std::thread::sleep(RETRY);
            }
            outcome => return outcome,
        }
    }
}
