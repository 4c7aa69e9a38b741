//! What happens because time passes: ticks of the clock, moves of watermarks, and the expiry of rows.

use std::time::Duration;

use freshet_database::database::{Commit, Shared};
use freshet_database::version::watermarks;
use freshet_engine::{Changes, IndexId, Scope};
use freshet_sql::Parsed;
use freshet_sql::catalog::{CLOCK, Oid};
use freshet_types::{Result, TimeZone, Value, datetime, text};

use super::Jobs;

const INTERVAL: Duration = Duration::from_millis(100);

/// Does something at every interval, until the catalog changes.
fn repeat(shared: &Shared, work: impl Fn() -> Result<()>) -> Result<()> {
    let catalog = shared.latest().catalog.version();
    while shared.latest().catalog.version() == catalog {
        shared.connectors.wait(&shared.connectors.redefined, INTERVAL, || false)?;
        work()?;
    }
    Ok(())
}

/// Every commit moves the clock. This makes an empty one when that would change something, so an
/// idle database writes nothing.
pub(super) fn tick(shared: &Shared) -> Result<()> {
    repeat(shared, || {
        let mut snapshot = shared.latest().snapshot.clone();
        let mut moved = Changes::default();
        watermarks::clock(&snapshot, datetime::now())
            .into_iter()
            .for_each(|(id, run)| moved.entry(id).or_default().push(run));
        let changes = snapshot.step(moved, Scope::All, &shared.workers)?;
        let matters = |id: &IndexId| id.is_relation() || !snapshot.follows_only(*id, CLOCK);
        if changes.keys().any(matters) {
            shared.commit(Commit::default()).map(drop)
        } else {
            Ok(())
        }
    })
}

/// A row that was dated after its commit moves its table's watermark once its time has come.
pub(super) fn move_watermarks(shared: &Shared) -> Result<()> {
    repeat(shared, || {
        if shared.latest().has_rows_due(datetime::now()) {
            shared.commit(Commit { moves_watermarks: true, ..Commit::default() })?;
        }
        Ok(())
    })
}

/// Rows expire by an ordinary `DELETE`, so locks and foreign keys hold for them too.
pub(super) fn expire(jobs: &Jobs, table: Oid) -> Result<()> {
    let shared = &jobs.shared;
    repeat(shared, || {
        let Some((statement, mut session)) = deletion(shared, table).zip(jobs.session()) else {
            return Ok(());
        };
        session.transaction().is_expiring = true;
        session.run(statement)?;
        session.sync()?;
        shared.connectors.statuses.report(table, 0);
        Ok(())
    })
}

fn deletion(shared: &Shared, table: Oid) -> Option<Parsed> {
    let catalog = &shared.latest().catalog;
    let table = catalog.get_relation(table)?;
    let ttl = table.timing.ttl?;
    let column = &table.attributes[ttl.column];
    let cutoff = datetime::checked_timestamp((datetime::now() - ttl.micros).into()).ok()?;
    let cutoff = text::format(&Value::Int(cutoff), &column.ty, &TimeZone::utc());
    Some(Parsed::expire(table, &column.name, cutoff, catalog))
}
