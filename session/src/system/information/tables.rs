//! Schemas, tables, views, columns and sequences.

use freshet_database::built_in::DATABASE_NAME;
use freshet_sql::catalog::{Attribute, Object, Privilege, Relation, SYSTEM_SCHEMA};

use super::super::relations::{kind_letter, numbered};
use super::{Introspection, Row, qualified, row, types, yes_or_no};

pub fn schemas(view: &Introspection) -> Vec<Row> {
    let is_shown = |object: &&Object| {
        let allows = |privilege| view.catalog().allows(view.role, object.oid(), privilege);
        matches!(object, Object::Schema(_))
            && (allows(Privilege::Usage) || allows(Privilege::Create))
    };
    let describe = |schema: &Object| {
        row![
            catalog_name: DATABASE_NAME, schema_name: schema.name(),
            schema_owner: view.object_name(schema.meta().owner),
        ]
    };
    view.objects().filter(is_shown).map(describe).collect()
}

pub fn tables(view: &Introspection) -> Vec<Row> {
    let describe = |table: &Relation| {
        let kind = match kind_letter(table) {
            _ if view.catalog().is_temporary(table.schema) => "LOCAL TEMPORARY",
            'v' => "VIEW",
            _ => "BASE TABLE",
        };
        let own = row![
            table_type: kind, is_typed: "NO",
            is_insertable_into: yes_or_no(view.writability(table.oid).takes_rows()),
        ];
        [view.table_name(table), own].concat()
    };
    view.tables().map(describe).collect()
}

pub fn views(view: &Introspection) -> Vec<Row> {
    let describe = |relation: &Relation| {
        let takes_rows = yes_or_no(view.writability(relation.oid).takes_rows());
        let own = row![
            view_definition: view.view_definition(relation).filter(|_| view.owns(relation)),
            check_option: "NONE", is_updatable: takes_rows, is_insertable_into: takes_rows,
            is_trigger_updatable: "NO", is_trigger_deletable: "NO",
            is_trigger_insertable_into: "NO",
        ];
        [view.table_name(relation), own].concat()
    };
    view.tables().filter(|table| kind_letter(table) == 'v').map(describe).collect()
}

/// The columns that SQL can name, with their numbers.
pub fn columns_of(table: &Relation) -> impl Iterator<Item = (i16, &Attribute)> {
    numbered(table).filter(|(_, attribute)| !attribute.dropped)
}

pub fn columns(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for table in view.tables() {
        let (name, writability) = (view.table_name(table), view.writability(table.oid));
        for (number, attribute) in columns_of(table) {
            let Attribute { default, generated, identity, .. } = attribute;
            let spell = |expr| view.speller().expr(expr, table);
            let counter =
                identity.and_then(|it| view.catalog().get_relation(it.sequence)?.sequence());
            let mut row = row![
                column_name: &*attribute.name, ordinal_position: number,
                dtd_identifier: number.to_string(), is_nullable: yes_or_no(!attribute.not_null),
                column_default: default.as_ref().filter(|_| identity.is_none()).map(spell),
                is_self_referencing: "NO", is_identity: yes_or_no(identity.is_some()),
                identity_generation: identity.map(|it| if it.always { "ALWAYS" } else { "BY DEFAULT" }),
                identity_start: counter.map(|it| it.start.to_string()),
                identity_increment: counter.map(|it| it.increment.to_string()),
                identity_maximum: counter.map(|it| it.max.to_string()),
                identity_minimum: counter.map(|it| it.min.to_string()),
                identity_cycle: yes_or_no(counter.is_some_and(|it| it.cycles)),
                is_generated: if generated.is_some() { "ALWAYS" } else { "NEVER" },
                generation_expression: generated.as_ref().map(|it| view.expression(it, table)),
                is_updatable: yes_or_no(writability.has_column(number.into())),
            ];
            row.extend(name.iter().cloned());
            row.extend(types::named(view, &attribute.ty));
            row.extend(types::limits(&attribute.ty));
            if let Some(collation) = attribute.collation {
                row.extend(qualified!(view, "collation", SYSTEM_SCHEMA, collation.name()));
            }
            rows.push(row);
        }
    }
    rows
}

/// Without those of identity columns.
pub fn sequences(view: &Introspection) -> Vec<Row> {
    let describe = |relation: &Relation| {
        let sequence = relation.sequence()?;
        if view.is_identity(relation) || !view.has_access(relation, |_| true) {
            return None;
        }
        let own = row![
            data_type: sequence.ty.to_string(), start_value: sequence.start.to_string(),
            minimum_value: sequence.min.to_string(), maximum_value: sequence.max.to_string(),
            increment: sequence.increment.to_string(), cycle_option: yes_or_no(sequence.cycles),
        ];
        let name = qualified!(view, "sequence", relation.schema, &relation.name);
        Some([name, own, types::limits(&sequence.ty)].concat())
    };
    view.relations().filter_map(describe).collect()
}
