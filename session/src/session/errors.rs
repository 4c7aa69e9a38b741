//! Errors that both SQL and the wire protocol give. A cursor is a portal to PostgreSQL.

use freshet_types::{Error, SqlState};

pub fn aborted() -> Error {
    let message = "current transaction is aborted, commands ignored until end of transaction block";
    Error::new(SqlState::IN_FAILED_SQL_TRANSACTION, message)
}

pub fn duplicate_cursor(name: &str) -> Error {
    Error::new(SqlState::DUPLICATE_CURSOR, format!("cursor \"{name}\" already exists"))
}

pub fn cannot_be_run(name: &str) -> Error {
    let message = format!("portal \"{name}\" cannot be run");
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
}
