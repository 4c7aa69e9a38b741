//! `freshet.sources`, `freshet.sinks`, `freshet.secrets` and `freshet.source_errors`.

use freshet_database::database::connectors;
use freshet_database::version::rejections::Rejection;
use freshet_engine::IndexId;
use freshet_sql::catalog::{Oid, Pause, Relation, RelationKind};
use freshet_types::interrupt;

use super::{Introspection, Row, lag, row};

impl Introspection {
    fn link_row(&self, relation: &Relation, shown: Oid) -> Row {
        let status = self.database.connectors.statuses.get(relation.oid);
        let (error, time) = status.error.filter(|_| self.may_see_errors(shown)).unzip();
        let paused_by =
            relation.link.as_ref().and_then(|link| link.pause).map(|pause| match pause {
                Pause::User => "user",
                Pause::Restore => "restore",
                Pause::Repair => "repair",
            });
        let state = if paused_by.is_some() { "paused" } else { status.state };
        row![
            schema: self.object_name(relation.schema), name: &*relation.name,
            connector: relation.link.as_ref().map(|link| &*link.connector), state: state,
            backlog: status.backlog.map(|backlog| backlog as i64), last_error: error,
            last_error_at: time, lag: lag(status.behind_since), paused_by: paused_by,
        ]
    }
}

pub fn sources(view: &Introspection) -> Vec<Row> {
    let row = |source: &Relation| {
        let errors = view.version.snapshot.estimated_rows(IndexId::rejections(source.oid));
        let retained = view.database.connectors.statuses.get(source.oid).retained_bytes;
        let own = row![errors: errors as i64, retained_bytes: retained.map(|bytes| bytes as i64)];
        [view.link_row(source, source.oid), own].concat()
    };
    view.relations().filter(|relation| relation.is_source()).map(row).collect()
}

pub fn source_errors(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for source in view.relations().filter(|it| it.is_source() && view.may_read(it.oid)) {
        for entry in view.version.snapshot.index(IndexId::rejections(source.oid)).scan() {
            interrupt::check();
            let Rejection { place, cause, time } =
                Rejection::read(entry.row).unwrap_or_else(|error| error.unwind());
            rows.push(row![
                schema: view.object_name(source.schema), source: &*source.name, place: place,
                code: cause.code().as_str(), cause: cause.message(), hint: cause.hint(), time: time,
            ]);
        }
    }
    rows
}

pub fn sinks(view: &Introspection) -> Vec<Row> {
    let rows = view.catalog().relations().filter_map(|sink| {
        let RelationKind::Sink { of, .. } = sink.kind else { return None };
        let commit = connectors::delivered(sink, &view.version) as i64;
        let own = row![relation: view.object_name(of), commit: commit];
        Some([view.link_row(sink, of), own].concat())
    });
    rows.collect()
}

pub fn secrets(view: &Introspection) -> Vec<Row> {
    let secrets = view
        .catalog()
        .relations()
        .filter(|relation| matches!(relation.kind, RelationKind::Secret(_)));
    secrets
        .map(|secret| row![schema: view.object_name(secret.schema), name: &*secret.name])
        .collect()
}
