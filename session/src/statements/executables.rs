//! The compiled forms of a plan's queries. Each is made when it first runs, and kept with the plan.

use std::sync::{Arc, OnceLock};

use freshet_executor::{Executable, compile, compile_for_first_rows};
use freshet_sql::statement::{Action, Write};
use freshet_sql::{Catalog, Query, Statement};
use freshet_types::{Result, Value};

use super::Planned;

/// A place for each of [`Planned::queries`].
#[derive(Default)]
pub(super) struct Executables(OnceLock<Box<[OnceLock<Arc<Executable>>]>>);

impl Planned {
    /// Compiles `query`, only once if it is a part of this plan.
    pub fn executable(&self, query: &Query, catalog: &Catalog) -> Result<Arc<Executable>> {
        let places =
            self.executables.0.get_or_init(|| self.queries().map(|_| OnceLock::new()).collect());
        let place = self.queries().position(|own| std::ptr::eq(own, query)).map(|at| &places[at]);
        if let Some(executable) = place.and_then(OnceLock::get) {
            return Ok(executable.clone());
        }
        let has_limit = self.bound.writes.iter().any(|write| {
            matches!(&write.action, Action::Lock(locking) if locking.limit.as_literal() != Some(&Value::Null))
                && std::ptr::eq(&write.rows, query)
        });
        let compile = if has_limit { compile_for_first_rows } else { compile };
        let executable = Arc::new(compile(query, catalog)?);
        Ok(place.map_or(&executable, |place| place.get_or_init(|| executable.clone())).clone())
    }

    /// The queries that may run more than once.
    pub(super) fn queries(&self) -> impl Iterator<Item = &Query> {
        let own = match &self.bound.statement {
            Statement::Query(query) | Statement::CopyOut { query, .. } => Some(query),
            Statement::Write { returning } => returning.as_ref(),
            _ => None,
        };
        let written = self.bound.writes.iter().flat_map(|Write { action, rows, .. }| {
            let update = match action {
                Action::Insert { conflict: Some(conflict), .. } => conflict.update.as_ref(),
                _ => None,
            };
            [rows].into_iter().chain(update.map(|(_, query, _)| query))
        });
        own.into_iter().chain(written).chain(self.bodies.values())
    }
}
