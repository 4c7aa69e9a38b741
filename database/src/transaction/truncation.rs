//! `TRUNCATE`. The transaction notes that the table is empty, and reads its own rows over nothing. Its
//! commit logs that one note, and the engine's step does the rest.

use std::sync::Arc;

use freshet_engine::Index;
use freshet_sql::catalog::{Relation, RelationIndex};
use freshet_storage::RunBuilder;
use freshet_types::Result;

use super::Transaction;
use crate::keys;
use crate::version::Version;

/// The rows of a table this small are deleted instead. That is as quick, and other transactions can
/// follow it without comparing versions.
const MAX_DELETED_BYTES: usize = 64 << 10;

impl Transaction {
    /// Empties a table whose sole writer this transaction is.
    pub fn truncate(&mut self, table: &Relation, version: &Version) -> Result<()> {
        let own = table.indexes[0].id;
        self.writes.retain(|id| id != own);
        self.overlay = None;
        // A watermark must see each row that goes.
        let deletes = table.timing.watermark.is_some()
            || version.snapshot.size_bytes(own) <= MAX_DELETED_BYTES;
        if !deletes || self.has_truncated(table) {
            self.note_truncation(table);
            return Ok(());
        }
        let mut delta = RunBuilder::new(table.schema_version);
        for entry in version.snapshot.index(own).whole()?.scan() {
            delta.push(entry.key, entry.row, -entry.weight);
        }
        self.record(table, delta.finish());
        Ok(())
    }

    pub(super) fn note_truncation(&mut self, table: &Relation) {
        let own = table.indexes[0].id;
        *self.writes.beside(own.truncation()) = Index::from_runs([keys::run_of([&[][..]])]);
        // The table counts as written.
        self.writes.beside(own);
    }

    pub(super) fn has_truncated(&self, table: &Relation) -> bool {
        table.indexes.first().is_some_and(|own| self.writes.has(own.id.truncation()))
    }

    /// What the transaction's own changes to an index of a table lie over.
    pub(super) fn below_own_rows<'a>(
        &self,
        version: &'a Arc<Version>,
        table: &Relation,
        index: &RelationIndex,
    ) -> &'a Index {
        if self.has_truncated(table) { Index::EMPTY } else { version.snapshot.index(index.id) }
    }
}
