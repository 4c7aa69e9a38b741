//! Statements that change the catalog.

use std::ops::Range;

use freshet_types::TimeZone;

use super::{
    Access, Alter, ColumnTune, CreateAggregate, CreateFunction, Defaults, Expr, Ident, IndexPart,
    IndexStorage, Name, Offset, Query, Reindexed, Setting, Signature, StatisticsCommand, TypeName,
};
use crate::catalog::{Behaviour, OnCommit};

#[derive(Clone, Debug)]
pub enum Define {
    Schema {
        name: Ident,
        if_not_exists: bool,
        owner: Option<Ident>,
    },
    Sequence {
        name: Name,
        temporary: bool,
        if_not_exists: bool,
        options: SequenceOptions,
    },
    /// `part` is a column or a constraint of the relation.
    Comment {
        kind: ObjectKind,
        name: Name,
        part: Option<Part>,
        text: Option<String>,
    },
    Access(Access),
    Defaults(Defaults),
    Enum {
        name: Name,
        labels: Vec<String>,
    },
    Table(CreateTable),
    /// Without columns, they are inferred.
    Source(CreateTable),
    Sink {
        name: Name,
        if_not_exists: bool,
        relation: Name,
        options: Vec<Setting>,
    },
    Secret {
        name: Name,
        if_not_exists: bool,
        value: String,
    },
    Model {
        name: Name,
        if_not_exists: bool,
        options: Vec<Setting>,
    },
    Function(CreateFunction),
    Aggregate(CreateAggregate),
    AlterFunction {
        kind: ObjectKind,
        signature: Signature,
        change: super::FunctionChange,
    },
    Restore(super::Restore),
    DropFunctions {
        kind: ObjectKind,
        signatures: Vec<Signature>,
        if_exists: bool,
        cascade: bool,
    },
    /// `vector`, which is always there, or `plpgsql` if it does not exist.
    Extension(Ident),
    Statistics(StatisticsCommand),
    Reindex {
        target: Reindexed,
        is_concurrent: bool,
    },
    Cluster {
        table: Option<Name>,
        index: Option<Ident>,
    },
    View(CreateView),
    Index(CreateIndex),
    Alter(Alter),
    Drop {
        kind: ObjectKind,
        names: Vec<Name>,
        if_exists: bool,
        cascade: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Schema,
    Type,
    Table,
    View,
    MaterializedView,
    Index,
    Sequence,
    Source,
    Sink,
    Secret,
    Model,
    Function,
    Aggregate,
}

#[derive(Clone, Debug)]
pub enum Part {
    Column(Ident),
    Constraint(Ident),
}

/// An expression, and where it is in the text.
#[derive(Clone, Debug)]
pub struct Spanned {
    pub expr: Expr,
    pub span: Range<Offset>,
}

/// An inner `None` asks for the default.
#[derive(Clone, Debug, Default)]
pub struct SequenceOptions {
    pub ty: Option<TypeName>,
    pub increment: Option<i64>,
    pub start: Option<i64>,
    pub restart: Option<Option<i64>>,
    pub min: Option<Option<i64>>,
    pub max: Option<Option<i64>>,
    pub cache: Option<i64>,
    pub cycles: Option<bool>,
    pub owned_by: Option<Option<Name>>,
    /// Of an identity column's sequence.
    pub name: Option<Name>,
    pub is_unlogged: Option<bool>,
}

#[derive(Clone, Debug)]
pub enum Generation {
    Default(Spanned),
    Stored(Spanned),
    Identity { always: bool, options: SequenceOptions },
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
            ObjectKind::Sequence => ("DROP SEQUENCE", "ALTER SEQUENCE"),
            ObjectKind::Source => ("DROP SOURCE", "ALTER SOURCE"),
            ObjectKind::Sink => ("DROP SINK", "ALTER SINK"),
            ObjectKind::Secret => ("DROP SECRET", "ALTER SECRET"),
            ObjectKind::Model => ("DROP MODEL", "ALTER MODEL"),
            ObjectKind::Function => ("DROP FUNCTION", "ALTER FUNCTION"),
            ObjectKind::Aggregate => ("DROP AGGREGATE", "ALTER AGGREGATE"),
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
            ObjectKind::Sequence => "sequence",
            ObjectKind::Source => "source",
            ObjectKind::Sink => "sink",
            ObjectKind::Secret => "secret",
            ObjectKind::Model => "model",
            ObjectKind::Function => "function",
            ObjectKind::Aggregate => "aggregate",
        }
    }
}

#[derive(Clone, Debug)]
pub struct CreateTable {
    pub name: Name,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    pub likes: Vec<Like>,
    /// Those written on a column too.
    pub constraints: Vec<Constraint>,
    pub options: Vec<Setting>,
    pub temporary: bool,
    pub is_unlogged: bool,
    pub on_commit: Option<OnCommit>,
    /// `AS`: names for the query's columns, the query, and whether to take its rows.
    pub labels: Vec<Ident>,
    pub query: Option<(Query, bool)>,
}

#[derive(Clone, Debug)]
pub struct Like {
    pub relation: Name,
    /// How many columns are defined before it.
    pub position: usize,
    pub included: Vec<LikeOption>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LikeOption {
    Comments,
    Compression,
    Constraints,
    Defaults,
    Generated,
    Identity,
    Indexes,
    Statistics,
    Storage,
}

#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    pub name: Ident,
    pub ty: TypeName,
    /// `NOT NULL` or `NULL`, if either is written.
    pub not_null: Option<bool>,
    pub collation: Option<Name>,
    pub generation: Option<Generation>,
    pub storage: Vec<ColumnTune>,
}

#[derive(Clone, Debug)]
pub struct Constraint {
    pub name: Option<Ident>,
    pub kind: ConstraintKind,
    pub is_validated: bool,
}

#[derive(Clone, Debug)]
pub enum ConstraintKind {
    Key { primary: bool, columns: Vec<Ident>, storage: IndexStorage },
    Check(Spanned),
    Watermark { column: Ident, value: Expr },
    Foreign { columns: Vec<Ident>, parent: Name, referenced: Vec<Ident>, behaviour: Behaviour },
}

#[derive(Clone, Debug)]
pub struct CreateView {
    pub name: Name,
    pub materialized: bool,
    pub temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub columns: Vec<Ident>,
    pub options: Vec<Setting>,
    pub query: Query,
    /// Where the query is in the text.
    pub span: Range<Offset>,
    pub with_data: bool,
    pub emits_on_close: bool,
    /// The option `timezone`, which stands in for the session's.
    pub zone: Option<TimeZone>,
}

#[derive(Clone, Debug)]
pub struct CreateIndex {
    pub name: Option<Ident>,
    pub relation: Name,
    pub unique: bool,
    pub if_not_exists: bool,
    pub method: Option<Ident>,
    pub key: Vec<IndexPart>,
    pub storage: IndexStorage,
    pub predicate: Option<Spanned>,
}
