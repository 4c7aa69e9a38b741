//! What a program is made of.

use freshet_types::cast::Conversion;
use freshet_types::{CastContext, Datum, Error, Notation, Style, TimeZone, Type, Value};

use super::Program;
use crate::table::RowKernel;
use crate::{Comparison, Context, Expr, Function};

/// An operation reads its operands from the registers that begin at `register`, and leaves its
/// result in the first of them.
pub(super) struct Instruction {
    pub register: usize,
    pub operation: Operation,
}

pub(super) enum Operation {
    Column(usize),
    /// A literal that borrows nothing.
    Constant(Datum<'static>),
    Literal(Value, Type),
    Parameter(usize, Type),
    /// The time of the transaction.
    Now,
    Compare(Comparison, Type),
    Not,
    IsNull,
    /// Takes the second register into an `OR` if the value that `decides` it is true, and into an
    /// `AND` if that is false. Goes on at `end` once it is decided.
    Connect {
        decides: bool,
        end: usize,
    },
    /// Whether the second register is among the literals of an `IN`, whose keys ascend.
    Member {
        keys: Vec<Vec<u8>>,
        has_null: bool,
        ty: Type,
    },
    /// Takes the equality of the second and third registers into an `IN`.
    OrEqual(Type),
    /// `ANY` or `ALL` over an operand and an array of type `ty`.
    Quantified {
        all: bool,
        test: Program,
        ty: Type,
    },
    Jump(usize),
    JumpUnlessTrue(usize),
    JumpUnlessNull(usize),
    Cast(Box<Cast>),
    Call(Box<Call>),
    /// A call of the host, with the types of its arguments and its result.
    Hosted(Function, Vec<Type>, Type),
    /// A user's function whose body is an expression over so many arguments.
    Apply {
        name: String,
        body: Program,
        arguments: usize,
    },
    /// An array or a record of values of these types.
    List(Vec<Type>),
    /// A field of a record of this type.
    Field(usize, Type),
    Raise(Error),
    /// An expression that is evaluated over a batch of one row, which has these of the columns.
    Batch {
        expr: Box<Expr>,
        columns: Vec<(usize, Type)>,
    },
}

pub(super) struct Cast {
    pub conversion: Conversion,
    pub from: Type,
    pub to: Type,
    pub context: CastContext,
    pub pins: Pins,
}

pub(super) struct Call {
    pub kernel: &'static RowKernel,
    pub strict: bool,
    pub arguments: Vec<Type>,
    pub ty: Type,
    pub pins: Pins,
}

/// The zone and the style of a cast or a call. What is `None` is the context's.
pub(super) struct Pins {
    pub zone: Option<TimeZone>,
    pub style: Option<Style>,
}

impl Pins {
    #[inline]
    pub fn notation<'a>(&'a self, context: &Context<'a>) -> Notation<'a> {
        context.notation(&self.zone, self.style)
    }
}

impl Instruction {
    pub fn batched_parts(&self) -> usize {
        match &self.operation {
            Operation::Batch { .. } => 1,
            Operation::Quantified { test: inner, .. } | Operation::Apply { body: inner, .. } => {
                inner.batched_parts()
            }
            _ => 0,
        }
    }
}
