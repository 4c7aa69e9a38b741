//! Where new objects go, and what to say of those that are missing.

use std::sync::Arc;

use freshet_types::{Error, Result, SqlState};

use super::Definer;
use crate::binder::{BindContext, Locate, fail};
use crate::catalog::{CatalogChange, Meta, Object, Oid, Privilege, Schema, TEMPORARY_PREFIX};
use crate::parser::ast::{Name, ObjectKind};

impl<'a> Definer<'a> {
    /// Where a new object goes.
    pub(super) fn creation_schema(&mut self, name: &Name, temporary: bool) -> Result<Oid> {
        let own = self.binder.context.temporary_schema;
        let named = match self.binder.qualifier(name)? {
            None if temporary => Some(own),
            None => self.default_schema(),
            named => named,
        };
        match named {
            None => fail(SqlState::INVALID_SCHEMA_NAME, "no schema has been selected to create in"),
            Some(schema) if schema != own && temporary => fail(
                SqlState::INVALID_TABLE_DEFINITION,
                "cannot create temporary relation in non-temporary schema",
            ),
            Some(schema) if schema != own => self.open_schema(schema),
            _ => Ok(self.catalog.find_schema(own).unwrap_or_else(|| {
                let schema = Schema {
                    meta: Meta::owned_by(self.binder.context.role),
                    ..Schema::new(self.oid(), own)
                };
                let oid = schema.oid;
                self.new_schema = Some(CatalogChange::Put(Object::Schema(Arc::new(schema))));
                oid
            })),
        }
        .at(name.at)
    }

    /// The first schema of the search path that the role may use.
    fn default_schema(&self) -> Option<&'a str> {
        let BindContext { temporary_schema, search_path, .. } = self.binder.context;
        search_path.iter().find_map(|name| {
            if name == "pg_temp" {
                return Some(temporary_schema);
            }
            let schema = self.catalog.find_schema(name)?;
            self.binder.require_privilege(schema, Privilege::Usage).is_ok().then_some(name.as_str())
        })
    }

    /// Whether a schema that [`Self::creation_schema`] gave is the temporary one.
    pub(super) fn is_temporary(&self, schema: Oid) -> bool {
        self.new_schema.is_some() || self.catalog.is_temporary(schema)
    }

    /// A schema in which the role may create lasting objects.
    pub(super) fn open_schema(&self, name: &str) -> Result<Oid> {
        if name.starts_with(TEMPORARY_PREFIX) {
            return Err(Error::unsupported(
                "putting an object in a temporary schema other than by creating it",
            ));
        }
        let schema = self.binder.schema(name)?;
        self.binder.require_privilege(schema, Privilege::Create).and(Ok(schema))
    }

    /// Fails for an object that was not found, unless `IF EXISTS` makes that a notice.
    pub(super) fn missing(&mut self, kind: ObjectKind, name: &Name, if_exists: bool) -> Result<()> {
        let message = format!("{} \"{}\" does not exist", kind.noun(), name.last());
        if if_exists {
            self.notice(SqlState::SUCCESSFUL_COMPLETION, format!("{message}, skipping"));
            return Ok(());
        }
        self.binder.qualifier(name)?.map(|schema| self.binder.schema(schema)).transpose()?;
        match kind {
            ObjectKind::Schema => fail(SqlState::INVALID_SCHEMA_NAME, message),
            ObjectKind::Type
            | ObjectKind::Index
            | ObjectKind::Sink
            | ObjectKind::Secret
            | ObjectKind::Model => fail(SqlState::UNDEFINED_OBJECT, message),
            _ => fail(SqlState::UNDEFINED_TABLE, message),
        }
    }
}
