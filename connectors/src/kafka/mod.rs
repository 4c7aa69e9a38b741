//! Kafka as a source and as a sink. Only [`broker`] knows the client library.

mod applier;
mod broker;
mod columns;
mod debezium;
mod decoder;
mod position;
mod registry;
mod sink;
mod source;

pub use sink::TopicSink;
pub use source::Topic;
