//! Converting a table's rows, and its history, into new indexes.

use std::collections::BTreeMap;

use freshet_database::monitor::Work;
use freshet_database::transaction::{EncodedRows, encode_keys};
use freshet_database::version::history::{change_key, split_key};
use freshet_engine::{CHUNK_ROWS, Index, IndexId, Progress};
use freshet_expr::{Environment, Expr};
use freshet_sql::catalog::Relation;
use freshet_storage::{Entry, RunBuilder};
use freshet_types::{Batch, Error, Result, Value, row, text};

use super::Definer;
use super::lasting::Occasion;
use super::table::contains_nulls;

struct Conversion<'a> {
    old: &'a Relation,
    new: &'a Relation,
    /// For each new attribute, over the old ones; `None` for a new row id.
    values: Vec<Option<Expr>>,
    context: freshet_expr::Context<'a>,
    progress: &'a Progress,
}

impl Definer<'_, '_> {
    /// The contents of the table's new indexes. The transaction's own rows become part of them.
    pub(super) fn rewrite(
        &mut self,
        old: &Relation,
        new: &Relation,
        conversions: &BTreeMap<usize, Expr>,
        environment: &Environment,
        occasion: Occasion,
    ) -> Result<Vec<(IndexId, Index)>> {
        let value = |position: usize| {
            let attribute = &new.attributes[position];
            match conversions.get(&position) {
                Some(value) => Some(value.clone()),
                None if attribute.dropped => Some(Expr::null(attribute.ty.clone())),
                None => {
                    old.attributes.get(position).map(|old| Expr::Column(position, old.ty.clone()))
                }
            }
        };
        let values: Vec<_> = (0..new.attributes.len()).map(value).collect();
        let task = self.context.start_task(Work::Rewrite, &new.name);
        let conversion = Conversion {
            old,
            new,
            values,
            context: environment.context(),
            progress: &task.progress,
        };

        let (version, from, to) =
            (self.context.transaction.latest()?, old.indexes[0].id, new.indexes[0].id);
        self.context.transaction.note_rewrite(old, &version)?;
        let snapshot = self.context.transaction.snapshot(&version, [old.oid])?;
        let (present, history) = (snapshot.index(from).whole()?, snapshot.index(from.history()));
        task.progress.expect(present.estimated_rows() + history.estimated_rows());
        let mut indexes = vec![(to, self.convert(&conversion, &present, false)?)];
        if old.is_source() {
            indexes.push((to.errors(), snapshot.index(from.errors()).clone()));
        }
        if !history.is_empty() {
            // A past row must convert as its present self did, or the two would not cancel.
            let is_repeatable = conversion
                .values
                .iter()
                .all(|value| value.as_ref().is_some_and(|v| !v.is_volatile()));
            let is_convertible = is_repeatable && !self.context.transaction.has_written(old);
            let converted = is_convertible.then(|| self.convert(&conversion, history, true));
            self.context.interrupt.check()?;
            match converted {
                Some(Ok(history)) => indexes.push((to.history(), history)),
                _ => occasion.permit_losing_history(old, &snapshot)?,
            }
        }
        self.context.interrupt.check().and(Ok(indexes))
    }

    fn convert(&self, conversion: &Conversion, index: &Index, is_history: bool) -> Result<Index> {
        let Conversion { old, new, .. } = conversion;
        let (mut run, mut entries) =
            (RunBuilder::new(if is_history { 0 } else { new.schema_version }), index.scan());
        loop {
            self.context.interrupt.check()?;
            let mut chunk: Vec<Entry> = entries.by_ref().take(CHUNK_ROWS).collect();
            if chunk.is_empty() {
                return Ok(run.finish().with_filter().into());
            }
            for mark in chunk.extract_if(.., |entry| is_history && split_key(entry.key).1.is_none())
            {
                run.push(mark.key, mark.row, mark.weight);
            }
            let rows: Vec<&[u8]> = chunk.iter().map(|entry| entry.row).collect();
            let rows = Batch::new(row::decode(&rows, &old.cells()), rows.len());
            let mut columns = Vec::new();
            for (position, value) in conversion.values.iter().enumerate() {
                let column = match value {
                    Some(value) => value
                        .evaluate(&rows, &conversion.context)
                        .map_err(|error| conversion.blame(position, &rows, error))?,
                    None => self.context.database.counters.allocate_row_ids(rows.rows),
                };
                if !is_history && new.attributes[position].not_null && column.null_count() > 0 {
                    return Err(contains_nulls(new, position));
                }
                columns.push(column);
            }
            let rows = Batch::new(columns, rows.rows);
            let (keys, rows) =
                (encode_keys(new, &new.indexes[0], &rows), EncodedRows::new(new, &rows));
            for ((entry, key), row) in chunk.iter().zip(keys.iter()).zip(rows.iter()) {
                match is_history {
                    true => run.push(&change_key(split_key(entry.key).0, key), row, entry.weight),
                    false => run.push(key, row, entry.weight),
                }
            }
            conversion.progress.advance(chunk.len());
        }
    }
}

impl Conversion<'_> {
    /// The error of the first row that does not convert, with its value.
    fn blame(&self, position: usize, rows: &Batch, error: Error) -> Error {
        let Some((value, old)) =
            self.values[position].as_ref().zip(self.old.attributes.get(position))
        else {
            return error;
        };
        let failure = (0..rows.rows)
            .find_map(|row| Some((row, value.evaluate(&rows.slice(row, 1), &self.context).err()?)));
        failure.map_or(error, |(row, error)| {
            let shown = match Value::get(&rows.columns[position], row) {
                Value::Null => "NULL".into(),
                value => format!("\"{}\"", text::format(&value, &old.ty, self.context.zone)),
            };
            error.with_detail(format!(
                "The value {shown} of column \"{}\" does not convert.",
                old.name
            ))
        })
    }
}
