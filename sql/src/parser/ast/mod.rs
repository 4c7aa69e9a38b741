//! Syntax trees. Names are folded to lower case unless they were quoted.

mod access;
mod alter;
mod define;
mod expr;
mod function;
mod query;
mod restore;
mod tuning;
mod write;

pub use access::*;
pub use alter::*;
pub use define::*;
pub use expr::*;
pub use function::*;
pub use query::*;
pub use restore::*;
pub use tuning::*;
pub use write::*;

use crate::statement::{Control, LockMode};

/// A byte offset in the text, for errors to point at.
pub type Offset = usize;

#[derive(Clone, Debug)]
pub struct Ident {
    pub text: String,
    pub at: Offset,
}

/// A name with its qualifiers, outermost first.
#[derive(Clone, Debug)]
pub struct Name {
    pub parts: Vec<String>,
    pub at: Offset,
}

impl Name {
    /// A name in `pg_catalog`, which is what special syntax stands for.
    pub fn built_in(name: &str, at: Offset) -> Name {
        Name { parts: vec!["pg_catalog".into(), name.into()], at }
    }

    pub fn last(&self) -> &str {
        self.parts.last().expect("a name has a part")
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.parts.join("."))
    }
}

/// One of `(name value, ...)`. A list in parentheses is `columns`, and `*` is a value.
#[derive(Clone, Debug)]
pub struct Setting {
    pub name: Ident,
    pub value: Option<String>,
    pub columns: Vec<Ident>,
    /// Stands in the place of the value.
    pub secret: Option<Name>,
}

#[derive(Clone, Debug)]
pub struct Subscribe {
    pub relation: Name,
    pub options: Vec<Setting>,
    pub after: Option<Expr>,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Query(Box<Query>),
    Write(Box<Write>),
    Truncate {
        tables: Vec<Name>,
        restarts: bool,
        cascade: bool,
    },
    Lock {
        relations: Vec<Name>,
        mode: LockMode,
        nowait: bool,
    },
    Subscribe(Box<Subscribe>),
    /// Those of `EXECUTE`.
    Arguments(Vec<Expr>),
    Copy(Copy),
    Define(Box<Define>),
    /// Each is bound when those before it have run. The last gives the result.
    Sequence(Vec<Statement>),
    Refresh(Name),
    Explain {
        query: Box<Query>,
        analyze: bool,
    },
    ExplainView {
        view: Name,
        analyze: bool,
    },
    Verify(Name),
    Maintain {
        tag: &'static str,
        relations: Vec<Name>,
    },
    Control(Control),
    /// A query or a write whose plan was known, and which has not been parsed.
    Unparsed,
}
