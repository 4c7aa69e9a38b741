//! Calls of aggregates and of `GROUPING`, and the query that each belongs to.

use freshet_expr::{
    AggregateCall, AggregateFunction, Comparison, Expr, Resolved, SortKey, aggregate, resolve,
};
use freshet_types::{Error, Result, SqlState, Type};

use crate::binder::coerce::{check_comparable, types_of};
use crate::binder::scope::{Clause, Level};
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast;
use crate::plan::{ColumnId, ColumnSet, is_null};

const MAX_GROUPING_ARGUMENTS: usize = 31;

impl<'a> Binder<'a> {
    pub(super) fn aggregate(&mut self, name: &str, call: &'a ast::Call) -> Result<Expr> {
        let earlier = self.aggregate_levels.len();
        let mut call = self.aggregate_call(name, call)?;
        let named = self.aggregate_by_oids(&mut call);
        let of_nothing = call.reducer.as_ref().map(|reducer| match &reducer.finish {
            None => Expr::Literal(reducer.initial.clone(), call.ty.clone()),
            Some(finish) => {
                let initial = Expr::Literal(reducer.initial.clone(), reducer.step.ty.clone());
                Expr::Apply { routine: Box::new(finish.clone()), arguments: vec![initial] }
            }
        });
        let result = self.add_aggregate(call.clone())?;
        // Another may be in a part of the call that was dropped, such as a needless order.
        let (owner, inner) = self.aggregate_levels[earlier..].split_last().expect("its own");
        if inner.contains(owner) {
            return Err(nested());
        }
        if call.function.is_ordered_set() {
            let aggregated = call.order.iter().map(|key| &key.expr).chain(&call.filter);
            let (owner, read) = (*owner, self.level().reach(aggregated));
            let levels = read.iter().filter_map(|id| self.mentions.get(id)).map(|it| it.level);
            if levels.max().is_some_and(|level| level < owner) {
                let message = "outer-level aggregate cannot contain a lower-level variable in its direct arguments";
                return fail(SqlState::GROUPING_ERROR, message);
            }
        }
        if let Some(ty) = named {
            return self.named_again(result, &ty);
        }
        // Decorrelation takes all but counts to be NULL over no rows, which a user's need not be.
        let is_nested = self.levels.len() > 1;
        let Some(mut of_nothing) = of_nothing.filter(|_| is_nested) else { return Ok(result) };
        of_nothing.fold_constants();
        let Expr::Literal(..) = of_nothing else { return Ok(result) };
        let any = call.arguments.into_iter().take(1).map(is_null);
        let rows = self.add_aggregate(AggregateCall::new(
            AggregateFunction::Count,
            any.collect(),
            Type::Int8,
        ))?;
        let is_empty = Expr::compare(Comparison::Eq, rows, Expr::int8(0));
        Ok(Expr::Case { branches: vec![(is_empty, of_nothing)], otherwise: Box::new(result) })
    }

    /// The column that has the call's result.
    pub(super) fn add_aggregate(&mut self, call: AggregateCall) -> Result<Expr> {
        self.check_single_valued(call.exprs(), "aggregate function calls")?;
        let read: ColumnSet = call.exprs().flat_map(|expr| self.level().inputs_of(expr)).collect();
        let owner = self.owner(&read, "aggregate functions")?;
        if self.level().windows.iter().any(|window| read.contains(&window.id)) {
            let message = "aggregate function calls cannot contain window function calls";
            return fail(SqlState::GROUPING_ERROR, message);
        }
        self.aggregate_levels.push(owner);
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
        let (types, mut reducer) = (types_of(&arguments), None);
        let resolved =
            match self.overload(&call.name, &types)?.and_then(|it| Some((it, it.function()?))) {
                Some((relation, stored)) => {
                    reducer = Some(Box::new(self.reducer(relation)?));
                    Resolved {
                        function: AggregateFunction::Custom,
                        arguments: stored.types(),
                        ty: stored.ty.clone(),
                    }
                }
                None => aggregate::resolve(name, &types)
                    .unwrap_or_else(|| Err(resolve::undefined_function(name, &types)))?,
            };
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
        let (filter, distinct) = (self.aggregate_filter(call)?, call.distinct);
        Ok(AggregateCall {
            distinct,
            filter,
            order,
            reducer,
            ..AggregateCall::new(function, arguments, resolved.ty)
        })
    }

    pub(super) fn aggregate_filter(&mut self, call: &'a ast::Call) -> Result<Option<Expr>> {
        let filter = call.filter.as_ref().map(|filter| {
            let clause = Clause { aggregates: call.over.is_some(), ..Clause::plain("FILTER") };
            let bound = self.expr_in(clause, filter)?;
            self.require(bound, &Type::Bool, "FILTER").at(filter.at)
        });
        filter.transpose()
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

    /// The innermost level whose columns or aggregates a call reads; this one if it reads none.
    fn owner(&self, read: &ColumnSet, what: &str) -> Result<usize> {
        let levels =
            read.iter().filter_map(|id| self.mentions.get(id)).map(|mention| mention.level);
        let here = self.levels.len() - 1;
        let of_calls =
            (0..=here).filter(|at| self.levels[*at].grouped_calls().any(|id| read.contains(&id)));
        let owner = levels.chain(of_calls).filter(|level| *level <= here).max().unwrap_or(here);
        if self.levels[owner..]
            .iter()
            .any(|level| level.grouped_calls().any(|id| read.contains(&id)))
        {
            return Err(nested());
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

fn nested() -> Error {
    Error::new(SqlState::GROUPING_ERROR, "aggregate function calls cannot be nested")
}

impl Level<'_> {
    /// The columns of its aggregates and its calls of `GROUPING`.
    pub fn grouped_calls(&self) -> impl Iterator<Item = ColumnId> {
        self.aggregates.iter().map(|(id, _)| *id).chain(self.groupings.iter().map(|(id, _)| *id))
    }
}
