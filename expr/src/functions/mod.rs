//! PostgreSQL's functions and operators, by subject. Each module adds its own to the table.

mod array;
mod catalog;
mod document;
mod general;
mod host;
mod json;
mod number;
mod pattern;
mod series;
mod session;
mod sketch;
mod string;
mod template;
mod time;
mod vector;

use freshet_types::{Error, SqlState};
pub use host::{Advisory, HostFunction};
pub(crate) use session::in_terms_of_now;
pub use string::{quote_identifier, quote_literal};
pub(crate) use time::shift_time;

use crate::table::Table;

pub(crate) fn register(table: &mut Table) {
    array::register(table);
    crate::model::register(table);
    document::register(table);
    general::register(table);
    host::register(table);
    catalog::register(table);
    json::register(table);
    number::register(table);
    pattern::register(table);
    series::register(table);
    session::register(table);
    sketch::register(table);
    string::register(table);
    template::register(table);
    time::register(table);
    vector::register(table);
}

fn invalid_parameter(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}
