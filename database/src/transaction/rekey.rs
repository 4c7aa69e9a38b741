//! Giving a table another key, as adding a primary key does.
//!
//! The table gets a new index, but no row changes. The committed rows, their history and the
//! transaction's own changes are each sorted anew, and stay apart. So the commit shows views, sinks and
//! subscribers what the transaction wrote, and nothing else.

use freshet_engine::{CHUNK_ROWS, Index, IndexId, Progress};
use freshet_sql::catalog::{CatalogChange, Relation, RelationKind};
use freshet_storage::{Entry, Run, RunBuilder};
use freshet_types::{Result, interrupt};

use super::Transaction;
use crate::version::history::{change_key, split_key};

/// What a table holds, under its new key.
pub struct Rekeyed {
    committed: Vec<(IndexId, Index)>,
    is_truncated: bool,
    written: Run,
    /// The new key that each updated row had, with the one that it has.
    moves: Run,
}

impl Transaction {
    /// Sorts a locked table by the key of `new`, and points its sinks at the new index. The caller
    /// then puts `new` in the catalog, and calls [`Transaction::install_rekeyed`].
    pub fn rekey(
        &mut self,
        old: &Relation,
        new: &Relation,
        progress: &Progress,
    ) -> Result<Rekeyed> {
        let (version, from, to) = (self.latest()?, old.indexes[0].id, new.indexes[0].id);
        let rows = version.snapshot.index(from).whole()?;
        let history = version.snapshot.index(from.history());
        progress.expect(rows.estimated_rows() + history.estimated_rows());

        let mut committed = vec![(to, rekey_rows(new, &rows, progress).into())];
        if !history.is_empty() {
            committed.push((to.history(), rekey_history(new, history, progress).into()));
        }
        let own = self.writes.changes().remove(&from).unwrap_or_default();
        let (written, moves) = rekey_changes(new, &own);

        let mut sinks = Vec::new();
        for oid in version.catalog.derived_from(old.oid) {
            if let Some(sink) = version.catalog.get_relation(oid)
                && sink.kind == (RelationKind::Sink { of: old.oid, index: from })
            {
                // A new version restarts the sink, which may be holding changes under their old keys.
                let kind = RelationKind::Sink { of: old.oid, index: to };
                let schema_version = sink.schema_version + 1;
                let moved = Relation { kind, schema_version, ..Relation::clone(sink) };
                sinks.push(CatalogChange::Put(moved.into()));
            }
        }
        self.change_catalog(&sinks)?;
        Ok(Rekeyed { committed, is_truncated: self.has_truncated(old), written, moves })
    }

    pub fn install_rekeyed(&mut self, table: &Relation, rekeyed: Rekeyed) {
        self.install_rows(rekeyed.committed);
        if rekeyed.is_truncated {
            self.note_truncation(table);
        }
        self.record(table, rekeyed.written);
        self.writes.record_moves(table, rekeyed.moves);
    }
}

fn rekey_rows(table: &Relation, rows: &Index, progress: &Progress) -> Run {
    let mut run = RunBuilder::new(table.schema_version);
    with_new_keys(table, rows.scan(), Some(progress), |entry, key| {
        run.push(key, entry.row, entry.weight);
    });
    run.finish().with_filter()
}

fn rekey_history(table: &Relation, history: &Index, progress: &Progress) -> Run {
    let is_mark = |entry: &Entry| split_key(entry.key).1.is_none();
    let mut run = RunBuilder::new(0);
    for mark in history.scan().filter(is_mark) {
        run.push(mark.key, mark.row, mark.weight);
    }
    let changes = history.scan().filter(|entry| !is_mark(entry));
    with_new_keys(table, changes, Some(progress), |entry, key| {
        run.push(&change_key(split_key(entry.key).0, key), entry.row, entry.weight);
    });
    run.finish()
}

/// Gives the changes, and the moves of the updates whose two halves no longer share a key.
fn rekey_changes(table: &Relation, changes: &Index) -> (Run, Run) {
    let (mut run, mut moves) = (RunBuilder::new(table.schema_version), RunBuilder::new(0));
    let (mut last_old_key, mut last_key) = (None, Vec::new());
    with_new_keys(table, changes.scan(), None, |entry, key| {
        run.push(key, entry.row, entry.weight);
        if last_old_key.replace(entry.key) == Some(entry.key) && last_key != key {
            match entry.weight > 0 {
                true => moves.push(&last_key, key, 1),
                false => moves.push(key, &last_key, 1),
            }
        }
        key.clone_into(&mut last_key);
    });
    (run.finish(), moves.finish())
}

/// Visits each entry with its row's key in the table's own index.
fn with_new_keys<'a>(
    table: &Relation,
    mut entries: impl Iterator<Item = Entry<'a>>,
    progress: Option<&Progress>,
    mut visit: impl FnMut(Entry<'a>, &[u8]),
) {
    loop {
        interrupt::check();
        let chunk: Vec<Entry> = entries.by_ref().take(CHUNK_ROWS).collect();
        if chunk.is_empty() {
            return;
        }
        let rows: Vec<&[u8]> = chunk.iter().map(|entry| entry.row).collect();
        let keys = table.own_keys(&rows);
        for (entry, key) in chunk.iter().zip(keys.iter()) {
            visit(*entry, key);
        }
        if let Some(progress) = progress {
            progress.advance(chunk.len());
        }
    }
}
