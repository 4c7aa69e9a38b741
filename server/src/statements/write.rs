//! `INSERT`, `UPDATE` and `DELETE`.

use std::sync::Arc;

use arrow::array::BooleanArray;
use freshet_expr::Environment;
use freshet_sql::catalog::Oid;
use freshet_sql::{Query, Statement};
use freshet_storage::Run;
use freshet_types::{Batch, Result, Type};

use super::{Context, Prepared, Ready, values};
use crate::session::Tag;
use crate::transaction::Targets;

impl Context<'_> {
    pub(super) fn insert(
        &mut self,
        table: Oid,
        source: &Query,
        ready: &Ready,
        environment: &Environment,
    ) -> Result<Tag> {
        let table = ready.version.catalog.relation(table);
        let (listed, queried) = match values::rows(source) {
            Some(rows) => (Some(values::evaluate(source, rows, environment)), None),
            None => (None, Some(self.run(source, ready, environment)?)),
        };
        let mut count = 0;
        for batch in listed.into_iter().chain(queried.into_iter().flatten()) {
            let batch = batch?;
            self.interrupt.check()?;
            count += batch.rows;
            self.transaction.insert(table, batch, &environment.zone, &self.interrupt)?;
        }
        Ok(Tag::counted("INSERT", count))
    }

    /// Finds the rows, locks them, and writes them. If a commit changed any in between, the query
    /// runs again on the latest version, and only what has become of those rows counts. So each row
    /// is rechecked, and none is added that the statement did not see when it began.
    pub(super) fn change_rows(
        &mut self,
        prepared: &Prepared,
        mut ready: Ready,
        environment: &Environment,
    ) -> Result<Tag> {
        let mut recheck: Option<(Oid, Arc<Run>)> = None;
        loop {
            let (table, query, assigned) = match &ready.planned.bound.statement {
                Statement::Update { table, rows, assigned } => (*table, rows, Some(assigned)),
                Statement::Delete { table, rows } => (*table, rows, None),
                _ => unreachable!("a statement keeps its kind when it is bound again"),
            };
            let table = ready.version.catalog.relation(table);
            let width = table.attributes.len();
            let part = |rows: &Batch, at: usize| {
                Batch::new(rows.columns[at..at + width].to_vec(), rows.rows)
            };
            let mut rows = self.collect(query, &ready, environment)?;
            if let Some((_, keys)) = recheck.filter(|(oid, _)| *oid == table.oid) {
                let kept: Vec<bool> = Targets::new(table, part(&rows, 0)).among(&keys).collect();
                rows = rows.filter(&BooleanArray::from(kept));
            }
            let old = Targets::new(table, part(&rows, 0));
            let (transaction, interrupt) = (&mut *self.transaction, &self.interrupt);
            transaction.lock_rows(table, &old, interrupt)?;
            if ready.version.has_changed_since(table.indexes[0].id, old.keys()) {
                let next = self.ready(prepared)?;
                let keys =
                    next.version.follow_keys(&ready.version, table.indexes[0].id, old.keys());
                recheck = Some((table.oid, keys));
                ready = next;
                continue;
            }
            let Some(assigned) = assigned else {
                transaction.delete(table, &old, interrupt)?;
                return Ok(Tag::counted("DELETE", rows.rows));
            };
            let new = part(&rows, width);
            transaction.update(table, &old, &new, assigned, &environment.zone, interrupt)?;
            return Ok(Tag::counted("UPDATE", rows.rows));
        }
    }

    fn collect(
        &mut self,
        query: &Query,
        ready: &Ready,
        environment: &Environment,
    ) -> Result<Batch> {
        let batches = self.run(query, ready, environment)?;
        let batches = batches.map(|batch| self.interrupt.check().and(batch));
        let types: Vec<Type> = query.output.iter().map(|(_, column)| column.ty.clone()).collect();
        Ok(Batch::concat(&types, &batches.collect::<Result<Vec<_>>>()?))
    }
}
