//! DDL, checked against the catalog.

mod drop;
mod table;
mod view;

use std::collections::HashSet;
use std::sync::Arc;

use freshet_types::{EnumType, Error, Result, SqlState, Type};

use super::{Binder, fail};
use crate::catalog::{Attribute, CatalogChange, Object, Oid, Relation, RelationKind, Schema};
use crate::parser::MAX_NAME_BYTES;
use crate::parser::ast::{self, Define, Name};
use crate::statement::{Definition, Statement};

const MAX_COLUMNS: usize = 1600;

impl<'a> Binder<'a> {
    pub(super) fn define(&mut self, define: &'a Define) -> Result<Statement> {
        self.context.parameters = None;
        let (tag, definition) = match define {
            Define::Schema { name, if_not_exists } => {
                ("CREATE SCHEMA", self.create_schema(&name.text, *if_not_exists)?)
            }
            Define::Enum { name, labels } => ("CREATE TYPE", self.create_enum(name, labels)?),
            Define::Table(table) => ("CREATE TABLE", self.create_table(table)?),
            Define::Index(index) => ("CREATE INDEX", self.create_index(index)?),
            Define::View(view) if !view.materialized => ("CREATE VIEW", self.create_view(view)?),
            Define::View(view) => match self.create_view(view)? {
                filled @ Definition::MaterializedView { .. } if view.with_data => {
                    ("SELECT", filled)
                }
                other => ("CREATE MATERIALIZED VIEW", other),
            },
            Define::Drop { kind, names, if_exists, cascade } => {
                (drop::tag(*kind), self.drop(*kind, names, *if_exists, *cascade)?)
            }
        };
        Ok(Statement::Define { tag, definition })
    }

    fn oid(&self) -> Oid {
        (self.context.allocate_oid)()
    }

    fn put(&self, object: Object) -> Result<Definition> {
        self.catalog.check_names(&object)?;
        Ok(Definition::Changes(vec![CatalogChange::Put(object)]))
    }

    fn create_schema(&mut self, name: &str, if_not_exists: bool) -> Result<Definition> {
        if name.starts_with("pg_") {
            return Err(Error::new(
                SqlState::RESERVED_NAME,
                format!("unacceptable schema name \"{name}\""),
            )
            .with_detail("The prefix \"pg_\" is reserved for system schemas."));
        }
        if if_not_exists && self.catalog.find_schema(name).is_some() {
            self.notice(
                SqlState::DUPLICATE_SCHEMA,
                format!("schema \"{name}\" already exists, skipping"),
            );
            return Ok(nothing());
        }
        self.put(Object::Schema(Arc::new(Schema { oid: self.oid(), name: name.into() })))
    }

    fn create_enum(&mut self, name: &Name, labels: &[String]) -> Result<Definition> {
        let mut seen = HashSet::new();
        for label in labels {
            if label.len() > MAX_NAME_BYTES {
                return Err(Error::new(
                    SqlState::INVALID_NAME,
                    format!("invalid enum label \"{label}\""),
                )
                .with_detail(format!("Labels must be {MAX_NAME_BYTES} bytes or less.")));
            }
            if !seen.insert(label) {
                return fail(
                    SqlState::UNIQUE_VIOLATION,
                    format!("enum label \"{label}\" is given more than once"),
                );
            }
        }
        let schema = self.creation_schema(name)?;
        let ty = EnumType {
            oid: self.oid(),
            array_oid: self.oid(),
            name: name.last().into(),
            labels: labels.to_vec(),
        };
        self.put(Object::Enum { schema, ty: Arc::new(ty) })
    }

    /// Whether a relation or an index may be created with this name; false if it is to be skipped.
    fn claim(&mut self, schema: Oid, name: &str, if_not_exists: bool) -> Result<bool> {
        let taken = format!("relation \"{name}\" already exists");
        match self.catalog.find_owner(schema, name) {
            None => return Ok(true),
            Some(_) if if_not_exists => {
                self.notice(SqlState::DUPLICATE_TABLE, format!("{taken}, skipping"))
            }
            Some(_) => return fail(SqlState::DUPLICATE_TABLE, taken),
        }
        Ok(false)
    }

    /// A relation without indexes, which depends on all that the statement has named.
    fn new_relation(
        &mut self,
        schema: Oid,
        name: &Name,
        attributes: Vec<Attribute>,
        kind: RelationKind,
    ) -> Result<Relation> {
        if attributes.len() > MAX_COLUMNS {
            return fail(
                SqlState::TOO_MANY_COLUMNS,
                format!("tables can have at most {MAX_COLUMNS} columns"),
            );
        }
        super::names::check_distinct(attributes.iter().map(|attribute| &*attribute.name))?;
        for attribute in &attributes {
            if let Type::Enum(ty) = attribute.ty.element().unwrap_or(&attribute.ty) {
                self.dependencies.insert(ty.oid);
            }
        }
        Ok(Relation {
            oid: self.oid(),
            schema,
            name: name.last().into(),
            schema_version: 1,
            attributes,
            kind,
            indexes: Vec::new(),
            dependencies: self.dependencies.iter().copied().collect(),
        })
    }
}

fn nothing() -> Definition {
    Definition::Changes(Vec::new())
}

/// `fillfactor` leaves room in PostgreSQL's pages. There are no pages here, so any amount holds.
fn check_options(options: &[ast::Setting]) -> Result<()> {
    match options.iter().find(|option| option.name.text != "fillfactor") {
        Some(option) => Err(Error::unsupported(format!("the option {}", option.name.text))
            .with_position(option.name.at)),
        None => Ok(()),
    }
}
