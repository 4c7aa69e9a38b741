//! PostgreSQL's meaning: parser, catalog, binder, optimiser and lowering.

mod binder;
pub mod catalog;
pub mod lower;
mod optimizer;
pub mod parameter;
mod parser;
pub mod plan;
pub mod statement;

pub use binder::{
    BindContext, Lifted, bind, bind_body, bind_lifting, bind_stored, find_object, rebind,
};
pub use catalog::Catalog;
pub use optimizer::optimize;
pub use parser::{
    ColumnEdit, Literal, LiteralKind, Outline, Parsed, Scanner, parse, tokens, without_strings,
};
pub use plan::{Plan, Query};
pub use statement::{Bound, Statement};
