//! Tables, views and the other kinds of relation, as the catalog describes them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_engine::IndexId;
use freshet_engine::plan::Hnsw;
use freshet_expr::Expr;
use freshet_types::key::Order;
use freshet_types::row::Cell;
use freshet_types::{Type, Value};
use serde::{Deserialize, Serialize};

use super::{
    BoundQuery, ColumnTuning, Constraint, Function, Identity, IndexTuning, Link, Meta, RowExpr,
    Rule, Sequence, StoredQuery, Timing, Tuning, Upkeep,
};

/// Names a catalog object for as long as it exists, whatever it is called.
pub type Oid = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relation {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    /// Counts the definitions that the relation has had; each run records the one that wrote it.
    pub schema_version: u32,
    /// In the order of the cells of a stored row.
    pub attributes: Vec<Attribute>,
    pub kind: RelationKind,
    /// Where the rows are: first the relation's own index, then those of `UNIQUE` and
    /// `CREATE INDEX`. Each holds whole rows. A plain view has none.
    pub indexes: Vec<RelationIndex>,
    /// The objects that its definition names.
    pub dependencies: BTreeSet<Oid>,
    /// The attributes that a view names, each by its relation and its id.
    pub uses: BTreeSet<(Oid, u32)>,
    /// The relations whose whole rows a view reads, and so whose later columns it takes in.
    #[serde(skip)]
    pub whole_rows: BTreeSet<Oid>,
    /// The list of columns that each bare `*` of a view stands for, by its place in the text.
    #[serde(skip)]
    pub stars: BTreeMap<usize, Vec<super::StarColumn>>,
    /// The enums whose names, with their schemas, are part of a view's result.
    #[serde(skip)]
    pub printed_types: BTreeSet<Oid>,
    /// Of a view, or of a function in SQL.
    pub stored_query: Option<Arc<StoredQuery>>,
    /// The sizes of the relations that a materialized view was planned for.
    pub planned_rows: BTreeMap<Oid, u64>,
    /// In microseconds.
    pub retain_history: Option<i64>,
    pub constraints: Vec<Constraint>,
    /// Of a temporary table.
    pub on_commit: OnCommit,
    pub meta: Meta,
    /// Of a sink, a model, or a table that is a source.
    pub link: Option<Link>,
    pub timing: Timing,
    pub upkeep: Upkeep,
    pub tuning: Tuning,
}

/// Stands in [`Relation::uses`] for the primary key by which a view groups.
pub const PRIMARY_KEY_USE: u32 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnCommit {
    #[default]
    Preserve,
    DeleteRows,
    Drop,
}

impl Relation {
    /// Without columns or indexes.
    pub fn new(oid: Oid, schema: Oid, name: &str, kind: RelationKind) -> Relation {
        Relation {
            oid,
            schema,
            name: name.into(),
            schema_version: 1,
            attributes: Vec::new(),
            kind,
            indexes: Vec::new(),
            dependencies: BTreeSet::new(),
            uses: BTreeSet::new(),
            whole_rows: BTreeSet::new(),
            stars: BTreeMap::new(),
            printed_types: BTreeSet::new(),
            stored_query: None,
            planned_rows: BTreeMap::new(),
            retain_history: None,
            constraints: Vec::new(),
            on_commit: OnCommit::Preserve,
            meta: Meta::default(),
            link: None,
            timing: Timing::default(),
            upkeep: Upkeep::default(),
            tuning: Tuning::default(),
        }
    }

    pub fn is_source(&self) -> bool {
        self.kind == RelationKind::Table && self.link.is_some()
    }

    pub fn is_model(&self) -> bool {
        matches!(self.kind, RelationKind::Model { .. })
    }

    pub fn function(&self) -> Option<&Function> {
        if let RelationKind::Function(function) = &self.kind { Some(function) } else { None }
    }

    /// What messages call it.
    pub fn noun(&self) -> &'static str {
        match &self.kind {
            RelationKind::Function(function) if function.is_aggregate() => "aggregate",
            RelationKind::Function(_) => "function",
            RelationKind::Model { .. } => "model",
            RelationKind::Table if self.is_source() => "source",
            RelationKind::Table | RelationKind::System => "table",
            RelationKind::View(_) => "view",
            RelationKind::Sequence(_) => "sequence",
            RelationKind::MaterializedView(_) => "materialized view",
            RelationKind::Sink { .. } => "sink",
            RelationKind::Secret(_) => "secret",
        }
    }

    /// How to read an attribute from a stored row.
    pub fn cell(&self, position: usize) -> Cell {
        let Attribute { ty, missing, .. } = &self.attributes[position];
        Cell { position, ty: ty.clone(), missing: missing.clone() }
    }

    pub fn cells(&self) -> Vec<Cell> {
        (0..self.attributes.len()).map(|position| self.cell(position)).collect()
    }

    /// What `pg_attribute` numbers an attribute: a dropped column counts, and a row id does not.
    pub fn number(&self, position: usize) -> i16 {
        self.attributes[..=position].iter().filter(|a| a.dropped || !a.hidden).count() as i16
    }

    /// What a part of an index's key is called.
    pub fn label(&self, part: &Expr) -> &str {
        match part {
            Expr::Column(position, _) => &self.attributes[*position].name,
            Expr::Call { function, .. } if function.name().starts_with(char::is_alphabetic) => {
                function.name()
            }
            _ => "expr",
        }
    }

    pub fn sequence(&self) -> Option<&Sequence> {
        if let RelationKind::Sequence(sequence) = &self.kind { Some(sequence) } else { None }
    }

    /// Its defaults, generated columns, checks and the expressions of its indexes.
    pub fn row_exprs_mut(&mut self) -> impl Iterator<Item = &mut RowExpr> {
        let columns =
            self.attributes.iter_mut().flat_map(|a| a.default.iter_mut().chain(&mut a.generated));
        let checks =
            self.constraints.iter_mut().filter_map(|constraint| match &mut constraint.rule {
                Rule::Check(check) => Some(check),
                Rule::Foreign(_) => None,
            });
        let computed = self.indexes.iter_mut().flat_map(|index| &mut index.computed);
        columns.chain(checks).chain(
            computed.flat_map(|c| c.key.iter_mut().map(|(key, _)| key).chain(&mut c.predicate)),
        )
    }

    pub fn next_attribute_id(&self) -> u32 {
        self.visible().map(|(_, attribute)| attribute.id + 1).max().unwrap_or(1)
    }

    /// False for a view whose SQL this release cannot bind.
    pub fn is_bound(&self) -> bool {
        !matches!(&self.kind, RelationKind::View(query) | RelationKind::MaterializedView(query) if query.0.is_err())
    }

    /// Whether it is a materialized view with an `ORDER BY`.
    pub fn is_ordered(&self) -> bool {
        self.upkeep.is_ordered
    }

    /// The attributes that SQL can name, with their positions.
    pub fn visible(&self) -> impl Iterator<Item = (usize, &Attribute)> {
        self.attributes.iter().enumerate().filter(|(_, attribute)| !attribute.hidden)
    }

    /// The position of the attribute that SQL calls this.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.visible().find(|(_, attribute)| attribute.name == name).map(|(position, _)| position)
    }

    /// The position of the attribute that a definition knew by this id and this name. Built-in
    /// relations go by the name, since a release may add columns anywhere in them.
    pub fn find_again(&self, id: u32, name: &str) -> Option<usize> {
        match self.kind {
            RelationKind::System => self.position(name),
            _ => self.attributes.iter().position(|attribute| attribute.id == id),
        }
    }

    /// The position of the hidden column that tells the rows of a table apart, if it has one.
    pub fn row_id(&self) -> Option<usize> {
        self.attributes.iter().position(|attribute| attribute.hidden && !attribute.dropped)
    }

    pub fn primary_key(&self) -> Option<&RelationIndex> {
        self.indexes.iter().find(|index| index.primary)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RelationKind {
    Table,
    /// Expanded wherever it is read.
    View(#[serde(skip)] BoundQuery),
    /// The query as it was bound, with its time zone fixed. The relation's own index is keyed by
    /// the query's `ORDER BY`, so that a scan reads in that order.
    MaterializedView(#[serde(skip)] BoundQuery),
    /// The server supplies its rows to each statement that reads it.
    System,
    /// It reads as one row, which the server supplies too.
    Sequence(Sequence),
    /// Its attributes are those that the relation had when it was made, by their ids.
    Sink {
        of: Oid,
        index: IndexId,
    },
    /// The value, encrypted.
    Secret(String),
    Function(Arc<Function>),
    /// Its own index, which has its oid, holds its answers.
    Model {
        dimensions: Option<u32>,
        only_embeds: bool,
    },
}

impl RelationKind {
    pub fn is_stored(&self) -> bool {
        matches!(self, RelationKind::Table | RelationKind::MaterializedView(_))
    }

    /// The others only share the names, owners and dependencies of relations.
    pub fn has_rows(&self) -> bool {
        !matches!(
            self,
            Self::Sink { .. } | Self::Secret(_) | Self::Function(_) | Self::Model { .. }
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    /// Never reused within a relation.
    pub id: u32,
    pub name: String,
    pub ty: Type,
    /// SQL cannot name it: a dropped column, the row id of a table that has ever lacked a primary
    /// key, or a sort key that a materialized view does not show.
    pub hidden: bool,
    /// It keeps its cell, which is NULL in rows written since.
    pub dropped: bool,
    pub not_null: bool,
    pub default: Option<RowExpr>,
    pub generated: Option<RowExpr>,
    /// Its default then draws from the sequence.
    pub identity: Option<Identity>,
    pub comment: Option<String>,
    /// What a row written before the column was added reads as.
    pub missing: Value,
    pub tuning: ColumnTuning,
    /// `None` is the default.
    pub collation: Option<Collation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Collation {
    C,
    Posix,
}

impl Collation {
    pub fn name(self) -> &'static str {
        match self {
            Collation::C => "C",
            Collation::Posix => "POSIX",
        }
    }
}

impl Attribute {
    pub fn default_value(&self) -> Expr {
        self.default
            .as_ref()
            .map_or_else(|| Expr::null(self.ty.clone()), |default| default.expr.clone())
    }

    /// Visible, nullable and without a default.
    pub fn new(id: u32, name: impl Into<String>, ty: Type) -> Attribute {
        let name = name.into();
        Attribute {
            id,
            name,
            ty,
            hidden: false,
            dropped: false,
            not_null: false,
            default: None,
            generated: None,
            identity: None,
            comment: None,
            missing: Value::Null,
            tuning: ColumnTuning::default(),
            collation: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RelationIndex {
    pub oid: Oid,
    /// `None` where SQL has no name for it: a row-id index, or a view's own.
    pub name: Option<String>,
    pub id: IndexId,
    /// Of a table's own index that came from changing the table's key: the first to hold these rows.
    pub rekeyed_from: Option<IndexId>,
    /// Positions in `Relation::attributes`.
    pub key: Vec<(usize, Order)>,
    /// The only attributes that its entries hold, if it is [narrow](super::narrow). It comes with `id`.
    pub held: Option<Vec<usize>>,
    /// No two rows share a key, unless it has a NULL.
    pub unique: bool,
    /// It belongs to `PRIMARY KEY` or `UNIQUE`, so `DROP INDEX` may not remove it.
    pub constraint: bool,
    pub primary: bool,
    /// With this, `key` is empty. Such an index is kept and enforced, but no query reads it.
    pub computed: Option<Computed>,
    pub comment: Option<String>,
    pub constraint_comment: Option<String>,
    /// With this, `key` is a vector, and only a search for its neighbours reads the index.
    pub hnsw: Option<Hnsw>,
    pub tuning: IndexTuning,
}

/// The definition of a partial index, or of one on expressions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Computed {
    pub key: Vec<(RowExpr, Order)>,
    pub predicate: Option<RowExpr>,
}

impl RelationIndex {
    /// Its id is right for a relation's own index. Any other gets its id when it is lowered.
    pub fn new(oid: Oid, key: Vec<(usize, Order)>) -> RelationIndex {
        let id = IndexId::table(oid);
        RelationIndex {
            oid,
            name: None,
            id,
            rekeyed_from: None,
            key,
            held: None,
            unique: false,
            constraint: false,
            primary: false,
            computed: None,
            comment: None,
            constraint_comment: None,
            hnsw: None,
            tuning: IndexTuning::default(),
        }
    }

    /// Whether it holds all rows in the order of `key`.
    pub fn is_ordered(&self) -> bool {
        self.computed.is_none() && self.hnsw.is_none()
    }

    /// Makes a relation's own index a new and empty one.
    pub fn renew(&mut self, oid: Oid) {
        (self.oid, self.id, self.rekeyed_from) = (oid, IndexId::table(oid), None);
    }

    /// Names the rows of a relation's own index. It stays the same when only their key changes.
    pub fn origin(&self) -> IndexId {
        self.rekeyed_from.unwrap_or(self.id)
    }

    pub fn reads(&self, position: usize) -> bool {
        let computed =
            self.computed.iter().flat_map(|c| c.key.iter().map(|(key, _)| key).chain(&c.predicate));
        self.key
            .iter()
            .map(|(at, _)| *at)
            .chain(computed.flat_map(RowExpr::columns))
            .any(|at| at == position)
    }

    /// The parts of the key, over the positions of the relation's attributes.
    pub fn parts(&self, relation: &Relation) -> Vec<(Expr, Order)> {
        let plain = self
            .key
            .iter()
            .map(|(at, order)| (Expr::Column(*at, relation.attributes[*at].ty.clone()), *order));
        let computed = self.computed.iter().flat_map(|computed| &computed.key);
        plain.chain(computed.map(|(key, order)| (key.expr.clone(), *order))).collect()
    }

    /// Which rows it holds, if not all.
    pub fn predicate(&self) -> Option<&Expr> {
        Some(&self.computed.as_ref()?.predicate.as_ref()?.expr)
    }
}
