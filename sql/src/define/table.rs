//! `CREATE TABLE`, and what every change to a table ends with.

use std::collections::HashSet;

use freshet_engine::IndexId;
use freshet_types::key::Order;
use freshet_types::{Error, Result, SqlState, Type};

use super::column::check_storable;
use super::like::Template;
use super::{Definer, nothing};
use crate::binder::fail;
use crate::binder::names::check_distinct;
use crate::catalog::{Attribute, Link, Object, Oid, Relation, RelationIndex, RelationKind};
use crate::parser::ast::{self, ConstraintKind, Generation};
use crate::statement::{Definition, TableChange};

impl<'a> Definer<'a> {
    /// A new table is an empty one to which columns and constraints are added.
    pub(super) fn create_table(&mut self, create: &'a ast::CreateTable) -> Result<Definition> {
        let schema = self.creation_schema(&create.name, create.temporary)?;
        if !self.claim(schema, create.name.last(), create.if_not_exists)? {
            return Ok(nothing());
        }
        let mut change =
            TableChange::new(self.new_relation(schema, create.name.last(), RelationKind::Table));
        if create.on_commit.is_some() && !self.is_temporary(schema) {
            return fail(
                SqlState::INVALID_TABLE_DEFINITION,
                "ON COMMIT can only be used on temporary tables",
            );
        }
        change.table.on_commit = create.on_commit.unwrap_or_default();
        if create.is_unlogged && (self.new_schema.is_some() || self.catalog.is_temporary(schema)) {
            let message = "only temporary relations may be created in temporary schemas";
            return fail(SqlState::INVALID_TABLE_DEFINITION, message);
        }
        change.table.tuning.is_unlogged = create.is_unlogged;
        let templates = self.add_columns(&mut change, create)?;
        if let Some((query, with_data)) = &create.query {
            let query = self.labelled(query, &create.labels)?;
            query.output.iter().try_for_each(|(_, column)| check_storable(&column.ty))?;
            let columns = query
                .output
                .iter()
                .zip(1..)
                .map(|((name, column), id)| Attribute::new(id, name, column.ty.clone()));
            change.table.attributes = columns.collect();
            self.binder.take_collations(&mut change.table.attributes, &query);
            change.rows = with_data.then_some(query);
        }
        check_distinct(change.table.attributes.iter().map(|attribute| &*attribute.name))?;
        for template in &templates {
            self.copy_primary_key(&mut change.table, template)?;
        }
        let mut constraints: Vec<&ast::Constraint> = create.constraints.iter().collect();
        constraints.sort_by_key(|constraint| match constraint.kind {
            ConstraintKind::Key { primary, .. } => u8::from(!primary),
            _ => 2,
        });
        constraints
            .into_iter()
            .try_for_each(|constraint| self.add_constraint(&mut change, constraint))?;

        let TableChange { mut table, before, rows, .. } = change;
        let mut keys = HashSet::new();
        table
            .indexes
            .retain(|index| keys.insert((index.key.clone(), index.tuning.included.clone())));
        for template in &templates {
            self.copy_parts(&mut table, template)?;
        }
        let mut change = TableChange { before, rows, ..TableChange::new(table) };
        if change.table.primary_key().is_none() {
            self.key_by_row_id(&mut change);
        }
        self.set_table_options(&mut change, &create.options, false)?;
        if change.table.timing.ttl.is_some() && self.is_temporary(schema) {
            return Err(Error::unsupported("a ttl on a temporary table"));
        }
        self.finish_table(change)
    }

    /// The columns that are defined and those that `LIKE` copies, in the order in which they are written.
    fn add_columns(
        &mut self,
        change: &mut TableChange,
        create: &'a ast::CreateTable,
    ) -> Result<Vec<Template<'a>>> {
        let (mut templates, mut generated) = (Vec::new(), Vec::new());
        for at in 0..=create.columns.len() {
            for like in create.likes.iter().filter(|like| like.position == at) {
                templates.push(self.copy_columns(change, like)?);
            }
            let Some(column) = create.columns.get(at) else { break };
            if let Some(generation @ Generation::Stored(_)) = &column.generation {
                generated.push((change.table.attributes.len(), generation));
            }
            self.add_column(change, column)?;
        }
        for (position, generation) in generated {
            self.generate(change, position, generation)?;
        }
        Ok(templates)
    }

    /// Keys the table by its row id, which is a new, hidden column unless it has one.
    pub(super) fn key_by_row_id(&mut self, TableChange { table, .. }: &mut TableChange) {
        let position = table.row_id().unwrap_or_else(|| {
            let position = table.attributes.len();
            let row_id = Attribute::new(position as u32 + 1, "row_id", Type::Int8);
            table.attributes.push(Attribute { hidden: true, not_null: true, ..row_id });
            position
        });
        let index = RelationIndex::new(self.oid(), vec![(position, Order::ASC)]);
        table.indexes.insert(0, RelationIndex { unique: true, ..index });
    }

    pub(super) fn finish_table(&mut self, mut change: TableChange) -> Result<Definition> {
        let table = &mut change.table;
        super::row_expr::follow_columns(table, self.catalog, &self.binder.context)?;
        if let Some(old) = self.catalog.get_relation(table.oid) {
            if old.primary_key().is_none() {
                key_by_primary_key(table);
            }
            if change.conversions.is_some() {
                table.indexes[0].renew(self.oid());
            } else if table.indexes[0].id != old.indexes[0].id {
                table.indexes[0].rekeyed_from = Some(old.indexes[0].origin());
            }
            // The rows go to a new index, which the old views do not read.
            change.replans |= table.indexes[0].id != old.indexes[0].id;
        }
        let named: Vec<Oid> =
            table.row_exprs_mut().flat_map(|stored| stored.sql.objects()).collect();
        let secrets = table.link.iter().flat_map(Link::secrets);
        table.dependencies = super::enum_types(table)
            .chain(named)
            .chain(secrets)
            .filter(|oid| *oid != table.oid)
            .collect();
        self.catalog.check_names(&Object::Relation(table.clone().into()))?;
        Ok(Definition::Table(Box::new(change)))
    }
}

/// Puts a primary key that has just been added in the place of the table's own index. The rows keep
/// their ids, so that they and their history can go back under those if the key is dropped.
fn key_by_primary_key(table: &mut Relation) {
    if let Some(position) = table.indexes.iter().position(|index| index.primary) {
        let key = table.indexes.remove(position);
        table.indexes[0] = RelationIndex { id: IndexId::table(key.oid), held: None, ..key };
    }
}
