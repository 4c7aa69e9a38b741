//! How far the views that call models are behind their inputs.

use std::sync::Arc;

use freshet_engine::{Changes, Index, IndexId, Run};
use freshet_sql::catalog::{Oid, Relation};
use freshet_sql::lower::Gate;

use crate::version::Version;

/// What moves a gate on by one round.
pub fn next_round(version: &Version, gate: IndexId) -> (Changes, Arc<Run>) {
    let index = version.snapshot.index(gate);
    let run = Arc::new(Gate::read(index).unwrap_or_default().next(version.commit).replacing(index));
    ([(gate, Index::from_runs([run.clone()]))].into(), run)
}

/// How many changes wait to enter a view, and the last commit that it has in full if any do.
pub fn backlog(view: &Relation, version: &Version) -> Option<(usize, u64)> {
    let gate = view.upkeep.gate()?;
    let waiting = Some(version.snapshot.open_entries(gate)).filter(|waiting| *waiting > 0)?;
    Some((waiting, Gate::read(version.snapshot.index(gate))?.applied as u64))
}

/// The views that call models among this relation and all that it reads, each after those it reads.
pub fn trailing_views(relation: Oid, version: &Version) -> Vec<Arc<Relation>> {
    let catalog = &version.catalog;
    let below =
        catalog.foundations([relation]).into_iter().filter_map(|oid| catalog.get_relation(oid));
    let mut views: Vec<_> = below.filter(|view| view.upkeep.trails).cloned().collect();
    views.sort_by_cached_key(|view| catalog.foundations([view.oid]).len());
    views
}
