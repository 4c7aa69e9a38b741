//! PostgreSQL's meaning: parser, catalog, binder, optimiser and lowering.

mod binder;
pub mod catalog;
pub mod lower;
mod optimizer;
pub mod parameter;
mod parser;
pub mod plan;
pub mod statement;

pub use binder::{BindContext, bind, bind_body, bind_stored, find_object, rebind};
pub use catalog::Catalog;
pub use optimizer::optimize;
pub use parser::{ColumnEdit, Parsed, parse, without_strings};
pub use plan::{Plan, Query};
pub use statement::{Bound, Statement};
