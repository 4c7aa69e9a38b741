//! What a statement gives back: a command tag, rows or a `COPY` stream.

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use freshet_database::interrupt::Interrupt;
use freshet_engine::catch_panic;
use freshet_sql::statement::CopyOptions;
use freshet_types::row::{self, Cell};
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

    /// Whether failing the transaction takes back all that the command did.
    pub fn is_undone_by_failure(&self) -> bool {
        matches!(self.command, "SELECT" | "INSERT" | "UPDATE" | "DELETE" | "MERGE")
    }

    /// Appends what it displays as.
    pub fn write(&self, output: &mut Vec<u8>) {
        output.extend_from_slice(self.command.as_bytes());
        if let Some(rows) = self.rows {
            output.extend_from_slice(if self.command == "INSERT" { b" 0 " } else { b" " });
            output.extend_from_slice(itoa::Buffer::new().format(rows).as_bytes());
        }
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

/// The columns of a result. Clones share them.
#[derive(Clone)]
pub struct Shape(Arc<Columns>);

pub struct Columns {
    pub fields: Arc<[Field]>,
    /// Where known, the relation and the attribute that each shows.
    pub origins: Vec<(u32, i16)>,
    /// How the wire protocol describes them, once it has. It lasts as long as the plan.
    pub description: OnceLock<Vec<u8>>,
}

impl Shape {
    pub(crate) fn new(fields: Arc<[Field]>, origins: Vec<(u32, i16)>) -> Self {
        Self(Arc::new(Columns { fields, origins, description: OnceLock::new() }))
    }
}

impl Deref for Shape {
    type Target = Columns;

    fn deref(&self) -> &Columns {
        &self.0
    }
}

impl From<Arc<[Field]>> for Shape {
    fn from(fields: Arc<[Field]>) -> Self {
        Self::new(fields, Vec::new())
    }
}

/// Lazily computed rows. They come from the statement's snapshot, whatever the session does
/// meanwhile. If reading them fails, call [`Session::fail`](crate::Session::fail).
pub struct RowStream {
    pub shape: Shape,
    /// An empty batch then says that the next may be long in coming.
    pub is_endless: bool,
    rows: Unread,
    command: &'static str,
    pub interrupt: Interrupt,
}

enum Unread {
    Batches(Box<dyn Iterator<Item = Result<Batch>> + Send>),
    Encoded(EncodedRows),
}

/// A few rows that are already computed, as the [cells](row) of one after another.
pub(crate) struct EncodedRows {
    pub cells: Vec<u8>,
    /// Where the next row begins.
    start: usize,
    left: usize,
}

impl EncodedRows {
    pub fn new(rows: usize) -> Self {
        Self { cells: Vec::with_capacity(64 * rows), start: 0, left: rows }
    }

    fn next(&mut self, width: usize) -> Option<Range<usize>> {
        self.left = self.left.checked_sub(1)?;
        let start = self.start;
        self.start += row::cells(&self.cells[start..]).take(width).map(<[u8]>::len).sum::<usize>();
        Some(start..self.start)
    }

    fn decode(&mut self, fields: &[Field]) -> Option<Batch> {
        let ranges: Vec<_> = std::iter::from_fn(|| self.next(fields.len())).collect();
        let rows: Vec<_> = ranges.into_iter().map(|range| &self.cells[range]).collect();
        let cells = Cell::leading(fields.iter().map(|field| field.ty.clone()));
        (!rows.is_empty()).then(|| Batch::new(row::decode(&rows, &cells), rows.len()))
    }
}

impl RowStream {
    pub(crate) fn new(
        command: &'static str,
        shape: Shape,
        batches: impl Iterator<Item = Result<Batch>> + Send + 'static,
        interrupt: Interrupt,
    ) -> Self {
        Self {
            shape,
            is_endless: false,
            rows: Unread::Batches(Box::new(batches)),
            command,
            interrupt,
        }
    }

    pub(crate) fn encoded(
        command: &'static str,
        shape: Shape,
        rows: EncodedRows,
        interrupt: Interrupt,
    ) -> Self {
        Self { shape, is_endless: false, rows: Unread::Encoded(rows), command, interrupt }
    }

    /// Whether [`RowStream::next_encoded`] gives its rows, which saves making a batch of them.
    pub fn is_encoded(&self) -> bool {
        matches!(self.rows, Unread::Encoded(_))
    }

    /// The cells of the next row, and the fields that they are for.
    pub fn next_encoded(&mut self) -> Option<(&[u8], &[Field])> {
        let Unread::Encoded(rows) = &mut self.rows else { return None };
        let range = rows.next(self.shape.fields.len())?;
        Some((&rows.cells[range], &self.shape.fields))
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
        let batches = match &mut self.rows {
            Unread::Batches(batches) => batches,
            Unread::Encoded(rows) => return rows.decode(&self.shape.fields).map(Ok),
        };
        let next = catch_panic(|| {
            let _scope = self.interrupt.enter();
            self.interrupt.check()?;
            batches.next().transpose()
        });
        if next.is_err() {
            *batches = Box::new(std::iter::empty());
        }
        next.transpose()
    }
}
