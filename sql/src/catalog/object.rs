//! The objects of a catalog, each of which is stored as one document.

use std::sync::Arc;

use freshet_types::{EnumType, Error, Result};
use serde::{Deserialize, Serialize};

use super::{FIRST_USER_OID, Meta, Oid, Relation, Role};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Object {
    Schema(Arc<Schema>),
    Relation(Arc<Relation>),
    Enum { schema: Oid, ty: Arc<EnumType>, meta: Meta },
    Role(Arc<Role>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    pub oid: Oid,
    pub name: String,
    pub meta: Meta,
}

impl Schema {
    pub fn new(oid: Oid, name: &str) -> Schema {
        Schema { oid, name: name.into(), meta: Meta::default() }
    }
}

impl From<Relation> for Object {
    fn from(relation: Relation) -> Object {
        Object::Relation(Arc::new(relation))
    }
}

impl Object {
    pub fn oid(&self) -> Oid {
        match self {
            Object::Schema(schema) => schema.oid,
            Object::Relation(relation) => relation.oid,
            Object::Enum { ty, .. } => ty.oid,
            Object::Role(role) => role.oid,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Object::Schema(schema) => &schema.name,
            Object::Relation(relation) => &relation.name,
            Object::Enum { ty, .. } => &ty.name,
            Object::Role(role) => &role.name,
        }
    }

    pub fn meta(&self) -> &Meta {
        match self {
            Object::Schema(schema) => &schema.meta,
            Object::Relation(relation) => &relation.meta,
            Object::Enum { meta, .. } => meta,
            Object::Role(role) => &role.meta,
        }
    }

    pub fn meta_mut(&mut self) -> &mut Meta {
        match self {
            Object::Schema(schema) => &mut Arc::make_mut(schema).meta,
            Object::Relation(relation) => &mut Arc::make_mut(relation).meta,
            Object::Enum { meta, .. } => meta,
            Object::Role(role) => &mut Arc::make_mut(role).meta,
        }
    }

    /// Its kind, for [`Privilege::of_kind`](super::Privilege::of_kind).
    pub fn acl_kind(&self) -> char {
        match self {
            Object::Relation(relation) if relation.sequence().is_some() => 's',
            Object::Relation(relation) if relation.is_model() => 'T',
            Object::Relation(_) => 'r',
            Object::Schema(_) => 'n',
            Object::Enum { .. } | Object::Role(_) => 'T',
        }
    }

    /// The schema that holds it, unless it is one.
    pub fn schema(&self) -> Option<Oid> {
        match self {
            Object::Schema(_) | Object::Role(_) => None,
            Object::Relation(relation) => Some(relation.schema),
            Object::Enum { schema, .. } => Some(*schema),
        }
    }

    /// What messages call this kind of object.
    pub fn noun(&self) -> &'static str {
        match self {
            Object::Schema(_) => "schema",
            Object::Relation(relation) => relation.noun(),
            Object::Enum { .. } => "type",
            Object::Role(_) => "role",
        }
    }

    /// The objects that must exist for as long as this one does.
    pub fn dependencies(&self) -> impl Iterator<Item = Oid> {
        let used = match self {
            Object::Relation(relation) => Some(&relation.dependencies),
            _ => None,
        };
        let statistics = match self {
            Object::Relation(relation) => &relation.tuning.statistics[..],
            _ => &[],
        };
        let roles = self
            .meta()
            .grants
            .keys()
            .chain([&self.meta().owner])
            .chain(statistics.iter().map(|statistics| &statistics.owner))
            .filter(|role| **role >= FIRST_USER_OID);
        self.schema().into_iter().chain(used.into_iter().flatten().chain(roles).copied())
    }

    pub(super) fn to_document(&self) -> Arc<[u8]> {
        serde_json::to_vec(self).expect("catalog objects have only string keys").into()
    }

    pub(super) fn from_document(document: &[u8]) -> Result<Object> {
        let mut reader = serde_json::Deserializer::from_slice(document);
        reader.disable_recursion_limit();
        Object::deserialize(&mut reader)
            .map_err(|error| Error::internal(format!("unreadable catalog document: {error}")))
    }
}
