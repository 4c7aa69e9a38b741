//! What only tunes PostgreSQL, as the catalogs and the definitions of indexes show it.

use freshet_expr::quote_identifier as quote;
use freshet_sql::catalog::{Attribute, FIRST_ROLE, Oid, Relation, RelationIndex, ReplicaIdentity};
use freshet_types::Type;

use super::objects::{HEAP, collation, named_collation, storage};
use super::{Introspection, Row, row};

const TOAST_SCHEMA: Oid = 99;

/// As the catalogs list options: `name=value`, and NULL for none.
pub fn options(options: &[(String, String)]) -> Option<Vec<String>> {
    let listed: Vec<_> = options.iter().map(|(name, value)| format!("{name}={value}")).collect();
    Some(listed).filter(|listed| !listed.is_empty())
}

/// The storage options of a relation itself.
pub fn own_options(relation: &Relation) -> impl Iterator<Item = String> {
    let all = options(&relation.tuning.options).into_iter().flatten();
    all.filter(|option| !option.starts_with("toast."))
}

fn toast_options(relation: &Relation) -> Vec<String> {
    let all = options(&relation.tuning.options).into_iter().flatten();
    all.filter_map(|option| Some(option.strip_prefix("toast.")?.to_owned())).collect()
}

/// A TOAST table is listed only if it has options to show. It gets its oid from its table's.
pub fn toast_oid(relation: &Relation) -> Oid {
    if toast_options(relation).is_empty() { 0 } else { relation.oid ^ (1 << 31) }
}

/// Rows of `pg_class`.
pub fn toast_tables(view: &Introspection) -> impl Iterator<Item = Row> {
    view.relations().filter(|relation| toast_oid(relation) != 0).map(|relation| {
        row![
            oid: toast_oid(relation), relname: format!("pg_toast_{}", relation.oid),
            relnamespace: TOAST_SCHEMA, relowner: relation.meta.owner, relkind: 't', relam: HEAP,
            relpersistence: persistence(view, relation), relreplident: 'n', relispopulated: true,
            reloptions: toast_options(relation),
        ]
    })
}

/// The row of `pg_namespace` that those need, if there are any.
pub fn toast_schema(view: &Introspection) -> Option<Row> {
    toast_tables(view).next()?;
    Some(row![oid: TOAST_SCHEMA, nspname: "pg_toast", nspowner: FIRST_ROLE])
}

pub fn persistence(view: &Introspection, relation: &Relation) -> char {
    match relation.tuning.is_unlogged {
        _ if view.catalog().is_temporary(relation.schema) => 't',
        true => 'u',
        false => 'p',
    }
}

pub fn replica_identity(relation: &Relation) -> char {
    match relation.tuning.replica_identity {
        ReplicaIdentity::Default => 'd',
        ReplicaIdentity::Nothing => 'n',
        ReplicaIdentity::Full => 'f',
        ReplicaIdentity::Index => 'i',
    }
}

/// Columns of `pg_attribute`.
pub fn column(Attribute { ty, tuning, .. }: &Attribute) -> Row {
    row![
        attstattarget: tuning.statistics_target, attstorage: tuning.storage.unwrap_or(storage(ty)),
        attcompression: String::from_iter(tuning.compression), attoptions: options(&tuning.options),
    ]
}

/// Columns of `pg_attribute`, for a part of an index's key.
pub fn index_column(index: &RelationIndex, at: usize, ty: &Type) -> Row {
    let part = index.tuning.part(at);
    row![
        attstattarget: part.statistics_target, attoptions: options(&part.class_options),
        attcollation: part_collation(index, at, ty),
    ]
}

pub fn part_collation(index: &RelationIndex, at: usize, ty: &Type) -> Oid {
    let named = index.tuning.part(at).collation.and_then(|name| named_collation(&name));
    named.filter(|_| collation(ty) != 0).unwrap_or(collation(ty))
}

/// What follows a part of the key in an index's definition: its collation and its operator class.
pub fn part_clauses(index: &RelationIndex, at: usize, ty: &Type) -> String {
    let (part, mut text) = (index.tuning.part(at), String::new());
    if let Some(name) = part.collation.filter(|_| collation(ty) != 0) {
        text += &format!(" COLLATE {}", quote(&name));
    }
    let class = index.class(at, ty).filter(|class| !class.is_default || !class.is_for(ty));
    if let Some(class) = class {
        text += &format!(" {}{}", class.name, options_clause(" ", &part.class_options));
    }
    text
}

pub fn include_clause(table: &Relation, index: &RelationIndex) -> String {
    let names: Vec<_> =
        index.included(table).into_iter().map(|at| quote(&table.attributes[at].name)).collect();
    if names.is_empty() { String::new() } else { format!(" INCLUDE ({})", names.join(", ")) }
}

/// The options in parentheses after `start`, if there are any.
pub fn options_clause(start: &str, options: &[(String, String)]) -> String {
    let spell = |(name, value): &(String, String)| match quote(value) == **value {
        true => format!("{name}={value}"),
        false => format!("{name}='{}'", value.replace('\'', "''")),
    };
    let listed: Vec<String> = options.iter().map(spell).collect();
    if listed.is_empty() { String::new() } else { format!("{start}({})", listed.join(", ")) }
}
