//! The functions that read the catalog or the session.

use std::time::Duration;

use freshet_database::built_in::DATABASE_NAME;
use freshet_database::locks::{Mode, Resource};
use freshet_expr::model::Task;
use freshet_expr::routine::Compiled;
use freshet_expr::{Advisory, Host, HostFunction};
use freshet_sql::catalog::{Oid, Privilege};
use freshet_types::{Error, Result, SqlState, Value};

use super::Introspection;
use super::rows::Datum;

impl Host for Introspection {
    fn is_session(&self) -> bool {
        true
    }

    fn ask(&self, model: u32, task: Task, inputs: &[&str]) -> Result<Vec<Value>> {
        self.answers_to(model, task, inputs)
    }

    fn compile(&self, plan: &str) -> Result<Compiled> {
        freshet_executor::BODIES.compile(plan)
    }

    fn call(&self, function: HostFunction, arguments: &[Value]) -> Result<Value> {
        use HostFunction::*;
        let int = |at: usize| arguments.get(at).and_then(Value::as_int);
        let oid = |at| int(at).unwrap_or(0) as Oid;
        let text = |at: usize| arguments[at].as_text().unwrap_or_default();
        let flag = |at: usize| arguments.get(at).and_then(Value::as_bool);
        let (catalog, last) = (self.catalog(), arguments.len().saturating_sub(1));
        let items =
            || if let Value::List(items) = &arguments[0] { items.iter() } else { [].iter() };
        let procedure = || catalog.procedure(oid(0));
        let subject = || if last == 2 { oid(0) } else { self.role };
        Ok(match function {
            TransactionTime => Value::Int(self.transaction_time),
            StatementTime => Value::Int(self.statement_time),
            CurrentCommit => Value::Int(self.version.commit as i64),
            CurrentUser => self.settings.user().datum(),
            SessionUser => self.settings.session_user().datum(),
            CurrentDatabase => DATABASE_NAME.datum(),
            CurrentSchema => self.current_schemas().into_iter().next().datum(),
            CurrentSchemas => self.schema_list(flag(0) == Some(true)),
            NameOf => self.shown_oid(&arguments[0], oid(1)),
            NamesOf => Value::List(items().map(|it| self.shown_oid(it, oid(1))).collect()),
            OidOf => self.oid_of(&arguments[0], oid(1), flag(2) == Some(true))?,
            OidsOf => {
                let oids = items().map(|name| self.oid_of(name, oid(1), flag(2) == Some(true)));
                Value::List(oids.collect::<Result<_>>()?)
            }
            FunctionDefinition => {
                procedure().map(|it| self.function_definition(&it)).transpose()?.datum()
            }
            FunctionArguments => procedure().map(|it| self.parameter_list(&it)).datum(),
            FunctionResult => procedure().map(|it| self.result_type(&it)).datum(),
            FunctionIsVisible => procedure().map(|it| self.is_callable(&it)).datum(),
            TypeList => {
                let types = text(0).split_whitespace().map(|oid| oid.parse().unwrap_or(0));
                self.type_list(types, ", ").datum()
            }
            HasFunctionPrivilege => self.may_execute(subject(), oid(last - 1), text(last))?.datum(),
            HasDatabasePrivilege => {
                let exists = self.is_the_database(&arguments[last - 1])?;
                exists.then_some(self.has_database_privilege(subject(), text(last))?).datum()
            }
            HasColumnPrivilege => {
                let (role, table) = (if last == 3 { oid(0) } else { self.role }, oid(last - 2));
                let allowed = self.has_privilege(role, 'r', table, text(last))?;
                let exists = self.has_column(table, &arguments[last - 1])?;
                allowed.filter(|_| exists).datum()
            }
            DatabaseSize => {
                let sizes = self.relations().filter_map(|it| self.size_bytes(it.oid, |_| true));
                self.is_the_database(&arguments[0])?.then(|| sizes.sum::<i64>()).datum()
            }
            RelationIsUpdatable => self.writability(oid(0)).commands().datum(),
            ColumnIsUpdatable => self.writability(oid(0)).has_column(int(1).unwrap_or(0)).datum(),
            StartTime => self.database.monitor.started.datum(),
            ExportSnapshot => {
                let version = self.pinned.clone().unwrap_or_else(|| self.database.latest());
                self.session.export(version).datum()
            }
            FormatType => int(0).map(|_| self.format_type(oid(0), int(1))).datum(),
            ColumnComment => self.comment(oid(0), int(1).unwrap_or(0), None).datum(),
            ObjectComment => self.comment(oid(0), 0, (last == 1).then(|| text(1))).datum(),
            // Roles and databases take no comments.
            SharedObjectComment => Value::Null,
            CurrentSetting => match self.session.setting(&text(0).to_ascii_lowercase()) {
                Err(_) if flag(1) == Some(true) => Value::Null,
                value => value?.datum(),
            },
            SetConfig => {
                let nameless =
                    || Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "SET requires parameter name");
                let name = arguments[0].as_text().ok_or_else(nameless)?.to_ascii_lowercase();
                self.session.set(&name, arguments[1].as_text(), flag(2) == Some(true), catalog)?;
                self.session.setting(&name)?.datum()
            }
            ReloadSettings => self.reload_settings()?.datum(),
            HasTablePrivilege => {
                self.has_privilege(subject(), 'r', oid(last - 1), text(last))?.datum()
            }
            HasSequencePrivilege => {
                self.has_privilege(subject(), 's', oid(last - 1), text(last))?.datum()
            }
            HasSchemaPrivilege => {
                self.has_privilege(subject(), 'n', oid(last - 1), text(last))?.datum()
            }
            HasRole => self.has_role(subject(), oid(last - 1), text(last))?.datum(),
            DefaultAcl => {
                self.default_acl(text(0).chars().next().unwrap_or_default(), oid(1)).datum()
            }
            BackendPid => self.session.id.datum(),
            CancelBackend => self.cancel_backend(int(0).unwrap_or(0))?.datum(),
            TerminateBackend => {
                self.terminate_backend(int(0).unwrap_or(0), int(1).unwrap_or(0))?.datum()
            }
            BlockingPids => self.blocking_pids(int(0).unwrap_or(0)).datum(),
            TemporarySchema => self.temporary_schema().unwrap_or(0).datum(),
            IsOtherTemporarySchema => {
                (catalog.is_temporary(oid(0)) && self.temporary_schema() != Some(oid(0))).datum()
            }
            IsVisible => self.is_visible(oid(0)).datum(),
            RoleName => catalog
                .role(oid(0))
                .map_or_else(|| format!("unknown (OID={})", oid(0)), |role| role.name.clone())
                .datum(),
            ConstraintDefinition => {
                self.constraint_definition(oid(0), flag(1) == Some(true)).datum()
            }
            IndexDefinition => {
                self.index_definition(oid(0), oid(1) as usize, flag(2) == Some(true)).datum()
            }
            ViewDefinition => {
                catalog.get_relation(oid(0)).and_then(|view| self.view_definition(view)).datum()
            }
            StatisticsDefinition => self.statistics_definition(oid(0)).datum(),
            StatisticsColumns => self.statistics_parts(oid(0)).datum(),
            StatisticsAreVisible => self.are_statistics_visible(oid(0)).datum(),
            RuleDefinition => self.rule_definition(oid(0)).datum(),
            TableSize => self.size_bytes(oid(0), |at| at == 0).datum(),
            IndexesSize => self.size_bytes(oid(0), |at| at > 0).datum(),
            TotalSize => self.size_bytes(oid(0), |_| true).datum(),
            SerialSequence => self.serial_sequence(oid(0), text(1))?.datum(),
            NextValue => self.next_value(oid(0), &[Privilege::Usage, Privilege::Update])?.datum(),
            NextIdentity => self.next_value(oid(0), &[])?.datum(),
            SetValue => {
                self.set_value(oid(0), int(1).unwrap_or(0), flag(2) != Some(false))?.datum()
            }
            CurrentValue => self.current_value(oid(0))?.datum(),
            LastDrawn => self.last_drawn()?.datum(),
            LastValue => self.last_value(oid(0))?.datum(),
            Sleep => {
                let seconds = arguments[0].as_float().unwrap_or(0.0).max(0.0);
                self.interrupt
                    .sleep(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))?;
                "".datum()
            }
            UnlockAll => {
                self.session.unlock_all();
                "".datum()
            }
            AdvisoryLock { action, is_shared, is_transient } => {
                let lock = Resource::Advisory(int(0).unwrap_or(0), int(1));
                let mode = if is_shared { Mode::Reference } else { Mode::Exclusive };
                self.advisory(action, lock, mode, is_transient)?
            }
            SeparateCall => {
                return Err(Error::unsupported("a function that makes volatile calls here"));
            }
        })
    }
}

impl Introspection {
    fn advisory(
        &self,
        action: Advisory,
        lock: Resource,
        mode: Mode,
        is_transient: bool,
    ) -> Result<Value> {
        match action {
            Advisory::Unlock => Ok(self.session.unlock(lock, mode).datum()),
            Advisory::TryLock => {
                self.session.lock(lock, mode, is_transient, None).map(Datum::datum)
            }
            Advisory::Lock => self
                .session
                .lock(lock, mode, is_transient, Some(&self.interrupt))
                .map(|_| "".datum()),
        }
    }

    /// With `implicit`, the system's schema comes first unless the search path places it.
    fn schema_list(&self, implicit: bool) -> Value {
        let mut schemas = self.current_schemas();
        if implicit && !schemas.iter().any(|schema| schema == "pg_catalog") {
            schemas.insert(0, "pg_catalog".into());
        }
        Value::List(schemas.into_iter().map(Value::Text).collect())
    }

    /// Of a relation's indexes at some positions. Its own is the first, and so is an index itself.
    fn size_bytes(&self, oid: Oid, counts: impl Fn(usize) -> bool) -> Option<i64> {
        let indexes = match self.catalog().get_relation(oid) {
            Some(relation) => &relation.indexes[..],
            None => std::slice::from_ref(self.find_index(oid)?.1),
        };
        let counted = indexes.iter().enumerate().filter(|(at, _)| counts(*at));
        Some(counted.map(|(_, index)| self.version.snapshot.size_bytes(index.id) as i64).sum())
    }
}
