//! Errors that both SQL and the wire protocol give, for statements and for cursors or portals.

use freshet_types::{Error, SqlState};

pub(crate) fn aborted() -> Error {
    let message = "current transaction is aborted, commands ignored until end of transaction block";
    Error::new(SqlState::IN_FAILED_SQL_TRANSACTION, message)
}

pub(crate) fn duplicate_statement(name: &str) -> Error {
    let message = format!("prepared statement \"{name}\" already exists");
    Error::new(SqlState::DUPLICATE_PREPARED_STATEMENT, message)
}

pub(crate) fn duplicate_cursor(name: &str) -> Error {
    Error::new(SqlState::DUPLICATE_CURSOR, format!("cursor \"{name}\" already exists"))
}
