//! PostgreSQL as a source, by logical replication, and as a sink.

mod catalog;
mod client;
mod followed;
mod pgoutput;
mod sink;
mod slot;
mod source;
mod stream;
mod target;
mod transport;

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
