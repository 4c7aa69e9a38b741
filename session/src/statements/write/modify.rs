//! `UPDATE`, `DELETE` and `MERGE`. The first two are a `MERGE` with one clause.

use arrow::array::AsArray;
use arrow::datatypes::Int32Type;
use freshet_database::transaction::Targets;
use freshet_engine::Index;
use freshet_sql::statement::{Action, MergeKind, Write};
use freshet_types::{Batch, Result};

use super::touched::changed_twice;
use super::{Attempt, Stale, Writer, columns, kept};
use crate::statements::QueryInput;

impl Writer<'_, '_> {
    /// Locks the rows of every clause before it writes any.
    pub(super) fn modify(
        &mut self,
        write: &Write,
        rows: Batch,
        clauses: &[MergeKind],
        recheck: Option<&Stale>,
        source: QueryInput,
        attempt: &mut Attempt,
    ) -> Result<Option<Stale>> {
        let QueryInput { version, environment, .. } = source;
        let is_merge = matches!(write.action, Action::Merge { .. });
        let table = version.catalog.relation(write.tables()[0]);
        let width = table.attributes.len();
        let mut parts = Vec::new();
        for (number, kind) in (0..).zip(clauses) {
            let mut rows = match is_merge {
                true => {
                    let chosen = rows.columns[2 * width].as_primitive::<Int32Type>().iter();
                    kept(&rows, chosen.map(|chosen| chosen == Some(number)))
                }
                false => rows.clone(),
            };
            if matches!(kind, MergeKind::Insert) {
                parts.push((kind, None, rows));
                continue;
            }
            if let Some(touched) = attempt.touched.among(table, &rows) {
                if is_merge {
                    return Err(changed_twice("MERGE"));
                }
                rows = kept(&rows, touched.into_iter().map(|is_touched| !is_touched));
            }
            if let Some(Stale(_, keys)) =
                recheck.filter(|Stale(oid, _)| !is_merge && *oid == table.oid)
            {
                rows = kept(&rows, Targets::new(table, columns(&rows, 0, width))?.among(keys));
            }
            let old = Targets::new(table, columns(&rows, 0, width))?;
            self.context.transaction.lock_rows(table, &old, &self.context.interrupt)?;
            if self.context.transaction.is_stale(version, table, old.keys())? {
                return Ok(Some(Stale(table.oid, old.keys().clone())));
            }
            parts.push((kind, Some(old), rows));
        }
        let targets = parts.iter().filter_map(|(_, old, _)| Some(old.as_ref()?.keys().clone()));
        if is_merge && Index::from_runs(targets).scan().any(|entry| entry.weight > 1) {
            return Err(changed_twice("MERGE"));
        }
        // Keys are freed before they are claimed.
        parts.sort_by_key(|(kind, ..)| {
            (!matches!(kind, MergeKind::Delete), matches!(kind, MergeKind::Insert))
        });
        // The query's further columns are for `RETURNING`.
        let own_columns = match write.action {
            Action::Merge { .. } => 2 * width + 1,
            Action::Delete { .. } => width,
            _ => 2 * width,
        };
        for (kind, old, rows) in parts {
            let (new, changes) = (|| columns(&rows, width, width), &mut attempt.changes);
            let mut written = match (kind, old) {
                (MergeKind::Update(assigned), Some(old)) => {
                    attempt.touched.add(table, &old.rows);
                    self.update(table, &old, new(), assigned, environment, changes)?
                }
                (_, Some(old)) => self.delete(table, &old, changes).map(|()| old.rows)?,
                (_, None) => {
                    let visible: Vec<usize> = table.visible().map(|(at, _)| at).collect();
                    self.insert(table, new().project(&visible), environment, changes)?
                }
            };
            attempt.touched.add(table, &written);
            written.columns.extend_from_slice(&rows.columns[own_columns..]);
            attempt.count += written.rows;
            attempt.output.extend(write.output.map(|_| written));
        }
        Ok(None)
    }
}
