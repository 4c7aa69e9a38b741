//! PostgreSQL's meaning: parser, catalog, binder, optimiser and lowering.

mod bind;
mod binder;
pub mod catalog;
mod define;
pub mod lower;
mod optimizer;
pub mod parameter;
mod parser;
pub mod plan;
pub mod statement;

pub use bind::bind;
pub use binder::{BindContext, Lifted, bind_body, find_object};
pub use catalog::Catalog;
pub use define::{bind_stored, rebind};
pub use optimizer::anchor::drop_anchors;
pub use optimizer::nulls::rejected_columns;
pub use optimizer::optimize;
pub use parser::{
    ColumnEdit, Literal, LiteralKind, Outline, Parsed, Scanner, parse, tokens, without_strings,
};
pub use plan::{Plan, Query};
pub use statement::{Bound, Statement};
