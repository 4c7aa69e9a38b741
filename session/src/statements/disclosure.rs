//! An error shows no value to a role that may not read it.

use freshet_engine::Snapshot;
use freshet_sql::Catalog;
use freshet_sql::catalog::{Privilege, Relation, RelationKind};
use freshet_types::{Error, Result, SqlState};

use super::Context;

impl Context<'_> {
    pub(super) fn may_read(&mut self, table: &Relation) -> bool {
        self.transaction.latest().is_ok_and(|version| {
            let role = self.session.role(&self.settings, &version.catalog);
            role.is_ok_and(|role| version.catalog.allows(role, table.oid, Privilege::Select))
        })
    }

    /// The error of a write to `table`, without the row or the key that its detail may quote.
    pub(super) fn concealed(&mut self, table: &Relation, error: Error) -> Error {
        let quotes_row = matches!(
            error.code(),
            SqlState::NOT_NULL_VIOLATION | SqlState::CHECK_VIOLATION | SqlState::UNIQUE_VIOLATION
        );
        if quotes_row && !self.may_read(table) { error.without_detail() } else { error }
    }

    /// The stored error of a materialized view, as this session's role may see it.
    pub(super) fn view_error(&self, view: &Relation, catalog: &Catalog, error: Error) -> Error {
        match self.session.role(&self.settings, catalog) {
            Ok(role) => catalog.view_error(role, view.oid, error),
            Err(error) => error,
        }
    }

    /// A scan raises a view's error as it is stored, so one that must be concealed is raised first.
    pub(super) fn check_concealed_error(
        &self,
        relation: &Relation,
        catalog: &Catalog,
        snapshot: &Snapshot,
    ) -> Result<()> {
        if matches!(relation.kind, RelationKind::MaterializedView(_))
            && let Some(stored) = snapshot.error(relation.indexes[0].id)
            && let shown = self.view_error(relation, catalog, stored.clone())
            && shown != stored
        {
            return Err(shown);
        }
        Ok(())
    }
}
