//! What a cursor must know of its query before it runs it.

use std::sync::Arc;

use freshet_database::transaction::{Since, Transaction};
use freshet_engine::Index;
use freshet_sql::catalog::{Relation, RelationKind};
use freshet_sql::statement::Action;
use freshet_sql::{Catalog, Plan, Query, Statement};
use freshet_types::{Batch, Error, Result};

use super::write::{columns, kept, own_keys};
use super::{Context, Prepared, Ready};

pub(crate) struct CursorPlan {
    pub locked: Option<LockedRows>,
    /// Reading it can neither fail nor have effects, so it does not matter when that is done.
    pub is_inert: bool,
}

/// The rows of a cursor `FOR UPDATE`, whose last columns are their keys. It skips those that its
/// own transaction has updated or deleted since.
pub(crate) struct LockedRows {
    /// Each with the columns that hold its key.
    tables: Vec<(Arc<Relation>, Vec<usize>)>,
    since: Since,
    /// For each table, as of the present `FETCH`.
    replaced: Vec<Index>,
}

impl Context<'_> {
    /// A cursor changes no rows, and one that `holds` would outlive its locks on them.
    pub fn plan_cursor(&mut self, query: &Prepared, holds: bool) -> Result<CursorPlan> {
        let (Ready { planned, version }, mut locked) = (self.ready(query)?, None);
        for write in &planned.bound.writes {
            let Action::Lock(locking) = &write.action else {
                return Err(Error::unsupported("a cursor with a data-modifying statement in WITH"));
            };
            if holds {
                return Err(Error::unsupported("a cursor WITH HOLD that locks rows"));
            }
            if locking.shows_keys {
                let tables = locking.tables.iter();
                let tables =
                    tables.map(|(oid, key)| (version.catalog.relation(*oid).clone(), key.clone()));
                let since = self.transaction.replaced.watch(write.tables().into_iter());
                locked = Some(LockedRows { tables: tables.collect(), since, replaced: Vec::new() });
            }
        }
        let is_inert = match &planned.bound.statement {
            Statement::Query(query) => is_inert(query, &version.catalog),
            _ => true,
        };
        Ok(CursorPlan { locked, is_inert })
    }
}

fn is_inert(query: &Query, catalog: &Catalog) -> bool {
    let cannot_fail = |plan: &Plan| match plan {
        Plan::Scan { relation, .. } => catalog.relation(*relation).kind == RelationKind::Table,
        Plan::Filter { .. } | Plan::Project { .. } | Plan::Join { .. } | Plan::Union { .. } => true,
        _ => false,
    };
    query.plan.all_operators().all(cannot_fail)
        && !query.exprs().any(|expr| expr.can_fail() || expr.is_volatile())
}

impl LockedRows {
    pub fn key_columns(&self) -> usize {
        self.tables.iter().map(|(_, key)| key.len()).sum()
    }

    pub fn catch_up(&mut self, transaction: &Transaction) {
        let tables = self.tables.iter();
        self.replaced =
            tables.map(|(table, _)| transaction.replaced.keys(&self.since, table.oid)).collect();
    }

    /// Those of `rows` that have not been replaced, without their keys.
    pub fn current(&self, rows: &Batch) -> Batch {
        let mut is_current = vec![true; rows.rows];
        for ((table, key), replaced) in self.tables.iter().zip(&self.replaced) {
            for (key, is_current) in own_keys(table, key, rows).iter().zip(&mut is_current) {
                *is_current &= replaced.get(key).next().is_none();
            }
        }
        kept(&columns(rows, 0, rows.columns.len() - self.key_columns()), is_current.into_iter())
    }
}
