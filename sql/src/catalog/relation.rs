//! Tables and views, as the catalog describes them.

use std::sync::Arc;

use freshet_engine::IndexId;
use freshet_expr::Expr;
use freshet_types::key::Order;
use freshet_types::{Type, Value};
use serde::{Deserialize, Serialize};

use crate::plan::Query;

/// Names a catalog object for as long as it exists, whatever it is called.
pub type Oid = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relation {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    /// Counts the layouts that the relation has had; each run records the one that wrote it.
    pub schema_version: u32,
    /// In the order of the cells of a stored row.
    pub attributes: Vec<Attribute>,
    pub kind: RelationKind,
    /// Where the rows are: first the relation's own index, then those of `UNIQUE` and
    /// `CREATE INDEX`. Each holds whole rows. A plain view has none.
    pub indexes: Vec<RelationIndex>,
    /// The relations and types that its definition names.
    pub dependencies: Vec<Oid>,
}

impl Relation {
    /// The attributes that SQL can name, with their positions.
    pub fn visible(&self) -> impl Iterator<Item = (usize, &Attribute)> {
        self.attributes.iter().enumerate().filter(|(_, attribute)| !attribute.hidden)
    }

    /// The position of the attribute that SQL calls this.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.visible().find(|(_, attribute)| attribute.name == name).map(|(position, _)| position)
    }

    pub fn primary_key(&self) -> Option<&RelationIndex> {
        self.indexes.first().filter(|index| index.constraint)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RelationKind {
    Table,
    /// Expanded wherever it is read.
    View(Arc<Query>),
    /// The query as it was bound, with its time zone fixed. The relation's own index is keyed by
    /// the query's `ORDER BY`, so that a scan reads in that order.
    MaterializedView(Arc<Query>),
}

impl RelationKind {
    /// What messages call this kind of relation.
    pub fn noun(&self) -> &'static str {
        match self {
            RelationKind::Table => "table",
            RelationKind::View(_) => "view",
            RelationKind::MaterializedView(_) => "materialized view",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    /// Never reused within a relation.
    pub id: u32,
    pub name: String,
    pub ty: Type,
    /// SQL cannot name it: the row id of a table without a primary key, or a sort key that a
    /// materialized view does not show.
    pub hidden: bool,
    pub not_null: bool,
    pub default: Option<Expr>,
    /// What a row written before the column was added reads as.
    pub missing: Value,
}

impl Attribute {
    /// Visible, nullable and without a default.
    pub fn new(id: u32, name: impl Into<String>, ty: Type) -> Attribute {
        let name = name.into();
        Attribute {
            id,
            name,
            ty,
            hidden: false,
            not_null: false,
            default: None,
            missing: Value::Null,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RelationIndex {
    pub oid: Oid,
    /// `None` where SQL has no name for it: a row-id index, or a view's own.
    pub name: Option<String>,
    pub id: IndexId,
    /// Positions in `Relation::attributes`.
    pub key: Vec<(usize, Order)>,
    /// No two rows share a key, unless it has a NULL.
    pub unique: bool,
    /// It belongs to `PRIMARY KEY` or `UNIQUE`, so `DROP INDEX` may not remove it.
    pub constraint: bool,
}
