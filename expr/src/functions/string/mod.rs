//! Text and `bytea`. Positions in text count characters, from 1.

mod bytes;
mod edit;
mod encoding;
mod format;
mod part;
mod quote;

pub(super) use edit::lowercase;
use freshet_types::{Error, Result, SqlState};
pub(super) use part::{byte_offset, characters};
pub use quote::{quote_identifier, quote_literal};

use crate::table::Table;

/// The longest value that a function will build.
const MAX_BYTES: usize = 1 << 28;

pub(super) fn register(table: &mut Table) {
    bytes::register(table);
    edit::register(table);
    encoding::register(table);
    format::register(table);
    part::register(table);
    quote::register(table);
}

/// Called before a value of this length is allocated, or while it grows.
pub(super) fn within_limit(bytes: usize) -> Result<()> {
    match bytes <= MAX_BYTES {
        true => Ok(()),
        false => Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "requested length too large")),
    }
}

pub(super) fn append(out: &mut String, text: &str) -> Result<()> {
    freshet_types::interrupt::check();
    within_limit(out.len() + text.len())?;
    out.push_str(text);
    Ok(())
}
