//! A transaction's private deltas.

use std::sync::Arc;

use foldhash::HashMap;
use freshet_engine::{Changes, Index, IndexId};
use freshet_sql::catalog::{Relation, RelationIndex};
use freshet_storage::{Run, RunBuilder};
use freshet_types::{Batch, Result, row};

use super::claims;
use crate::version::TableChanges;

#[derive(Clone, Default)]
pub struct Writes {
    /// By their own indexes.
    tables: HashMap<IndexId, TableWrites>,
}

#[derive(Clone, Default)]
struct TableWrites {
    rows: Index,
    /// Only the secondary indexes that have been read: a commit derives them all by itself.
    secondary: HashMap<IndexId, Secondary>,
    /// For each statement that changed primary keys, the new key of each old one.
    moves: Vec<Arc<Run>>,
}

#[derive(Clone)]
struct Secondary {
    rows: Index,
    /// What was written since the index was last read, still under the table's key.
    behind: Index,
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn has(&self, id: IndexId) -> bool {
        self.tables.contains_key(&id)
    }

    pub fn rows(&self, table: &Relation) -> Option<&Index> {
        self.tables.get(&table.indexes.first()?.id).map(|writes| &writes.rows)
    }

    pub fn record(&mut self, table: &Relation, delta: &Arc<Run>) {
        let writes = self.tables.entry(table.indexes[0].id).or_default();
        writes.rows.push(delta.clone());
        writes.secondary.values_mut().for_each(|index| index.behind.push(delta.clone()));
    }

    /// The changes to an index that goes with a table and holds none of its rows.
    pub fn beside(&mut self, id: IndexId) -> &mut Index {
        &mut self.tables.entry(id).or_default().rows
    }

    pub fn record_moves(&mut self, table: &Relation, moves: Run) {
        if !moves.is_empty() {
            self.tables.entry(table.indexes[0].id).or_default().moves.push(Arc::new(moves));
        }
    }

    pub fn retain(&mut self, keep: impl Fn(IndexId) -> bool) {
        self.tables.retain(|table, _| keep(*table));
    }

    /// What the transaction has changed in one index of a table.
    pub fn delta(&mut self, table: &Relation, index: &RelationIndex) -> Result<&Index> {
        let TableWrites { rows, secondary, .. } =
            self.tables.entry(table.indexes[0].id).or_default();
        if index.id == table.indexes[0].id {
            return Ok(rows);
        }
        let unread = || Secondary { rows: Index::default(), behind: rows.clone() };
        let secondary = secondary.entry(index.id).or_insert_with(unread);
        let behind = std::mem::take(&mut secondary.behind);
        if !behind.is_empty() {
            secondary.rows.push(Arc::new(rekey(&behind, table, index)?));
        }
        Ok(&secondary.rows)
    }

    pub fn changes(&self) -> Changes {
        let tables = self.tables.iter();
        tables.map(|(id, writes)| (*id, writes.rows.clone())).collect()
    }

    /// The log and the views get nothing that cancels.
    pub fn finish(self) -> TableChanges {
        let mut changes = TableChanges::default();
        for (id, TableWrites { mut rows, moves, .. }) in self.tables {
            if !rows.is_disjoint() {
                rows = Run::merge(rows.runs().iter().map(Arc::as_ref)).with_filter().into();
            }
            if !rows.is_empty() {
                changes.rows.extend(rows.runs().iter().map(|run| (id, run.clone())));
                changes.moves.extend(moves.into_iter().map(|run| (id, run)));
            }
        }
        changes
    }
}

/// The entries that a table's rows have in another of its indexes.
pub(super) fn rekey(rows: &Index, table: &Relation, index: &RelationIndex) -> Result<Run> {
    let entries: Vec<_> = rows.scan().collect();
    let rows: Vec<_> = entries.iter().map(|entry| entry.row).collect();
    let claims = claims(table, index, &Batch::new(row::decode(&rows, &table.cells()), rows.len()))?;
    let (mut run, narrow) = (RunBuilder::new(table.schema_version), index.entries_of(table, &rows));
    for (at, entry) in entries.iter().enumerate() {
        let held = narrow.as_ref().map_or(entry.row, |narrow| narrow.get(at));
        claims.key(at).inspect(|key| run.push(key, held, entry.weight));
    }
    Ok(run.finish())
}
