//! One client's conversation with the database.
//!
//! A statement outside `BEGIN` opens an implicit transaction, which [`Session::sync`] commits. So
//! a simple query is `script`, then `execute` for each statement, and `sync` before the last command
//! tag is sent. Any error from a method that takes `&mut self` has already failed the transaction.

mod answers;
mod block;
mod control;
mod cursors;
mod defaults;
mod errors;
mod holdings;
mod named;
mod on_commit;
mod snapshots;
mod texts;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub use block::Epoch;
use block::Savepoint;
use cursors::Cursor;
pub use errors::{aborted, cannot_be_run, duplicate_cursor};
use foldhash::HashMap;
use freshet_database::database::Database;
use freshet_database::interrupt::{Canceller, Interrupt};
use freshet_database::transaction::Transaction;
use freshet_engine::{Workers, catch_panic};
use freshet_sql::Parsed;
use freshet_sql::catalog::{Assignments, Role};
use freshet_sql::statement::Control;
use freshet_types::{Batch, Error, Result, SqlState, Style, TimeZone, Type, Value};
use named::Named;
use texts::Plans;
pub use texts::Script;

use crate::notice::{Notice, Severity};
use crate::settings;
use crate::state::{SessionState, Sessions, TransactionStatus};
use crate::statements::{Context, CopyIn, Outcome, Prepared, RowStream, Shape, Tag};
use crate::system::Holdings;

/// Dropping a session rolls back its transaction.
pub struct Session {
    database: Database,
    state: Arc<SessionState>,
    status: TransactionStatus,
    /// The query at hand has several statements, which count as a block even without `BEGIN`.
    is_implicit_block: bool,
    /// Started by the first statement that needs one. It is implicit while the status is `Idle`.
    transaction: Option<Transaction>,
    /// Innermost last.
    savepoints: Vec<Savepoint>,
    /// It has run DDL, and so may have temporary tables.
    has_defined: bool,
    /// See [`Session::hold_answers`].
    are_answers_held: bool,
    epoch: Epoch,
    cursors: HashMap<String, Cursor>,
    statements: HashMap<String, Named>,
    plans: Plans,
    texts_parsed: u64,
    notices: Vec<Notice>,
    /// Those that the settings were last brought in line with.
    system_defaults: Option<Arc<Assignments>>,
}

impl Session {
    /// A name that is no role's acts as the first superuser. The empty one is for the server's own work.
    pub fn new(database: Database, peers: &Arc<Sessions>, user: &str) -> Self {
        let id = database.shared.counters.allocate_session();
        let state = Arc::new(SessionState::new(&database.shared, peers, id, user));
        peers.add(&state);
        let mut session = Self {
            state,
            database,
            status: TransactionStatus::Idle,
            is_implicit_block: false,
            transaction: None,
            savepoints: Vec::new(),
            has_defined: false,
            are_answers_held: false,
            epoch: Epoch::default(),
            cursors: HashMap::default(),
            statements: HashMap::default(),
            plans: Plans::default(),
            texts_parsed: 0,
            notices: Vec::new(),
            system_defaults: None,
        };
        if !session.is_internal() {
            session.take_defaults();
        }
        session
    }

    /// Runs a text as a simple query does, and gives the rows of its last statement.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        let mut script = self.script(sql)?;
        while let Some(statement) = self.next_statement(&mut script) {
            let outcome = self.execute(&statement, Vec::new())?;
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
        self.texts_parsed += 1;
        let statements = self.guard(|_| freshet_sql::parse(sql))?;
        self.is_implicit_block = statements.len() > 1;
        Ok(statements)
    }

    /// Runs a statement that has no parameters.
    pub fn run(&mut self, parsed: Parsed) -> Result<Outcome> {
        self.execute(&Prepared::unbound(parsed), Vec::new())
    }

    /// `declared` gives the types of leading parameters; `None` leaves one to be inferred.
    pub fn prepare(&mut self, parsed: Parsed, declared: &[Option<Type>]) -> Result<Prepared> {
        self.guard(|session| {
            session.check_not_failed(&parsed)?;
            session.follow_system_defaults();
            let declared = declared.iter().map(|ty| ty.clone().unwrap_or(Type::Unknown)).collect();
            let parameters = match parsed.control() {
                None => return Prepared::bind(parsed, declared, &mut session.context()),
                Some(Control::Declare { query, .. }) => {
                    Prepared::bind(Parsed::clone(query), declared, &mut session.context())?
                        .parameters()
                        .to_vec()
                }
                Some(_) => declared,
            };
            Ok(Prepared::taking(parsed, parameters))
        })
    }

    pub fn execute(&mut self, prepared: &Prepared, parameters: Vec<Value>) -> Result<Outcome> {
        self.guard(|session| {
            session.state.activity.canceller.check_session()?;
            session.note_statement(prepared);
            session.check_not_failed(prepared.parsed())?;
            session.follow_system_defaults();
            if let Some(command) = prepared.parsed().standalone_command() {
                session.refuse_block(command)?;
            }
            prepared.check_parameters(&parameters)?;
            let outcome = match prepared.parsed().control() {
                Some(control) => session.control(control, prepared.parameters(), parameters)?,
                None if prepared.is_uncached => {
                    let (cache, mut context) = (session.plans.cache.clone(), session.context());
                    let added = Plans::add(cache, prepared.parsed(), None, &mut context)?;
                    context.execute(added.as_ref().unwrap_or(prepared), parameters)?
                }
                None => session.context().execute(prepared, parameters)?,
            };
            if let Outcome::Rows(rows) | Outcome::CopyOut(rows, _) = &outcome {
                session.note_rows(rows);
            }
            if let Some(transaction) = &mut session.transaction {
                transaction.end_statement();
            }
            Ok(outcome)
        })
    }

    /// Goes on with the rows of a statement that was left off.
    pub fn resume(&self, prepared: &Prepared, rows: &RowStream) {
        self.interrupt();
        self.note_statement(prepared);
        self.note_rows(rows);
    }

    fn note_statement(&self, prepared: &Prepared) {
        let is_first = self.transaction.is_none() && self.status == TransactionStatus::Idle;
        self.state.peers.begin_statement(&self.state, prepared.parsed(), is_first);
    }

    fn note_rows(&self, rows: &RowStream) {
        if rows.is_endless {
            self.state.activity.note_endless();
        }
    }

    /// Adds rows to a `COPY`. An error that one row causes has `COPY table, line n` as its
    /// context, for which `lines` gives the line of each row.
    pub fn copy_batch(&mut self, copy: &mut CopyIn, batch: Batch, lines: &[u64]) -> Result<()> {
        self.guard(|session| {
            let mut context = session.copying(copy)?;
            copy.write(&mut context, batch, lines)
        })
    }

    pub fn finish_copy(&mut self, copy: CopyIn) -> Result<Tag> {
        self.guard(|session| {
            let mut context = session.copying(&copy)?;
            copy.finish(&mut context)
        })
    }

    /// Applies a startup parameter, which is also what `RESET` goes back to.
    pub fn configure(&mut self, name: &str, value: &str) -> Result<()> {
        let catalog = &self.database.shared.latest().catalog;
        self.state.set_before_queries(&name.to_ascii_lowercase(), Some(value), false, catalog)?;
        self.state.settings.lock().keep_as_initial(settings::Source::Client);
        Ok(())
    }

    /// The settings that clients track, where they changed since the last call: all, at first.
    pub fn take_changed_settings(&mut self) -> Vec<(&'static str, String)> {
        self.state.settings.lock().take_changed()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        let mut notices = std::mem::take(&mut self.notices);
        notices.retain(|notice| self.sends(notice.severity));
        notices
    }

    pub fn sends(&self, severity: Severity) -> bool {
        self.state.values().sends(severity)
    }

    /// The zone in which to read and write values as text.
    pub fn zone(&self) -> TimeZone {
        self.state.values().zone.clone()
    }

    /// The style in which to read and write values as text.
    pub fn style(&self) -> Style {
        self.state.values().style
    }

    /// How long the client may now say nothing, and what it is told after that.
    pub fn idle_limit(&self) -> Option<(Duration, Error)> {
        let settings = self.state.values();
        let (limit, code, name) = match self.status {
            TransactionStatus::Idle => {
                (settings.idle_timeout, SqlState::IDLE_SESSION_TIMEOUT, "idle-session")
            }
            _ => (
                settings.idle_in_transaction_timeout,
                SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
                "idle-in-transaction",
            ),
        };
        Some((limit?, Error::new(code, format!("terminating connection due to {name} timeout"))))
    }

    /// The columns that a statement would give if it ran now.
    pub fn shape(&self, prepared: &Prepared) -> Result<Option<Shape>> {
        Ok(match prepared.parsed().control() {
            Some(Control::Show(name)) => {
                Some(self.state.settings.lock().show_fields(name.as_deref())?.into())
            }
            Some(Control::Fetch { name, gives_rows: true, .. }) => self.cursor_shape(name),
            Some(Control::Execute { name, .. }) => {
                self.statements.get(name).and_then(|target| target.as_ref()?.shape().cloned())
            }
            _ => prepared.shape().cloned(),
        })
    }

    /// Tells this session from the database's others.
    pub fn id(&self) -> u32 {
        self.state.id
    }

    pub fn workers(&self) -> Workers {
        self.database.shared.workers
    }

    /// All the sessions of its database.
    pub fn peers(&self) -> &Sessions {
        &self.state.peers
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// The role that has the name which the client gave.
    pub fn named_role(&self) -> Option<Role> {
        let ((name, oid), version) = (&self.state.login, self.database.shared.latest());
        version.catalog.find_role(name).filter(|role| role.oid == *oid).cloned()
    }

    /// Lets in a client that has given its password, if it needed one.
    pub fn admit(&self, client: SocketAddr) -> Result<()> {
        if let Some(role) = self.named_role().filter(|role| !role.can_log_in) {
            let message = format!("role \"{}\" is not permitted to log in", role.name);
            return Err(Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message));
        }
        let catalog = &self.database.shared.latest().catalog;
        self.state.peers.log_in(&self.state, client, catalog)
    }

    /// Whether its client logged in as a superuser.
    pub fn is_superuser(&self) -> bool {
        self.database.shared.latest().catalog.is_superuser(self.state.login.1)
    }

    /// Tells a client that calls itself pg_dump what a dump cannot hold. That program prints the
    /// warnings that come while it connects, and hides all later ones.
    pub fn warn_of_omissions(&mut self) {
        if self.state.values().get("application_name").is_ok_and(|name| name == "pg_dump") {
            for omission in crate::system::omissions(&self.database.shared.latest()) {
                let report = Error::new(SqlState::WARNING, omission);
                self.notices.push(Notice { severity: Severity::Warning, report });
            }
        }
    }

    /// The name by which the client asked for the database.
    pub fn note_database(&self, name: &str) {
        self.state.activity.note_database(name);
    }

    pub fn note_encryption(&self, is_encrypted: bool) {
        self.state.activity.note_encryption(is_encrypted);
    }

    pub fn canceller(&self) -> Canceller {
        self.state.activity.canceller.clone()
    }

    /// There is no undoing half a statement: whatever goes wrong discards the transaction, or all
    /// since its last savepoint.
    fn guard<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outcome = catch_panic(|| work(self)).inspect_err(|_| self.fail());
        if !self.are_answers_held {
            self.await_answer()?;
        }
        outcome
    }

    /// Starts the clock of a statement, or of a further part of its rows.
    pub fn interrupt(&self) -> Interrupt {
        let settings = self.state.values();
        self.state.activity.canceller.arm(settings.statement_timeout, settings.lock_timeout)
    }

    pub fn transaction(&mut self) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| self.state.begin(&self.database.shared))
    }

    fn context(&mut self) -> Context<'_> {
        self.context_with(self.interrupt())
    }

    fn context_with(&mut self, interrupt: Interrupt) -> Context<'_> {
        let (database, session) = (&self.database.shared, &self.state);
        let transaction = self.transaction.get_or_insert_with(|| session.begin(database));
        Context {
            _scope: interrupt.enter(),
            interrupt,
            database,
            session,
            transaction,
            settings: session.values(),
            notices: &mut self.notices,
            holdings: Holdings { statements: &self.statements, cursors: &self.cursors },
        }
    }

    /// Goes on with a `COPY`, unless its transaction has ended or failed since.
    fn copying(&mut self, copy: &CopyIn) -> Result<Context<'_>> {
        let is_open = self.status != TransactionStatus::Failed
            && self.transaction.as_ref().is_some_and(|open| copy.belongs_to(open));
        is_open.then(|| self.context_with(copy.interrupt.clone())).ok_or_else(aborted)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end_transaction(false);
        self.state.unlock_all();
        // Whoever finds the session gone must find its locks released.
        self.state.peers.remove(self.state.id);
        let own = &self.state.temporary_schema;
        if self.database.shared.latest().catalog.find_schema(own).is_some() {
            // If the server is stopping, its next start does this.
            catch_panic(|| self.database.drop_schemas(|name| name == own)).ok();
        }
    }
}
