//! Freshet as a library: a [`Database`], the [`Session`]s that use it, and the wire protocol.

mod access;
pub mod cli;
mod copy;
mod database;
mod demo;
mod http;
mod jobs;
mod wire;

pub use access::{Access, Tls};
pub use database::Database;
pub use freshet_database::STACK_BYTES;
pub use freshet_database::built_in::DATABASE_NAME;
pub use freshet_database::database::Config;
pub use freshet_database::interrupt::Canceller;
pub use freshet_database::memory::Allocator;
pub use freshet_database::version::semantics;
pub use freshet_session::{
    CopyIn, Notice, Outcome, PlanCache, Prepared, RowStream, Script, Session, Severity, Tag,
    TransactionStatus,
};
pub use freshet_types::{Batch, Error, Result, Value};
pub use wire::{MAX_CONNECTIONS, MAX_MESSAGE_BYTES, Server};
