//! Calls of aggregates and of `GROUPING`, and the query that each belongs to.

use freshet_expr::{AggregateCall, Expr, SortKey, aggregate, resolve};
use freshet_types::{Error, Result, SqlState, Type};

use crate::binder::coerce::{check_comparable, types_of};
use crate::binder::scope::{Clause, Level};
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast;
use crate::plan::{ColumnId, ColumnSet};

const MAX_GROUPING_ARGUMENTS: usize = 31;

impl<'a> Binder<'a> {
    pub(super) fn aggregate(&mut self, name: &str, call: &'a ast::Call) -> Result<Expr> {
        let call = self.aggregate_call(name, call)?;
        let read: ColumnSet = call.exprs().flat_map(|expr| self.level().inputs_of(expr)).collect();
        let owner = self.owner(&read, "aggregate functions")?;
        if self.level().windows.iter().any(|window| read.contains(&window.id)) {
            let message = "aggregate function calls cannot contain window function calls";
            return fail(SqlState::GROUPING_ERROR, message);
        }
        // The subqueries in its arguments go with it.
        let moved: Vec<_> =
            self.level().pending.extract_if(.., |id, _| read.contains(id)).collect();
        let level = &mut self.levels[owner];
        level.pending.extend(moved);
        let is_repeatable = !call.exprs().any(Expr::is_volatile);
        let ty = call.ty.clone();
        let id = match level.aggregates.iter().find(|(_, known)| is_repeatable && *known == call) {
            Some((id, _)) => *id,
            None => level.aggregates.push_mut((self.ids.fresh(), call)).0,
        };
        Ok(Expr::Column(id, ty))
    }

    pub(super) fn aggregate_call(
        &mut self,
        name: &str,
        call: &'a ast::Call,
    ) -> Result<AggregateCall> {
        if !call.argument_names.is_empty() {
            return Err(Error::unsupported(format!("a named argument of {name}")));
        }
        let mut arguments = self.exprs(&call.arguments)?;
        let mut order = self.sort_keys(&call.order)?;
        if call.distinct && !order.iter().all(|key| arguments.contains(&key.expr)) {
            let message =
                "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list";
            return fail(SqlState::INVALID_COLUMN_REFERENCE, message);
        }
        let direct = arguments.len();
        arguments.extend(order.iter().filter(|_| call.within_group).map(|key| key.expr.clone()));
        let resolved =
            aggregate::resolve(name, &types_of(&arguments)).expect("an aggregate's name")?;
        let function = resolved.function;
        let wrong = |message: String| fail(SqlState::WRONG_OBJECT_TYPE, message);
        match (function.is_ordered_set(), call.within_group) {
            (true, false) => {
                return wrong(format!("WITHIN GROUP is required for ordered-set aggregate {name}"));
            }
            (false, true) => {
                return wrong(format!(
                    "{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP"
                ));
            }
            _ if arguments.is_empty() && !call.star => {
                return wrong(format!(
                    "{name}(*) must be used to call a parameterless aggregate function"
                ));
            }
            (true, true) if order.len() != 1 => {
                return Err(resolve::undefined_function(name, &types_of(&arguments)));
            }
            _ => {}
        }
        let mut arguments = self.arguments(arguments, &resolved.arguments)?;
        order.iter_mut().zip(arguments.drain(direct..)).for_each(|(key, value)| key.expr = value);
        if !function.is_ordered_set() && !function.is_order_sensitive() {
            order.clear();
        }
        if call.distinct {
            arguments
                .iter()
                .try_for_each(|argument| check_comparable(&argument.ty(), "equality"))?;
        }
        let filter = call.filter.as_ref().map(|filter| {
            let clause = Clause { aggregates: call.over.is_some(), ..Clause::plain("FILTER") };
            let bound = self.expr_in(clause, filter)?;
            self.require(bound, &Type::Bool, "FILTER").at(filter.at)
        });
        let (filter, distinct) = (filter.transpose()?, call.distinct);
        let call = AggregateCall {
            distinct,
            filter,
            order,
            ..AggregateCall::new(function, arguments, resolved.ty)
        };
        self.check_single_valued(call.exprs(), "aggregate function calls")?;
        Ok(call)
    }

    pub(super) fn sort_keys(&mut self, keys: &'a [ast::SortKey]) -> Result<Vec<SortKey>> {
        let bind = |key: &'a ast::SortKey| {
            let expr = self.expr(&key.expr).and_then(|expr| self.settle(expr))?;
            check_comparable(&expr.ty(), "ordering").at(key.expr.at)?;
            Ok(SortKey { expr, order: key.order })
        };
        keys.iter().map(bind).collect()
    }

    pub(super) fn grouping_call(&mut self, arguments: Vec<Expr>) -> Result<Expr> {
        if arguments.len() > MAX_GROUPING_ARGUMENTS {
            return fail(
                SqlState::TOO_MANY_ARGUMENTS,
                "GROUPING must have fewer than 32 arguments",
            );
        }
        let read = self.level().reach(&arguments);
        let owner = self.owner(&read, "grouping operations")?;
        let groupings = &mut self.levels[owner].groupings;
        let id = match groupings.iter().find(|(_, known)| *known == arguments) {
            Some((id, _)) => *id,
            None => groupings.push_mut((self.ids.fresh(), arguments)).0,
        };
        Ok(Expr::Column(id, Type::Int4))
    }

    /// The innermost level whose columns a call reads; this one if it reads none.
    fn owner(&self, read: &ColumnSet, what: &str) -> Result<usize> {
        let levels =
            read.iter().filter_map(|id| self.mentions.get(id)).map(|mention| mention.level);
        let here = self.levels.len() - 1;
        let owner = levels.filter(|level| *level <= here).max().unwrap_or(here);
        if self.levels[owner..]
            .iter()
            .any(|level| level.grouped_calls().any(|id| read.contains(&id)))
        {
            return fail(SqlState::GROUPING_ERROR, "aggregate function calls cannot be nested");
        }
        let clause = self.levels[owner].clause;
        match clause.aggregates {
            true => Ok(owner),
            false => {
                fail(SqlState::GROUPING_ERROR, format!("{what} are not allowed in {}", clause.name))
            }
        }
    }
}

impl Level<'_> {
    /// The columns of its aggregates and its calls of `GROUPING`.
    pub fn grouped_calls(&self) -> impl Iterator<Item = ColumnId> {
        self.aggregates.iter().map(|(id, _)| *id).chain(self.groupings.iter().map(|(id, _)| *id))
    }
}
