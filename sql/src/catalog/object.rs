//! The objects of a catalog, each of which is stored as one document.

use std::sync::Arc;

use freshet_types::{EnumType, Error, Result};
use serde::{Deserialize, Serialize};

use super::{Oid, Relation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Object {
    Schema(Arc<Schema>),
    Relation(Arc<Relation>),
    Enum { schema: Oid, ty: Arc<EnumType> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    pub oid: Oid,
    pub name: String,
}

impl Schema {
    pub fn new(oid: Oid, name: &str) -> Schema {
        Schema { oid, name: name.into() }
    }
}

impl Object {
    pub fn oid(&self) -> Oid {
        match self {
            Object::Schema(schema) => schema.oid,
            Object::Relation(relation) => relation.oid,
            Object::Enum { ty, .. } => ty.oid,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Object::Schema(schema) => &schema.name,
            Object::Relation(relation) => &relation.name,
            Object::Enum { ty, .. } => &ty.name,
        }
    }

    /// The schema that holds it, unless it is one.
    pub fn schema(&self) -> Option<Oid> {
        match self {
            Object::Schema(_) => None,
            Object::Relation(relation) => Some(relation.schema),
            Object::Enum { schema, .. } => Some(*schema),
        }
    }

    /// What messages call this kind of object.
    pub fn noun(&self) -> &'static str {
        match self {
            Object::Schema(_) => "schema",
            Object::Relation(relation) => relation.kind.noun(),
            Object::Enum { .. } => "type",
        }
    }

    /// The objects that must exist for as long as this one does.
    pub fn dependencies(&self) -> impl Iterator<Item = Oid> {
        let used = match self {
            Object::Relation(relation) => Some(&relation.dependencies),
            Object::Schema(_) | Object::Enum { .. } => None,
        };
        self.schema().into_iter().chain(used.into_iter().flatten().copied())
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
