//! Typed scalar expressions, in which every cast is explicit.

use freshet_types::{CastContext, Style, TimeZone, Type, Value};
use serde::{Deserialize, Serialize};

use crate::Function;
use crate::routine::Routine;

/// A scalar expression. Equal expressions give equal values, unless they are volatile.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expr {
    /// A column's id in a logical plan, and its position once the plan is lowered.
    Column(usize, Type),
    Literal(Value, Type),
    /// `$1` is parameter 0. Its value comes from the context.
    Parameter(usize, Type),
    /// Both sides have the same type, apart from modifiers.
    Compare(Comparison, Box<Expr>, Box<Expr>),
    /// Left to right: an operand that can fail sees only the rows that are still undecided.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    /// Whether the value itself is NULL, even if it is a record.
    IsNull(Box<Expr>),
    /// `IN` over values of the operand's type.
    InList(Box<Expr>, Vec<Expr>),
    /// `operand op ANY (array)`, or `ALL`, where `test` compares columns 0 and 1 of a batch of its
    /// own: the operand and one element.
    Quantified {
        all: bool,
        operand: Box<Expr>,
        array: Box<Expr>,
        test: Box<Expr>,
    },
    /// Only the rows that reach a branch evaluate it. `otherwise` has the result's type.
    Case {
        branches: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    /// As lazy as `Case`.
    Coalesce(Vec<Expr>),
    /// `zone` and `style` override the context's. [`Expr::resolve`] sets them where they matter.
    Cast {
        operand: Box<Expr>,
        ty: Type,
        context: CastContext,
        zone: Option<TimeZone>,
        style: Option<Style>,
    },
    Call {
        function: Function,
        arguments: Vec<Expr>,
        ty: Type,
        zone: Option<TimeZone>,
        style: Option<Style>,
    },
    /// A call of a user's function.
    Apply {
        routine: Box<Routine>,
        arguments: Vec<Expr>,
    },
    /// An array of these elements; `Type` is the array's.
    Array(Vec<Expr>, Type),
    /// A record of these fields; `Type` is the record's.
    Record(Vec<Expr>, Type),
    /// A record's field, by position.
    Field(Box<Expr>, usize),
    /// Fails for every row that reaches it.
    Raise {
        code: String,
        message: String,
        ty: Type,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
    /// `IS NOT DISTINCT FROM`.
    NotDistinct,
}

impl Comparison {
    /// The comparison that says the same with its operands exchanged.
    #[must_use]
    pub fn flipped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            Self::Eq | Self::NotEq | Self::NotDistinct => self,
        }
    }
}

/// One term of an `ORDER BY`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortKey {
    pub expr: Expr,
    pub order: freshet_types::key::Order,
}
