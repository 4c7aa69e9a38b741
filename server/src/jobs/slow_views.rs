//! Logs the views that slow commits down. It samples the time that their stages have counted, so
//! commits do nothing for it. A stage counts a step when that ends, so a slow step is in one sample.

use std::sync::Weak;
use std::thread;
use std::time::Duration;

use foldhash::HashMap;
use freshet_database::database::Shared;
use freshet_database::monitor::named_indexes;
use freshet_database::version::Version;
use freshet_engine::{Cost, IndexId};
use freshet_sql::catalog::RelationKind;

const PERIOD: Duration = Duration::from_secs(1);

/// By stage, its time and its steps.
type Sample = HashMap<IndexId, (Duration, u64)>;

/// Ends with the database.
pub(crate) fn watch(database: Weak<Shared>, threshold: Duration) -> std::io::Result<()> {
    let watch = move || {
        let (mut last, mut commit) = (Sample::default(), None);
        while let Some(version) = database.upgrade().map(|shared| shared.latest()) {
            if commit.replace(version.commit) != Some(version.commit) {
                last = compare(&version, &last, threshold);
            }
            drop(version);
            thread::sleep(PERIOD);
        }
    };
    thread::Builder::new().name("slow views".into()).spawn(watch).map(drop)
}

/// A stage that is new to `last` has been filled, which is its statement's slowness.
fn compare(Version { catalog, snapshot, .. }: &Version, last: &Sample, slow: Duration) -> Sample {
    let (named, mut next) = (named_indexes(catalog), Sample::default());
    for view in
        catalog.relations().filter(|it| matches!(it.kind, RelationKind::MaterializedView(_)))
    {
        let costs = snapshot.costs(view.indexes[0].id, &|id| named.contains(&id));
        next.extend(costs.iter().map(|cost| (cost.stage, (cost.time, cost.steps))));
        let growth = |cost: &Cost| {
            let (time, steps) = last.get(&cost.stage).copied().unwrap_or((cost.time, cost.steps));
            (cost.time.saturating_sub(time), cost.steps.saturating_sub(steps))
        };
        let duration: Duration = costs.iter().map(|cost| growth(cost).0).sum();
        if let Some((worst, stage)) = costs.iter().zip(1..).max_by_key(|(cost, _)| growth(cost))
            && duration >= slow
        {
            tracing::warn!(
                duration_ms = duration.as_millis() as u64,
                schema = catalog.object(view.schema).map(|schema| schema.name()),
                view = view.name,
                slowest_stage = stage,
                steps = growth(worst).1,
                "slow view"
            );
        }
    }
    next
}
