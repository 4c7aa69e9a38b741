//! Keeps a view that calls models.
//!
//! Its inputs' changes wait at a gate. The next round is rehearsed on a private snapshot, to find
//! what the models must be asked. Once their answers are stored, a commit lets the round in whole.

use std::sync::Arc;
use std::time::Duration;

use freshet_database::database::Shared;
use freshet_database::database::connectors::{backlog, commit_rows, next_round};
use freshet_database::monitor::is_lasting;
use freshet_database::recovery::refill::is_refilling;
use freshet_sql::catalog::{Oid, Relation};
use freshet_types::{Result, datetime};

/// How long an idle view, or one that a model has turned down, waits if nothing changes.
const PATIENCE: Duration = Duration::from_secs(600);

pub(super) fn run(shared: &Shared, oid: Oid) -> Result<()> {
    let connectors = &shared.connectors;
    // Since when the closed round and the open one may have had changes.
    let (mut closed, mut open) = (None, None);
    loop {
        let version = shared.latest();
        let Some(view) = version.catalog.get_relation(oid).cloned() else { return Ok(()) };
        let Some(gate) = view.upkeep.gate() else { return Ok(()) };
        let (commit, catalog) = (version.commit, version.catalog.version());
        if backlog(&view, &version).is_none() {
            if !is_refilling(&view, &version.snapshot) {
                connectors.statuses.report(oid, 0);
            }
            let stages = version.snapshot.stages_of(view.indexes[0].id);
            drop(version);
            (closed, open) = (None, None);
            connectors.await_change(&stages, PATIENCE, || shared.latest().commit != commit)?;
            continue;
        }
        connectors.statuses.trail(oid, closed.unwrap_or(*open.get_or_insert_with(datetime::now)));
        let (changes, run) = next_round(&version, gate);
        let questions = version.snapshot.rehearse(changes, view.indexes[0].id, &shared.workers)?;
        drop(version);
        if questions.is_empty() {
            commit_rows(shared, oid, |now| now.upkeep.gate() == Some(gate), (gate, run))?;
            (closed, open) = (open, Some(datetime::now()));
            continue;
        }
        let wait = |duration| {
            connectors.wait(&connectors.redefined, duration, || false)?;
            let is_same = |now: &Arc<Relation>| now.upkeep.gate() == Some(gate);
            shared
                .latest()
                .catalog
                .get_relation(oid)
                .filter(|now| is_same(now))
                .map(drop)
                .ok_or_else(freshet_connectors::restart)
        };
        match shared.store_answers(&questions, &wait) {
            Ok(()) => connectors.statuses.recover(oid),
            // A wrong key or a spent quota does not get better for being tried again.
            Err(error) if is_lasting(&error) => {
                connectors.statuses.fail(&view, &error);
                connectors.wait(&connectors.redefined, PATIENCE, || {
                    shared.latest().catalog.version() != catalog
                })?;
            }
            Err(error) => return Err(error),
        }
    }
}
