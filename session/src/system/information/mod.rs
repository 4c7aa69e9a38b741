//! `information_schema`: the standard's view of the catalog. Each of its views shows only what the
//! role owns or has some privilege on, and leaves out materialized views, as in PostgreSQL.

mod conformance;
mod constraints;
mod grants;
mod routines;
mod tables;
mod types;
mod usage;

use freshet_database::built_in::DATABASE_NAME;
use freshet_sql::catalog::{Oid, Privilege, Relation, RelationKind};

use super::rows::Datum;
use super::{Introspection, Row, row};

/// The columns `PREFIX_catalog`, `PREFIX_schema` and `PREFIX_name`.
macro_rules! qualified {
    ($view:expr, $prefix:literal, $schema:expr, $name:expr) => {
        $view.qualified(
            [concat!($prefix, "_catalog"), concat!($prefix, "_schema"), concat!($prefix, "_name")],
            $schema,
            $name,
        )
    };
}
use qualified;

/// The views about domains, triggers, foreign data and composite types are empty.
pub fn rows(name: &str, view: &Introspection) -> Vec<Row> {
    match name {
        "applicable_roles" => grants::applicable_roles(view),
        "character_sets" => conformance::character_sets(),
        "check_constraint_routine_usage" => usage::routines_of_checks(view),
        "check_constraints" => constraints::checks(view),
        "collation_character_set_applicability" => {
            conformance::collations(view, row![character_set_name: "UTF8"])
        }
        "collations" => conformance::collations(view, row![pad_attribute: "NO PAD"]),
        "column_column_usage" => usage::columns_of_columns(view),
        "column_privileges" => grants::on_columns(view, true),
        "column_udt_usage" => usage::types_of_columns(view),
        "columns" => tables::columns(view),
        "constraint_column_usage" => constraints::column_usage(view),
        "constraint_table_usage" => constraints::table_usage(view),
        "data_type_privileges" => types::uses(view),
        "element_types" => types::elements(view),
        "enabled_roles" => grants::enabled_roles(view),
        "information_schema_catalog_name" => vec![row![catalog_name: DATABASE_NAME]],
        "key_column_usage" => constraints::key_columns(view),
        "parameters" => routines::parameters(view),
        "referential_constraints" => constraints::references(view),
        "role_column_grants" => grants::on_columns(view, false),
        "role_routine_grants" => grants::on_routines(view, false),
        "role_table_grants" => grants::on_tables(view, false),
        "role_usage_grants" => grants::of_usage(view, false),
        "routine_column_usage" => usage::columns_of_routines(view),
        "routine_privileges" => grants::on_routines(view, true),
        "routine_routine_usage" => usage::routines_of_routines(view),
        "routine_sequence_usage" => usage::sequences_of_routines(view),
        "routine_table_usage" => usage::tables_of_routines(view),
        "routines" => routines::routines(view),
        "schemata" => tables::schemas(view),
        "sequences" => tables::sequences(view),
        "sql_features" => conformance::features(),
        "sql_implementation_info" => conformance::implementation(view),
        "sql_parts" => conformance::parts(),
        "sql_sizing" => conformance::sizes(),
        "table_constraints" => constraints::all(view),
        "table_privileges" => grants::on_tables(view, true),
        "tables" => tables::tables(view),
        "usage_privileges" => grants::of_usage(view, true),
        "view_column_usage" => usage::columns_of_views(view),
        "view_routine_usage" => usage::routines_of_views(view),
        "view_table_usage" => usage::tables_of_views(view),
        "views" => tables::views(view),
        _ => Vec::new(),
    }
}

impl Introspection {
    fn qualified(&self, columns: [&'static str; 3], schema: Oid, name: &str) -> Row {
        let values = [DATABASE_NAME.datum(), self.object_name(schema).datum(), name.datum()];
        columns.into_iter().zip(values).collect()
    }

    fn table_name(&self, table: &Relation) -> Row {
        qualified!(self, "table", table.schema, &table.name)
    }

    /// The standard counts the sequence of an identity column as a part of that column.
    fn is_identity(&self, sequence: &Relation) -> bool {
        let owner = sequence.sequence().and_then(|sequence| sequence.owned_by);
        let column =
            owner.and_then(|(table, at)| self.catalog().get_relation(table)?.attributes.get(at));
        column.and_then(|column| column.identity).is_some_and(|it| it.sequence == sequence.oid)
    }

    fn owns(&self, relation: &Relation) -> bool {
        self.catalog().acts_as(self.role, relation.meta.owner)
    }

    /// Whether the role owns the relation, or has one of the privileges that `counts` on it.
    fn has_access(&self, relation: &Relation, counts: impl Fn(Privilege) -> bool) -> bool {
        let catalog = self.catalog();
        let is_others = catalog.is_temporary(relation.schema)
            && self.temporary_schema() != Some(relation.schema);
        let mut privileges = Privilege::ALL.iter().map(|(privilege, ..)| *privilege);
        !is_others
            && (self.owns(relation)
                || privileges.any(|it| counts(it) && catalog.allows(self.role, relation.oid, it)))
    }

    /// The tables and plain views, whether or not the role may use them.
    fn all_tables(&self) -> impl Iterator<Item = &Relation> {
        self.relations().filter(|relation| is_table(relation))
    }

    /// The tables and plain views that the role has some privilege on.
    fn tables(&self) -> impl Iterator<Item = &Relation> {
        self.all_tables().filter(|table| self.has_access(table, |it| it != Privilege::Maintain))
    }
}

/// To the standard, a plain view is a table too.
fn is_table(relation: &Relation) -> bool {
    matches!(relation.kind, RelationKind::Table | RelationKind::View(_) | RelationKind::System)
}

fn yes_or_no(truth: bool) -> &'static str {
    if truth { "YES" } else { "NO" }
}

/// What tells a function from its overloads.
fn specific_name(name: &str, oid: Oid) -> String {
    let suffix = format!("_{oid}");
    let room = freshet_types::text::MAX_NAME_BYTES - suffix.len();
    format!("{}{suffix}", &name[..name.floor_char_boundary(room)])
}
