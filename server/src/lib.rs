//! Freshet as a library: a [`Database`], the [`Session`]s that use it, and the wire protocol.

pub mod cli;
mod copy;
mod database;
mod demo;
mod session;
mod wire;

pub use database::{Config, Database};
pub use session::{
    Canceller, CopyIn, Notice, Outcome, Prepared, RowStream, STACK_BYTES, Session, Severity, Tag,
    TransactionStatus,
};
pub use wire::{MAX_CONNECTIONS, MAX_MESSAGE_BYTES, Server};
