//! Freshet as a library: a [`Database`], the [`Session`]s that use it, and the wire protocol.

mod database;
mod session;

pub use database::{Config, Database};
pub use session::{
    Canceller, CopyIn, Notice, Outcome, Prepared, RowStream, STACK_BYTES, Session, Severity, Tag,
    TransactionStatus,
};
