//! PostgreSQL as a source, by logical replication, and as a sink.

mod catalog;
mod client;
mod columns;
mod dsn;
mod fitness;
mod followed;
mod group;
mod leaf;
mod pgoutput;
mod position;
mod publication;
mod security;
mod shape;
mod sink;
mod slot;
mod snapshot;
mod source;
mod stream;
mod target;
mod transport;
mod watch;

pub use client::{Client, garbled};
pub use sink::TableSink;
pub use source::Replica;
pub use transport::Address;

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Sessions have `standard_conforming_strings` on.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
