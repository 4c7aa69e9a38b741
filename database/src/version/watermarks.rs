//! The clock and the watermarks: indexes that commits change and log like tables, so that replaying
//! the log decides nothing anew. This is a stored format.
//!
//! The clock's one row is a time. A watermark's is its value, and how many changes it has turned away
//! as late. A row that is dated after its commit does not move the watermark. Its time waits in the
//! table's index of times ahead, as a key whose weight is the number of such rows, until it has come.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use foldhash::HashMap;
use freshet_engine::{Index, IndexId, Snapshot};
use freshet_sql::Catalog;
use freshet_sql::catalog::{CLOCK, Relation};
use freshet_storage::{Run, RunBuilder, Weight};
use freshet_types::row::{self, Cell};
use freshet_types::{Error, Result, SqlState, Type, Value, datetime};

use super::late_rows::Arrival;
use super::{TableChanges, Version};

/// The tables that have a watermark, by their own indexes.
pub type Watermarked = Arc<HashMap<IndexId, Arc<Relation>>>;

pub fn watermarked(catalog: &Catalog) -> Watermarked {
    let tables = catalog.active_relations().filter(|table| table.timing.watermark.is_some());
    Arc::new(tables.map(|table| (table.indexes[0].id, table.clone())).collect())
}

/// What sets the clock, if any view follows it.
pub fn clock(snapshot: &Snapshot, time: i64) -> Option<(IndexId, Arc<Run>)> {
    snapshot.has_readers(CLOCK).then(|| (CLOCK, replacing(snapshot.index(CLOCK), &[time])))
}

/// A table's watermark and its count of late changes, once it has had a row.
pub fn watermark(snapshot: &Snapshot, table: &Relation) -> Option<[i64; 2]> {
    let row = snapshot.index(table.mark()?).scan().next()?.row;
    let cells = row::decode(&[row], &Cell::leading([Type::Int8, Type::Int8]));
    Some([0, 1].map(|at| cells[at].as_primitive::<Int64Type>().value(0)))
}

/// How many changes a commit lost to each watermark.
pub type Late = Vec<(Arc<Relation>, i64)>;

/// Moves the changes that lie behind a watermark, with the other half of any update, to their
/// table's late rows.
///
/// Only a new row can be left out without a client being misled about the rows that are there. So
/// any other late change fails the transaction, unless it is a source's, which has no one to tell.
pub fn screen(
    changes: &mut TableChanges,
    tables: &Watermarked,
    snapshot: &Snapshot,
    arrival: &mut Arrival,
) -> Result<Late> {
    let (mut late, mut set_aside) = (Late::new(), Vec::new());
    for (id, run) in &mut changes.rows {
        let Some(table) = tables.get(id) else { continue };
        let Some([watermark, _]) = watermark(snapshot, table) else { continue };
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
        let (mut kept, mut refused) = (RunBuilder::new(run.schema_version()), Vec::new());
        for (entry, is_late) in run.iter().zip(is_late) {
            match is_late {
                true => refused.push(entry),
                false => kept.push(entry.key, entry.row, entry.weight),
            }
        }
        let late_rows = IndexId::late_rows(table.oid);
        set_aside.push((late_rows, Arc::new(arrival.keep(table, watermark, &refused))));
        *run = Arc::new(kept.finish());
        late.push((table.clone(), count));
    }
    changes.rows.retain(|(_, run)| !run.is_empty());
    changes.rows.append(&mut set_aside);
    Ok(late)
}

/// A transaction's own changes to a table that it then rewrote. They are in the table's new index,
/// and so not among the changes of its commit.
#[derive(Clone)]
pub struct Rewritten {
    mark: IndexId,
    times: Vec<(i64, Weight)>,
}

impl Rewritten {
    /// Fails if a change is late, since it could no longer be set aside.
    pub fn new(table: &Relation, changes: &Index, snapshot: &Snapshot) -> Result<Option<Self>> {
        let Some(mark) = table.mark() else { return Ok(None) };
        let run = Run::merge(changes.whole()?.runs().iter().map(Arc::as_ref));
        let times: Vec<_> = weighted_times(table, &run).collect();
        if let Some([watermark, _]) = watermark(snapshot, table)
            && times.iter().any(|(time, _)| *time < watermark)
        {
            let message = format!(
                "cannot rewrite \"{}\" in a transaction that has written behind its watermark",
                table.name
            );
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .with_hint("Alter the table first, or in a transaction of its own."));
        }
        Ok(Some(Self { mark, times }))
    }
}

/// What one commit means to one watermark.
#[derive(Default)]
struct Advance {
    /// Among the new rows whose time has come.
    latest: Option<i64>,
    late: i64,
    /// The changes to rows whose time has not.
    ahead: Vec<(i64, Weight)>,
}

/// What moves the watermarks on in the commit that makes `next`: those of the tables that it changes,
/// or with `moves_all`, every one.
pub fn advance(
    changes: &TableChanges,
    rewritten: &[Rewritten],
    late: &Late,
    moves_all: bool,
    next: &Version,
) -> Vec<(IndexId, Arc<Run>)> {
    let mut advances: HashMap<IndexId, Advance> = HashMap::default();
    if moves_all {
        advances.extend(next.watermarked.keys().map(|id| (*id, Advance::default())));
    }
    for (id, run) in &changes.rows {
        let Some(table) = next.watermarked.get(id) else { continue };
        advances.entry(*id).or_default().count(weighted_times(table, run), next.time);
    }
    for Rewritten { mark, times } in rewritten {
        for (id, _) in next.watermarked.iter().filter(|(_, table)| table.mark() == Some(*mark)) {
            advances.entry(*id).or_default().count(times.iter().copied(), next.time);
        }
    }
    for (table, count) in late {
        advances.entry(table.indexes[0].id).or_default().late += count;
    }
    let mut runs = Vec::new();
    for (id, advance) in advances {
        let table = next.watermarked.get(&id);
        runs.extend(table.and_then(|table| advance.apply(table, next)).into_iter().flatten());
    }
    runs.retain(|(_, run)| !run.is_empty());
    runs
}

impl Advance {
    fn count(&mut self, times: impl Iterator<Item = (i64, Weight)>, now: i64) {
        for (time, weight) in times.filter(|(time, _)| datetime::is_finite(*time)) {
            if time > now {
                self.ahead.push((time, weight));
            } else if weight > 0 {
                self.latest = self.latest.max(Some(time));
            }
        }
    }

    /// The changes to the table's watermark and to its times ahead.
    fn apply(mut self, table: &Relation, next: &Version) -> Option<[(IndexId, Arc<Run>); 2]> {
        let (mark, ahead) = (table.mark()?, table.times_ahead()?);
        let (waiting, mut change) = (next.snapshot.index(ahead), RunBuilder::new(0));
        for due in waiting.range(&[], Some(&time_key(next.time + 1))) {
            self.latest = self.latest.max(Some(key_time(due.key)));
            change.push(due.key, due.row, -due.weight);
        }
        for entry in times_run(&self.ahead).iter() {
            // A row that was there before its table had a watermark was never counted.
            let counted = waiting.get(entry.key).next().map_or(0, |counted| counted.weight);
            change.push(entry.key, entry.row, entry.weight.max(-counted));
        }
        let (old, delay) = (watermark(&next.snapshot, table), table.timing.watermark?.micros);
        let (value, late) = old.map_or((None, 0), |[value, late]| (Some(value), late));
        let moved = match value.max(self.latest.map(|time| time.saturating_sub(delay))) {
            Some(value) => replacing(next.snapshot.index(mark), &[value, late + self.late]),
            None => Arc::new(RunBuilder::new(0).finish()),
        };
        Some([(mark, moved), (ahead, Arc::new(change.finish()))])
    }
}

/// The contents of the indexes of a watermark that starts at this value, with these times ahead.
pub fn start(
    table: &Relation,
    value: Option<i64>,
    ahead: &[(i64, Weight)],
) -> Vec<(IndexId, Index)> {
    let mark = Index::from_runs(value.map(|value| replacing(&Index::default(), &[value, 0])));
    let indexes = [(table.mark(), mark), (table.times_ahead(), times_run(ahead).into())];
    indexes.into_iter().filter_map(|(id, index)| Some((id?, index))).collect()
}

impl Version {
    pub fn has_watermarks(&self) -> bool {
        !self.watermarked.is_empty()
    }

    /// Whether a row that no watermark has counted yet is dated `time` or earlier.
    pub fn has_rows_due(&self, time: i64) -> bool {
        let mut indexes = self.watermarked.values().filter_map(|table| table.times_ahead());
        indexes
            .any(|id| self.snapshot.index(id).first_key().is_some_and(|key| key_time(key) <= time))
    }
}

fn times_run(times: &[(i64, Weight)]) -> Run {
    let mut run = RunBuilder::new(0);
    times.iter().for_each(|(time, copies)| run.push(&time_key(*time), &[], *copies));
    run.finish()
}

/// With the sign bit flipped, the bytes compare as the times do.
fn time_key(time: i64) -> [u8; 8] {
    (time ^ i64::MIN).to_be_bytes()
}

fn key_time(key: &[u8]) -> i64 {
    i64::from_be_bytes(key.try_into().expect("the key of a time")) ^ i64::MIN
}

fn weighted_times(table: &Relation, run: &Run) -> impl Iterator<Item = (i64, Weight)> {
    times(table, run).enumerate().filter_map(|(at, time)| Some((time?, run.weight(at))))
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
