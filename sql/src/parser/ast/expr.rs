//! Expressions and the names of types.

use freshet_expr::{FrameExclusion, FrameUnits};
use freshet_types::datetime::IntervalFields;
use freshet_types::key::Order;

use super::{Ident, Name, Offset, Query};

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub at: Offset,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Null,
    Bool(bool),
    Number(String),
    String(String),
    /// Counted from 1.
    Parameter(usize),
    Default,
    Column(Vec<String>),
    /// `*`, after these qualifiers.
    Star(Vec<String>),
    /// `(record).name`, or with `None`, `(record).*`.
    Field(Box<Expr>, Option<String>),
    Subscript(Box<Expr>, Box<Expr>),
    Slice(Box<Expr>, [Option<Box<Expr>>; 2]),
    Cast(Box<Expr>, Box<TypeName>),
    Collate(Box<Expr>, Name),
    Prefix(String, Box<Expr>),
    Infix(String, Box<Expr>, Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    Is(Box<Expr>, Test),
    NotDistinct(Box<Expr>, Box<Expr>),
    /// The operand and its two bounds.
    Between {
        operands: Box<[Expr; 3]>,
        symmetric: bool,
    },
    InList(Box<Expr>, Vec<Expr>),
    /// `set` is a `Subquery` or an array.
    Quantified {
        symbol: String,
        all: bool,
        operand: Box<Expr>,
        set: Box<Expr>,
    },
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    Call(Box<Call>),
    Array(Vec<Expr>),
    ArrayOf(Box<Query>),
    Row(Vec<Expr>),
    Subquery(Box<Query>),
    Exists(Box<Query>),
}

impl ExprKind {
    pub fn at(self, at: Offset) -> Expr {
        Expr { kind: self, at }
    }
}

/// What follows `IS`. The two tests for NULL are not each other's negation on a row.
#[derive(Clone, Copy, Debug)]
pub enum Test {
    Null,
    NotNull,
    Bool(bool),
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub name: Name,
    pub arguments: Vec<Expr>,
    /// The names of the last arguments, as in `days => 1`.
    pub argument_names: Vec<Ident>,
    /// For a relation that is the first argument, as in `TUMBLE(events AS e, ...)`.
    pub relation_alias: Option<Ident>,
    /// `count(*)`.
    pub star: bool,
    pub distinct: bool,
    pub order: Vec<SortKey>,
    /// `order` was written as `WITHIN GROUP`.
    pub within_group: bool,
    pub filter: Option<Expr>,
    pub over: Option<Over>,
}

impl Call {
    pub fn takes_relation(&self) -> bool {
        matches!(&self.name.parts[..], [name] if ["tumble", "hop", "session", "deduplicate"].contains(&&**name))
    }

    pub fn new(name: Name, arguments: Vec<Expr>) -> Call {
        Call {
            name,
            arguments,
            argument_names: Vec::new(),
            relation_alias: None,
            star: false,
            distinct: false,
            order: Vec::new(),
            within_group: false,
            filter: None,
            over: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct SortKey {
    pub expr: Expr,
    pub order: Order,
}

#[derive(Clone, Debug)]
pub enum Over {
    Named(Ident),
    Window(Box<Window>),
}

#[derive(Clone, Debug)]
pub struct Window {
    /// The named window that this one adds to.
    pub base: Option<Ident>,
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub frame: Option<Frame>,
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub units: FrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
    pub exclusion: FrameExclusion,
}

/// In the order in which they lie in a partition.
#[derive(Clone, Debug)]
pub enum FrameBound {
    First,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
    Last,
}

/// The standard's spellings, such as `double precision`, are given by their names in the catalog.
#[derive(Clone, Debug)]
pub struct TypeName {
    pub name: Name,
    pub modifiers: Vec<i64>,
    /// Those of `interval day to second` and the like; all of them for `interval(3)`.
    pub interval_fields: Option<IntervalFields>,
    pub array: bool,
}

impl Expr {
    /// Whether it ends in `*`, and so stands for several values in a list.
    pub fn expands(&self) -> bool {
        matches!(self.kind, ExprKind::Star(_) | ExprKind::Field(_, None))
    }
}
