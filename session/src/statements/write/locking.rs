//! `FOR UPDATE` and `FOR SHARE`.

use freshet_database::keys;
use freshet_database::locks::KeyLock;
use freshet_expr::Expr;
use freshet_sql::Query;
use freshet_sql::catalog::Relation;
use freshet_sql::statement::{Locking, Wait};
use freshet_types::{Batch, Error, Result, Rows, SqlState, key};

use super::{Attempt, Stale, Writer};
use crate::statements::{QueryInput, values};

impl Writer<'_, '_> {
    /// Locks the query's rows in its order, until there are enough.
    pub(super) fn lock_output(
        &mut self,
        locking: &Locking,
        query: &Query,
        source: QueryInput,
        attempt: &mut Attempt,
    ) -> Result<Option<Stale>> {
        let count = |count: &Expr, clause: &str, code| {
            let count = values::constant(count, source.environment)?.as_int();
            count
                .map(usize::try_from)
                .transpose()
                .map_err(|_| Error::new(code, format!("{clause} must not be negative")))
        };
        let offset =
            count(&locking.offset, "OFFSET", SqlState::INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE)?
                .unwrap_or(0);
        let limit = count(&locking.limit, "LIMIT", SqlState::INVALID_ROW_COUNT_IN_LIMIT_CLAUSE)?;
        let wanted = limit.map_or(usize::MAX, |limit| limit.saturating_add(offset));
        for batch in self.context.run_on_demand(query, source, limit.map(|_| wanted))? {
            let (batch, mut at) = (batch?, 0);
            while at < batch.rows && attempt.count < wanted {
                let size = if locking.wait == Wait::Skip {
                    1
                } else {
                    (batch.rows - at).min(wanted - attempt.count)
                };
                let rows = batch.slice(at, size);
                at += size;
                match self.lock_batch(locking, &rows, source) {
                    Ok(None) => {}
                    Err(error)
                        if locking.wait == Wait::Skip
                            && error.code() == SqlState::LOCK_NOT_AVAILABLE =>
                    {
                        continue;
                    }
                    other => return other,
                }
                let skipped = offset.saturating_sub(attempt.count).min(size);
                attempt.output.push(rows.slice(skipped, size - skipped));
                attempt.count += size;
            }
            if attempt.count == wanted {
                break;
            }
        }
        Ok(None)
    }

    fn lock_batch(
        &mut self,
        locking: &Locking,
        rows: &Batch,
        source: QueryInput,
    ) -> Result<Option<Stale>> {
        let interrupt = self.context.interrupt.impatient_if(locking.wait != Wait::Block);
        for (table, columns) in &locking.tables {
            let table = source.version.catalog.relation(*table);
            let own = &table.indexes[0];
            let keys = keys::run_of(own_keys(table, columns, rows).iter());
            self.context.transaction.locks.lock_keys(
                KeyLock::rows(own.oid).exclusive_if(locking.is_exclusive),
                &keys,
                &interrupt,
            )?;
            if self.context.transaction.is_stale(source.version, table, &keys)? {
                return Ok(Some(Stale(table.oid, keys)));
            }
        }
        Ok(None)
    }
}

/// The keys of a table's own index, which `rows` has in these columns.
pub(in crate::statements) fn own_keys(table: &Relation, columns: &[usize], rows: &Batch) -> Rows {
    let parts = columns
        .iter()
        .zip(&table.indexes[0].key)
        .map(|(column, (at, order))| (&rows.columns[*column], &table.attributes[*at].ty, *order));
    key::encode(&parts.collect::<Vec<_>>(), rows.rows)
}
