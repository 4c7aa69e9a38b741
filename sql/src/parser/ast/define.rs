//! Statements that change the catalog.

use std::ops::Range;

use freshet_types::key::Order;

use super::{Alter, Expr, Ident, Name, Offset, Query, Setting, TypeName};

#[derive(Clone, Debug)]
pub enum Define {
    Schema { name: Ident, if_not_exists: bool },
    Enum { name: Name, labels: Vec<String> },
    Table(CreateTable),
    View(CreateView),
    Index(CreateIndex),
    Alter(Alter),
    Drop { kind: ObjectKind, names: Vec<Name>, if_exists: bool, cascade: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Schema,
    Type,
    Table,
    View,
    MaterializedView,
    Index,
}

impl ObjectKind {
    /// The command tags of `DROP` and `ALTER`.
    pub fn tags(self) -> (&'static str, &'static str) {
        match self {
            ObjectKind::Schema => ("DROP SCHEMA", "ALTER SCHEMA"),
            ObjectKind::Type => ("DROP TYPE", "ALTER TYPE"),
            ObjectKind::Table => ("DROP TABLE", "ALTER TABLE"),
            ObjectKind::View => ("DROP VIEW", "ALTER VIEW"),
            ObjectKind::MaterializedView => ("DROP MATERIALIZED VIEW", "ALTER MATERIALIZED VIEW"),
            ObjectKind::Index => ("DROP INDEX", "ALTER INDEX"),
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            ObjectKind::Schema => "schema",
            ObjectKind::Type => "type",
            ObjectKind::Table => "table",
            ObjectKind::View => "view",
            ObjectKind::MaterializedView => "materialized view",
            ObjectKind::Index => "index",
        }
    }
}

#[derive(Clone, Debug)]
pub struct CreateTable {
    pub name: Name,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    /// Those written on a column too.
    pub constraints: Vec<Constraint>,
    pub options: Vec<Setting>,
}

#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    pub name: Ident,
    pub ty: TypeName,
    pub not_null: bool,
    pub default: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Constraint {
    pub name: Option<Ident>,
    pub kind: ConstraintKind,
}

#[derive(Clone, Debug)]
pub enum ConstraintKind {
    Key { primary: bool, columns: Vec<Ident> },
}

#[derive(Clone, Debug)]
pub struct CreateView {
    pub name: Name,
    pub materialized: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub columns: Vec<Ident>,
    pub options: Vec<Setting>,
    pub query: Query,
    /// Where the query is in the text.
    pub span: Range<Offset>,
    pub with_data: bool,
}

#[derive(Clone, Debug)]
pub struct CreateIndex {
    pub name: Option<Ident>,
    pub relation: Name,
    pub unique: bool,
    pub if_not_exists: bool,
    pub key: Vec<(Ident, Order)>,
}
