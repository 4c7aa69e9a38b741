//! Turns every subquery into ordinary joins (Neumann and Kemper, *Unnesting Arbitrary Queries*).
//!
//! ```sql
//! SELECT (SELECT count(*) + 1 FROM u WHERE u.k = t.k) FROM t
//! -- becomes
//! SELECT coalesce(n, 0) + 1 FROM t LEFT JOIN (SELECT k, count(*) AS n FROM u GROUP BY k) u USING (k)
//! ```
//!
//! The outermost subquery goes first. Its select list moves above the join ([`subquery`]). What is
//! left is detached from the outer row, by moving its correlated conditions into the join where
//! that is enough ([`hoist`]), and otherwise by running it for all distinct outer values at once
//! ([`domain`]). Subqueries inside it then depend only on its own rows, and have their turn.

mod domain;
mod hoist;
mod mark;
mod per_row;
mod prepare;
mod subquery;

use std::collections::BTreeMap;

use freshet_expr::{AggregateCall, AggregateFunction, Comparison, Expr};
use freshet_types::{Error, Result, SqlState, Type};
use recursive::recursive;

pub use self::per_row::keep_correlation;
use self::subquery::Subquery;
use super::anchor::anchor;
use super::exprs::{case, conjunction, equal, is_true, only_if, reads_any, reads_only, take};
use super::nulls::{is_null_when, present_columns, rejected_columns};
use crate::catalog::Catalog;
use crate::plan::{
    Column, ColumnId, ColumnSet, Equality, Ids, JoinKind, Plan, columns_of, is_not_null, not,
    passes_through, rename_in,
};

/// Plans are shared rather than copied, except in a recursive step. This bounds the copies.
const MAX_COPIED_OPERATORS: usize = 200_000;

pub struct Decorrelation<'a> {
    catalog: &'a Catalog,
    ids: &'a mut Ids,
    copied_operators: usize,
}

impl<'a> Decorrelation<'a> {
    pub fn new(catalog: &'a Catalog, ids: &'a mut Ids) -> Self {
        Decorrelation { catalog, ids, copied_operators: 0 }
    }

    /// `plan` as a whole must be uncorrelated.
    #[recursive]
    pub fn run(&mut self, mut plan: Plan) -> Result<Plan> {
        if let Plan::Join { kind, left, right, condition } = plan {
            let left = self.run(*left)?;
            return self.join(kind, left, *right, condition);
        }
        for input in plan.inputs_mut() {
            *input = self.run(std::mem::take(input))?;
        }
        Ok(plan)
    }

    /// `left` is done already.
    #[recursive]
    fn join(&mut self, kind: JoinKind, left: Plan, right: Plan, condition: Expr) -> Result<Plan> {
        let is_correlated = !right.outer_columns().is_empty();
        if !is_correlated && !matches!(kind, JoinKind::Single | JoinKind::Mark(_)) {
            return Ok(left.join(kind, self.run(right)?, condition));
        }
        if kind == JoinKind::Inner && expands_each_row(&right) {
            return Ok(self.apply_to_each_row(left, right)?.filter(condition));
        }
        if per_row::is_needed(&left, &right, is_correlated) {
            return self.join_per_row(kind, left, right, condition);
        }
        self.join_subquery(kind, left, right, condition)
    }

    fn join_subquery(
        &mut self,
        kind: JoinKind,
        left: Plan,
        right: Plan,
        condition: Expr,
    ) -> Result<Plan> {
        let outer = right.outer_columns();
        let mut subquery = Subquery::open(right, condition, &kind, outer, self.ids);
        if kind == JoinKind::Single && !subquery.has_at_most_one_match(self.catalog) {
            self.count_matches(&mut subquery, &left);
        }
        if subquery.has_one_row() {
            return self.join_one_row(kind, left, subquery);
        }
        if let JoinKind::Mark(id) = kind {
            let (plan, mark) = self.mark(left, subquery)?;
            return Ok(plan.extend(vec![(id, mark)]));
        }
        let Subquery { rows, guards, condition, mut values, .. } = subquery;
        let (left, mut rows, mut on) = self.detach(left, rows, &guards)?;
        on.extend(guards);
        on.push(condition);
        let on = conjunction(on.into_iter().flat_map(Expr::into_conjuncts).collect());
        let kind = if kind == JoinKind::Single { JoinKind::Left } else { kind };
        if kind == JoinKind::Left {
            self.pad(&mut values, &mut rows, &on);
        }
        Ok(left.join(kind, rows, on).extend(values))
    }

    /// `FROM t, unnest(t.list)` needs no join: the operators go on top of `left`.
    #[recursive]
    fn apply_to_each_row(&mut self, left: Plan, mut right: Plan) -> Result<Plan> {
        if right.is_unit() {
            return Ok(left);
        }
        if !expands_each_row(&right) || right.outer_columns().is_empty() {
            return self.join(JoinKind::Inner, left, right, Expr::bool(true));
        }
        if let Plan::Project { input, mut columns } = right {
            columns.retain(|column| !passes_through(column));
            return Ok(self.apply_to_each_row(left, *input)?.extend(columns));
        }
        let input = right.inputs_mut().remove(0);
        *input = self.apply_to_each_row(left, std::mem::take(input))?;
        Ok(right)
    }

    /// Makes `rows` independent of `left`. Returns both, and the conjuncts that pair a row of
    /// `left` that meets `guards` with what `rows` gave for it. A global aggregate at the top of
    /// `rows` may give no row where its input has none.
    fn detach(
        &mut self,
        mut left: Plan,
        rows: Plan,
        guards: &[Expr],
    ) -> Result<(Plan, Plan, Vec<Expr>)> {
        let outer = rows.outer_columns();
        let outer_ids: ColumnSet = outer.iter().map(|column| column.id).collect();
        let (rows, mut on) = if outer.is_empty() {
            (rows, Vec::new())
        } else if let Some(hoisted) = hoist::hoist(rows.clone(), &outer_ids, self.ids, self.catalog)
        {
            hoisted
        } else {
            self.join_domain(&mut left, rows, &outer, guards)?
        };
        // A hash key is computed for every row, whatever else the condition says.
        let is_outer = |id| outer_ids.contains(&id);
        let outer_only = on.iter().filter(|e| reads_only(e, &outer_ids));
        let guard = Expr::and(guards.iter().chain(outer_only).cloned());
        for conjunct in &mut on {
            if let Some(mut equality) =
                Equality::of(conjunct, &is_outer).filter(|e| e.left.can_fail())
            {
                equality.left = only_if(guard.clone(), equality.left);
                *conjunct = equality.into_expr();
            }
        }
        Ok((left, self.run(rows)?, on))
    }

    /// Makes `values` NULL in the rows that a left join on `on` pads.
    fn pad(&mut self, values: &mut [(ColumnId, Expr)], rows: &mut Plan, on: &Expr) {
        let own = rows.column_set();
        if values.iter().all(|(_, value)| is_null_when(value, &own)) {
            return;
        }
        let present = &present_columns(rows, self.catalog) | &rejected_columns(on);
        let witness = rows.columns().into_iter().find(|column| present.contains(&column.id));
        let witness = witness.unwrap_or_else(|| {
            let witness = self.ids.column(Type::Bool);
            *rows = std::mem::take(rows).extend(vec![(witness.id, Expr::bool(true))]);
            witness
        });
        for (_, value) in values.iter_mut().filter(|(_, value)| !is_null_when(value, &own)) {
            *value = only_if(is_not_null(witness.expr()), take(value));
        }
    }

    /// Reduces a scalar subquery to one row, which counts its rows. The error for a second row is
    /// part of the value, so it is raised only where the value is read.
    fn count_matches(&mut self, subquery: &mut Subquery, left: &Plan) {
        let rows = std::mem::take(&mut subquery.rows);
        let mut read = rows.columns();
        let used = columns_of(subquery.values.iter().map(|(_, value)| value));
        read.retain(|column| used.contains(&column.id));
        let count = self.ids.column(Type::Int8);
        let mut calls =
            vec![(count.id, AggregateCall::new(AggregateFunction::Count, Vec::new(), Type::Int8))];
        let mut chosen = BTreeMap::new();
        for column in read {
            let id = *chosen.entry(column.id).or_insert(self.ids.fresh());
            calls.push((
                id,
                AggregateCall::new(AggregateFunction::AnyValue, vec![column.expr()], column.ty),
            ));
        }
        let anchors: Vec<Column> = match subquery.outer.is_empty() {
            true => left.columns().into_iter().take(1).collect(),
            false => subquery.outer.clone(),
        };
        for (_, value) in &mut subquery.values {
            rename_in(value, &chosen);
            let ty = value.ty();
            let too_many = Expr::Raise {
                code: SqlState::CARDINALITY_VIOLATION.as_str().into(),
                message: "more than one row returned by a subquery used as an expression".into(),
                ty: ty.clone(),
            };
            let branches = vec![
                (equal(count.expr(), Expr::int8(1)), take(value)),
                (Expr::compare(Comparison::Gt, count.expr(), Expr::int8(1)), too_many),
            ];
            *value = anchor(case(branches, Expr::null(ty)), &anchors);
        }
        let condition = take(&mut subquery.condition);
        subquery.rows = rows.filter(condition).aggregate(Vec::new(), calls);
    }

    /// Puts the subquery's one row beside each row of `left`. The rest is a matter of expressions.
    fn join_one_row(&mut self, kind: JoinKind, left: Plan, mut subquery: Subquery) -> Result<Plan> {
        let rows = std::mem::take(&mut subquery.rows);
        let plan = match &rows {
            Plan::Aggregate { calls, .. } => {
                if !rows.outer_columns().is_empty() {
                    subquery.substitute(&counts_of_nothing(calls).collect());
                }
                self.attach(left, rows, &subquery.guards)?
            }
            _ => left,
        };
        let Subquery { mut guards, filters, condition, mut values, .. } = subquery;
        guards.extend(filters);
        let exists = Expr::and(guards.iter().cloned().map(is_true));
        guards.push(condition.clone());
        let matches = Expr::and(guards);
        Ok(match kind {
            JoinKind::Inner | JoinKind::Semi => plan.filter(matches).extend(values),
            JoinKind::Anti => plan.filter(not(is_true(matches))),
            JoinKind::Mark(id) => plan.extend(vec![(id, Expr::and([exists, condition]))]),
            JoinKind::Left | JoinKind::Single | JoinKind::Full => {
                let matches = Expr::and([exists, condition]);
                for (_, value) in &mut values {
                    *value = only_if(matches.clone(), take(value));
                }
                plan.extend(values)
            }
        })
    }

    /// Adds the calls of a global aggregate to each row of `left`. If the aggregate is correlated
    /// they are NULL, even the counts, where it has no input. They mean nothing for a row that
    /// fails `guards`.
    fn attach(&mut self, left: Plan, aggregate: Plan, guards: &[Expr]) -> Result<Plan> {
        if aggregate.outer_columns().is_empty() {
            return Ok(left.cross_join(self.run(aggregate)?));
        }
        let (left, groups, mut on) = self.detach(left, aggregate, guards)?;
        if on.iter().any(Expr::can_fail) {
            on.splice(..0, guards.iter().cloned());
        }
        Ok(left.join(JoinKind::Left, groups, conjunction(on)))
    }

    /// A copy of `plan` with columns of its own, and each column's new id.
    fn copy(&mut self, plan: &Plan) -> Result<(Plan, BTreeMap<ColumnId, ColumnId>)> {
        self.copied_operators += plan.operators().count();
        if self.copied_operators > MAX_COPIED_OPERATORS {
            let message = "query has too many correlated subqueries";
            return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message));
        }
        let mut copy = plan.clone();
        let new = copy.renumber(self.ids);
        Ok((copy, new))
    }
}

/// Whether the plan is a stack of operators that work a row at a time, down to a set function or
/// to a missing `FROM`.
fn expands_each_row(mut plan: &Plan) -> bool {
    while let Plan::Filter { input, .. } | Plan::Project { input, .. } = plan {
        plan = input;
    }
    matches!(plan, Plan::Expand { .. }) || plan.is_unit()
}

/// A missing group stands for no rows, of which a count is zero rather than NULL.
fn counts_of_nothing(
    calls: &[(ColumnId, AggregateCall)],
) -> impl Iterator<Item = (ColumnId, Expr)> {
    let counts = calls.iter().filter(|(_, call)| call.function.counts());
    counts.map(|(id, _)| (*id, Expr::Coalesce(vec![Expr::Column(*id, Type::Int8), Expr::int8(0)])))
}

/// Whether any operator of the tree reads one of `columns`.
fn mentions(plan: &Plan, columns: &ColumnSet) -> bool {
    plan.operators().flat_map(Plan::exprs).any(|expr| reads_any(expr, columns))
}
