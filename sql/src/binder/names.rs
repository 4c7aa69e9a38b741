//! Finding objects by name, along the search path.

use std::sync::Arc;

use freshet_types::{Error, Result, SqlState, Type};

use super::{BindContext, Binder, Locate, fail};
use crate::catalog::{Named, Object, Oid, Privilege, Relation, RelationKind};
use crate::parser::ast::{Ident, Name, ObjectKind};

impl<'a> Binder<'a> {
    /// The schema that a name is qualified with.
    pub(crate) fn qualifier<'n>(&self, name: &'n Name) -> Result<Option<&'n str>>
    where
        'a: 'n,
    {
        match &name.parts[..] {
            [schema, _] if schema == "pg_temp" => Ok(Some(self.context.temporary_schema)),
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

    pub(crate) fn schema(&self, name: &str) -> Result<Oid> {
        self.catalog.find_schema(name).ok_or_else(|| {
            Error::new(SqlState::INVALID_SCHEMA_NAME, format!("schema \"{name}\" does not exist"))
        })
    }

    /// The empty name is the current role.
    pub(crate) fn role(&self, name: &str) -> Result<Oid> {
        let found = if name.is_empty() {
            Some(self.context.role)
        } else {
            self.catalog.find_role(name).map(|role| role.oid)
        };
        found.ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_OBJECT, format!("role \"{name}\" does not exist"))
        })
    }

    pub(crate) fn require_privilege(&self, oid: Oid, privilege: Privilege) -> Result<()> {
        if self.is_trusted {
            Ok(())
        } else {
            self.catalog.require(self.context.role, oid, privilege)
        }
    }

    pub(crate) fn check_changeable(&self, object: &Object) -> Result<()> {
        self.catalog.require_owner(self.context.role, object)
    }

    /// The first thing that `find` finds in the schemas where the name may be.
    pub(crate) fn search<T>(
        &self,
        name: &Name,
        find: impl Fn(Oid, &str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(schema) = self.qualifier(name)? else {
            let BindContext { temporary_schema, search_path, .. } = self.context;
            let mut schemas = self.catalog.searched_with(temporary_schema, search_path).into_iter();
            let is_usable = |schema: Oid| self.require_privilege(schema, Privilege::Usage).is_ok();
            return Ok(
                schemas.find_map(|schema| find(schema, name.last()).filter(|_| is_usable(schema)))
            );
        };
        let Some(schema) = self.catalog.find_schema(schema) else { return Ok(None) };
        self.require_privilege(schema, Privilege::Usage).at(name.at)?;
        Ok(find(schema, name.last()))
    }

    pub(super) fn frozen_name(&self, name: &Name) -> Option<Oid> {
        if let Named::Object(oid) = self.frozen?.sql.names.get(&name.at)? {
            Some(*oid)
        } else {
            None
        }
    }

    pub(crate) fn relation(&mut self, name: &Name) -> Result<&'a Arc<Relation>> {
        let frozen = self.frozen_name(name).and_then(|oid| self.catalog.get_relation(oid));
        let relation = frozen.map_or_else(|| self.lookup(name).at(name.at), Ok)?;
        self.recording.named.insert(name.at, Named::Object(relation.oid));
        Ok(relation)
    }

    pub(crate) fn lookup(&self, name: &Name) -> Result<&'a Arc<Relation>> {
        let catalog = self.catalog;
        match self.search(name, |schema, name| catalog.find_owner(schema, name))? {
            Some(other) if !other.kind.has_rows() => {
                fail(SqlState::WRONG_OBJECT_TYPE, format!("\"{name}\" is a {}", other.noun()))
            }
            Some(relation) if relation.name == name.last() => Ok(relation),
            Some(_) => fail(SqlState::WRONG_OBJECT_TYPE, format!("\"{name}\" is an index")),
            None => fail(SqlState::UNDEFINED_TABLE, format!("relation \"{name}\" does not exist")),
        }
    }

    pub(crate) fn relation_of_kind(
        &mut self,
        name: &Name,
        kind: ObjectKind,
    ) -> Result<&'a Arc<Relation>> {
        let relation = self.relation(name)?;
        if kind_of(relation) == kind { Ok(relation) } else { Err(wrong_kind(name, kind)) }
    }

    /// The object with this name; for an index, its relation.
    pub(crate) fn find(&self, kind: ObjectKind, name: &Name) -> Result<Option<Oid>> {
        let catalog = self.catalog;
        match kind {
            ObjectKind::Schema => Ok(catalog.find_schema(&name.to_string())),
            ObjectKind::Type if Type::from_name(name.last()).is_some() => fail(
                SqlState::DEPENDENT_OBJECTS_STILL_EXIST,
                format!("cannot drop type {name} because it is required by the database system"),
            ),
            ObjectKind::Type => {
                self.search(name, |schema, name| Some(catalog.find_enum(schema, name)?.oid))
            }
            _ => {
                let Some(owner) =
                    self.search(name, |schema, name| catalog.find_owner(schema, name))?
                else {
                    return Ok(None);
                };
                let found =
                    if owner.name == name.last() { kind_of(owner) } else { ObjectKind::Index };
                match found == kind {
                    true => Ok(Some(owner.oid)),
                    false => Err(wrong_kind(name, kind)
                        .with_hint(format!("\"{name}\" is a {}.", found.noun()))),
                }
            }
        }
    }
}

pub fn kind_of(relation: &Relation) -> ObjectKind {
    match &relation.kind {
        RelationKind::Function(function) if function.is_aggregate() => ObjectKind::Aggregate,
        RelationKind::Function(_) => ObjectKind::Function,
        RelationKind::Model { .. } => ObjectKind::Model,
        RelationKind::Table if relation.is_source() => ObjectKind::Source,
        RelationKind::Sink { .. } => ObjectKind::Sink,
        RelationKind::Secret(_) => ObjectKind::Secret,
        RelationKind::Table | RelationKind::System => ObjectKind::Table,
        RelationKind::Sequence(_) => ObjectKind::Sequence,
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
