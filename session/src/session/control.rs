//! Runs the statements that are about the session itself, and so have no plan.

use freshet_sql::Parsed;
use freshet_sql::catalog::denied;
use freshet_sql::statement::Control;
use freshet_types::{Batch, Error, Result, Type, Value};

use super::Session;
use crate::settings::{Listed, MODES};
use crate::statements::{Outcome, Prepared, RowStream, Tag};

impl Session {
    pub(super) fn control(
        &mut self,
        control: &Control,
        types: &[Type],
        parameters: Vec<Value>,
    ) -> Result<Outcome> {
        let command = match control {
            Control::Begin { tag, modes } => self.begin(modes.iter().copied()).and(Ok(*tag))?,
            Control::Modes { modes, as_defaults } => {
                for (name, value) in modes {
                    let prefix = if *as_defaults { "default_" } else { "" };
                    self.set(&format!("{prefix}{name}"), Some(value), false)?;
                }
                "SET"
            }
            Control::Snapshot(name) => self.import_snapshot(name).and(Ok("SET"))?,
            Control::End { commits, chains } => self.end(*commits, *chains)?,
            Control::Savepoint(name) => self.add_savepoint(name).and(Ok("SAVEPOINT"))?,
            Control::Release(name) => self.release(name).and(Ok("RELEASE"))?,
            Control::RollbackTo(name) => self.roll_back_to(name).and(Ok("ROLLBACK"))?,
            Control::Constraints { names, deferred } => {
                self.context().writer().defer(names, *deferred).and(Ok("SET CONSTRAINTS"))?
            }
            Control::Set { name, value, local } => {
                self.set(name, value.as_deref(), *local).and(Ok("SET"))?
            }
            Control::Reset(Some(name)) => self.set(name, None, false).and(Ok("RESET"))?,
            Control::Reset(None) => self.state.settings.lock().reset_all().and(Ok("RESET"))?,
            Control::Show(name) => return self.show(name.as_deref()).map(Outcome::Rows),
            Control::Discard(tag) => self.discard(tag).and(Ok(*tag))?,
            Control::Prepare { name, types, statement } => {
                self.prepare_named(name, types, statement).and(Ok("PREPARE"))?
            }
            Control::Execute { name, arguments } => return self.execute_named(name, arguments),
            Control::Deallocate(Some(name)) => self.deallocate(name).and(Ok("DEALLOCATE"))?,
            Control::Deallocate(None) => {
                self.deallocate_all();
                "DEALLOCATE ALL"
            }
            Control::Declare { name, holds, query } => {
                let query = Prepared::taking(Parsed::clone(query), types.to_vec());
                self.declare(name, *holds, &query, parameters).and(Ok("DECLARE CURSOR"))?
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

    pub(super) fn set(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        if value.is_none() && MODES.iter().any(|(mode, _)| *mode == name) {
            return Err(Error::unsupported(format!("resetting the parameter \"{name}\"")));
        }
        let version = self.transaction().latest()?;
        match self.transaction().has_begun() || !self.savepoints.is_empty() {
            true => self.state.set(name, value, local, &version.catalog),
            false => self.state.set_before_queries(name, value, local, &version.catalog),
        }
    }

    fn discard(&mut self, tag: &str) -> Result<()> {
        let all = tag == "DISCARD ALL";
        if all {
            self.refuse_block(tag)?;
            self.cursors.clear();
            self.deallocate_all();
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

    fn show(&self, name: Option<&str>) -> Result<RowStream> {
        let fields = self.state.settings.lock().show_fields(name)?;
        let listed = |it: Listed| vec![it.name.to_owned(), it.shown, it.description.to_owned()];
        let rows: Vec<Vec<String>> = match name {
            Some(name) => vec![vec![self.state.setting(name)?]],
            None => self.state.list_settings().into_iter().map(listed).collect(),
        };
        let column = |at: usize| {
            Value::collect(&Type::Text, rows.iter().map(|row| Value::Text(row[at].clone())))
        };
        let batch = Batch::new((0..fields.len()).map(column).collect(), rows.len());
        Ok(RowStream::new("SHOW", fields.into(), std::iter::once(Ok(batch)), self.interrupt()))
    }
}
