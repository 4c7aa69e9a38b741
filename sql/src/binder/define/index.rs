//! `CREATE INDEX`, and the names that indexes and constraints get by default.

use freshet_types::key::Order;
use freshet_types::{Error, Result, SqlState, Type};

use super::nothing;
use crate::binder::names::attribute;
use crate::binder::{Binder, fail};
use crate::catalog::{Attribute, Relation, RelationIndex};
use crate::parser::MAX_NAME_BYTES;
use crate::parser::ast::{self, Ident};
use crate::statement::Definition;

impl Binder<'_> {
    pub(super) fn create_index(&mut self, create: &ast::CreateIndex) -> Result<Definition> {
        let relation = self.relation(&create.relation)?;
        if !relation.kind.is_stored() {
            let message =
                format!("cannot create index on {} \"{}\"", relation.kind.noun(), relation.name);
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        }
        let key = create.key.iter().map(|(name, order)| Ok((attribute(relation, name)?, *order)));
        let key = key.collect::<Result<_>>()?;
        if let Some(name) = &create.name
            && !self.claim(relation.schema, &name.text, create.if_not_exists)?
        {
            return Ok(nothing());
        }
        let index = self.new_index(relation, create.name.as_ref(), key, "idx")?;
        Ok(Definition::Index {
            relation: relation.oid,
            index: RelationIndex { unique: create.unique, ..index },
        })
    }

    /// Without a name, it gets PostgreSQL's.
    pub(super) fn new_index(
        &self,
        relation: &Relation,
        name: Option<&Ident>,
        key: Vec<(usize, Order)>,
        suffix: &str,
    ) -> Result<RelationIndex> {
        let columns: Vec<&Attribute> =
            key.iter().map(|(at, _)| &relation.attributes[*at]).collect();
        if let Some(column) = columns.iter().find(|column| !column.ty.is_comparable()) {
            return Err(not_indexable(&column.ty));
        }
        let is_free = |name: &str| {
            self.catalog.find_owner(relation.schema, name).is_none()
                && relation.indexes.iter().all(|other| other.name.as_deref() != Some(name))
        };
        let listed: Vec<&str> =
            columns.iter().filter(|_| suffix != "pkey").map(|c| &*c.name).collect();
        let name = match name {
            Some(name) => name.text.clone(),
            None => derived_name(&relation.name, &listed.join("_"), suffix, is_free),
        };
        Ok(RelationIndex { name: Some(name), ..RelationIndex::new(self.oid(), key) })
    }
}

pub fn not_indexable(ty: &Type) -> Error {
    let message =
        format!("data type {ty} has no default operator class for access method \"btree\"");
    Error::new(SqlState::UNDEFINED_OBJECT, message)
}

/// `table_columns_suffix`, with the longer part cut to fit, and a number if the name is taken.
pub fn derived_name(
    table: &str,
    columns: &str,
    suffix: &str,
    is_free: impl Fn(&str) -> bool,
) -> String {
    let numbered =
        (0..).map(|number| if number == 0 { suffix.into() } else { format!("{suffix}{number}") });
    let mut names = numbered.map(|suffix: String| {
        let (mut table, mut columns) = (table.to_owned(), columns.to_owned());
        let room = MAX_NAME_BYTES - suffix.len() - if columns.is_empty() { 1 } else { 2 };
        while table.len() + columns.len() > room {
            if table.len() > columns.len() {
                table.pop()
            } else {
                columns.pop()
            };
        }
        let parts = [table, columns, suffix].into_iter().filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join("_")
    });
    names.find(|name| is_free(name)).expect("the numbers do not run out")
}
