//! `/metrics`, in Prometheus's text format. Most are columns of the `freshet` schema.

use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::Relaxed;

use freshet_database::monitor::Monitor;
use freshet_session::{BUCKETS, Sessions};
use freshet_types::{Result, datetime};

use super::sql::texts;
use crate::{Outcome, Session};

pub const TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A sample of each metric for each row. A metric whose name ends in `_total` is a counter.
struct Family {
    from: &'static str,
    labels: &'static [&'static str],
    /// The name, the value in SQL, and the meaning.
    metrics: &'static [[&'static str; 3]],
}

const LAG: &str = "extract(epoch FROM lag)";
const IS_UP: &str = "(state IN ('starting', 'running'))::int";

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    Family { from: "memory", labels: &[], metrics: &[
        ["commits_total", "freshet.current_commit()", "Commits since the database was created."],
        ["memory_limit_bytes", "limit_bytes", "The limit on memory."],
        ["memory_resident_bytes", "resident_bytes", "Memory that the process holds."],
        ["memory_spilled_bytes", "spilled_bytes", "Work in progress that has spilled to files."],
        ["memory_filed_bytes", "filed_bytes", "Rows that are read from segments, by their size in memory."],
        ["memory_cache_bytes", "cache_bytes", "The blocks of those that are cached."],
    ] },
    Family { from: "relations", labels: &["schema", "name", "kind"], metrics: &[
        ["relation_rows", "rows", "An estimate of the rows of a table, source or view."],
        ["relation_bytes", "bytes", "The size of those rows."],
        ["relation_changes_total", "changes", "Rows added and removed."],
    ] },
    Family { from: "relations", labels: &["schema", "name"], metrics: &[
        ["view_busy_seconds_total", "seconds", "Time in the view's stages, shared ones included."],
    ] },
    Family { from: "views", labels: &["schema", "name"], metrics: &[
        ["view_up", "(state IN ('live', 'trailing'))::int", "0 if the view has an error, or its model or a source is not running."],
        ["view_state_bytes", "state_bytes", "State that maintains the view, shared state included."],
        ["view_lag_seconds", LAG, "How long the view has waited for a model."],
    ] },
    Family { from: "sources", labels: &["schema", "name", "connector"], metrics: &[
        ["source_up", IS_UP, "0 if the source is retrying or paused."],
        ["source_lag_seconds", LAG, "How long the source has had work left."],
        ["source_backlog", "backlog", "What is left upstream, in the connector's unit."],
        ["source_rejected_records", "errors", "Records that cannot be read."],
    ] },
    Family { from: "sinks", labels: &["schema", "name", "connector"], metrics: &[
        ["sink_up", IS_UP, "0 if the sink is retrying or paused."],
        ["sink_lag_seconds", LAG, "How long the sink has had work left."],
        ["sink_backlog", "backlog", "What is left to deliver."],
    ] },
    Family { from: "watermarks", labels: &["schema", "relation"], metrics: &[
        ["late_rows_total", "late_rows", "Rows that came behind a watermark."],
    ] },
    Family { from: "nodes", labels: &["node"], metrics: &[
        ["node_up", "(state = 'up')::int", "0 if the node of the cluster cannot be used."],
        ["node_state_bytes", "state_bytes", "What the node holds of all indexes."],
    ] },
    Family { from: "persistence", labels: &[], metrics: &[
        ["persistence_up", IS_UP, "0 if the remote copy is retrying or fenced off."],
        ["persistence_lag_seconds", LAG, "How long the remote copy has been behind."],
    ] },
];

pub fn all(session: &mut Session) -> Result<String> {
    session.configure("application_name", "metrics")?;
    let mut page = Page(String::new());
    for family in FAMILIES {
        page.add_family(family, &family.rows(session)?);
    }
    page.add_process(&session.database().shared.monitor, session.peers());
    Ok(page.0)
}

impl Family {
    /// Each has the labels, and then the values.
    fn rows(&self, session: &mut Session) -> Result<Vec<Vec<Option<String>>>> {
        let columns = self.labels.iter().copied().chain(self.metrics.iter().map(|it| it[1]));
        let columns = columns.collect::<Vec<_>>().join(", ");
        let query = session.parse(&format!("SELECT {columns} FROM freshet.{}", self.from))?;
        let mut rows = Vec::new();
        if let Outcome::Rows(stream) = session.run(query[0].clone())? {
            let (fields, zone) = (stream.fields().to_vec(), session.zone());
            for batch in stream {
                let batch = batch?;
                rows.extend((0..batch.rows).map(|row| texts(&batch, row, &fields, (&zone).into())));
            }
        }
        session.sync().map(|()| rows)
    }
}

struct Page(String);

impl Page {
    fn add_family(&mut self, family: &Family, rows: &[Vec<Option<String>>]) {
        for ([name, _, help], column) in family.metrics.iter().zip(family.labels.len()..) {
            self.declare(name, help);
            for row in rows {
                let values = row.iter().map(|value| value.as_deref().unwrap_or_default());
                let labels: Vec<_> = family.labels.iter().copied().zip(values).collect();
                row[column].iter().for_each(|value| self.sample(name, &labels, value));
            }
        }
    }

    fn add_process(&mut self, monitor: &Monitor, sessions: &Sessions) {
        self.declare("build_info", "The version of Freshet.");
        self.sample("build_info", &[("version", env!("CARGO_PKG_VERSION"))], 1);
        self.declare("uptime_seconds", "Time since the database was opened.");
        self.sample("uptime_seconds", &[], (datetime::now() - monitor.started) / 1_000_000);
        self.declare("checkpoint_up", "0 if the latest checkpoint failed, and so the log grows.");
        self.sample("checkpoint_up", &[], u8::from(!monitor.has_checkpoint_failed.load(Relaxed)));
        self.declare("tasks", "Long work that is running, as in freshet.progress.");
        self.sample("tasks", &[], monitor.tasks().len());

        self.declare("sessions", "Sessions, by their state in pg_stat_activity.");
        let states: Vec<_> =
            sessions.listed().iter().map(|session| session.activity.doing().state).collect();
        for state in ["active", "idle", "idle in transaction", "idle in transaction (aborted)"] {
            let count = states.iter().filter(|own| **own == Some(state)).count();
            self.sample("sessions", &[("state", state)], count);
        }

        let statements = &sessions.statements;
        self.declare("statement_errors_total", "Statements that failed after they were parsed.");
        self.sample("statement_errors_total", &[], statements.failed.load(Relaxed));
        self.declare("statements_by_key_total", "Statements that found their rows by key alone.");
        self.sample("statements_by_key_total", &[], statements.by_key.load(Relaxed));
        self.declare_as("statement_seconds", "histogram", "Statements, with their commits.");
        let (bounds, mut count) = (BUCKETS.map(|bound| bound.to_string()), 0);
        for (bound, bucket) in
            bounds.iter().map(|it| &**it).chain(["+Inf"]).zip(&statements.by_duration)
        {
            count += bucket.load(Relaxed);
            self.sample("statement_seconds_bucket", &[("le", bound)], count);
        }
        self.sample("statement_seconds_sum", &[], statements.micros.load(Relaxed) as f64 / 1e6);
        self.sample("statement_seconds_count", &[], count);
    }

    fn declare(&mut self, name: &str, help: &str) {
        self.declare_as(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
    }

    fn declare_as(&mut self, name: &str, kind: &str, help: &str) {
        writeln!(self.0, "# HELP freshet_{name} {help}\n# TYPE freshet_{name} {kind}").ok();
    }

    fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: impl Display) {
        let label = |(name, value): &(&str, &str)| {
            let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("{name}=\"{value}\"")
        };
        let labels = labels.iter().map(label).collect::<Vec<_>>().join(",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        writeln!(self.0, "freshet_{name}{labels} {value}").ok();
    }
}
