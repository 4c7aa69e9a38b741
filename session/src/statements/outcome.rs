//! What a statement gives back: a command tag, rows or a `COPY` stream.

use std::fmt;
use std::sync::Arc;

use freshet_database::interrupt::Interrupt;
use freshet_engine::catch_panic;
use freshet_sql::statement::CopyOptions;
use freshet_types::{Batch, Field, Result};

use crate::statements::CopyIn;

pub enum Outcome {
    Done(Tag),
    Rows(RowStream),
    /// The session waits for rows: see [`Session::copy_batch`](crate::Session::copy_batch).
    CopyIn(Box<CopyIn>),
    CopyOut(RowStream, CopyOptions),
}

/// Displays as PostgreSQL's command tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub command: &'static str,
    pub rows: Option<u64>,
}

impl Tag {
    pub(crate) fn plain(command: &'static str) -> Self {
        Self { command, rows: None }
    }

    pub(crate) fn counted(command: &'static str, rows: usize) -> Self {
        Self { command, rows: Some(rows as u64) }
    }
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

/// The columns of a result.
#[derive(Clone)]
pub struct Shape {
    pub fields: Arc<[Field]>,
    /// Where known, the relation and the attribute that each shows.
    pub origins: Arc<[(u32, i16)]>,
}

impl From<Arc<[Field]>> for Shape {
    fn from(fields: Arc<[Field]>) -> Self {
        Self { fields, origins: Arc::default() }
    }
}

/// Lazily computed rows. They come from the statement's snapshot, whatever the session does
/// meanwhile. If reading them fails, call [`Session::fail`](crate::Session::fail).
pub struct RowStream {
    pub shape: Shape,
    /// An empty batch then says that the next may be long in coming.
    pub is_endless: bool,
    batches: Box<dyn Iterator<Item = Result<Batch>> + Send>,
    command: &'static str,
    pub interrupt: Interrupt,
}

impl RowStream {
    pub(crate) fn new(
        command: &'static str,
        shape: Shape,
        batches: impl Iterator<Item = Result<Batch>> + Send + 'static,
        interrupt: Interrupt,
    ) -> Self {
        Self { shape, is_endless: false, batches: Box::new(batches), command, interrupt }
    }

    pub(crate) fn endless(self) -> Self {
        Self { is_endless: true, ..self }
    }

    pub fn fields(&self) -> &[Field] {
        &self.shape.fields
    }

    /// The tag to send after `rows` rows.
    pub fn tag(&self, rows: u64) -> Tag {
        let counted = !matches!(self.command, "SHOW" | "EXPLAIN");
        Tag { command: self.command, rows: counted.then_some(rows) }
    }
}

impl Iterator for RowStream {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = catch_panic(|| {
            let _scope = self.interrupt.enter();
            self.interrupt.check()?;
            self.batches.next().transpose()
        });
        if next.is_err() {
            self.batches = Box::new(std::iter::empty());
        }
        next.transpose()
    }
}
