//! Finding objects by name, along the search path.

use std::sync::Arc;

use freshet_types::{Error, Result, SqlState};

use super::{Binder, Locate, fail};
use crate::catalog::{FIRST_USER_OID, Object, Oid, PUBLIC_SCHEMA, Relation, RelationKind};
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
            Some(schema) => self.open_schema(schema),
            None => self
                .context
                .search_path
                .iter()
                .find_map(|schema| self.open_schema(schema).ok())
                .ok_or_else(|| {
                    let message = "no schema has been selected to create in";
                    Error::new(SqlState::INVALID_SCHEMA_NAME, message)
                }),
        }
        .at(name.at)
    }

    /// A schema that may hold users' objects.
    pub(super) fn open_schema(&self, name: &str) -> Result<Oid> {
        let schema = self.schema(name)?;
        self.catalog
            .object(schema)
            .map_or(Ok(()), |schema| self.check_changeable(schema))
            .and(Ok(schema))
    }

    pub(super) fn check_changeable(&self, object: &Object) -> Result<()> {
        if object.oid() < FIRST_USER_OID && object.oid() != PUBLIC_SCHEMA {
            let message = format!(
                "permission denied: {} belongs to the system",
                self.catalog.describe(object.oid())
            );
            return fail(SqlState::INSUFFICIENT_PRIVILEGE, message);
        }
        Ok(())
    }

    pub(super) fn frozen_name(&self, name: &Name) -> Option<Oid> {
        self.frozen?.names.iter().find(|(at, _)| *at == name.at).map(|(_, oid)| *oid)
    }

    pub(super) fn relation(&mut self, name: &Name) -> Result<&'a Arc<Relation>> {
        let catalog = self.catalog;
        let frozen = self.frozen_name(name).and_then(|oid| catalog.get_relation(oid));
        match frozen.map_or_else(
            || self.search(name, |schema, name| catalog.find_owner(schema, name)),
            |found| Ok(Some(found)),
        )? {
            Some(relation) if relation.name == name.last() || frozen.is_some() => {
                self.named.push((name.at, relation.oid));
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
        self.check_changeable(&Object::Relation(relation.clone()))?;
        if kind_of(relation) == kind { Ok(relation) } else { Err(wrong_kind(name, kind)) }
    }
}

pub fn kind_of(relation: &Relation) -> ObjectKind {
    match relation.kind {
        RelationKind::Table | RelationKind::System => ObjectKind::Table,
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
