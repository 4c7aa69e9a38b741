//! Prepared statements by name, which SQL and the wire protocol share.

use std::sync::Arc;

use freshet_sql::Parsed;
use freshet_types::{Error, Result, SqlState, Value};

use super::Session;
use crate::statements::{Outcome, Prepared};

/// `None` is a statement with no SQL in it, which drivers use as a ping.
pub type Named = Option<Arc<Prepared>>;

impl Session {
    /// Keeps a statement under a name, where `DEALLOCATE` finds it. Only `""` may be replaced.
    pub fn save_statement(&mut self, name: &str, prepared: Arc<Prepared>) -> Result<()> {
        self.guard(|session| session.name_statement(name, Some(prepared)))
    }

    pub fn saved_statement(&self, name: &str) -> Result<Arc<Prepared>> {
        self.named_statement(name)?.ok_or_else(|| Error::unsupported("an empty prepared statement"))
    }

    pub fn close_statement(&mut self, name: &str) {
        self.statements.remove(name);
    }

    pub fn name_statement(&mut self, name: &str, statement: Named) -> Result<()> {
        if !name.is_empty() && self.statements.contains_key(name) {
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(Error::new(SqlState::DUPLICATE_PREPARED_STATEMENT, message));
        }
        self.statements.insert(name.to_owned(), statement);
        Ok(())
    }

    pub fn named_statement(&self, name: &str) -> Result<Named> {
        self.statements.get(name).cloned().ok_or_else(|| {
            let message = match name {
                "" => "unnamed prepared statement does not exist".to_owned(),
                _ => format!("prepared statement \"{name}\" does not exist"),
            };
            Error::new(SqlState::INVALID_SQL_STATEMENT_NAME, message)
        })
    }

    /// `PREPARE`. The columns of the query `types` have the types of the parameters.
    pub(super) fn prepare_named(
        &mut self,
        name: &str,
        types: &Parsed,
        statement: &Parsed,
    ) -> Result<()> {
        let types = Prepared::bind(types.clone(), Vec::new(), &mut self.context())?;
        let fields = types.shape().into_iter().flat_map(|shape| &*shape.fields);
        let types = fields.map(|field| field.ty.unmodified()).collect();
        let mut prepared = Prepared::bind(statement.clone(), types, &mut self.context())?;
        prepared.is_from_sql = true;
        self.name_statement(name, Some(Arc::new(prepared)))
    }

    /// `EXECUTE`. The one row of the query `arguments` has the values of the parameters.
    pub(super) fn execute_named(&mut self, name: &str, arguments: &Parsed) -> Result<Outcome> {
        let prepared = self.saved_statement(name)?;
        let arguments = Prepared::taking(arguments.clone(), prepared.parameters().to_vec());
        let row = match self.context().execute(&arguments, Vec::new())? {
            Outcome::Rows(rows) => rows.collect::<Result<Vec<_>>>()?,
            _ => unreachable!("the arguments are a query"),
        };
        let values = row.iter().flat_map(|row| &row.columns).map(|column| Value::get(column, 0));
        self.context().execute(&prepared, values.collect())
    }

    pub(super) fn deallocate(&mut self, name: &str) -> Result<()> {
        self.named_statement(name).map(|_| self.close_statement(name))
    }

    /// The unnamed statement stays, as it may be the one that is running.
    pub(super) fn deallocate_all(&mut self) {
        self.statements.retain(|name, _| name.is_empty());
    }
}
