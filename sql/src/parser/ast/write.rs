//! Statements that change rows.

use super::{Expr, FromItem, Ident, Name, Query, Setting, Subscribe, Target, With};

#[derive(Clone, Debug)]
pub struct Write {
    pub with: Option<With>,
    pub table: Name,
    pub alias: Option<Ident>,
    pub action: Action,
    pub returning: Vec<Target>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Insert { insertion: Insertion, conflict: Option<Conflict> },
    Merge { source: Box<FromItem>, condition: Expr, clauses: Vec<MergeClause> },
    Update { assignments: Vec<Assignment>, from: Vec<FromItem>, filter: Option<Expr> },
    Delete { using: Vec<FromItem>, filter: Option<Expr> },
}

#[derive(Clone, Debug)]
pub struct Insertion {
    pub columns: Vec<Ident>,
    /// `OVERRIDING SYSTEM VALUE`.
    pub overrides: bool,
    /// `None` is `DEFAULT VALUES`.
    pub source: Option<Box<Query>>,
}

#[derive(Clone, Debug)]
pub struct Conflict {
    pub key: Vec<Expr>,
    pub predicate: Option<Expr>,
    pub constraint: Option<Ident>,
    pub update: Option<(Vec<Assignment>, Option<Expr>)>,
}

#[derive(Clone, Debug)]
pub struct MergeClause {
    /// Whether the target's row and the source's are there.
    pub has: [bool; 2],
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

#[derive(Clone, Debug)]
pub enum MergeAction {
    Nothing,
    Insert(Insertion),
    Update(Vec<Assignment>),
    Delete,
}

#[derive(Clone, Debug)]
pub enum Assignment {
    One(Ident, Expr),
    /// From a row or a subquery.
    Several(Vec<Ident>, Expr),
}

#[derive(Clone, Debug)]
pub struct Copy {
    pub subject: CopySubject,
    /// `FROM STDIN`, as opposed to `TO STDOUT`.
    pub inward: bool,
    pub options: Vec<Setting>,
}

#[derive(Clone, Debug)]
pub enum CopySubject {
    Relation { name: Name, columns: Vec<Ident> },
    Query(Box<Query>),
    Subscribe(Box<Subscribe>),
}
