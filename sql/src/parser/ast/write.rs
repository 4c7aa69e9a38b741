//! Statements that change rows.

use super::{Expr, Ident, Name, Query, Setting, Source, With};

#[derive(Clone, Debug)]
pub struct Write {
    pub with: Option<With>,
    pub table: Name,
    pub alias: Option<Ident>,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Without a source, `DEFAULT VALUES`.
    Insert {
        columns: Vec<Ident>,
        source: Option<Box<Query>>,
    },
    Update {
        assignments: Vec<Assignment>,
        from: Vec<Source>,
        filter: Option<Expr>,
    },
    Delete {
        using: Vec<Source>,
        filter: Option<Expr>,
    },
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
}
