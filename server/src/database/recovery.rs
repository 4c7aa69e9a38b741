//! From a version to a checkpoint, and from a checkpoint and the log's tail back to a version.
//!
//! Replay never fills an index: a record carries the contents of those that its commit created.

use std::sync::Arc;

use foldhash::HashMap;
use freshet_engine::cluster::Cluster;
use freshet_engine::{IndexId, Saved, Snapshot, Workers, catch_panic};
use freshet_sql::Catalog;
use freshet_storage::{Checkpoint, Recovered, Run, StoredRun};
use freshet_types::{Result, datetime};

use super::documents::{self, Documents, Edit};
use super::history::{self, Moment};
use super::version::{Version, retain, roots, sum};
use crate::{STACK_BYTES, links};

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
pub fn recover(
    recovered: Recovered,
    workers: Workers,
    cluster: Option<&Arc<Cluster>>,
    rebuilds: bool,
) -> Result<Version> {
    freshet_expr::routine::set_compiler(freshet_executor::compile_body);
    // Stored plans nest as deeply as the sessions that made them allowed.
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
        let work = || catch_panic(|| replay(recovered, workers, cluster, rebuilds));
        builder.spawn_scoped(scope, work)?.join().expect("panics are caught")
    })
}

fn replay(
    Recovered { checkpoint, tail }: Recovered,
    workers: Workers,
    cluster: Option<&Arc<Cluster>>,
    rebuilds: bool,
) -> Result<Version> {
    let is_new = checkpoint.documents.is_empty();
    let mut replay = Replay {
        documents: if is_new { Documents::initial() } else { Documents::empty() },
        snapshot: Snapshot::default(),
        roots: HashMap::default(),
        retained: HashMap::default(),
        moment: Moment { commit: checkpoint.commit, time: 0 },
        unstepped: Vec::new(),
        unstepped_rows: 0,
        workers,
        cluster: cluster.cloned(),
    };
    cluster.inspect(|cluster| replay.snapshot.divide(Arc::clone(cluster), []));
    let edits: Vec<Edit> =
        checkpoint.documents.into_iter().map(|(n, json)| (n, Some(json))).collect();
    replay.define(&edits, checkpoint.indexes)?;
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
                &record.documents,
                installed.map(|parts| (parts[0].0, runs(parts))).collect(),
            )?;
        }
        replay.change(record.changes, Moment { commit: record.commit, time: record.time })?;
    }
    replay.step()?;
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
}

impl Replay {
    /// Does what a commit does before its step.
    fn define(&mut self, edits: &[Edit], indexes: Vec<(u128, Vec<StoredRun>)>) -> Result<()> {
        self.step()?;
        let indexes = indexes.into_iter().map(|(index, runs)| (IndexId(index), runs)).collect();
        self.snapshot
            .load(Saved { indexes, ..documents::for_engine(edits, self.cluster.as_ref())? })?;
        for (view, successor) in documents::swaps(edits)? {
            self.unstepped.push((view, self.snapshot.swap(view, successor)?));
        }
        self.documents.apply(edits);
        let mut may_have_dropped = false;
        for (name, json) in edits {
            may_have_dropped |= self.roots.remove(name).is_some();
            let object =
                Catalog::from_documents(json.as_deref().map(|json| (name.as_str(), json)))?;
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
