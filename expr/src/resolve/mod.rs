//! Choosing among overloads, and settling on common types, by PostgreSQL's rules.

mod signature;

use freshet_types::{Field, Result, Type};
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
        todo!()
    }
}

/// Picks the candidate that `name(arguments)` means, or fails with 42883 or 42725.
pub fn choose<'a, F>(
    _name: &str,
    _candidates: impl IntoIterator<Item = (F, &'a Signature)>,
    _arguments: &[Type],
) -> Result<Resolved<F>> {
    todo!()
}
pub fn function(_name: &str, _arguments: &[Type]) -> Result<Resolved<Function>> {
    todo!()
}
/// Any operator but the six comparisons, which [`comparison`] resolves. A prefix one has one operand.
pub fn operator(_symbol: &str, _operands: &[Type]) -> Result<Resolved<Function>> {
    todo!()
}
/// `None` if no function that returns a set has this name.
pub fn set_function(_name: &str, _arguments: &[Type]) -> Option<Result<Resolved<SetFunction>>> {
    todo!()
}
/// The error for a call that nothing matches.
pub fn undefined_function(_name: &str, _arguments: &[Type]) -> freshet_types::Error {
    todo!()
}
pub fn comparison(_symbol: &str, _left: &Type, _right: &Type) -> Result<Type> {
    todo!()
}
pub fn common_type(_construct: &str, _types: &[Type]) -> Result<Type> {
    todo!()
}
