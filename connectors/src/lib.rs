//! Sources, sinks, models and places for copies. A connector knows one outside system, and
//! nothing of SQL or transactions.
//!
//! A [`Source`] hands rows to a [`Host`], and a [`Sink`] is handed changes. Requests are repeated
//! as `retry.rs` says. A connector that fails even so is started again from what was last committed.

mod files;
mod formats;
mod hooks;
mod http;
mod kafka;
mod models;
mod options;
mod places;
mod postgres;
mod record;
mod retry;
mod s3;
mod schema;
mod sink;
mod source;
mod sqlite;
mod tls;

use std::time::Duration;

pub use formats::encoding;
use freshet_types::{Error, Result, SqlState};
pub use models::{Abilities, Answers, Model, model};
pub use options::Options;
pub use places::place;
pub use schema::{Column, Evolution, Field, Table};
pub use sink::{Delivery, EventNumber, Events, Noted, Outlet, Sink, Standing, new_epoch};
pub use source::{Description, Host, Row, Source};

/// Sleeps, or fails if the caller no longer wants the outcome.
pub type Wait<'a> = &'a (dyn Fn(Duration) -> Result<()> + Sync);

/// Checks the options, and reaches out to nothing yet.
pub fn source(options: &Options) -> Result<Box<dyn Source>> {
    Ok(
        match options.choice("connector", &["fs", "s3", "gdrive", "postgres", "sqlite", "kafka"])? {
            "fs" => Box::new(files::Folder::new(options)?),
            "s3" => Box::new(files::Bucket::new(options)?),
            "gdrive" => Box::new(files::Drive::new(options)?),
            "postgres" => Box::new(postgres::Replica::new(options)?),
            "sqlite" => Box::new(sqlite::Sqlite::new(options)?),
            _ => Box::new(kafka::Topic::new(options)?),
        },
    )
}

/// Checks the options, and connects. Nothing is changed at the destination until it is sent to.
pub fn sink(options: &Options, outlet: Outlet) -> Result<Box<dyn Sink>> {
    Ok(match options.choice("connector", &["fs", "postgres", "kafka", "webhook", "slack"])? {
        "fs" => Box::new(files::FolderSink::new(options, outlet)?),
        "postgres" => Box::new(postgres::TableSink::new(options, outlet)?),
        "kafka" => Box::new(kafka::TopicSink::new(options, outlet)?),
        "webhook" => Box::new(hooks::Webhook::new(options, outlet)?),
        _ => Box::new(hooks::Slack::new(options, outlet)?),
    })
}

/// Whether a sink's destination keeps rows, which can be replaced, as against a log of events.
pub fn keeps_rows(options: &Options) -> bool {
    let is = |name, value| options.get(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
    is("connector", "postgres") || is("envelope", "upsert")
}

/// Trouble that may pass by itself.
fn outage(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(SqlState::CONNECTION_FAILURE, format!("{what}: {cause}"))
}

/// The code of a refusal to give a file or a schema, which says nothing of its contents.
const WITHHELD: SqlState = SqlState::new("55A03");

/// Keeps a refusal from being blamed on the data, since it can end while the data stays the same.
fn withheld(what: &str, error: Error) -> Error {
    if stops_source(&error) {
        return error;
    }
    Error::new(WITHHELD, format!("cannot fetch {what}: {}", error.message()))
}

/// An outage, a refusal, a restart or a shutdown, as against a fault of one file or table.
fn stops_source(error: &Error) -> bool {
    matches!(&error.code().as_str()[..2], "08" | "40" | "57") || error.code() == WITHHELD
}

/// Something that a person has to put right, here or upstream.
fn unfit(message: impl Into<String>) -> Error {
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
}

/// A record or a file that cannot be read.
fn malformed(message: impl std::fmt::Display) -> Error {
    Error::new(SqlState::DATA_EXCEPTION, message.to_string())
}

/// Asks to be started again at once. Nothing is wrong.
pub fn restart() -> Error {
    Error::new(SqlState::SERIALIZATION_FAILURE, "the connector must start again")
}
