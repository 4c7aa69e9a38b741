//! `SELECT`: its clauses, in the order in which they apply.

use freshet_expr::{Expr, SortKey, WindowFunction};
use freshet_types::{Error, Result, SqlState, Type};

use super::output::List;
use super::{Input, Rows};
use crate::binder::scope::Clause;
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast;
use crate::statement::LockedTables;

impl<'a> Binder<'a> {
    /// Runs in a level of its own. Also gives what [`Binder::keys_to_lock`] does.
    pub(super) fn select(
        &mut self,
        select: &'a ast::Select,
        query: &'a ast::Query,
    ) -> Result<(Rows, LockedTables)> {
        for (position, (name, _)) in select.windows.iter().enumerate() {
            if select.windows[..position].iter().any(|(known, _)| known.text == name.text) {
                let message = format!("window \"{}\" is already defined", name.text);
                return fail(SqlState::WINDOWING_ERROR, message).at(name.at);
            }
        }
        self.level().named_windows = &select.windows;
        let Input { plan, order: inherited } = self.from(&select.from)?;
        self.level().clause = Clause::output("SELECT");
        let mut list = List::new(self.targets(&select.targets)?);
        let locked = query
            .locking
            .as_ref()
            .map(|locking| self.keys_to_lock(locking, &mut list))
            .transpose()?;
        let filter = self.predicate(Clause::plain("WHERE"), select.filter.as_ref())?;
        // A filter such as `pg_try_advisory_lock(id)` meets the rows of a sorted subquery in order.
        let mut plan = self.provide(plan, [&filter]);
        if !inherited.is_empty() && filter.has_effects() {
            plan = plan.sort(inherited.clone());
        }
        plan = plan.filter(filter);
        let in_having = Clause { aggregates: true, ..Clause::plain("HAVING") };
        let mut having = self.predicate(in_having, select.having.as_ref())?;
        self.order_by(&mut list, &query.order)?;
        let groups = self.groups(select, &mut list)?;
        if let Some(on) = &select.distinct {
            self.distinct(&mut list, on)?;
        }

        let is_grouped = !select.groups.is_empty()
            || select.having.is_some()
            || self.level().grouped_calls().next().is_some();
        if locked.is_some()
            && (is_grouped || select.distinct.is_some() || !self.level().windows.is_empty())
        {
            return Err(Error::unsupported(
                "locking rows with DISTINCT, aggregates or window functions",
            ));
        }
        self.inherit(inherited, &mut list, is_grouped, select.distinct.is_some());
        if is_grouped {
            plan = self.grouped(plan, groups, list.exprs.iter_mut().chain([&mut having]))?;
            plan = self.filtered(plan, having);
        }
        plan = self.windows(plan);
        Ok((self.output(plan, list), locked.unwrap_or_default()))
    }

    pub(in crate::binder) fn predicate(
        &mut self,
        clause: Clause,
        expr: Option<&'a ast::Expr>,
    ) -> Result<Expr> {
        let Some(expr) = expr else { return Ok(Expr::bool(true)) };
        let bound = self.expr_in(clause, expr)?;
        self.require(bound, &Type::Bool, clause.name).at(expr.at)
    }

    /// Plans keep no order, so that of a sorted subquery or view is handed to whatever would see
    /// it in PostgreSQL and states none itself.
    fn inherit(
        &mut self,
        order: Vec<SortKey>,
        list: &mut List,
        is_grouped: bool,
        is_distinct: bool,
    ) {
        let level = self.level();
        for (_, call) in &mut level.aggregates {
            if call.function.is_order_sensitive() && call.order.is_empty() && !call.distinct {
                call.order.clone_from(&order);
            }
        }
        if is_grouped {
            return;
        }
        let mut is_kept = !is_distinct && list.order.is_empty();
        for window in &mut level.windows {
            use WindowFunction::{Lag, Lead, Ntile, RowNumber};
            is_kept &= window.partition.is_empty() && window.order.is_empty();
            let ignores_peers =
                matches!(window.call.function, RowNumber | Ntile(_) | Lag { .. } | Lead { .. });
            if ignores_peers && window.order.is_empty() {
                window.order.clone_from(&order);
            }
        }
        if is_kept {
            list.order = order.into_iter().map(|key| (list.intern(key.expr), key.order)).collect();
        }
    }
}
