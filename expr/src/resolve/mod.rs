//! Choosing among overloads, and settling on common types, by PostgreSQL's rules.

mod common;
mod overload;
mod signature;

pub use common::{common_type, comparison};
use freshet_types::{Error, Field, Result, SqlState, Type};
use overload::Failure;
pub use signature::{Parameter, Signature};

use crate::{Function, SetFunction};

/// The overload that a call means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved<F> {
    pub function: F,
    /// What to cast each argument to.
    pub arguments: Vec<Type>,
    pub ty: Type,
}

impl Resolved<SetFunction> {
    /// The columns of the set. One that has no name of its own has the function's.
    pub fn columns(&self) -> Vec<Field> {
        match &self.function.signature().result {
            Parameter::Exact(Type::Record(fields)) => fields.to_vec(),
            _ => vec![Field { name: self.function.name().to_owned(), ty: self.ty.clone() }],
        }
    }
}

/// Picks the candidate that `name(arguments)` means, or fails with 42883 or 42725.
pub fn choose<'a, F>(
    name: &str,
    candidates: impl IntoIterator<Item = (F, &'a Signature)>,
    arguments: &[Type],
) -> Result<Resolved<F>> {
    let (mut functions, signatures): (Vec<F>, Vec<_>) = candidates.into_iter().unzip();
    let chosen = overload::select(&signatures, arguments, arguments).map_err(|why| match why {
        Failure::Undefined => undefined_function(name, arguments),
        Failure::Ambiguous => {
            let message = format!("function {name}({}) is not unique", listed(arguments));
            Error::new(SqlState::AMBIGUOUS_FUNCTION, message).with_hint(ambiguity_hint("function"))
        }
    })?;
    overload::instantiate(functions.swap_remove(chosen), signatures[chosen], arguments)
}

pub fn function(name: &str, arguments: &[Type]) -> Result<Resolved<Function>> {
    choose(name, Function::named(name).map(|function| (function, function.signature())), arguments)
}

/// `None` if no function that returns a set has this name.
pub fn set_function(name: &str, arguments: &[Type]) -> Option<Result<Resolved<SetFunction>>> {
    SetFunction::named(name).next()?;
    let candidates = SetFunction::named(name).map(|function| (function, function.signature()));
    Some(choose(name, candidates, arguments))
}

/// Any operator but the six comparisons, which [`comparison`] resolves. A prefix operator has one
/// operand.
pub fn operator(symbol: &str, operands: &[Type]) -> Result<Resolved<Function>> {
    let (functions, signatures): (Vec<_>, Vec<_>) =
        Function::named(symbol).map(|function| (function, function.signature())).unzip();
    // An unknown literal is first tried as the other operand's type.
    let guess = match operands {
        [Type::Unknown, known] | [known, Type::Unknown] => &[known.clone(), known.clone()],
        _ => operands,
    };
    let chosen = overload::select(&signatures, operands, guess).map_err(|why| match why {
        Failure::Undefined => undefined_operator(symbol, operands),
        Failure::Ambiguous => {
            let message = format!("operator is not unique: {}", applied(symbol, operands));
            Error::new(SqlState::AMBIGUOUS_FUNCTION, message).with_hint(ambiguity_hint("operator"))
        }
    })?;
    overload::instantiate(functions[chosen], signatures[chosen], operands)
}

/// The error for a call that nothing matches.
pub fn undefined_function(name: &str, arguments: &[Type]) -> Error {
    let message = format!("function {name}({}) does not exist", listed(arguments));
    Error::new(SqlState::UNDEFINED_FUNCTION, message).with_hint(
        "No function matches the given name and argument types. \
         You might need to add explicit type casts.",
    )
}

fn undefined_operator(symbol: &str, operands: &[Type]) -> Error {
    let message = format!("operator does not exist: {}", applied(symbol, operands));
    let hint = match operands {
        [_] => "type. You might need to add an explicit type cast.",
        _ => "types. You might need to add explicit type casts.",
    };
    Error::new(SqlState::UNDEFINED_FUNCTION, message)
        .with_hint(format!("No operator matches the given name and argument {hint}"))
}

fn ambiguity_hint(kind: &str) -> String {
    format!("Could not choose a best candidate {kind}. You might need to add explicit type casts.")
}

fn listed(types: &[Type]) -> String {
    types.iter().map(|ty| ty.unmodified().to_string()).collect::<Vec<_>>().join(", ")
}

fn applied(symbol: &str, operands: &[Type]) -> String {
    match operands {
        [left, right] => format!("{} {symbol} {}", left.unmodified(), right.unmodified()),
        _ => format!("{symbol} {}", listed(operands)),
    }
}
