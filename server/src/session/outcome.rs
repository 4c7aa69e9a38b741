//! What a statement gives back: a command tag, rows, a `COPY` stream, and notices.

use std::fmt;

use freshet_sql::statement::CopyOptions;
use freshet_types::{Batch, Error, Field, Result};

pub enum Outcome {
    Done(Tag),
    Rows(RowStream),
    /// The session waits for rows: see [`Session::copy_batch`](super::Session::copy_batch).
    CopyIn(CopyIn),
    CopyOut(RowStream, CopyOptions),
}

/// Displays as PostgreSQL's command tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub command: &'static str,
    pub rows: Option<u64>,
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.rows {
            Some(rows) if self.command == "INSERT" => write!(f, "INSERT 0 {rows}"),
            Some(rows) => write!(f, "{} {rows}", self.command),
            None => f.write_str(self.command),
        }
    }
}

/// Lazily computed rows. They come from the statement's snapshot, whatever the session does
/// meanwhile. If reading them fails, call [`Session::fail`](super::Session::fail).
pub struct RowStream {}

impl RowStream {
    pub fn fields(&self) -> &[Field] {
        todo!()
    }

    /// The tag to send after `rows` rows.
    pub fn tag(&self, _rows: u64) -> Tag {
        todo!()
    }
}

impl Iterator for RowStream {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        todo!()
    }
}

/// A `COPY ... FROM STDIN` in progress.
pub struct CopyIn {}

impl CopyIn {
    /// The table's name, for the context of errors.
    pub fn table(&self) -> &str {
        todo!()
    }

    /// The columns that each batch must have.
    pub fn fields(&self) -> &[Field] {
        todo!()
    }

    pub fn options(&self) -> &CopyOptions {
        todo!()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub severity: Severity,
    /// The code, message, detail and hint.
    pub report: Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Notice,
    Warning,
}
