//! Statements about the session itself: its transaction, its settings and its prepared statements.

use std::sync::Arc;

use freshet_sql::Parsed;
use freshet_sql::catalog::denied;
use freshet_sql::statement::Control;
use freshet_types::{Batch, Error, Result, SqlState, Type, Value};

use super::{Notice, Outcome, RowStream, Session, Severity, Tag, TransactionStatus};
use crate::Prepared;

const MODES: [&str; 3] =
    ["transaction_isolation", "transaction_read_only", "transaction_deferrable"];

impl Session {
    pub(super) fn control(
        &mut self,
        control: &Control,
        types: &[Type],
        parameters: Vec<Value>,
    ) -> Result<Outcome> {
        let command = match control {
            Control::Begin { tag, modes } => {
                if self.status == TransactionStatus::InBlock {
                    let message = "there is already a transaction in progress";
                    self.warn(SqlState::ACTIVE_SQL_TRANSACTION, message);
                }
                self.begin(modes.iter().copied())?;
                *tag
            }
            Control::Modes { modes, as_defaults } => {
                for (name, value) in modes {
                    let prefix = if *as_defaults { "default_" } else { "" };
                    self.set(&format!("{prefix}{name}"), Some(value), false)?;
                }
                "SET"
            }
            Control::End { commits, chains } => self.end(*commits, *chains)?,
            Control::Savepoint(name) => {
                self.require_block("SAVEPOINT")?;
                let (mark, settings) =
                    (self.transaction().mark(), self.state.settings.lock().scopes());
                self.savepoints.push((name.clone(), mark, settings));
                "SAVEPOINT"
            }
            Control::Release(name) => {
                self.savepoints.truncate(self.savepoint("RELEASE SAVEPOINT", name)?);
                "RELEASE"
            }
            Control::RollbackTo(name) => {
                let position = self.savepoint("ROLLBACK TO SAVEPOINT", name)?;
                self.savepoints.truncate(position + 1);
                self.cursors.retain(|_, cursor| cursor.depth <= position);
                self.roll_back_to_savepoint();
                self.status = TransactionStatus::InBlock;
                "ROLLBACK"
            }
            Control::Constraints { names, deferred } => {
                self.context().defer(names, *deferred).and(Ok("SET CONSTRAINTS"))?
            }
            Control::Set { name, value, local } => {
                self.set(name, value.as_deref(), *local).and(Ok("SET"))?
            }
            Control::Reset(Some(name)) => self.set(name, None, false).and(Ok("RESET"))?,
            Control::Reset(None) => self.state.settings.lock().reset_all().and(Ok("RESET"))?,
            Control::Show(name) => return self.show(name.as_deref()).map(Outcome::Rows),
            Control::Discard(tag) => self.discard(tag).and(Ok(*tag))?,
            Control::Prepare { name, types, statement } => {
                let types = Prepared::bind(Parsed::clone(types), Vec::new(), &mut self.context())?;
                let types = types
                    .shape()
                    .iter()
                    .flat_map(|shape| &*shape.fields)
                    .map(|field| field.ty.unmodified())
                    .collect();
                let prepared =
                    Prepared::bind(Parsed::clone(statement), types, &mut self.context())?;
                self.save_statement(name, Arc::new(prepared))?;
                "PREPARE"
            }
            Control::Execute { name, arguments } => {
                let prepared = self.saved_statement(name)?;
                let arguments =
                    Prepared::taking(Parsed::clone(arguments), prepared.parameters().to_vec());
                let row = match self.context().execute(&arguments, Vec::new())? {
                    Outcome::Rows(rows) => rows.collect::<Result<Vec<_>>>()?,
                    _ => unreachable!("the arguments are a query"),
                };
                let values =
                    row.iter().flat_map(|row| &row.columns).map(|column| Value::get(column, 0));
                return self.context().execute(&prepared, values.collect());
            }
            Control::Deallocate(Some(name)) => {
                self.saved_statement(name)?;
                self.close_statement(name);
                "DEALLOCATE"
            }
            Control::Deallocate(None) => {
                self.statements.retain(|name, _| name.is_empty());
                "DEALLOCATE ALL"
            }
            Control::Declare { name, holds, query } => {
                self.declare(
                    name,
                    *holds,
                    &Prepared::taking(Parsed::clone(query), types.to_vec()),
                    parameters,
                )?;
                "DECLARE CURSOR"
            }
            Control::Fetch { name, count, gives_rows } => {
                return self.fetch(name, *count, *gives_rows);
            }
            Control::Close(Some(name)) => self.close_cursor(name).and(Ok("CLOSE CURSOR"))?,
            Control::Close(None) => {
                self.cursors.clear();
                "CLOSE CURSOR ALL"
            }
            // `LISTEN` is refused, so there is never anything to stop.
            Control::Unlisten => "UNLISTEN",
            Control::Checkpoint => {
                let catalog = &self.database.shared.latest().catalog;
                if !catalog.is_superuser(self.state.role(&self.state.values(), catalog)?) {
                    return Err(denied("permission denied to execute CHECKPOINT command"));
                }
                self.database.checkpoint().and(Ok("CHECKPOINT"))?
            }
        };
        Ok(Outcome::Done(Tag::plain(command)))
    }

    fn begin<'a>(&mut self, modes: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<()> {
        self.status = TransactionStatus::InBlock;
        self.transaction();
        modes.into_iter().try_for_each(|(name, value)| self.set(name, Some(value), true))
    }

    fn end(&mut self, commits: bool, chains: bool) -> Result<&'static str> {
        if chains {
            self.require_block("AND CHAIN")?;
        }
        self.warn_outside_block();
        let (settings, commits) =
            (self.state.values(), commits && self.status != TransactionStatus::Failed);
        match commits {
            true => self.commit()?,
            false => self.end_transaction(false),
        }
        self.status = TransactionStatus::Idle;
        if chains {
            self.begin(MODES.map(|name| (name, settings.get(name).unwrap_or_default())))?;
        }
        Ok(if commits { "COMMIT" } else { "ROLLBACK" })
    }

    fn set(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        let version = self.transaction().latest()?;
        self.state.set(name, value, local, &version.catalog)?;
        let isolation = self.state.values().isolation;
        match self.transaction() {
            open if open.has_begun() => open.begin_statement(isolation),
            _ => Ok(()),
        }
    }

    fn discard(&mut self, tag: &str) -> Result<()> {
        let all = tag == "DISCARD ALL";
        if all {
            if self.status != TransactionStatus::Idle {
                return Err(Error::new(
                    SqlState::ACTIVE_SQL_TRANSACTION,
                    "DISCARD ALL cannot run inside a transaction block",
                ));
            }
            self.cursors.clear();
            self.statements.retain(|name, _| name.is_empty());
            self.state.unlock_all();
            self.set("session_authorization", None, false)?;
            self.state.settings.lock().reset_all()?;
        }
        if all || tag == "DISCARD SEQUENCES" {
            self.state.forget_sequences();
        }
        if all || tag == "DISCARD TEMP" {
            let schema =
                self.transaction().latest()?.catalog.find_schema(&self.state.temporary_schema);
            let interrupt = self.interrupt();
            self.transaction().drop_objects(schema.as_slice(), &interrupt)?;
        }
        Ok(())
    }

    fn savepoint(&self, command: &str, name: &str) -> Result<usize> {
        self.require_block(command)?;
        self.savepoints.iter().rposition(|(own, ..)| own == name).ok_or_else(|| {
            Error::new(
                SqlState::INVALID_SAVEPOINT_SPECIFICATION,
                format!("savepoint \"{name}\" does not exist"),
            )
        })
    }

    pub(super) fn require_block(&self, command: &str) -> Result<()> {
        if self.status == TransactionStatus::Idle {
            let message = format!("{command} can only be used in transaction blocks");
            return Err(Error::new(SqlState::NO_ACTIVE_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    fn show(&self, name: Option<&str>) -> Result<RowStream> {
        let settings = self.state.values();
        let fields = settings.show_fields(name)?;
        let rows: Vec<Vec<&str>> = match name {
            Some(name) => vec![vec![settings.get(name)?]],
            None => settings.all().map(Vec::from).collect(),
        };
        let column = |at: usize| {
            Value::collect(&Type::Text, rows.iter().map(|row| Value::Text(row[at].to_owned())))
        };
        let batch = Batch::new((0..fields.len()).map(column).collect(), rows.len());
        Ok(RowStream::new("SHOW", fields.into(), std::iter::once(Ok(batch)), self.interrupt()))
    }

    fn warn_outside_block(&mut self) {
        if self.status == TransactionStatus::Idle {
            self.warn(SqlState::NO_ACTIVE_SQL_TRANSACTION, "there is no transaction in progress");
        }
    }

    fn warn(&mut self, code: SqlState, message: &str) {
        self.notices
            .push(Notice { severity: Severity::Warning, report: Error::new(code, message) });
    }
}
