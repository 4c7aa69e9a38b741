//! Constraints, and the tables and columns that each concerns.

use freshet_sql::catalog::{ForeignKey, Privilege, Reaction, Relation, RelationKind, Rule};

use super::tables::columns_of;
use super::{Introspection, Row, qualified, row, yes_or_no};

/// A constraint of any kind. The standard counts `NOT NULL` as a check.
struct Listed<'a> {
    table: &'a Relation,
    name: String,
    kind: Kind<'a>,
    /// Positions in the table.
    columns: Vec<usize>,
}

enum Kind<'a> {
    Key { is_primary: bool },
    Foreign(&'a ForeignKey),
    Check(String),
}

impl Listed<'_> {
    fn name(&self, view: &Introspection) -> Row {
        qualified!(view, "constraint", self.table.schema, &self.name)
    }

    /// Being allowed to read a table is not enough to see its constraints.
    fn is_shown(&self, view: &Introspection) -> bool {
        view.has_access(self.table, |it| !matches!(it, Privilege::Select | Privilege::Maintain))
    }
}

fn list(view: &Introspection) -> Vec<Listed<'_>> {
    let mut all = Vec::new();
    for table in view.relations().filter(|table| table.kind == RelationKind::Table) {
        let mut add = |name: String, kind, columns| all.push(Listed { table, name, kind, columns });
        for index in table.indexes.iter().filter(|index| index.constraint) {
            let (name, columns) = (index.name.clone(), index.key.iter().map(|(at, _)| *at));
            add(
                name.unwrap_or_default(),
                Kind::Key { is_primary: index.primary },
                columns.collect(),
            );
        }
        for constraint in &table.constraints {
            let kind = match &constraint.rule {
                Rule::Check(check) => Kind::Check(view.expression(check, table)),
                Rule::Foreign(key) => Kind::Foreign(key),
            };
            add(constraint.name.clone(), kind, constraint.columns());
        }
        for (number, attribute) in columns_of(table).filter(|(_, attribute)| attribute.not_null) {
            let name = format!("{}_{}_{number}_not_null", table.schema, table.oid);
            add(name, Kind::Check(format!("{} IS NOT NULL", attribute.name)), Vec::new());
        }
    }
    all
}

pub fn all(view: &Introspection) -> Vec<Row> {
    let describe = |constraint: &Listed| {
        let (kind, behaviour) = match &constraint.kind {
            Kind::Key { is_primary: true } => ("PRIMARY KEY", None),
            Kind::Key { is_primary: false } => ("UNIQUE", None),
            Kind::Foreign(key) => ("FOREIGN KEY", Some(key.behaviour)),
            Kind::Check(_) => ("CHECK", None),
        };
        let own = row![
            constraint_type: kind, enforced: "YES",
            is_deferrable: yes_or_no(behaviour.is_some_and(|it| it.deferrable)),
            initially_deferred: yes_or_no(behaviour.is_some_and(|it| it.initially_deferred)),
            nulls_distinct: (kind == "UNIQUE").then_some("YES"),
        ];
        [constraint.name(view), view.table_name(constraint.table), own].concat()
    };
    list(view).iter().filter(|it| it.is_shown(view)).map(describe).collect()
}

pub fn checks(view: &Introspection) -> Vec<Row> {
    let describe = |constraint: &Listed| {
        let Kind::Check(clause) = &constraint.kind else { return None };
        Some([constraint.name(view), row![check_clause: &**clause]].concat())
    };
    list(view).iter().filter(|it| view.owns(it.table)).filter_map(describe).collect()
}

pub fn references(view: &Introspection) -> Vec<Row> {
    let words = |reaction| {
        let known = Reaction::ALL.iter().find(|(known, ..)| *known == reaction);
        known.map(|(_, words, _)| words.to_uppercase())
    };
    let describe = |constraint: &Listed| {
        let Kind::Foreign(key) = constraint.kind else { return None };
        let (parent, how) = (view.catalog().relation(key.parent), key.behaviour);
        let mut row = row![
            match_option: if how.match_full { "FULL" } else { "NONE" },
            update_rule: words(how.on_update), delete_rule: words(how.on_delete),
        ];
        row.extend(constraint.name(view));
        let unique = parent.key_on(&key.referenced).filter(|index| index.constraint);
        if let Some(name) = unique.and_then(|index| index.name.as_deref()) {
            row.extend(qualified!(view, "unique_constraint", parent.schema, name));
        }
        Some(row)
    };
    list(view).iter().filter(|it| it.is_shown(view)).filter_map(describe).collect()
}

pub fn key_columns(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for constraint in list(view) {
        let table = constraint.table;
        if matches!(constraint.kind, Kind::Check(_)) || !view.has_access(table, |_| true) {
            continue;
        }
        let place_in_parent = |at: usize| {
            let Kind::Foreign(key) = constraint.kind else { return None };
            let unique = view.catalog().relation(key.parent).key_on(&key.referenced)?;
            Some(unique.key.iter().position(|(own, _)| *own == key.referenced[at])? as i64 + 1)
        };
        for (at, position) in constraint.columns.iter().enumerate() {
            let own = row![
                column_name: &*table.attributes[*position].name, ordinal_position: at as i64 + 1,
                position_in_unique_constraint: place_in_parent(at),
            ];
            rows.push([constraint.name(view), view.table_name(table), own].concat());
        }
    }
    rows
}

/// The table and the columns that a constraint uses, which for a foreign key are its parent's.
fn used<'a>(view: &'a Introspection, constraint: &'a Listed<'a>) -> (&'a Relation, &'a [usize]) {
    match constraint.kind {
        Kind::Foreign(key) => (view.catalog().relation(key.parent), &key.referenced),
        _ => (constraint.table, &constraint.columns),
    }
}

pub fn column_usage(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for constraint in list(view) {
        let (table, columns) = used(view, &constraint);
        for position in columns.iter().filter(|_| view.owns(table)) {
            let own = row![column_name: &*table.attributes[*position].name];
            rows.push([constraint.name(view), view.table_name(table), own].concat());
        }
    }
    rows
}

pub fn table_usage(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for constraint in list(view) {
        let (table, _) = used(view, &constraint);
        if view.owns(table) && !matches!(constraint.kind, Kind::Check(_)) {
            rows.push([constraint.name(view), view.table_name(table)].concat());
        }
    }
    rows
}
