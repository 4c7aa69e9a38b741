//! From a version to a checkpoint, and from a checkpoint and the log's tail back to a version.
//!
//! Replay never fills an index: a record carries the contents of those that its commit created.
//! That is unless another release wrote them, in which case they are [refilled](refill).

pub(crate) mod format_1;
pub mod refill;

use std::sync::Arc;

use freshet_engine::cluster::Cluster;
use freshet_engine::{IndexId, Saved, Snapshot, UNREADABLE_PLAN, Workers, catch_panic};
use freshet_sql::Catalog;
use freshet_sql::catalog::DOCUMENT_PREFIX;
use freshet_storage::{Checkpoint, Record, Recovered, Run};
use freshet_types::{Result, datetime};
use refill::{Refill, Stored};

use crate::STACK_BYTES;
use crate::version::apply::{self, Applier, Lacking};
use crate::version::documents::{self, Documents, Edit};
use crate::version::history::{self, Moment};
use crate::version::{Version, retain, roots, semantics, watermarks};

/// Small commits are replayed together, in steps of about this many rows.
const REPLAY_ROWS: usize = 1 << 14;

pub fn checkpoint(version: &Version) -> Checkpoint {
    let saved = version.snapshot.save();
    let others = version.documents.iter().map(|(name, json)| (name.clone(), json.clone()));
    Checkpoint {
        commit: version.commit,
        documents: others.chain(documents::of_engine(&saved)).collect(),
        indexes: saved.indexes.into_iter().map(|(index, runs)| (index.0, runs)).collect(),
    }
}

/// With `rebuilds`, damaged stages are filled again before the log is replayed.
///
/// A refill is one more commit, which no log has. The caller must then save a checkpoint.
pub fn recover(
    mut recovered: Recovered,
    workers: Workers,
    cluster: Option<&Arc<Cluster>>,
    rebuilds: bool,
) -> Result<Version> {
    with_deep_stack(|| {
        if prepare(&mut recovered)? {
            match replay(recovered.clone(), workers, cluster, rebuilds, None) {
                Err(error) if error.code() == UNREADABLE_PLAN => {
                    tracing::warn!("{}", error.message())
                }
                replayed => return replayed,
            }
        }
        tracing::info!("another release wrote this database, so its views are filled again");
        let mut edits = recovered.tail.iter().flat_map(|record| &record.documents);
        let may_defer = !edits.any(|(name, _)| name.starts_with(DOCUMENT_PREFIX));
        replay(recovered, workers, cluster, false, Some(Refill::new(workers, may_defer)))
    })
}

/// The documents and the catalog at the last commit, without the work of replaying its rows.
pub fn definitions(recovered: &Recovered) -> Result<(Documents, Catalog)> {
    let mut recovered = recovered.clone();
    with_deep_stack(|| {
        prepare(&mut recovered)?;
        let mut documents = Documents::empty();
        documents.apply(&edits_of(recovered.checkpoint.documents));
        recovered.tail.iter().for_each(|record| documents.apply(&record.documents));
        documents.catalog().map(|catalog| (documents, catalog))
    })
}

/// The catalog of a checkpoint, and its stages unless they are another release's. It fills nothing.
pub fn inspect(checkpoint: Checkpoint) -> Result<(Catalog, Snapshot)> {
    let mut recovered = Recovered { checkpoint, tail: Vec::new() };
    with_deep_stack(|| {
        if !prepare(&mut recovered)? {
            return Ok((definitions(&recovered)?.1, Snapshot::default()));
        }
        let version = replay(recovered, workers(1), None, false, None)?;
        Ok((version.catalog, version.snapshot))
    })
}

/// Stored SQL and plans nest as deeply as the sessions that made them allowed.
fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
        builder.spawn_scoped(scope, || catch_panic(work))?.join().expect("panics are caught")
    })
}

/// Brings the documents to today's format, and tells whether their stamp is this release's.
fn prepare(recovered: &mut Recovered) -> Result<bool> {
    if recovered.commit() == 0 {
        let initial = Documents::initial();
        recovered.checkpoint.documents =
            initial.iter().map(|(name, json)| (name.clone(), json.clone())).collect();
        return Ok(true);
    }
    // Until there is a checkpoint, the first record has what a database begins with.
    let first = |name: &str| {
        let edits = recovered.tail.iter().take(1).flat_map(|record| &record.documents);
        let logged = edits.filter(|(other, _)| other == name).find_map(|(_, json)| json.clone());
        recovered.checkpoint.documents.get(name).cloned().or(logged)
    };
    if first(documents::FORMAT).is_none() {
        return format_1::migrate(recovered).map(|()| false);
    }
    Ok(first(documents::SEMANTICS).is_some_and(|stamp| *stamp == *semantics::stamp().as_bytes()))
}

fn edits_of(documents: impl IntoIterator<Item = (String, Arc<[u8]>)>) -> Vec<Edit> {
    documents.into_iter().map(|(name, json)| (name, Some(json))).collect()
}

fn replay(
    Recovered { checkpoint, tail }: Recovered,
    workers: Workers,
    cluster: Option<&Arc<Cluster>>,
    rebuilds: bool,
    mut refill: Option<Refill>,
) -> Result<Version> {
    let applier = Applier { workers, cluster, defined: None, stepped: None };
    let mut version = Version::empty(checkpoint.commit);
    if let Some(cluster) = cluster {
        version.snapshot.divide(cluster.clone(), []);
    }
    let mut edits = edits_of(checkpoint.documents);
    let mut indexes =
        checkpoint.indexes.into_iter().map(|(id, runs)| (IndexId(id), runs)).collect();
    if let Some(refill) = &mut refill {
        build_again(refill, &mut version, &mut edits, std::mem::take(&mut indexes), cluster)?;
    }
    applier.define(&mut version, &edits, indexes)?;
    if rebuilds {
        version.snapshot.rebuild(&workers)?;
    }

    let mut tail = tail.into_iter().peekable();
    while let Some(mut record) = tail.next() {
        if let Some(refill) = refill.as_mut().filter(|_| defines(&record)) {
            let indexes = apply::installed(&record);
            let lacking =
                build_again(refill, &mut version, &mut record.documents, indexes, cluster)?;
            record.changes.extend(lacking.into_iter().map(|(view, run)| (view.0, run)));
            record.installed.clear();
        }
        // History tells commits apart, and so do some stages.
        if !defines(&record) && version.retained.is_empty() && !version.snapshot.has_memory() {
            let mut rows = changed_rows(&record);
            while let Some(next) = tail.next_if(|next| rows <= REPLAY_ROWS && !defines(next)) {
                rows += changed_rows(&next);
                (record.commit, record.time) = (next.commit, next.time);
                record.documents.extend(next.documents);
                record.changes.extend(next.changes);
            }
        }
        version = Arc::unwrap_or_clone(applier.apply(Arc::new(version), &record)?.version);
    }
    if let Some(refill) = refill {
        end_refill(refill, &mut version)?;
    }
    version.time = datetime::now().max(version.time);
    version.catalog = version.documents.catalog()?;
    version.watermarked = watermarks::watermarked(&version.catalog);
    Ok(version)
}

/// Whether it does more than add rows, and so cannot be replayed together with others.
fn defines(record: &Record) -> bool {
    !record.installed.is_empty()
        || record.changes.iter().any(|(id, _)| IndexId(*id).truncated().is_some())
        || record.documents.iter().any(documents::is_definition)
}

fn changed_rows(record: &Record) -> usize {
    record.changes.iter().map(|(_, run)| run.len()).sum()
}

/// Fills what another release's edits define, and leaves the edits as if this release had made them,
/// less their stages. Gives the rows that replaced views lack.
fn build_again(
    refill: &mut Refill,
    version: &mut Version,
    edits: &mut Vec<Edit>,
    indexes: Vec<(IndexId, Vec<Arc<Run>>)>,
    cluster: Option<&Arc<Cluster>>,
) -> Result<Lacking> {
    let swaps = documents::swaps(edits)?.into_iter().collect();
    let mut stored = Stored { indexes: Snapshot::default(), swaps };
    let pieces = documents::for_engine(edits, cluster)?.pieces;
    stored.indexes.load(Saved { plans: Vec::new(), indexes, pieces })?;
    let lacking = refill.define(edits, &stored, &mut version.snapshot)?;
    edits.retain(|(name, _)| !documents::is_for_engine(name));
    retain(&mut version.snapshot, roots(refill.catalog()));
    Ok(lacking)
}

/// What views gained by the refill is a commit of its own, since sinks may have sent all before it.
fn end_refill(Refill { corrections, .. }: Refill, version: &mut Version) -> Result<()> {
    (version.commit, version.time) = (version.commit + 1, datetime::now().max(version.time + 1));
    version.documents.apply(&documents::stamps());
    let mut retained = version.retained.to_vec();
    // Damage fails the statements that need it, and keeps no database from opening.
    retained.retain(|(id, _)| version.snapshot.check_index(id.history()).is_ok());
    let moment = Moment { commit: version.commit, time: version.time };
    history::record(&mut version.snapshot, &corrections, &retained, moment)
}

/// Workers that can run every function that a view may call.
pub fn workers(count: usize) -> Workers {
    Workers::new(count).with_bodies(freshet_executor::BODIES)
}
