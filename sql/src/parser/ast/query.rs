//! Queries.

use super::{Call, Expr, Ident, Name, Offset, SortKey, TypeName, Window, Write};
use crate::statement::Wait;

#[derive(Clone, Debug)]
pub struct Query {
    pub with: Option<With>,
    pub body: Body,
    pub order: Vec<SortKey>,
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
    pub with_ties: bool,
    pub locking: Option<Locking>,
    pub at: Offset,
}

impl Query {
    pub fn new(body: Body, at: Offset) -> Query {
        let order = Vec::new();
        Query {
            with: None,
            body,
            order,
            offset: None,
            limit: None,
            with_ties: false,
            locking: None,
            at,
        }
    }

    /// Whether it is nothing but its body.
    pub fn is_bare(&self) -> bool {
        self.with.is_none() && !self.is_arranged()
    }

    pub fn is_arranged(&self) -> bool {
        !self.order.is_empty()
            || self.offset.is_some()
            || self.limit.is_some()
            || self.locking.is_some()
    }
}

/// `FOR UPDATE` and its kin.
#[derive(Clone, Debug)]
pub struct Locking {
    pub is_exclusive: bool,
    /// No names mean all.
    pub of: Vec<Ident>,
    pub wait: Wait,
    /// It is that of a cursor's outermost query.
    pub of_cursor: bool,
}

#[derive(Clone, Debug)]
pub struct With {
    pub recursive: bool,
    pub tables: Vec<CommonTable>,
}

#[derive(Clone, Debug)]
pub struct CommonTable {
    pub name: Ident,
    pub columns: Vec<Ident>,
    pub query: Query,
    /// The unqualified names of relations in `query`, which order a recursive `WITH`.
    pub mentions: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Body {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    /// Only as the whole of a common table.
    Write(Box<Write>),
    /// A chain of `UNION`s is one node; the other operators have two operands.
    Set {
        operator: SetOperator,
        all: bool,
        operands: Vec<Query>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

impl SetOperator {
    pub fn keyword(self) -> &'static str {
        match self {
            SetOperator::Union => "UNION",
            SetOperator::Intersect => "INTERSECT",
            SetOperator::Except => "EXCEPT",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Select {
    /// An empty list is plain `DISTINCT`.
    pub distinct: Option<Vec<Expr>>,
    pub targets: Vec<Target>,
    pub from: Vec<FromItem>,
    pub filter: Option<Expr>,
    pub groups: Vec<Grouping>,
    /// `GROUP BY DISTINCT`.
    pub distinct_groups: bool,
    pub having: Option<Expr>,
    pub windows: Vec<(Ident, Window)>,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub expr: Expr,
    pub label: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Grouping {
    /// One expression, or any number in parentheses.
    Keys(Vec<Expr>),
    Rollup(Vec<Vec<Expr>>),
    Cube(Vec<Vec<Expr>>),
    Sets(Vec<Grouping>),
}

/// An item of `FROM`.
#[derive(Clone, Debug)]
pub struct FromItem {
    pub kind: FromItemKind,
    pub alias: Option<Alias>,
    pub at: Offset,
}

#[derive(Clone, Debug)]
pub enum FromItemKind {
    Relation(Name, Option<Box<AsOf>>),
    Query {
        query: Box<Query>,
        lateral: bool,
    },
    /// One function, or those of `ROWS FROM`.
    Functions {
        calls: Vec<Call>,
        ordinality: bool,
    },
    Join(Box<Join>),
}

#[derive(Clone, Debug)]
pub struct AsOf {
    /// As opposed to a commit's number.
    pub is_time: bool,
    pub moment: Expr,
}

#[derive(Clone, Debug)]
pub struct Alias {
    pub name: Ident,
    pub columns: Vec<Ident>,
    /// One for each column, where the alias defines a function's record.
    pub types: Vec<TypeName>,
}

#[derive(Clone, Debug)]
pub struct Join {
    pub side: JoinSide,
    pub left: FromItem,
    pub right: FromItem,
    pub constraint: JoinConstraint,
    pub is_asof: bool,
}

/// Which input keeps its unmatched rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinSide {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Debug)]
pub enum JoinConstraint {
    Cross,
    On(Expr),
    Using { columns: Vec<Ident>, alias: Option<Ident> },
    Natural,
}
