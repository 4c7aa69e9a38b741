//! One client's conversation with the database.
//!
//! A statement outside `BEGIN` opens an implicit transaction, which [`Session::sync`] commits. So
//! a simple query is `parse`, then `run` for each statement, and `sync` before the last command
//! tag is sent. Any error from a method that takes `&mut self` has already failed the transaction.

mod control;
mod interrupt;
mod outcome;
mod settings;

use std::sync::Arc;

use foldhash::HashMap;
use freshet_sql::Parsed;
use freshet_sql::statement::Control;
use freshet_types::{Batch, Error, Result, SqlState, TimeZone, Type, Value};
pub use interrupt::Canceller;
pub(crate) use interrupt::Interrupt;
pub use outcome::{Notice, Outcome, RowStream, Severity, Tag};
use settings::Settings;
pub(crate) use settings::Values as SettingValues;

use crate::Database;
use crate::panics::catch_panic;
use crate::statements::{Context, CopyIn, Prepared};
use crate::transaction::Transaction;

/// The stack that a thread needs to run a session.
pub const STACK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    InBlock,
    Failed,
}

/// Dropping a session rolls back its transaction.
pub struct Session {
    database: Database,
    id: u32,
    status: TransactionStatus,
    /// Started by the first statement that needs one. It is implicit while the status is `Idle`.
    transaction: Option<Transaction>,
    settings: Settings,
    statements: HashMap<String, Arc<Prepared>>,
    notices: Vec<Notice>,
    canceller: Canceller,
}

impl Session {
    pub(crate) fn new(database: Database, id: u32, user: &str) -> Self {
        Self {
            database,
            id,
            status: TransactionStatus::Idle,
            transaction: None,
            settings: Settings::new(user),
            statements: HashMap::default(),
            notices: Vec::new(),
            canceller: Canceller::default(),
        }
    }

    /// Runs a text as a simple query does, and gives the rows of its last statement.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        for parsed in self.parse(sql)? {
            let outcome = self.run(parsed)?;
            batches = self.guard(|_| match outcome {
                Outcome::Done(_) => Ok(Vec::new()),
                Outcome::Rows(rows) | Outcome::CopyOut(rows, _) => rows.collect(),
                Outcome::CopyIn(_) => Err(Error::unsupported("COPY FROM STDIN without a client")),
            })?;
        }
        self.sync()?;
        Ok(batches)
    }

    pub fn parse(&mut self, sql: &str) -> Result<Vec<Parsed>> {
        self.guard(|_| freshet_sql::parse(sql))
    }

    /// Runs a statement that has no parameters.
    pub fn run(&mut self, parsed: Parsed) -> Result<Outcome> {
        self.execute(&Prepared::unbound(parsed), Vec::new())
    }

    /// `declared` gives the types of leading parameters; `None` leaves one to be inferred.
    pub fn prepare(&mut self, parsed: Parsed, declared: &[Option<Type>]) -> Result<Prepared> {
        self.guard(|session| {
            session.check_not_failed(&parsed)?;
            let declared = declared.iter().map(|ty| ty.clone().unwrap_or(Type::Unknown)).collect();
            Prepared::bind(parsed, declared, &mut session.context())
        })
    }

    pub fn execute(&mut self, prepared: &Prepared, parameters: Vec<Value>) -> Result<Outcome> {
        self.guard(|session| {
            session.check_not_failed(prepared.parsed())?;
            prepared.check_parameters(&parameters)?;
            match prepared.parsed().control() {
                Some(control) => session.control(control),
                None => session.context().execute(prepared, parameters),
            }
        })
    }

    /// Adds rows to a `COPY`. An error that one row causes has `COPY table, line n` as its
    /// context, for which `lines` gives the line of each row.
    pub fn copy_batch(&mut self, copy: &mut CopyIn, batch: Batch, lines: &[u64]) -> Result<()> {
        self.guard(|session| copy.write(session.copying(copy)?, batch, lines))
    }

    pub fn finish_copy(&mut self, copy: CopyIn) -> Result<Tag> {
        self.guard(|session| session.copying(&copy).map(|_| copy.tag()))
    }

    /// Commits the implicit transaction, if there is one. A `BEGIN` block stays open.
    pub fn sync(&mut self) -> Result<()> {
        match self.status {
            TransactionStatus::Idle => self.guard(Self::commit),
            TransactionStatus::InBlock | TransactionStatus::Failed => Ok(()),
        }
    }

    /// Fails the transaction for an error that arose outside the session. Harmless if repeated.
    pub fn fail(&mut self) {
        self.transaction = None;
        self.settings.rollback();
        if self.status == TransactionStatus::InBlock {
            self.status = TransactionStatus::Failed;
        }
    }

    pub fn status(&self) -> TransactionStatus {
        self.status
    }

    /// Keeps a statement under a name, where `DEALLOCATE` finds it. Only `""` may be replaced.
    pub fn save_statement(&mut self, name: &str, prepared: Arc<Prepared>) -> Result<()> {
        if !name.is_empty() && self.statements.contains_key(name) {
            self.fail();
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(Error::new(SqlState::DUPLICATE_PREPARED_STATEMENT, message));
        }
        self.statements.insert(name.to_owned(), prepared);
        Ok(())
    }

    pub fn saved_statement(&self, name: &str) -> Result<Arc<Prepared>> {
        self.statements.get(name).cloned().ok_or_else(|| {
            let message = match name {
                "" => "unnamed prepared statement does not exist".to_owned(),
                _ => format!("prepared statement \"{name}\" does not exist"),
            };
            Error::new(SqlState::INVALID_SQL_STATEMENT_NAME, message)
        })
    }

    pub fn close_statement(&mut self, name: &str) {
        self.statements.remove(name);
    }

    /// Applies a startup parameter, which is also what `RESET` goes back to.
    pub fn configure(&mut self, name: &str, value: &str) -> Result<()> {
        self.settings.configure(name, value)
    }

    /// The settings that clients track, where they changed since the last call: all, at first.
    pub fn take_changed_settings(&mut self) -> Vec<(&'static str, String)> {
        self.settings.take_changed()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        let mut notices = std::mem::take(&mut self.notices);
        notices.retain(|notice| self.settings.current().sends(notice.severity));
        notices
    }

    /// The zone in which to read and write values as text.
    pub fn zone(&self) -> &TimeZone {
        &self.settings.current().zone
    }

    /// Tells this session from the database's others.
    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// There is no undoing half a statement: whatever goes wrong discards the whole transaction.
    fn guard<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        catch_panic(|| work(self)).inspect_err(|_| self.fail())
    }

    fn check_not_failed(&self, parsed: &Parsed) -> Result<()> {
        let ends_block = matches!(parsed.control(), Some(Control::Commit | Control::Rollback));
        if self.status == TransactionStatus::Failed && !ends_block {
            Err(aborted())
        } else {
            Ok(())
        }
    }

    fn interrupt(&self) -> Interrupt {
        let settings = self.settings.current();
        self.canceller.arm(settings.statement_timeout, settings.lock_timeout)
    }

    fn transaction(&mut self) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| Transaction::new(self.database.shared.clone()))
    }

    fn context(&mut self) -> Context<'_> {
        Context {
            interrupt: self.interrupt(),
            database: &self.database.shared,
            transaction: (self.transaction)
                .get_or_insert_with(|| Transaction::new(self.database.shared.clone())),
            settings: self.settings.current(),
            notices: &mut self.notices,
        }
    }

    /// The transaction that started a `COPY`, unless it has ended since.
    fn copying(&mut self, copy: &CopyIn) -> Result<&mut Transaction> {
        self.transaction.as_mut().filter(|open| copy.belongs_to(open)).ok_or_else(aborted)
    }

    fn commit(&mut self) -> Result<()> {
        self.status = TransactionStatus::Idle;
        self.transaction.take().map_or(Ok(()), Transaction::commit)?;
        self.settings.commit();
        Ok(())
    }
}

fn aborted() -> Error {
    let message = "current transaction is aborted, commands ignored until end of transaction block";
    Error::new(SqlState::IN_FAILED_SQL_TRANSACTION, message)
}
