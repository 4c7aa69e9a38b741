//! `FOR UPDATE` and `FOR SHARE`. The query runs first and locks its rows, and what is around it
//! reads those.

use freshet_expr::{Expr, SortKey};
use freshet_types::{Error, Result, SqlState};

use super::Rows;
use super::output::List;
use crate::binder::scope::Lockable;
use crate::binder::{Binder, Locate, fail};
use crate::catalog::Privilege;
use crate::parser::ast;
use crate::plan::{Column, Query};
use crate::statement::{Action, LockedTables, Locking, Write};

impl<'a> Binder<'a> {
    /// Adds the keys of the rows to lock to the list. Gives each table with their positions in it.
    pub(super) fn keys_to_lock(
        &mut self,
        locking: &ast::Locking,
        list: &mut List,
    ) -> Result<LockedTables> {
        let items = self.level().items.clone();
        if let Some(name) = locking
            .of
            .iter()
            .find(|name| items.iter().all(|item| item.name.as_ref() != Some(&name.text)))
        {
            let message =
                format!("relation \"{}\" in FOR UPDATE clause not found in FROM clause", name.text);
            return fail(SqlState::UNDEFINED_TABLE, message).at(name.at);
        }
        let mut tables = Vec::new();
        for item in items {
            match item.rows {
                _ if !locking.of.is_empty()
                    && locking.of.iter().all(|name| item.name.as_ref() != Some(&name.text)) => {}
                Lockable::Other if locking.of.is_empty() => {}
                Lockable::Other => {
                    return Err(Error::unsupported("locking a join, a function or a WITH query"));
                }
                Lockable::Derived => {
                    return Err(Error::unsupported("locking rows through a view or a subquery"));
                }
                Lockable::Table(..) if item.presence.is_some() => {
                    return Err(Error::unsupported(
                        "locking rows on the nullable side of an outer join",
                    ));
                }
                Lockable::Table(table, _) if self.catalog.relation(table).is_source() => {
                    return Err(Error::unsupported("locking the rows of a source"));
                }
                Lockable::Table(table, key) => {
                    self.require_privilege(table, Privilege::Update)?;
                    tables
                        .push((table, key.iter().map(|column| list.show(column.expr())).collect()));
                }
            }
        }
        Ok(tables)
    }

    /// The last columns of `rows` are the keys.
    pub(super) fn locked(
        &mut self,
        rows: Rows,
        tables: LockedTables,
        query: &'a ast::Query,
        locking: &ast::Locking,
    ) -> Result<Rows> {
        let [offset, limit] = self.counts(query)?;
        let Query { plan, mut output, order } = self.settled(rows)?;
        if !plan.outer_columns().is_empty() || !self.level().pending.is_empty() || query.with_ties {
            return Err(Error::unsupported(
                "locking rows in a correlated subquery, with ties or with a subquery in LIMIT",
            ));
        }
        let labels: Vec<String> = output.iter().map(|(label, _)| label.clone()).collect();
        let keys: usize = tables.iter().map(|(_, key)| key.len()).sum();
        let shown = if locking.of_cursor { labels.len() } else { labels.len() - keys };
        let sorted = |key: &SortKey| match &key.expr {
            Expr::Column(id, ty) => (String::new(), Column::new(*id, ty.clone())),
            _ => unreachable!("a query is ordered by columns"),
        };
        output.extend(order.iter().map(sorted));
        let (oid, scan, columns) =
            self.stand_in(output.iter().map(|(_, column)| column.ty.clone()));
        for ((_, old), new) in output.iter().zip(&columns) {
            self.origins.extend(self.origins.get(&old.id).copied().map(|origin| (new.id, origin)));
        }
        let kept = order
            .iter()
            .zip(&columns[labels.len()..])
            .map(|(key, column)| SortKey { expr: column.expr(), ..key.clone() });
        let result = Rows {
            plan: scan,
            output: labels.into_iter().zip(columns.iter().map(Column::expr)).take(shown).collect(),
            order: kept.collect(),
        };
        let action = Action::Lock(Locking {
            tables,
            is_exclusive: locking.is_exclusive,
            wait: locking.wait,
            shows_keys: locking.of_cursor,
            offset,
            limit,
        });
        self.writes.push(Write { action, rows: Query { plan, output, order }, output: Some(oid) });
        Ok(result)
    }
}
