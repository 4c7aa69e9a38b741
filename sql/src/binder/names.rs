//! Finding objects by name, along the search path.

use std::sync::Arc;

use freshet_types::{Error, Result, SqlState};

use super::{Binder, Locate, fail};
use crate::catalog::{Oid, Relation, RelationKind};
use crate::parser::ast::{Ident, Name, ObjectKind};

impl<'a> Binder<'a> {
    /// The schema that a name is qualified with.
    pub(super) fn qualifier<'n>(&self, name: &'n Name) -> Result<Option<&'n str>> {
        match &name.parts[..] {
            [_] => Ok(None),
            [schema, _] => Ok(Some(schema.as_str())),
            [database, schema, _] if database == self.context.database => Ok(Some(schema.as_str())),
            [_, _, _] => Err(Error::unsupported(format!("the cross-database reference {name}"))),
            _ => fail(
                SqlState::SYNTAX_ERROR,
                format!("improper qualified name (too many dotted names): {name}"),
            ),
        }
        .at(name.at)
    }

    pub(super) fn schema(&self, name: &str) -> Result<Oid> {
        self.catalog.find_schema(name).ok_or_else(|| {
            Error::new(SqlState::INVALID_SCHEMA_NAME, format!("schema \"{name}\" does not exist"))
        })
    }

    /// The first thing that `find` finds in the schemas where the name may be.
    pub(super) fn search<T>(
        &self,
        name: &Name,
        find: impl Fn(Oid, &str) -> Option<T>,
    ) -> Result<Option<T>> {
        let within = |schema: &str| find(self.catalog.find_schema(schema)?, name.last());
        Ok(match self.qualifier(name)? {
            Some(schema) => within(schema),
            None => self.context.search_path.iter().find_map(|schema| within(schema)),
        })
    }

    /// Where a new object goes.
    pub(super) fn creation_schema(&self, name: &Name) -> Result<Oid> {
        match self.qualifier(name)? {
            Some(schema) => self.schema(schema),
            None => self.search(name, |schema, _| Some(schema))?.ok_or_else(|| {
                let message = "no schema has been selected to create in";
                Error::new(SqlState::INVALID_SCHEMA_NAME, message)
            }),
        }
        .at(name.at)
    }

    pub(super) fn relation(&mut self, name: &Name) -> Result<&'a Arc<Relation>> {
        let catalog = self.catalog;
        match self.search(name, |schema, name| catalog.find_owner(schema, name))? {
            Some(relation) if relation.name == name.last() => {
                self.dependencies.insert(relation.oid);
                Ok(relation)
            }
            Some(_) => fail(SqlState::WRONG_OBJECT_TYPE, format!("\"{name}\" is an index")),
            None => fail(SqlState::UNDEFINED_TABLE, format!("relation \"{name}\" does not exist")),
        }
        .at(name.at)
    }

    pub(super) fn relation_of_kind(
        &mut self,
        name: &Name,
        kind: ObjectKind,
    ) -> Result<&'a Arc<Relation>> {
        let relation = self.relation(name)?;
        if kind_of(relation) == kind { Ok(relation) } else { Err(wrong_kind(name, kind)) }
    }
}

pub fn kind_of(relation: &Relation) -> ObjectKind {
    match relation.kind {
        RelationKind::Table => ObjectKind::Table,
        RelationKind::View(_) => ObjectKind::View,
        RelationKind::MaterializedView(_) => ObjectKind::MaterializedView,
    }
}

pub fn wrong_kind(name: &Name, wanted: ObjectKind) -> Error {
    let article = if wanted == ObjectKind::Index { "an" } else { "a" };
    let message = format!("\"{}\" is not {article} {}", name.last(), wanted.noun());
    Error::new(SqlState::WRONG_OBJECT_TYPE, message)
}

/// The position of a relation's attribute.
pub fn attribute(relation: &Relation, name: &Ident) -> Result<usize> {
    let missing = || {
        let message =
            format!("column \"{}\" of relation \"{}\" does not exist", name.text, relation.name);
        Error::new(SqlState::UNDEFINED_COLUMN, message).with_position(name.at)
    };
    relation.position(&name.text).ok_or_else(missing)
}

/// The positions of the attributes in a list of columns, or of all if it is empty.
pub fn attributes(relation: &Relation, names: &[Ident]) -> Result<Vec<usize>> {
    if names.is_empty() {
        return Ok(relation.visible().map(|(position, _)| position).collect());
    }
    let positions = names.iter().map(|name| attribute(relation, name)).collect::<Result<_>>()?;
    check_distinct(names.iter().map(|name| &*name.text))?;
    Ok(positions)
}

pub fn check_distinct<'n>(columns: impl IntoIterator<Item = &'n str>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    match columns.into_iter().find(|name| !seen.insert(*name)) {
        Some(name) => {
            fail(SqlState::DUPLICATE_COLUMN, format!("column \"{name}\" specified more than once"))
        }
        None => Ok(()),
    }
}
