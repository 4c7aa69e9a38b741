//! A transaction's view of a table's late rows, which it deletes as it does the rows of a table.

use std::sync::Arc;

use freshet_engine::{Index, IndexId};
use freshet_sql::catalog::{LATE_ROWS, Relation, RelationIndex, RelationKind};
use freshet_storage::{Run, RunBuilder};
use freshet_types::Result;

use super::Transaction;
use crate::interrupt::Interrupt;
use crate::locks::{KeyLock, Mode};
use crate::version::Version;

impl Transaction {
    /// Without those that this transaction has deleted.
    pub fn late_rows(&self, version: &Version, table: &Relation) -> Index {
        let committed = version.snapshot.index(IndexId::late_rows(table.oid));
        let deleted = self.writes.rows(&holder(table));
        deleted.map_or_else(|| committed.clone(), |deleted| committed.stacked(deleted))
    }

    /// Tells whether the late rows with these keys are still as they were at `version`.
    pub fn lock_late_rows(
        &mut self,
        version: &Version,
        table: &Relation,
        keys: &Arc<Run>,
        interrupt: &Interrupt,
    ) -> Result<bool> {
        if self.lock_object(table.oid, Mode::Reference, interrupt)? {
            return Ok(false);
        }
        // No two late rows have one key, even in different tables.
        self.locks.lock_keys(KeyLock::rows(LATE_ROWS), keys, interrupt)?;
        Ok(!self.is_stale(version, &holder(table), keys)?)
    }

    /// Removes late rows that are locked and current.
    pub fn delete_late_rows(&mut self, version: &Version, table: &Relation, keys: &Run) {
        let (present, mut delta) = (self.late_rows(version, table), RunBuilder::new(0));
        for entry in keys.iter().flat_map(|wanted| present.get(wanted.key)) {
            delta.push(entry.key, entry.row, -entry.weight);
        }
        self.record(&holder(table), delta.finish());
    }
}

/// A relation whose own index holds the late rows of `table`.
fn holder(table: &Relation) -> Relation {
    let mut holder = Relation::new(LATE_ROWS, table.schema, &table.name, RelationKind::System);
    let id = IndexId::late_rows(table.oid);
    holder.indexes.push(RelationIndex { id, ..RelationIndex::new(LATE_ROWS, Vec::new()) });
    holder
}
