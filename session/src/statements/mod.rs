//! Runs bound statements inside a transaction.

mod calls;
mod copy;
mod cursor;
mod define;
mod dependencies;
mod disclosure;
mod executables;
mod inspect;
mod keyed;
mod outcome;
mod past;
mod plan_cache;
mod prepared;
mod reach;
mod references;
mod refills;
mod refresh;
mod subscribe;
mod trailing;
mod values;
mod write;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use copy::CopyIn;
pub(crate) use cursor::LockedRows;
use freshet_database::database::Shared;
use freshet_database::interrupt::Interrupt;
use freshet_database::locks::Mode;
use freshet_database::monitor::{Task, Work};
use freshet_database::transaction::{Isolation, Transaction};
use freshet_database::version::Version;
use freshet_engine::Snapshot;
use freshet_expr::Environment;
use freshet_sql::catalog::{LATE_ROWS, RelationKind};
use freshet_sql::statement::{Definition, LockMode};
use freshet_sql::{BindContext, Bound, Query, Statement};
use freshet_types::{Batch, Error, Result, SqlState, Type, Value, datetime};
pub use outcome::{Outcome, RowStream, Shape, Tag};
pub use plan_cache::PlanCache;
pub(crate) use plan_cache::{Cached, Key};
pub(crate) use prepared::Planned;
pub use prepared::Prepared;

use crate::notice::{Notice, Severity};
use crate::settings::SettingValues;
use crate::state::SessionState;
use crate::system::{self, Holdings, Introspection};

/// What one statement may use of its session.
pub(crate) struct Context<'a> {
    pub database: &'a Arc<Shared>,
    pub session: &'a Arc<SessionState>,
    pub transaction: &'a mut Transaction,
    pub settings: Arc<SettingValues>,
    pub notices: &'a mut Vec<Notice>,
    pub holdings: Holdings<'a>,
    pub interrupt: Interrupt,
    /// The interrupt is the thread's for as long as the context lasts.
    pub _scope: freshet_types::interrupt::Scope,
}

/// A plan, and the version that it was made for and reads. The locks that it needs are held.
struct Ready {
    planned: Arc<Planned>,
    version: Arc<Version>,
}

/// What a query reads.
#[derive(Clone, Copy)]
struct QueryInput<'a> {
    version: &'a Version,
    snapshot: &'a Snapshot,
    environment: &'a Environment,
    /// It keeps its own queries compiled.
    planned: Option<&'a Planned>,
}

impl QueryInput<'_> {
    fn executable(&self, query: &Query) -> Result<Arc<freshet_executor::Executable>> {
        match self.planned {
            Some(planned) => planned.executable(query, &self.version.catalog),
            None => freshet_executor::compile(query, &self.version.catalog).map(Arc::new),
        }
    }
}

impl Context<'_> {
    pub fn execute(&mut self, prepared: &Prepared, mut parameters: Vec<Value>) -> Result<Outcome> {
        parameters.extend_from_slice(&prepared.literals);
        if let Some(mut steps) = prepared.parsed().steps() {
            let none = Outcome::Done(Tag::plain(""));
            return steps
                .try_fold(none, |_, step| self.execute(&Prepared::unbound(step), Vec::new()));
        }
        let mut ready = self.ready(prepared)?;
        let mut environment = self.environment(&ready.version, parameters)?;
        let (calls, environment) = (self.calls(&ready, &mut environment), &environment);
        self.notices.extend(ready.planned.bound.notices.iter().map(|notice| {
            let report = Error::new(notice.code, &notice.message);
            let report = notice.detail.iter().fold(report, Error::with_detail);
            Notice { severity: Severity::Notice, report }
        }));
        let mut recheck = None;
        if let Some(outcome) =
            self.writer().run_keyed(prepared, &mut ready, environment, &mut recheck)?
        {
            self.session.peers.statements.by_key.fetch_add(1, Relaxed);
            return Ok(outcome);
        }
        let (snapshot, written) = self.writer().write_all(
            prepared,
            &mut ready,
            recheck,
            environment,
            calls.as_deref(),
        )?;
        let Ready { planned, version } = &ready;
        let source =
            QueryInput { version, snapshot: &snapshot, environment, planned: Some(planned) };
        let tag = match &planned.bound.statement {
            Statement::Query(query) => {
                let rows = self.run_on_demand(query, source, None)?;
                return Ok(Outcome::Rows(self.stream("SELECT", planned, rows)));
            }
            Statement::Write { returning } => {
                let command = planned.bound.writes.last().expect("it has its own").command();
                match returning {
                    Some(query) if written > 1 && planned.sees_writes(query, &version.catalog) => {
                        return Err(Error::unsupported(
                            "a volatile function that reads the written table in RETURNING of several rows",
                        )
                        .with_hint("Declare the function STABLE."));
                    }
                    // Its errors must fail the statement, however few rows the client asks for.
                    Some(query) => {
                        return Ok(self.single_batch(
                            command,
                            planned,
                            self.collect(query, source)?,
                        ));
                    }
                    None => Tag::counted(command, written),
                }
            }
            Statement::CopyOut { query, options } => {
                let rows = self.stream("COPY", planned, self.run(query, source)?);
                return Ok(Outcome::CopyOut(rows, options.clone()));
            }
            Statement::CopyIn { table, columns, options } => {
                let table = version.catalog.relation(*table);
                return CopyIn::new(table, columns, options, environment, self)
                    .map(|copy| Outcome::CopyIn(Box::new(copy)));
            }
            Statement::Subscribe { subscription, copy } => {
                let changes = self.subscribe(subscription, version, environment)?;
                let rows = self.stream("SUBSCRIBE", planned, changes).endless();
                return Ok(match copy {
                    Some(options) => Outcome::CopyOut(rows, options.clone()),
                    None => Outcome::Rows(rows),
                });
            }
            Statement::Explain { query, analyze } => {
                return Ok(self.single_batch(
                    "EXPLAIN",
                    planned,
                    self.explain(query, *analyze, source)?,
                ));
            }
            Statement::ExplainView { view, analyze } => {
                let lines = inspect::explain_view(version, *view, *analyze);
                return Ok(self.single_batch("EXPLAIN", planned, lines));
            }
            Statement::Verify(view) => {
                let differences = self.verify(source, *view)?;
                return Ok(self.single_batch("SELECT", planned, differences));
            }
            Statement::Truncate { tables, restarts } => {
                for table in tables {
                    // A parallel restore truncates each new table before it fills it.
                    if self.transaction.estimated_rows(version, *table) > 0 {
                        self.writer()
                            .check_removable(version.catalog.relation(*table), "truncate")?;
                    }
                    self.transaction.truncate(version.catalog.relation(*table), version)?;
                }
                self.transaction.change_catalog(restarts)?;
                Tag::plain("TRUNCATE TABLE")
            }
            Statement::Lock { .. } => Tag::plain("LOCK TABLE"),
            Statement::Define { tag, definition } => self.definer().define(
                tag,
                definition,
                source,
                prepared.parsed().discards_state(),
            )?,
            Statement::CheckFunctions(changes) => {
                self.transaction.change_catalog(changes)?;
                return self.execute(prepared, environment.parameters.to_vec());
            }
            Statement::Refresh(view) => {
                self.definer().refresh(*view, version, prepared.parsed().discards_state())?;
                Tag::plain("REFRESH MATERIALIZED VIEW")
            }
            Statement::Maintain(tag) => Tag::plain(tag),
        };
        Ok(Outcome::Done(tag))
    }

    /// Only a plan says what to lock, and waiting for a lock lets the catalog change. So this plans
    /// until the plan needs no lock that was not held when its version was read.
    fn ready(&mut self, prepared: &Prepared) -> Result<Ready> {
        // A transaction waits for refills before it takes its snapshot, so that it can see them.
        while self.settings.isolation != Isolation::ReadCommitted && !self.transaction.has_begun() {
            let version = self.transaction.latest()?;
            if !self.await_refills(prepared, &version)? {
                break;
            }
        }
        // `LOCK` comes before the snapshot, so that the snapshot can show what it waited for.
        if !prepared.parsed().is_lock() {
            self.transaction.begin_statement(self.settings.isolation)?;
        }
        loop {
            let version = self.transaction.latest()?;
            if self.await_refills(prepared, &version)? {
                continue;
            }
            let planned = prepared.plan(&version, self)?;
            let is_too_narrow = self.transaction.reach(&planned.reach);
            if !self.lock(&planned.bound, &version, prepared.parsed().discards_state())?
                && !is_too_narrow
            {
                return Ok(Ready { version: with_stand_ins(version, &planned.bound), planned });
            }
        }
    }

    /// Tells whether any lock is new.
    fn lock(&mut self, bound: &Bound, version: &Version, may_discard: bool) -> Result<bool> {
        let (catalog, mut any) = (&version.catalog, false);
        let mut needs: Vec<_> = bound
            .writes
            .iter()
            .map(|write| (write.command(), write.tables(), Mode::Write))
            .collect();
        match &bound.statement {
            Statement::CopyIn { table, .. } => needs.push(("COPY FROM", vec![*table], Mode::Write)),
            Statement::Truncate { tables, restarts } => {
                needs.push(("TRUNCATE TABLE", tables.clone(), Mode::SoleWriter));
                any |= self
                    .definer()
                    .lock_definition(&Definition::Changes(restarts.clone()), catalog)?;
            }
            Statement::Lock { relations, mode, nowait } => {
                let interrupt = self.interrupt.impatient_if(*nowait);
                let mode = match mode {
                    LockMode::AccessShare => Mode::Reference,
                    LockMode::RowExclusive => Mode::Write,
                    LockMode::Share => Mode::Share,
                    LockMode::ShareRowExclusive => Mode::SoleWriter,
                    LockMode::AccessExclusive => Mode::Exclusive,
                };
                for oid in relations {
                    any |= self.transaction.lock_object(*oid, mode, &interrupt)?;
                }
            }
            // It must be able to undo a default that makes every transaction read-only.
            Statement::Define { tag: "ALTER SYSTEM", definition } => {
                any |= self.definer().lock_definition(definition, catalog)?;
            }
            Statement::Define { tag, definition } => {
                self.check_writable(match (definition, *tag) {
                    (Definition::View { .. }, "SELECT") => "CREATE MATERIALIZED VIEW",
                    (_, "SELECT") => "CREATE TABLE AS",
                    _ => tag,
                })?;
                any |= self.definer().lock_definition(definition, catalog)?;
            }
            Statement::CheckFunctions(changes) => {
                any |= self
                    .definer()
                    .lock_definition(&Definition::Changes(changes.clone()), catalog)?;
            }
            Statement::Refresh(view) => {
                self.check_writable("REFRESH MATERIALIZED VIEW")?;
                if let Some(definition) = self.definer().rebuilding(*view, version, may_discard) {
                    any |= self.definer().lock_definition(&definition, catalog)?;
                }
            }
            _ => {}
        }
        for (command, tables, mode) in needs {
            for table in tables {
                if self.settings.read_only && !catalog.is_temporary(catalog.relation(table).schema)
                {
                    self.check_writable(command)?;
                }
                any |= self.transaction.lock_object(table, mode, &self.interrupt)?;
            }
        }
        Ok(any)
    }

    fn start_task(&self, work: Work, relation: &str) -> Arc<Task> {
        self.database.monitor.start(work, relation, Some(self.session.id))
    }

    fn check_writable(&self, command: &str) -> Result<()> {
        if self.settings.read_only {
            let message = format!("cannot execute {command} in a read-only transaction");
            return Err(Error::new(SqlState::READ_ONLY_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    /// The database as this statement's functions and system relations show it.
    fn introspection(&self, version: &Arc<Version>) -> Result<Introspection> {
        Ok(Introspection {
            role: self.session.role(&self.settings, &version.catalog)?,
            database: self.database.clone(),
            version: version.clone(),
            pinned: self.transaction.pinned(),
            session: self.session.clone(),
            settings: self.settings.clone(),
            interrupt: self.interrupt.clone(),
            transaction_time: self.transaction.start_time(),
            statement_time: datetime::now(),
            answers: Default::default(),
            focus: None,
        })
    }

    fn environment(&self, version: &Arc<Version>, parameters: Vec<Value>) -> Result<Environment> {
        Ok(Environment {
            parameters: if parameters.is_empty() { Arc::default() } else { parameters.into() },
            zone: self.settings.zone.clone(),
            style: self.settings.style,
            host: Arc::new(self.introspection(version)?),
        })
    }

    fn binding<T>(
        &self,
        version: &Arc<Version>,
        parameters: Option<&[Type]>,
        bind: impl FnOnce(&BindContext) -> Result<T>,
    ) -> Result<T> {
        self.introspection(version)?.binding(parameters, bind)
    }

    fn optimize(&self, query: Query, version: &Version) -> Result<Query> {
        let rows = |oid| self.transaction.estimated_rows(version, oid);
        freshet_sql::optimize(query, &version.catalog, &rows)
    }

    /// All that a statement reads, before it has written anything.
    fn read(
        &mut self,
        Ready { planned, version }: &Ready,
        environment: &Environment,
    ) -> Result<Snapshot> {
        let mut snapshot = self.transaction.snapshot(version, planned.relations())?;
        for relation in planned.relations().map(|oid| version.catalog.relation(oid)) {
            if matches!(relation.kind, RelationKind::System | RelationKind::Sequence(_)) {
                let rows = match planned
                    .bound
                    .pasts
                    .iter()
                    .find(|past| past.stand_in == relation.oid)
                {
                    Some(past) => self.past_rows(past, version, environment)?,
                    None if relation.oid == LATE_ROWS => self.writer().late_rows(version)?,
                    None => {
                        let mut view = self.introspection(version)?;
                        // The parameters of a function's body are not the statement's.
                        if planned.bodies.is_empty() {
                            let (queries, context) = (planned.queries(), environment.context());
                            view.focus =
                                system::focus::of(relation, queries, &version.catalog, &context);
                        }
                        system::rows(relation, &view, self.holdings)
                    }
                };
                snapshot.set_index(relation.indexes[0].id, rows);
            } else {
                self.database.require_lease(&self.interrupt)?;
                self.check_concealed_error(relation, &version.catalog, &snapshot)?;
            }
        }
        Ok(snapshot)
    }

    fn run(&self, query: &Query, source: QueryInput) -> Result<freshet_executor::Rows> {
        let breadth = self.settings.search_breadth;
        Ok(source.executable(query)?.open(source.snapshot, source.environment, breadth))
    }

    /// For a reader that may stop early: no call with effects is made for a row that it leaves.
    fn run_on_demand(
        &self,
        query: &Query,
        source: QueryInput,
        wanted: Option<usize>,
    ) -> Result<freshet_executor::Rows> {
        let breadth = self.settings.search_breadth;
        Ok(source.executable(query)?.open_on_demand(
            source.snapshot,
            source.environment,
            breadth,
            wanted,
        ))
    }

    fn collect(&self, query: &Query, source: QueryInput) -> Result<Batch> {
        let batches = self.run(query, source)?;
        Ok(Batch::concat(&output_types(query), &batches.collect::<Result<Vec<_>>>()?))
    }

    fn stream(
        &self,
        command: &'static str,
        planned: &Planned,
        batches: impl Iterator<Item = Result<Batch>> + Send + 'static,
    ) -> RowStream {
        let shape = planned.shape.clone().expect("a statement that gives rows");
        RowStream::new(command, shape, batches, self.interrupt.clone())
    }

    fn single_batch(&self, command: &'static str, planned: &Planned, batch: Batch) -> Outcome {
        Outcome::Rows(self.stream(command, planned, std::iter::once(Ok(batch))))
    }
}

/// The version, with the relations that last for one statement.
fn with_stand_ins(mut version: Arc<Version>, bound: &Bound) -> Arc<Version> {
    for relation in &bound.stand_ins {
        Arc::make_mut(&mut version).catalog.add_stand_in(relation.clone());
    }
    version
}

fn output_types(query: &Query) -> Vec<Type> {
    query.output.iter().map(|(_, column)| column.ty.clone()).collect()
}
