//! Runs a job again and again, with growing pauses after trouble, until the catalog drops it.

use std::time::{Duration, Instant};

use freshet_engine::catch_panic;
use freshet_types::SqlState;

use super::{Definition, Job, Jobs, refills, sink, source, timers, trailing};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const MAX_DELAY: Duration = Duration::from_secs(5);

pub(super) fn supervise(jobs: &Jobs, job: &Job) {
    let (shared, connectors, mut delay) = (&jobs.shared, &jobs.shared.connectors, FIRST_DELAY);
    loop {
        let mut running = jobs.running.lock();
        let version = shared.latest();
        if connectors.is_stopping() || Job::all(&version).all(|other| other != *job) {
            running.remove(job);
            return connectors.statuses.retain(&version.catalog);
        }
        drop(running);
        let (relations, catalog, started) =
            (job.relations(&version), version.catalog.version(), Instant::now());
        let definition = Definition::read(jobs, job, &version);
        drop(version);
        let outcome = definition.and_then(|definition| {
            let options = definition.options.clone();
            let run = || match job {
                Job::Sink(_) => sink::run(definition),
                Job::Source(_) | Job::Group(_) => source::run(definition),
                Job::Trailing(view) => trailing::run(shared, *view),
                Job::Expiry(table) => timers::expire(jobs, *table),
                Job::Clock => timers::tick(shared),
                Job::Watermarks => timers::move_watermarks(shared),
                Job::Refills => refills::run(jobs),
            };
            catch_panic(run)
                .map_err(|error| options.iter().fold(error, |error, it| it.redact(error)))
        });
        let Err(error) = outcome else { continue };
        let lacks_node = shared.nodes.is_some()
            && error.code() == SqlState::SERIALIZATION_FAILURE
            && error != freshet_connectors::restart();
        let is_trouble = lacks_node || !matches!(&error.code().as_str()[..2], "40" | "57");
        if is_trouble {
            relations.iter().for_each(|relation| connectors.statuses.fail(relation, &error));
        }
        if !is_trouble || started.elapsed() > 2 * MAX_DELAY {
            delay = FIRST_DELAY;
        }
        let pause = if is_trouble {
            delay.mul_f64(rand::random_range(0.75..1.25))
        } else {
            FIRST_DELAY / 5
        };
        // The next round sees that the database is closing.
        let _ = connectors.wait(&connectors.redefined, pause, || {
            is_trouble && shared.latest().catalog.version() != catalog
        });
        delay = MAX_DELAY.min(2 * delay);
    }
}
