//! From a version to a checkpoint, and from a checkpoint and the log's tail back to a version.
//!
//! Replay never fills an index: a record carries the contents of those that its commit created.
//! That is unless another release wrote them, in which case they are [refilled](super::refill).

use std::sync::Arc;

use foldhash::HashMap;
use freshet_engine::cluster::Cluster;
use freshet_engine::{IndexId, Saved, Snapshot, UNREADABLE_PLAN, Workers, catch_panic};
use freshet_sql::Catalog;
use freshet_sql::catalog::DOCUMENT_PREFIX;
use freshet_storage::{Checkpoint, Recovered, Run, StoredRun};
use freshet_types::{Result, datetime};

use super::documents::{self, Documents, Edit};
use super::history::{self, Moment};
use super::refill::{Refill, Stored};
use super::version::{Version, retain, roots, sum};
use super::{format_1, semantics};
use crate::STACK_BYTES;
use crate::database::links;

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
        let version = replay(recovered, super::workers(1), None, false, None)?;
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
    refill: Option<Refill>,
) -> Result<Version> {
    let mut replay = Replay {
        documents: Documents::empty(),
        snapshot: Snapshot::default(),
        roots: HashMap::default(),
        retained: HashMap::default(),
        moment: Moment { commit: checkpoint.commit, time: 0 },
        unstepped: Vec::new(),
        unstepped_rows: 0,
        workers,
        cluster: cluster.cloned(),
        refill,
    };
    cluster.inspect(|cluster| replay.snapshot.divide(Arc::clone(cluster), []));
    replay.define(edits_of(checkpoint.documents), checkpoint.indexes)?;
    if rebuilds {
        replay.snapshot.rebuild(&workers)?;
    }

    for record in tail {
        if record
            .documents
            .iter()
            .all(|(name, _)| name.starts_with(documents::SEQUENCE) || links::is_note(name))
        {
            replay.documents.apply(&record.documents);
        } else {
            let installed = record.installed.chunk_by(|left, right| left.0 == right.0);
            let runs = |parts: &[(u128, Arc<Run>)]| {
                parts.iter().map(|(_, run)| run.clone().into()).collect()
            };
            replay.define(
                record.documents,
                installed.map(|parts| (parts[0].0, runs(parts))).collect(),
            )?;
        }
        replay.change(record.changes, Moment { commit: record.commit, time: record.time })?;
    }
    replay.step()?;
    replay.end_refill()?;
    let Replay { documents, snapshot, moment, retained, .. } = replay;
    let catalog = documents.catalog()?;
    Ok(Version {
        commit: moment.commit,
        time: datetime::now().max(moment.time),
        retained: history::combined(retained.into_values()),
        watermarked: super::marks::watermarked(&catalog),
        catalog,
        snapshot,
        documents,
        future: Arc::default(),
        moves: Arc::default(),
    })
}

struct Replay {
    documents: Documents,
    snapshot: Snapshot,
    /// The indexes that each document names, so that a drop need not read the whole catalog again.
    roots: HashMap<String, Vec<IndexId>>,
    retained: HashMap<String, (IndexId, i64)>,
    moment: Moment,
    unstepped: Vec<(IndexId, Arc<Run>)>,
    unstepped_rows: usize,
    workers: Workers,
    cluster: Option<Arc<Cluster>>,
    refill: Option<Refill>,
}

impl Replay {
    /// Does what a commit does before its step.
    fn define(&mut self, mut edits: Vec<Edit>, indexes: Vec<(u128, Vec<StoredRun>)>) -> Result<()> {
        self.step()?;
        let indexes = indexes.into_iter().map(|(index, runs)| (IndexId(index), runs)).collect();
        let saved = Saved { indexes, ..documents::for_engine(&edits, self.cluster.as_ref())? };
        let swaps = documents::swaps(&edits)?;
        if let Some(refill) = &mut self.refill {
            let mut stored =
                Stored { indexes: Snapshot::default(), swaps: swaps.into_iter().collect() };
            stored.indexes.load(Saved { plans: Vec::new(), ..saved })?;
            self.unstepped.extend(refill.define(&mut edits, &stored, &mut self.snapshot)?);
        } else {
            self.snapshot.load(saved)?;
            for (view, successor) in swaps {
                self.unstepped.push((view, self.snapshot.swap(view, successor)?));
            }
        }
        self.documents.apply(&edits);
        let mut may_have_dropped = false;
        for (name, json) in &edits {
            may_have_dropped |= self.roots.remove(name).is_some();
            let mut object = Catalog::empty();
            object.read([(name.as_str(), json.as_deref())])?;
            self.retained.remove(name);
            self.retained
                .extend(history::retained(&object).map(|retained| (name.clone(), retained)));
            let named: Vec<IndexId> = roots(&object).collect();
            if !named.is_empty() {
                self.roots.insert(name.clone(), named);
            }
        }
        if may_have_dropped {
            retain(&mut self.snapshot, self.roots.values().flatten().copied());
        }
        Ok(())
    }

    /// What views gained by the refill is a commit of its own, since sinks may have sent all before it.
    fn end_refill(&mut self) -> Result<()> {
        let Some(Refill { corrections, .. }) = self.refill.take() else { return Ok(()) };
        let time = datetime::now().max(self.moment.time + 1);
        self.moment = Moment { commit: self.moment.commit + 1, time };
        self.documents.apply(&documents::stamps());
        let mut retained: Vec<_> = history::combined(self.retained.values().copied()).to_vec();
        // Damage fails the statements that need it, and keeps no database from opening.
        retained.retain(|(id, _)| self.snapshot.load_index(id.history()).is_ok());
        history::record(&mut self.snapshot, &corrections, &retained, self.moment)
    }

    fn change(&mut self, changes: Vec<(u128, Arc<Run>)>, moment: Moment) -> Result<()> {
        let rows: usize = changes.iter().map(|(_, run)| run.len()).sum();
        self.moment = moment;
        self.unstepped_rows += rows;
        self.unstepped.extend(changes.into_iter().map(|(table, run)| (IndexId(table), run)));
        // History tells commits apart, and so do some stages.
        if self.unstepped_rows > REPLAY_ROWS
            || !self.retained.is_empty()
            || self.snapshot.has_memory()
        {
            self.step()?;
        }
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        // With no record in the log, nothing need be read.
        if self.moment.time == 0 {
            return Ok(());
        }
        let retained = history::combined(self.retained.values().copied());
        history::load_for(&self.snapshot, self.unstepped.iter().map(|(id, _)| *id), &retained)?;
        history::step(
            &mut self.snapshot,
            sum(self.unstepped.drain(..)),
            &retained,
            self.moment,
            &self.workers,
        )?;
        self.unstepped_rows = 0;
        Ok(())
    }
}
