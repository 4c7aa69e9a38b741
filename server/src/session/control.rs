//! Statements about the session itself: `BEGIN`, `COMMIT`, `ROLLBACK`, `SET`, `SHOW` and `RESET`.

use freshet_sql::statement::Control;
use freshet_types::{Batch, Error, Result, SqlState, Type, Value};

use super::{Notice, Outcome, RowStream, Session, Severity, Tag, TransactionStatus};

impl Session {
    pub(super) fn control(&mut self, control: &Control) -> Result<Outcome> {
        let command = match control {
            Control::Begin { tag, read_only } => {
                if self.status == TransactionStatus::InBlock {
                    let message = "there is already a transaction in progress";
                    self.warn(SqlState::ACTIVE_SQL_TRANSACTION, message);
                }
                self.status = TransactionStatus::InBlock;
                self.transaction();
                if *read_only {
                    self.settings.set("transaction_read_only", Some("on"), true)?;
                }
                *tag
            }
            Control::Commit if self.status != TransactionStatus::Failed => {
                self.warn_outside_block();
                self.commit()?;
                "COMMIT"
            }
            Control::Commit | Control::Rollback => {
                self.warn_outside_block();
                self.fail();
                self.status = TransactionStatus::Idle;
                "ROLLBACK"
            }
            Control::Set { name, value, local } => {
                self.settings.set(name, value.as_deref(), *local)?;
                "SET"
            }
            Control::Reset(Some(name)) => {
                self.settings.set(name, None, false)?;
                "RESET"
            }
            Control::Reset(None) => {
                self.settings.reset_all()?;
                "RESET"
            }
            Control::Show(name) => return self.show(name.as_deref()).map(Outcome::Rows),
        };
        Ok(Outcome::Done(Tag::plain(command)))
    }

    fn show(&self, name: Option<&str>) -> Result<RowStream> {
        let settings = self.settings.current();
        let fields = settings.show_fields(name)?;
        let rows: Vec<Vec<&str>> = match name {
            Some(name) => vec![vec![settings.get(name)?]],
            None => settings.all().map(Vec::from).collect(),
        };
        let column = |at: usize| {
            Value::collect(&Type::Text, rows.iter().map(|row| Value::Text(row[at].to_owned())))
        };
        let batch = Batch::new((0..fields.len()).map(column).collect(), rows.len());
        Ok(RowStream::new("SHOW", fields, std::iter::once(Ok(batch)), self.interrupt()))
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
