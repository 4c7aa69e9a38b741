//! What a record does to a version. Commits and recovery both come through here, so replaying the
//! log cannot give other than what the commits gave.
//!
//! A record decides everything: the clock and the watermarks are among its changes, and it carries
//! the contents of the indexes that its commit created. Nothing here reads the time or fills an index.

use std::sync::Arc;

use freshet_engine::cluster::Cluster;
use freshet_engine::{Changes, IndexId, Saved, Scope, Workers};
use freshet_sql::catalog::{CLOCK, DOCUMENT_PREFIX};
use freshet_storage::{Record, Run};
use freshet_types::Result;

use super::documents::{self, Edit};
use super::history::{self, Moment};
use super::{Version, retain, roots, sum, watermarks};

/// What applies records.
#[derive(Clone, Copy)]
pub(crate) struct Applier<'a> {
    pub workers: Workers,
    pub cluster: Option<&'a Arc<Cluster>>,
    /// A version that has the record's definitions already, with their SQL bound. Without one, they
    /// are read from the record, and left unbound.
    pub defined: Option<&'a Version>,
    /// What the same changes gave on an earlier version, where their step met the same state.
    pub stepped: Option<&'a Applied>,
}

pub(crate) struct Applied {
    /// Nobody else holds it yet.
    pub version: Arc<Version>,
    /// What the record did to every table and stage.
    pub changes: Changes,
    pub redefinition: Redefinition,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Redefinition {
    pub has_changed_catalog: bool,
    /// Some index has lost its use.
    pub has_dropped: bool,
}

/// For each view that is redefined, what its rows lack to be those of its new definition.
pub(crate) type Lacking = Vec<(IndexId, Arc<Run>)>;

impl Applier<'_> {
    pub fn apply(&self, mut shared: Arc<Version>, record: &Record) -> Result<Applied> {
        let version = Arc::make_mut(&mut shared);
        (version.commit, version.time) = (record.commit, record.time);
        let (mut redefinition, mut lacking) = Default::default();
        if !record.documents.is_empty() || !record.installed.is_empty() {
            (redefinition, lacking) = self.define(version, &record.documents, installed(record))?;
        }
        let rows = record.changes.iter().map(|(table, run)| (IndexId(*table), run.clone()));
        let tables = sum(rows.chain(lacking));
        let changes = match self.stepped {
            Some(Applied { version: stepped, changes, .. }) => {
                version.snapshot.adopt_step(tables, &stepped.snapshot, changes)?
            }
            None => version.snapshot.step(tables, Scope::All, &self.workers)?,
        };
        let moment = Moment { commit: record.commit, time: record.time };
        history::record(&mut version.snapshot, &changes, &version.retained, moment)?;
        Ok(Applied { version: shared, changes, redefinition })
    }

    /// The part before the step, which is all that a checkpoint needs. Also gives the rows that
    /// redefined views lack, which the step must add.
    pub fn define(
        &self,
        version: &mut Version,
        edits: &[Edit],
        indexes: Vec<(IndexId, Vec<Arc<Run>>)>,
    ) -> Result<(Redefinition, Lacking)> {
        version.documents.apply(edits);
        if edits.iter().any(|(name, _)| name == documents::ROW_IDS) {
            version.row_id_ceiling = version.documents.row_id_ceiling()?;
        }
        if indexes.is_empty() && !edits.iter().any(documents::is_definition) {
            return Ok(Default::default());
        }
        let saved = Saved { indexes, ..documents::for_engine(edits, self.cluster)? };
        version.snapshot.load(saved.clone())?;
        let before = version.catalog.clone();
        if let Some(defined) = self.defined {
            version.snapshot.inherit_work(&defined.snapshot, &saved);
            version.catalog = defined.catalog.clone();
        } else {
            version.catalog.read(edits.iter().map(|(name, json)| (&**name, json.as_deref())))?;
        }
        let mut lacking = Vec::new();
        for (view, successor) in documents::swaps(edits)? {
            lacking.push((view, version.snapshot.swap(view, successor)?));
        }
        version.retained = history::combined(history::retained(&version.catalog));
        version.watermarked = watermarks::watermarked(&version.catalog);
        let oids =
            edits.iter().filter_map(|(name, _)| name.strip_prefix(DOCUMENT_PREFIX)?.parse().ok());
        let (mut unnamed, mut has_dropped) = (Vec::new(), !lacking.is_empty());
        for old in oids.filter_map(|oid| before.get_relation(oid)) {
            has_dropped |= version.catalog.get_relation(old.oid).is_none();
            unnamed.extend(old.roots().filter(|id| !version.catalog.has_root(*id)));
        }
        has_dropped |= !unnamed.is_empty();
        if lacking.is_empty() {
            version.snapshot.release(unnamed, |id| id == CLOCK || version.catalog.has_root(id));
        } else {
            retain(&mut version.snapshot, roots(&version.catalog));
        }
        let has_changed_catalog = version.catalog.version() != before.version();
        Ok((Redefinition { has_changed_catalog, has_dropped }, lacking))
    }
}

pub(crate) fn installed(record: &Record) -> Vec<(IndexId, Vec<Arc<Run>>)> {
    let mut indexes = Vec::new();
    for parts in record.installed.chunk_by(|left, right| left.0 == right.0) {
        let runs = parts.iter().map(|(_, run)| run.clone()).collect();
        indexes.push((IndexId(parts[0].0), runs));
    }
    indexes
}
