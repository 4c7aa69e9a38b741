//! The views whose names begin with `pg_stat`. A counter that Freshet does not keep is NULL.

use freshet_database::built_in::DATABASE_NAME;
use freshet_database::monitor::Work;
use freshet_sql::catalog::{FIRST_USER_OID, Relation};

use super::objects::DATABASE;
use super::relations::kind_letter;
use super::{Introspection, Row, row};

/// The type, the name and the meaning of each event that `pg_stat_activity` can show.
const WAIT_EVENTS: [(&str, &str, &str); 4] = [
    ("IO", "WalSync", "A commit is being made durable"),
    ("Lock", "advisory", "Another session holds an advisory lock"),
    ("Lock", "relation", "Another transaction holds a lock on a relation"),
    ("Lock", "tuple", "Another transaction holds a lock on a row"),
];

/// Those about replication, vacuuming, buffers and tracked functions are empty.
pub fn rows(name: &str, view: &Introspection) -> Vec<Row> {
    let words: Vec<&str> = name.split('_').collect();
    match words[1..] {
        // As in `pg_stat_xact_user_tables` and `pg_statio_all_indexes`.
        [ref family @ .., scope @ ("all" | "sys" | "user"), kind] => {
            let is_listed = |relation: &Relation| {
                scope == "all" || (scope == "user") == (relation.oid >= FIRST_USER_OID)
            };
            match kind {
                "tables" => tables(view, is_listed, family == ["stat"]),
                "indexes" => indexes(view, is_listed),
                "sequences" => sequences(view, is_listed),
                _ => Vec::new(),
            }
        }
        [_, "archiver" | "bgwriter" | "checkpointer" | "wal"] | [_, "recovery", "prefetch"] => {
            vec![Vec::new()]
        }
        [_, "database"] => {
            let sessions = view.session.peers.listed().len() as i64;
            vec![row![datid: DATABASE, datname: DATABASE_NAME, numbackends: sessions]]
        }
        [_, "database", "conflicts"] => vec![row![datid: DATABASE, datname: DATABASE_NAME]],
        [_, "gssapi"] => view.session.peers.listed().iter().map(|it| row![pid: it.id]).collect(),
        [_, "ssl"] => encryption(view),
        [_, "progress", "copy"] => copies(view),
        [_, "progress", "create", "index"] => index_builds(view),
        _ => Vec::new(),
    }
}

pub fn wait_events() -> Vec<Row> {
    let describe = |(kind, name, meaning): (&str, &str, &str)| row![type: kind, name: name, description: meaning];
    WAIT_EVENTS.map(describe).into()
}

fn named(view: &Introspection, relation: &Relation) -> Row {
    row![relid: relation.oid, schemaname: view.object_name(relation.schema), relname: &*relation.name]
}

fn tables(
    view: &Introspection,
    is_listed: impl Fn(&Relation) -> bool,
    counts_rows: bool,
) -> Vec<Row> {
    let describe = |table: &Relation| {
        let mut row = named(view, table);
        if counts_rows && table.kind.is_stored() {
            let rows = view.version.snapshot.estimated_rows(table.indexes[0].id);
            row.extend(row![n_live_tup: rows as i64]);
        }
        row
    };
    let tables =
        view.relations().filter(|it| matches!(kind_letter(it), 'r' | 'm') && is_listed(it));
    tables.map(describe).collect()
}

fn indexes(view: &Introspection, is_listed: impl Fn(&Relation) -> bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for (table, index, name) in view.indexes().filter(|(table, ..)| is_listed(table)) {
        rows.push([named(view, table), row![indexrelid: index.oid, indexrelname: name]].concat());
    }
    rows
}

fn sequences(view: &Introspection, is_listed: impl Fn(&Relation) -> bool) -> Vec<Row> {
    let sequences = view.relations().filter(|it| it.sequence().is_some() && is_listed(it));
    sequences.map(|sequence| named(view, sequence)).collect()
}

fn encryption(view: &Introspection) -> Vec<Row> {
    let sessions = view.session.peers.listed().into_iter().filter(|it| view.may_watch(it));
    sessions.map(|it| row![pid: it.id, ssl: it.activity.doing().is_encrypted]).collect()
}

fn copies(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for task in view.database.monitor.tasks().iter().filter(|it| matches!(it.work, Work::Copy)) {
        rows.push(row![
            pid: task.session, datid: DATABASE, datname: DATABASE_NAME,
            command: "COPY FROM", tuples_processed: task.progress.rows().0 as i64,
        ]);
    }
    rows
}

/// A materialized view is built as an index is, so both are listed.
fn index_builds(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for task in view.database.monitor.tasks().iter().filter(|it| matches!(it.work, Work::Backfill))
    {
        let (done, total) = task.progress.rows();
        rows.push(row![
            pid: task.session, datid: DATABASE, datname: DATABASE_NAME, phase: "building index",
            tuples_done: done as i64, tuples_total: total.map(|total| total as i64),
        ]);
    }
    rows
}
