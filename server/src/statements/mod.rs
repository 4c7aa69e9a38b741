//! Runs bound statements inside a transaction.

mod copy;
mod define;
mod inspect;
mod past;
mod prepared;
mod values;
mod write;

use std::sync::Arc;

pub use copy::CopyIn;
use freshet_engine::Snapshot;
use freshet_expr::Environment;
use freshet_sql::{BindContext, Bound, Query, Statement};
use freshet_types::{Batch, Error, Result, SqlState, Type, Value, datetime};
use prepared::Planned;
pub use prepared::Prepared;

use crate::database::{DATABASE_NAME, Shared, Version};
use crate::session::{Interrupt, Notice, Outcome, RowStream, SettingValues, Severity, Tag};
use crate::system;
use crate::transaction::{Mode, Transaction};

/// What one statement may use of its session.
pub(crate) struct Context<'a> {
    pub database: &'a Shared,
    pub transaction: &'a mut Transaction,
    pub settings: &'a Arc<SettingValues>,
    pub notices: &'a mut Vec<Notice>,
    pub interrupt: Interrupt,
}

/// A plan, and the version that it was made for and reads. The locks that it needs are held.
struct Ready {
    planned: Arc<Planned>,
    version: Arc<Version>,
}

impl Context<'_> {
    pub fn execute(&mut self, prepared: &Prepared, parameters: Vec<Value>) -> Result<Outcome> {
        if let Some(mut steps) = prepared.parsed().steps() {
            let none = Outcome::Done(Tag::plain(""));
            return steps
                .try_fold(none, |_, step| self.execute(&Prepared::unbound(step), Vec::new()));
        }
        let ready = self.ready(prepared)?;
        let Ready { planned, version } = &ready;
        let environment = &self.environment(version, parameters);
        self.notices.extend(planned.bound.notices.iter().map(|notice| {
            let report = Error::new(notice.code, &notice.message);
            let report = notice.detail.iter().fold(report, Error::with_detail);
            Notice { severity: Severity::Notice, report }
        }));
        let tag = match &planned.bound.statement {
            Statement::Query(query) => {
                let rows = self.run(query, &ready, environment)?;
                return Ok(Outcome::Rows(self.stream("SELECT", planned, rows)));
            }
            Statement::CopyOut { query, options } => {
                let rows = self.run(query, &ready, environment)?;
                return Ok(Outcome::CopyOut(self.stream("COPY", planned, rows), options.clone()));
            }
            Statement::CopyIn { table, columns, options } => {
                let table = version.catalog.relation(*table);
                return CopyIn::new(table, columns, options, environment, self)
                    .map(Outcome::CopyIn);
            }
            Statement::Explain { query, analyze } => {
                let lines = self.explain(query, *analyze, &ready, environment)?;
                return Ok(self.single_batch("EXPLAIN", planned, lines));
            }
            Statement::ExplainView { view, analyze } => {
                let lines = inspect::explain_view(version, *view, *analyze);
                return Ok(self.single_batch("EXPLAIN", planned, lines));
            }
            Statement::Verify(view) => {
                let differences = self.verify(version, *view)?;
                return Ok(self.single_batch("SELECT", planned, differences));
            }
            Statement::Insert { table, source } => {
                self.insert(*table, source, &ready, environment)?
            }
            Statement::Update { .. } | Statement::Delete { .. } => {
                self.change_rows(prepared, ready, environment)?
            }
            Statement::Truncate(tables) => {
                for table in tables {
                    self.transaction.truncate(version.catalog.relation(*table), version);
                }
                Tag::plain("TRUNCATE TABLE")
            }
            Statement::Define { tag, definition } => {
                self.define(tag, definition, version, environment)?
            }
            Statement::Refresh(_) => Tag::plain("REFRESH MATERIALIZED VIEW"),
            Statement::Maintain(tag) => Tag::plain(tag),
            Statement::Control(_) => unreachable!("the session runs these itself"),
        };
        Ok(Outcome::Done(tag))
    }

    /// Only a plan says what to lock, and waiting for a lock lets the catalog change. So this plans
    /// until the plan needs no lock that was not held when its version was read.
    fn ready(&mut self, prepared: &Prepared) -> Result<Ready> {
        loop {
            let version = self.transaction.latest()?;
            let planned = prepared.plan(&version, self)?;
            if !self.lock(&planned.bound.statement, &version)? {
                return Ok(Ready { version: with_stand_ins(version, &planned.bound), planned });
            }
        }
    }

    /// Tells whether any lock is new.
    fn lock(&mut self, statement: &Statement, version: &Version) -> Result<bool> {
        let one = std::slice::from_ref;
        let (command, tables, mode) = match statement {
            Statement::Insert { table, .. } => ("INSERT", one(table), Mode::Write),
            Statement::Update { table, .. } => ("UPDATE", one(table), Mode::Write),
            Statement::Delete { table, .. } => ("DELETE", one(table), Mode::Write),
            Statement::CopyIn { table, .. } => ("COPY FROM", one(table), Mode::Write),
            Statement::Truncate(tables) => ("TRUNCATE TABLE", &tables[..], Mode::SoleWriter),
            Statement::Define { tag, definition } => {
                let is_view = *tag == "SELECT";
                self.check_writable(if is_view { "CREATE MATERIALIZED VIEW" } else { tag })?;
                return self.lock_definition(definition, &version.catalog);
            }
            _ => return Ok(false),
        };
        self.check_writable(command)?;
        tables.iter().try_fold(false, |any, table| {
            Ok(any | self.transaction.locks.lock_object(*table, mode, &self.interrupt)?)
        })
    }

    fn check_writable(&self, command: &str) -> Result<()> {
        if self.settings.read_only {
            let message = format!("cannot execute {command} in a read-only transaction");
            return Err(Error::new(SqlState::READ_ONLY_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    fn environment(&self, version: &Version, parameters: Vec<Value>) -> Environment {
        let schemas = self.settings.search_path.iter();
        Environment {
            zone: self.settings.zone.clone(),
            parameters,
            transaction_time: self.transaction.start_time(),
            statement_time: datetime::now(),
            commit: version.commit,
            user: self.settings.user().to_owned(),
            database: DATABASE_NAME.to_owned(),
            schemas: schemas
                .filter(|s| version.catalog.find_schema(s).is_some())
                .cloned()
                .collect(),
        }
    }

    fn binding<T>(&self, parameters: Option<&[Type]>, bind: impl FnOnce(&BindContext) -> T) -> T {
        bind(&BindContext {
            database: DATABASE_NAME,
            search_path: &self.settings.search_path,
            zone: &self.settings.zone,
            parameters,
            allocate_oid: &|| self.database.counters.allocate_oid(),
        })
    }

    fn optimize(&self, query: Query, version: &Version) -> Result<Query> {
        let rows = |oid| self.transaction.estimated_rows(version, oid);
        freshet_sql::optimize(query, &version.catalog, &rows)
    }

    /// A plan's query as it runs this time, and what it reads.
    fn instantiate(
        &mut self,
        query: &Query,
        ready: &Ready,
        environment: &Environment,
    ) -> Result<(Query, Snapshot)> {
        let mut query = query.clone();
        query.resolve(environment)?;
        let Ready { planned, version } = ready;
        let mut snapshot = self.transaction.snapshot(version, planned.relations())?;
        for relation in planned.relations().map(|oid| version.catalog.relation(oid)) {
            if !relation.kind.is_stored() {
                let rows =
                    match planned.bound.pasts.iter().find(|past| past.stand_in.oid == relation.oid)
                    {
                        Some(past) => self.past_rows(past, version, environment)?,
                        None => system::rows(relation, version).unwrap_or_default(),
                    };
                snapshot.set_index(relation.indexes[0].id, rows);
            }
        }
        Ok((query, snapshot))
    }

    fn run(
        &mut self,
        query: &Query,
        ready: &Ready,
        environment: &Environment,
    ) -> Result<freshet_executor::Rows> {
        let (query, snapshot) = self.instantiate(query, ready, environment)?;
        let interrupt = self.interrupt.clone();
        let rows = freshet_executor::execute(&query, &ready.version.catalog, &snapshot)?;
        Ok(rows.interruptible(Arc::new(move || interrupt.check())))
    }

    fn stream(
        &self,
        command: &'static str,
        planned: &Planned,
        batches: impl Iterator<Item = Result<Batch>> + Send + 'static,
    ) -> RowStream {
        let fields = planned.fields.clone().expect("a statement that gives rows");
        RowStream::new(command, fields, batches, self.interrupt.clone())
    }

    fn single_batch(&self, command: &'static str, planned: &Planned, batch: Batch) -> Outcome {
        Outcome::Rows(self.stream(command, planned, std::iter::once(Ok(batch))))
    }
}

/// The version, with the relations that stand for the past in a statement.
fn with_stand_ins(mut version: Arc<Version>, bound: &Bound) -> Arc<Version> {
    for past in &bound.pasts {
        Arc::make_mut(&mut version).catalog.add_stand_in(past.stand_in.clone());
    }
    version
}
