//! Fills the views that a [refill](freshet_database::recovery::refill) has left for later, while the server runs.

use std::sync::Arc;
use std::time::Duration;

use freshet_database::monitor::is_lasting;
use freshet_database::recovery::refill::{self, is_refilling};
use freshet_database::version::Version;
use freshet_sql::Parsed;
use freshet_sql::catalog::{Oid, Relation};
use freshet_types::{Result, SqlState};

use super::Jobs;

/// How long a view that cannot be filled waits for another attempt, unless DDL comes first.
const PATIENCE: Duration = Duration::from_secs(600);

/// Tries each view once, after those that it reads.
pub(super) fn run(jobs: &Jobs) -> Result<()> {
    let shared = &jobs.shared;
    let (connectors, mut failed, mut passing) = (&shared.connectors, Vec::new(), None);
    loop {
        let version = shared.latest();
        let Some((view, mut session)) = next(&version, &failed).zip(jobs.session()) else { break };
        let refresh = Parsed::refresh(&view, &version.catalog);
        drop(version);
        match session.run(refresh).and_then(|_| session.sync()) {
            Ok(()) => {
                connectors.statuses.recover(view.oid);
                tracing::info!(name = view.name, "a materialized view has been refilled");
            }
            Err(error) if matches!(&error.code().as_str()[..2], "40" | "57") => return Err(error),
            Err(error) => {
                connectors.statuses.fail(&view, &error);
                failed.push(view.oid);
                if !is_lasting(&error) && error.code() != SqlState::OUT_OF_MEMORY {
                    passing = Some(error);
                }
            }
        }
    }
    let (catalog, is_left) = {
        let version = shared.latest();
        (version.catalog.version(), refill::has_any(&version.snapshot))
    };
    passing.map_or(Ok(()), Err)?;
    connectors.wait(&connectors.redefined, PATIENCE, || {
        !is_left || shared.latest().catalog.version() != catalog
    })
}

/// Views that call models come last, since they may wait long for answers.
fn next(Version { catalog, snapshot, .. }: &Version, failed: &[Oid]) -> Option<Arc<Relation>> {
    let is_due = |view: &Relation| is_refilling(view, snapshot);
    let is_ready = |view: &Relation| {
        let below = catalog.foundations(view.dependencies.iter().copied());
        !below.iter().filter_map(|oid| catalog.get_relation(*oid)).any(|it| is_due(it))
    };
    let mut due: Vec<_> =
        catalog.relations().filter(|it| is_due(it) && !failed.contains(&it.oid)).collect();
    due.sort_by_key(|view| view.upkeep.trails);
    due.into_iter().find(|view| is_ready(view)).cloned()
}
