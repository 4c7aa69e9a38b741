//! `RESET WATERMARK`. The table gets a new watermark, and the views that read the old one are then
//! redefined like those of any altered table.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use freshet_database::version::{Version, watermarks};
use freshet_engine::{Delta, Snapshot};
use freshet_sql::catalog::{Horizon, Relation, RelationKind};
use freshet_sql::statement::WatermarkReset;
use freshet_storage::Weight;
use freshet_types::{Error, Result, SqlState, datetime};

use super::Definer;

impl Definer<'_, '_> {
    /// `table` is in the private catalog already, and names the new indexes.
    pub(super) fn reset_watermark(
        &mut self,
        old: &Relation,
        table: &Relation,
        WatermarkReset { to }: WatermarkReset,
        may_discard: bool,
    ) -> Result<()> {
        let (version, now) = (self.context.transaction.latest()?, datetime::now());
        let horizon = table.timing.watermark.expect("the binder has checked");
        if to.is_some_and(|to| to > now) {
            let message = "a watermark cannot be later than the server's clock";
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
        }
        if !may_discard {
            refuse_to_rebuild(old, &version)?;
        }
        let watermark = match to {
            Some(to) => datetime::is_finite(to).then_some(to),
            None => {
                let latest_in = |snapshot: &Snapshot| {
                    let mut latest = None;
                    for_each_time(table, horizon, snapshot, |time, _| {
                        latest = latest.max((time <= now).then_some(time));
                    })?;
                    Ok::<_, Error>(latest)
                };
                let mut latest =
                    latest_in(&self.context.transaction.snapshot(&version, [table.oid])?)?;
                if self.context.transaction.has_written(table) {
                    // Its own rows move the watermark at its commit, and must not make each other late.
                    latest = latest.min(latest_in(&version.snapshot)?);
                }
                latest.map(|time| time.saturating_sub(horizon.micros))
            }
        };
        // The transaction's own rows are counted when it commits.
        let mut ahead = Vec::new();
        for_each_time(table, horizon, &version.snapshot, |time, copies| {
            ahead.extend((time > now).then_some((time, copies)));
        })?;
        self.context.transaction.install_rows(watermarks::start(table, watermark, &ahead));
        Ok(())
    }
}

/// Fails if a view has closed windows or freed state behind the table's watermark.
fn refuse_to_rebuild(table: &Relation, Version { catalog, snapshot, .. }: &Version) -> Result<()> {
    let Some(mark) = table.mark().filter(|_| watermarks::watermark(snapshot, table).is_some())
    else {
        return Ok(());
    };
    let derived = catalog.derived_from(table.oid).into_iter();
    let mut views = derived.filter_map(|oid| catalog.get_relation(oid));
    let Some(view) = views.find(|view| {
        matches!(view.kind, RelationKind::MaterializedView(_))
            && snapshot.follows(view.indexes[0].id, mark)
    }) else {
        return Ok(());
    };
    let message = format!(
        "cannot reset the watermark of \"{}\" and keep the state of materialized view \"{}\"",
        table.name, view.name
    );
    Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        .with_detail("The view closes windows or frees state behind the watermark.")
        .with_hint("Add DISCARD STATE to compute such views again from the rows that remain."))
}

/// Visits the finite time of each row of the table, with the row's number of copies.
fn for_each_time(
    table: &Relation,
    horizon: Horizon,
    snapshot: &Snapshot,
    mut visit: impl FnMut(i64, Weight),
) -> Result<()> {
    let cells = [table.cell(horizon.column)];
    snapshot.index(table.indexes[0].id).read_while(&cells, |Delta { batch, weights }| {
        freshet_types::interrupt::check();
        for (time, copies) in batch.columns[0].as_primitive::<Int64Type>().iter().zip(weights) {
            if let Some(time) = time.filter(|time| datetime::is_finite(*time)) {
                visit(time, copies);
            }
        }
        Ok(true)
    })
}
