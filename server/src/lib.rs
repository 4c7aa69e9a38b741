//! Freshet as a library: a [`Database`], the [`Session`]s that use it, and the wire protocol.

mod access;
pub mod cli;
mod copy;
mod database;
mod demo;
mod http;
mod keys;
mod links;
mod memory;
mod monitor;
mod scram;
mod session;
mod statements;
mod system;
mod transaction;
mod wire;

pub use access::{Access, Tls};
pub use database::{Config, DATABASE_NAME, Database, semantics};
pub use freshet_types::{Batch, Error, Result, Value};
pub use memory::Allocator;
pub use session::{
    Canceller, Notice, Outcome, RowStream, STACK_BYTES, Session, Severity, Tag, TransactionStatus,
};
pub use statements::{CopyIn, Prepared};
pub use wire::{MAX_CONNECTIONS, MAX_MESSAGE_BYTES, Server};
