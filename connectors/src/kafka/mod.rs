//! Kafka as a source and as a sink. Only [`broker`] knows the client library.

mod broker;
mod debezium;
mod decoder;
mod registry;
mod sink;
mod source;

pub use sink::TopicSink;
pub use source::Topic;
