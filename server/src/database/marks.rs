//! The clock and the watermarks: indexes of one row, which commits move and log like tables.
//!
//! A watermark's row is its value, and how many changes it has turned away as late.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use foldhash::HashMap;
use freshet_engine::{Index, IndexId, Snapshot};
use freshet_sql::Catalog;
use freshet_sql::catalog::{CLOCK, Oid, Relation};
use freshet_storage::{Run, RunBuilder};
use freshet_types::row::{self, Cell};
use freshet_types::{Error, Result, SqlState, Type, Value, datetime};

use super::TableChanges;

/// The tables that have a watermark, by their own indexes.
pub type Watermarked = Arc<HashMap<IndexId, Arc<Relation>>>;

pub fn watermarked(catalog: &Catalog) -> Watermarked {
    let tables = catalog.relations().filter(|table| table.timing.watermark.is_some());
    Arc::new(tables.map(|table| (table.indexes[0].id, table.clone())).collect())
}

/// What sets the clock, if any view follows it.
pub fn clock(snapshot: &Snapshot, time: i64) -> Option<(IndexId, Arc<Run>)> {
    snapshot.has_readers(CLOCK).then(|| (CLOCK, replacing(snapshot.index(CLOCK), &[time])))
}

/// A table's watermark and its count of late changes, once it has had a row.
pub fn watermark(snapshot: &Snapshot, table: Oid) -> Option<[i64; 2]> {
    let row = snapshot.index(IndexId::mark(table)).scan().next()?.row;
    let cells = row::decode(&[row], &Cell::leading([Type::Int8, Type::Int8]));
    Some([0, 1].map(|at| cells[at].as_primitive::<Int64Type>().value(0)))
}

/// How many changes a commit lost to each watermark.
pub type Late = Vec<(Arc<Relation>, i64)>;

/// Takes out the changes that lie behind a watermark, with the other half of any update.
///
/// Only a new row can be left out without a client being misled about the rows that are there. So
/// any other late change fails the transaction, unless it is a source's, which has no one to tell.
pub fn screen(
    changes: &mut TableChanges,
    tables: &Watermarked,
    snapshot: &Snapshot,
) -> Result<Late> {
    let mut late = Late::new();
    for (id, run) in &mut changes.rows {
        let Some(table) = tables.get(id) else { continue };
        let Some([watermark, _]) = watermark(snapshot, table.oid) else { continue };
        let mut is_late: Vec<bool> =
            times(table, run).map(|time| time.is_some_and(|time| time < watermark)).collect();
        let count = (0..run.len()).filter(|at| is_late[*at]).map(|at| run.weight(at).abs()).sum();
        if count == 0 {
            continue;
        }
        for at in
            (1..run.len()).filter(|at| table.indexes[0].unique && run.key(at - 1) == run.key(*at))
        {
            let is_either = is_late[at - 1] || is_late[at];
            is_late[at - 1..=at].fill(is_either);
        }
        let has_moved = changes.moves.iter().any(|(moved, _)| moved == id);
        if !table.is_source()
            && (has_moved || (0..run.len()).any(|at| is_late[at] && run.weight(at) < 0))
        {
            let message =
                format!("cannot change rows of \"{}\" that are behind its watermark", table.name);
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .with_hint("A ttl can remove them."));
        }
        let mut kept = RunBuilder::new(run.schema_version());
        run.iter()
            .zip(is_late)
            .filter(|(_, is_late)| !is_late)
            .for_each(|(entry, _)| kept.push(entry.key, entry.row, entry.weight));
        *run = Arc::new(kept.finish());
        late.push((table.clone(), count));
    }
    changes.rows.retain(|(_, run)| !run.is_empty());
    Ok(late)
}

/// What moves the watermarks on after these changes.
pub fn advance(
    changes: &TableChanges,
    late: &Late,
    tables: &Watermarked,
    snapshot: &Snapshot,
) -> Vec<(IndexId, Arc<Run>)> {
    let mut marks = HashMap::default();
    let mut note = |table: Oid, time: i64, count: i64| {
        let [value, late] =
            marks.entry(table).or_insert_with(|| watermark(snapshot, table).unwrap_or([time, 0]));
        (*value, *late) = (time.max(*value), *late + count);
    };
    for (table, run) in changes.rows.iter().filter_map(|(id, run)| Some((tables.get(id)?, run))) {
        let added = times(table, run)
            .enumerate()
            .filter_map(|(at, time)| time.filter(|_| run.weight(at) > 0));
        let latest =
            added.filter(|time| datetime::is_finite(*time)).max().zip(table.timing.watermark);
        latest
            .into_iter()
            .for_each(|(time, delay)| note(table.oid, time.saturating_sub(delay.micros), 0));
    }
    late.iter()
        .filter(|(table, _)| tables.contains_key(&table.indexes[0].id))
        .for_each(|(table, count)| note(table.oid, i64::MIN, *count));
    let runs = marks.into_iter().map(|(table, mark)| {
        (IndexId::mark(table), replacing(snapshot.index(IndexId::mark(table)), &mark))
    });
    runs.filter(|(_, run)| !run.is_empty()).collect()
}

fn times(table: &Relation, run: &Run) -> impl Iterator<Item = Option<i64>> {
    let cells =
        Vec::from_iter(table.timing.watermark.map(|watermark| table.cell(watermark.column)));
    let rows: Vec<_> = run.iter().map(|entry| entry.row).collect();
    row::decode(&rows, &cells)[0].as_primitive::<Int64Type>().iter().collect::<Vec<_>>().into_iter()
}

fn replacing(index: &Index, cells: &[i64]) -> Arc<Run> {
    let (mut run, mut row) = (RunBuilder::new(0), Vec::new());
    cells.iter().for_each(|cell| row::write_value(&Value::Int(*cell), &Type::Int8, &mut row));
    index.scan().for_each(|old| run.push(old.key, old.row, -old.weight));
    run.push(&[], &row, 1);
    Arc::new(run.finish())
}
