//! `freshet.views`, `freshet.watermarks`, `freshet.models` and `freshet.functions`.

use freshet_database::database::connectors;
use freshet_database::monitor::named_indexes;
use freshet_database::recovery::refill::REFILLING;
use freshet_database::version::watermarks;
use freshet_sql::catalog::{Language, Relation, RelationKind};
use freshet_types::Interval;

use super::{Introspection, Row, lag, row};

pub fn views(view: &Introspection) -> Vec<Row> {
    let (version, statuses) = (&view.version, &view.database.connectors.statuses);
    let named = named_indexes(view.catalog());
    let describe = |relation: &Relation| {
        let id = relation.indexes[0].id;
        let behind: Vec<_> = connectors::trailing_views(relation.oid, version)
            .iter()
            .filter_map(|it| Some((connectors::backlog(it, version)?, statuses.get(it.oid))))
            .collect();
        let sources = statuses.of_sources(relation.oid, view.catalog());
        let awaited = || behind.iter().map(|(_, status)| status).chain(&sources);
        let in_state = |state| awaited().find(|status| status.state == state);
        let trouble = in_state("paused").or_else(|| in_state("retrying"));
        let error = version.snapshot.error(id);
        let is_refilling = error.as_ref().is_some_and(|error| error.code() == REFILLING);
        let error = match error {
            Some(_) if is_refilling => statuses.get(relation.oid).error.map(|(cause, _)| cause),
            error => error.map(|error| error.message().to_owned()),
        };
        let state = match trouble {
            _ if is_refilling => "refilling",
            _ if error.is_some() => "error",
            Some(status) => status.state,
            None if sources.iter().any(|status| status.state == "starting") => "starting",
            None if behind.is_empty() => "live",
            None => "trailing",
        };
        let since = awaited().filter_map(|status| status.behind_since).min();
        let applied = behind.iter().map(|((_, applied), _)| *applied).min();
        let error = error.or_else(|| Some(trouble?.error.clone()?.0));
        row![
            schema: view.object_name(relation.schema), name: &*relation.name, state: state,
            commit: applied.unwrap_or(version.commit) as i64,
            lag: lag(since),
            backlog: behind.iter().map(|((waiting, _), _)| *waiting as i64).sum::<i64>(),
            result_bytes: version.snapshot.size_bytes(id) as i64,
            state_bytes: version.snapshot.state_bytes(id, &|id| named.contains(&id)) as i64,
            last_error: error.filter(|_| view.may_see_errors(relation.oid)),
        ]
    };
    view.relations()
        .filter(|it| matches!(it.kind, RelationKind::MaterializedView(_)))
        .map(describe)
        .collect()
}

pub fn watermarks(view: &Introspection) -> Vec<Row> {
    let describe = |table: &Relation| {
        let (declared, mark) =
            (table.timing.watermark?, watermarks::watermark(&view.version.snapshot, table));
        Some(row![
            schema: view.object_name(table.schema), relation: &*table.name,
            column_name: &*table.attributes[declared.column].name,
            delay: Interval::from_micros(declared.micros),
            watermark: mark.map(|[value, _]| value).filter(|_| view.may_read(table.oid)),
            late_rows: mark.map_or(0, |[_, late]| late),
        ])
    };
    view.relations().filter_map(describe).collect()
}

pub fn models(view: &Introspection) -> Vec<Row> {
    let rows = view.catalog().relations().filter_map(|model| {
        let RelationKind::Model { dimensions, only_embeds } = model.kind else { return None };
        let (snapshot, answers) = (&view.version.snapshot, model.indexes[0].id);
        Some(row![
            schema: view.object_name(model.schema), name: &*model.name,
            provider: if only_embeds { "local" } else { "openai" }, dimensions: dimensions,
            results: snapshot.estimated_rows(answers) as i64,
            result_bytes: snapshot.size_bytes(answers) as i64,
        ])
    });
    rows.collect()
}

pub fn functions(view: &Introspection) -> Vec<Row> {
    let rows = view.catalog().relations().filter_map(|relation| {
        let function = relation.function()?;
        let (language, body) = match &function.language {
            Language::Sql => {
                (Some("sql"), relation.stored_query.as_ref().map(|source| &*source.sql.text))
            }
            Language::Unchecked { body, .. } => (Some("sql"), Some(&**body)),
            Language::Rhai(script) => (Some("rhai"), Some(&**script)),
            Language::Aggregate(_) => (None, None),
        };
        Some(row![
            schema: view.object_name(relation.schema), name: &*relation.name, kind: relation.noun(),
            signature: function.signature(&relation.name), result: function.ty.to_string(),
            language: language, body: body,
        ])
    });
    rows.collect()
}
