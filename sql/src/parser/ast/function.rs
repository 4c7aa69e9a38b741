//! Functions and aggregates.

use super::{Ident, Name, TypeName};
use crate::catalog::Promises;

/// A name with its parameters, unless they are left out.
#[derive(Clone, Debug)]
pub struct Signature {
    pub name: Name,
    pub parameters: Option<Vec<(Option<Ident>, TypeName)>>,
}

#[derive(Clone, Debug)]
pub struct CreateFunction {
    pub signature: Signature,
    pub or_replace: bool,
    pub ty: TypeName,
    pub strict: bool,
    pub is_rhai: bool,
    pub promises: Promises,
    /// A script, or a `SELECT`.
    pub body: String,
    /// The body followed `RETURN`, and was not a string.
    pub is_expression: bool,
}

#[derive(Clone, Debug)]
pub struct CreateAggregate {
    pub signature: Signature,
    pub or_replace: bool,
    pub plain: Transition,
    /// The options that begin with `M`.
    pub moving: Transition,
    pub inverse: Option<Name>,
    pub promises: Promises,
}

#[derive(Clone, Debug, Default)]
pub struct Transition {
    pub step: Option<Name>,
    pub state: Option<TypeName>,
    pub initial: Option<String>,
    pub finish: Option<Name>,
}

/// `ALTER` or `COMMENT`.
#[derive(Clone, Debug)]
pub enum FunctionChange {
    Rename(Ident),
    SetSchema(Ident),
    Owner(Ident),
    Comment(Option<String>),
}
