//! `CREATE TABLE`, and what every change to a table ends with.

use std::collections::HashSet;

use freshet_types::key::Order;
use freshet_types::{Result, Type};

use super::{nothing, set_options};
use crate::binder::Binder;
use crate::binder::names::check_distinct;
use crate::catalog::{Attribute, Object, RelationIndex, RelationKind};
use crate::parser::ast::{self, ConstraintKind};
use crate::statement::{Definition, TableChange};

impl<'a> Binder<'a> {
    /// A new table is an empty one to which columns and constraints are added.
    pub(super) fn create_table(&mut self, create: &'a ast::CreateTable) -> Result<Definition> {
        let schema = self.creation_schema(&create.name)?;
        if !self.claim(schema, create.name.last(), create.if_not_exists)? {
            return Ok(nothing());
        }
        check_distinct(create.columns.iter().map(|column| &*column.name.text))?;
        let mut change =
            TableChange::new(self.new_relation(schema, &create.name, RelationKind::Table));
        set_options(&mut change.table, &create.options, false)?;
        create.columns.iter().try_for_each(|column| self.add_column(&mut change, column))?;
        let mut constraints: Vec<&ast::Constraint> = create.constraints.iter().collect();
        constraints.sort_by_key(|constraint| {
            !matches!(constraint.kind, ConstraintKind::Key { primary: true, .. })
        });
        constraints
            .into_iter()
            .try_for_each(|constraint| self.add_constraint(&mut change, constraint))?;

        let mut table = change.table;
        let mut keys = HashSet::new();
        table.indexes.retain(|index| keys.insert(index.key.clone()));
        let mut change = TableChange::new(table);
        if change.table.primary_key().is_none() {
            self.add_row_id(&mut change);
        }
        self.finish_table(change)
    }

    /// Keys the table by a new, hidden column.
    pub(super) fn add_row_id(&mut self, TableChange { table, .. }: &mut TableChange) {
        let position = table.attributes.len();
        let row_id = Attribute::new(position as u32 + 1, "row_id", Type::Int8);
        table.attributes.push(Attribute { hidden: true, not_null: true, ..row_id });
        let index = RelationIndex::new(self.oid(), vec![(position, Order::ASC)]);
        table.indexes.insert(0, RelationIndex { unique: true, ..index });
    }

    pub(super) fn finish_table(&mut self, mut change: TableChange) -> Result<Definition> {
        let table = &mut change.table;
        if change.conversions.is_some() {
            // The rows go to a new index, which the old views do not read.
            table.indexes[0].renew(self.oid());
            change.replans = true;
        }
        table.dependencies = super::enum_types(table).collect();
        self.catalog.check_names(&Object::Relation(table.clone().into()))?;
        Ok(Definition::Table(Box::new(change)))
    }
}
