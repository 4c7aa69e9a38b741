//! What views, functions, checks and columns use. A row is shown to the owner of what is used.

use freshet_sql::catalog::{Attribute, FIRST_ROLE, Relation, RelationKind, Rule};

use super::tables::columns_of;
use super::{Introspection, Row, is_table, qualified, row, types};

impl Introspection {
    /// The role's own relations and functions that a definition names.
    fn named_by<'a>(&'a self, user: &'a Relation) -> impl Iterator<Item = &'a Relation> {
        let named = user.dependencies.iter().filter_map(|oid| self.catalog().get_relation(*oid));
        named.map(|used| &**used).filter(|used| self.owns(used))
    }

    /// The columns of the role's own tables that a definition names.
    fn columns_named_by<'a>(&'a self, user: &'a Relation) -> Vec<(&'a Relation, &'a Attribute)> {
        let mut all = Vec::new();
        for table in self.named_by(user).filter(|used| is_table(used)) {
            let used = table.visible().filter(|(_, it)| user.uses.contains(&(table.oid, it.id)));
            all.extend(used.map(|(_, attribute)| (table, attribute)));
        }
        all
    }

    fn plain_views(&self) -> impl Iterator<Item = &Relation> {
        self.relations().filter(|relation| matches!(relation.kind, RelationKind::View(_)))
    }

    fn specific_of(&self, function: &Relation) -> Row {
        self.specific(function.schema, &function.name, function.oid)
    }

    fn routine_name_of(&self, function: &Relation) -> Row {
        self.routine_name(function.schema, &function.name, function.oid)
    }
}

fn column(view: &Introspection, table: &Relation, attribute: &Attribute) -> Row {
    [view.table_name(table), row![column_name: &*attribute.name]].concat()
}

pub fn tables_of_views(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for user in view.plain_views() {
        for table in view.named_by(user).filter(|used| is_table(used)) {
            let name = qualified!(view, "view", user.schema, &user.name);
            rows.push([name, view.table_name(table)].concat());
        }
    }
    rows
}

pub fn columns_of_views(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for user in view.plain_views() {
        for (table, attribute) in view.columns_named_by(user) {
            let name = qualified!(view, "view", user.schema, &user.name);
            rows.push([name, column(view, table, attribute)].concat());
        }
    }
    rows
}

pub fn routines_of_views(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for user in view.plain_views() {
        for function in view.named_by(user).filter(|used| used.function().is_some()) {
            rows.push([view.table_name(user), view.specific_of(function)].concat());
        }
    }
    rows
}

pub fn tables_of_routines(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for user in view.stored_functions() {
        for table in view.named_by(user).filter(|used| is_table(used)) {
            rows.push([view.routine_name_of(user), view.table_name(table)].concat());
        }
    }
    rows
}

pub fn columns_of_routines(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for user in view.stored_functions() {
        for (table, attribute) in view.columns_named_by(user) {
            rows.push([view.routine_name_of(user), column(view, table, attribute)].concat());
        }
    }
    rows
}

pub fn sequences_of_routines(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for user in view.stored_functions() {
        for sequence in view.named_by(user).filter(|used| used.sequence().is_some()) {
            let name = qualified!(view, "sequence", sequence.schema, &sequence.name);
            rows.push([view.routine_name_of(user), name].concat());
        }
    }
    rows
}

/// Here `routine_name` is the specific name of the function that is called.
pub fn routines_of_routines(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for user in view.stored_functions() {
        for called in view.named_by(user).filter(|used| used.function().is_some()) {
            let name = super::specific_name(&called.name, called.oid);
            let name = qualified!(view, "routine", called.schema, &name);
            rows.push([view.specific_of(user), name].concat());
        }
    }
    rows
}

pub fn routines_of_checks(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for table in view.relations() {
        for constraint in &table.constraints {
            let Rule::Check(check) = &constraint.rule else { continue };
            let is_called = |used: &&Relation| {
                used.function().is_some() && check.sql.objects().any(|oid| oid == used.oid)
            };
            for function in view.named_by(table).filter(is_called) {
                let name = qualified!(view, "constraint", table.schema, &constraint.name);
                rows.push([name, view.specific_of(function)].concat());
            }
        }
    }
    rows
}

pub fn columns_of_columns(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for table in view.relations().filter(|table| view.owns(table)) {
        for (_, dependent) in table.visible() {
            for position in dependent.generated.iter().flat_map(|expr| expr.columns()) {
                let own = row![dependent_column: &*dependent.name];
                rows.push([column(view, table, &table.attributes[position]), own].concat());
            }
        }
    }
    rows
}

pub fn types_of_columns(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for table in view.all_tables() {
        for (_, attribute) in columns_of(table) {
            let ty = attribute.ty.element().unwrap_or(&attribute.ty).oid();
            let owner = view.catalog().object(ty).map_or(FIRST_ROLE, |ty| ty.meta().owner);
            if !view.catalog().acts_as(view.role, owner) {
                continue;
            }
            let (_, schema, name) = types::parts(view, &attribute.ty);
            rows.push(
                [column(view, table, attribute), qualified!(view, "udt", schema, &name)].concat(),
            );
        }
    }
    rows
}
