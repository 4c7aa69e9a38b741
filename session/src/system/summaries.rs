//! The views of `pg_catalog` that list relations, roles and the like by name.

use freshet_database::built_in::FRESHET_SCHEMA;
use freshet_sql::catalog::{Relation, WATERMARK_RULE};
use freshet_types::datetime::{self, ListedZone};
use freshet_types::{Interval, Value};

use super::objects::{self, each_role};
use super::relations::{has_triggers, kind_letter};
use super::rows::{Datum, renamed};
use super::{Introspection, Row, row};

/// What `pg_user` calls the columns of `pg_roles`.
const USER_COLUMNS: [(&str, &str); 9] = [
    ("rolname", "usename"),
    ("oid", "usesysid"),
    ("rolcreatedb", "usecreatedb"),
    ("rolsuper", "usesuper"),
    ("rolreplication", "userepl"),
    ("rolbypassrls", "usebypassrls"),
    ("rolpassword", "passwd"),
    ("rolvaliduntil", "valuntil"),
    ("rolconfig", "useconfig"),
];

/// The extensions that every database has: each one's name and purpose.
const EXTENSIONS: [(&str, &str); 2] = [
    (FRESHET_SCHEMA, "monitoring of views, sources and sinks"),
    ("vector", "the type vector and hnsw indexes"),
];

impl Introspection {
    fn of_kind(&self, kind: char) -> impl Iterator<Item = &Relation> {
        self.relations().filter(move |relation| kind_letter(relation) == kind)
    }
}

fn has_indexes(relation: &Relation) -> bool {
    relation.indexes.iter().any(|index| index.name.is_some())
}

pub fn tables(view: &Introspection) -> Vec<Row> {
    let describe = |table: &Relation| {
        row![
            schemaname: view.object_name(table.schema), tablename: &*table.name,
            tableowner: view.object_name(table.meta.owner), hasindexes: has_indexes(table),
            hasrules: table.timing.watermark.is_some(), hastriggers: has_triggers(view, table),
        ]
    };
    view.of_kind('r').map(describe).collect()
}

pub fn views(view: &Introspection) -> Vec<Row> {
    let describe = |relation: &Relation| {
        row![
            schemaname: view.object_name(relation.schema), viewname: &*relation.name,
            viewowner: view.object_name(relation.meta.owner),
            definition: view.view_definition(relation),
        ]
    };
    view.of_kind('v').map(describe).collect()
}

pub fn materialized_views(view: &Introspection) -> Vec<Row> {
    let describe = |relation: &Relation| {
        row![
            schemaname: view.object_name(relation.schema), matviewname: &*relation.name,
            matviewowner: view.object_name(relation.meta.owner), hasindexes: has_indexes(relation),
            ispopulated: true, definition: view.view_definition(relation),
        ]
    };
    view.of_kind('m').map(describe).collect()
}

pub fn indexes(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for (table, index, name) in view.indexes() {
        rows.push(row![
            schemaname: view.object_name(table.schema), tablename: &*table.name, indexname: name,
            indexdef: view.index_definition(index.oid, 0, false),
        ]);
    }
    rows
}

pub fn sequences(view: &Introspection) -> Vec<Row> {
    let describe = |relation: &Relation| {
        let sequence = relation.sequence()?;
        Some(row![
            schemaname: view.object_name(relation.schema), sequencename: &*relation.name,
            sequenceowner: view.object_name(relation.meta.owner),
            data_type: sequence.ty.to_string(), start_value: sequence.start,
            min_value: sequence.min, max_value: sequence.max, increment_by: sequence.increment,
            cycle: sequence.cycles, cache_size: sequence.cache,
            // It is hidden from a role that may not read it.
            last_value: view.last_value(relation.oid).ok().flatten(),
        ])
    };
    view.relations().filter_map(describe).collect()
}

pub fn rules(view: &Introspection) -> Vec<Row> {
    let describe = |table: &Relation| {
        row![
            schemaname: view.object_name(table.schema), tablename: &*table.name,
            rulename: WATERMARK_RULE, definition: view.rule_definition(table.oid),
        ]
    };
    view.relations().filter(|table| table.timing.watermark.is_some()).map(describe).collect()
}

/// The rows of `pg_roles`, with each verifier in the place of the asterisks.
fn with_verifiers(view: &Introspection) -> Vec<Row> {
    let mut rows = objects::roles(view);
    for (row, role) in rows.iter_mut().zip(each_role(view)) {
        row.retain(|(column, _)| *column != "rolpassword");
        row.push(("rolpassword", role.verifier.as_deref().datum()));
    }
    rows
}

pub fn authorizations(view: &Introspection) -> Vec<Row> {
    let mut rows = with_verifiers(view);
    rows.iter_mut().for_each(|row| row.retain(|(column, _)| *column != "rolconfig"));
    rows
}

/// `pg_user`, or with the verifiers `pg_shadow`.
pub fn users(view: &Introspection, shows_verifiers: bool) -> Vec<Row> {
    let mut roles = if shows_verifiers { with_verifiers(view) } else { objects::roles(view) };
    roles.retain(|role| role.contains(&("rolcanlogin", Value::Bool(true))));
    roles.into_iter().map(|role| renamed(role, &USER_COLUMNS)).collect()
}

pub fn groups(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for group in each_role(view).filter(|role| !role.can_log_in) {
        let members = each_role(view).filter(|role| role.member_of.contains(&group.oid));
        let members: Vec<_> = members.map(|role| role.oid).collect();
        rows.push(row![groname: &*group.name, grosysid: group.oid, grolist: members]);
    }
    rows
}

pub fn extensions() -> Vec<Row> {
    let version = env!("CARGO_PKG_VERSION");
    let describe = |(name, comment): (&str, &str)| row![name: name, default_version: version, installed_version: version, comment: comment];
    EXTENSIONS.map(describe).into()
}

pub fn extension_versions() -> Vec<Row> {
    let describe = |(name, comment): (&str, &str)| {
        row![
            name: name, version: env!("CARGO_PKG_VERSION"), installed: true, trusted: true,
            schema: "pg_catalog", comment: comment,
        ]
    };
    EXTENSIONS.map(describe).into()
}

pub fn configuration(view: &Introspection) -> Vec<Row> {
    let version = view.settings.get("server_version").unwrap_or_default();
    vec![row![name: "VERSION", setting: format!("PostgreSQL {version}")]]
}

fn zone(zone: &ListedZone) -> Row {
    let offset = Interval::from_micros(i64::from(zone.seconds_east) * datetime::MICROS_PER_SECOND);
    row![abbrev: &*zone.abbreviation, utc_offset: offset, is_dst: zone.is_daylight_saving]
}

pub fn zone_names() -> Vec<Row> {
    datetime::zone_names().iter().map(|it| [row![name: &*it.name], zone(it)].concat()).collect()
}

pub fn zone_abbreviations() -> Vec<Row> {
    datetime::zone_abbreviations().iter().map(zone).collect()
}
