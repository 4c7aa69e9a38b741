//! One client's conversation with the database.
//!
//! A statement outside `BEGIN` opens an implicit transaction, which [`Session::sync`] commits. So
//! a simple query is `parse`, then `prepare` and `execute` for each statement, and `sync` before
//! the last command tag is sent. Any error from these methods has already failed the transaction.

mod outcome;

use std::sync::Arc;

use freshet_sql::Parsed;
use freshet_types::{Batch, Field, Result, TimeZone, Type, Value};
pub use outcome::{CopyIn, Notice, Outcome, RowStream, Severity, Tag};

/// The stack that a thread needs to run a session.
pub const STACK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    InBlock,
    Failed,
}

/// A bound statement, which keeps its plan until the catalog or the settings change.
pub struct Prepared {}

impl Prepared {
    pub fn parameters(&self) -> &[Type] {
        todo!()
    }

    /// `None` unless the statement gives [`Outcome::Rows`].
    pub fn fields(&self) -> Option<&[Field]> {
        todo!()
    }
}

/// Interrupts a session's running statement from another thread.
#[derive(Clone)]
pub struct Canceller {}

impl Canceller {
    pub fn cancel(&self) {
        todo!()
    }
}

/// Dropping a session rolls back its transaction.
pub struct Session {}

impl Session {
    pub fn parse(&mut self, _sql: &str) -> Result<Vec<Parsed>> {
        todo!()
    }

    /// `declared` gives the types of leading parameters; `None` leaves one to be inferred.
    pub fn prepare(&mut self, _parsed: Parsed, _declared: &[Option<Type>]) -> Result<Prepared> {
        todo!()
    }

    pub fn execute(&mut self, _prepared: &Prepared, _parameters: Vec<Value>) -> Result<Outcome> {
        todo!()
    }

    /// Adds rows to a `COPY`. An error that one row causes has `COPY table, line n` as its
    /// context, where the batch's first row is on `first_line`.
    pub fn copy_batch(
        &mut self,
        _copy: &mut CopyIn,
        _batch: Batch,
        _first_line: u64,
    ) -> Result<()> {
        todo!()
    }

    pub fn finish_copy(&mut self, _copy: CopyIn) -> Result<Tag> {
        todo!()
    }

    /// Commits the implicit transaction, if there is one. A `BEGIN` block stays open.
    pub fn sync(&mut self) -> Result<()> {
        todo!()
    }

    /// Fails the transaction for an error that arose outside the session. Harmless if repeated.
    pub fn fail(&mut self) {
        todo!()
    }

    pub fn status(&self) -> TransactionStatus {
        todo!()
    }

    /// Keeps a statement under a name, where `DEALLOCATE` finds it. Only `""` may be replaced.
    pub fn save_statement(&mut self, _name: &str, _prepared: Arc<Prepared>) -> Result<()> {
        todo!()
    }

    pub fn saved_statement(&self, _name: &str) -> Result<Arc<Prepared>> {
        todo!()
    }

    pub fn close_statement(&mut self, _name: &str) {
        todo!()
    }

    /// Applies a startup parameter, which is also what `RESET` goes back to.
    pub fn configure(&mut self, _name: &str, _value: &str) -> Result<()> {
        todo!()
    }

    /// The settings that clients track, where they changed since the last call: all, at first.
    pub fn take_changed_settings(&mut self) -> Vec<(&'static str, String)> {
        todo!()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        todo!()
    }

    /// The zone in which to read and write values as text.
    pub fn zone(&self) -> &TimeZone {
        todo!()
    }

    /// The number that `pg_backend_pid()` gives.
    pub fn id(&self) -> u32 {
        todo!()
    }

    pub fn canceller(&self) -> Canceller {
        todo!()
    }
}
