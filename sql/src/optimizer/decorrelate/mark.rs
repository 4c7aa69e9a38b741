//! The value of `EXISTS`, `IN`, `ANY` and `ALL`, in three-valued logic, from aggregates.
//!
//! ```sql
//! SELECT a IN (SELECT x FROM u) FROM t
//! -- becomes
//! SELECT CASE WHEN found THEN true WHEN has_null IS NULL THEN false
//!             WHEN has_null OR a IS NULL THEN NULL ELSE false END
//! FROM t LEFT JOIN (SELECT x, bool_or(true) AS found FROM u GROUP BY x) f ON x = a,
//!      (SELECT bool_or(x IS NULL) AS has_null FROM u) n
//! ```
//!
//! The aggregates are booleans and extremes rather than counts, as a view must revisit its outer
//! rows whenever one of them changes.

use freshet_expr::{AggregateCall, AggregateFunction, Comparison, Expr};
use freshet_types::{Result, Type};

use super::Decorrelation;
use super::subquery::Subquery;
use crate::optimizer::exprs::{case, is_true, reads_any, reads_only};
use crate::optimizer::nulls::{is_never_null, present_columns};
use crate::optimizer::shared::share;
use crate::plan::{
    ColumnSet, Equality, JoinCondition, JoinKind, Plan, is_not_null, is_null, rename_in,
};

impl Decorrelation<'_> {
    /// `left` with more columns, and the mark as an expression over them.
    pub(super) fn mark(&mut self, left: Plan, subquery: Subquery) -> Result<(Plan, Expr)> {
        let Subquery { rows, guards, condition, .. } = subquery;
        let own = rows.column_set();
        let present = &present_columns(&left, self.catalog) | &present_columns(&rows, self.catalog);
        if let Some((op, value, element)) = inequality(&condition, &own) {
            return self.compare_with_extremes(left, rows, &guards, op, value, element);
        }
        if is_never_null(&condition, &present) {
            return self.exists(left, rows.filter(condition), &guards);
        }
        let split = JoinCondition::split(&condition, &left.column_set());
        if split.rest.is_empty() && split.equalities.iter().all(|equality| !equality.null_matches) {
            return self.membership(left, rows, &guards, &split.equalities, condition);
        }
        let tests = [condition.clone(), is_null(condition)].map(|e| (AggregateFunction::BoolOr, e));
        let (plan, [found, unknown]) = self.summarize(left, rows, &guards, tests)?;
        Ok((plan, guarded(&guards, three_valued(found, unknown))))
    }

    /// Adds aggregates of the subquery's rows. They are NULL where it has none.
    fn summarize<const N: usize>(
        &mut self,
        left: Plan,
        rows: Plan,
        guards: &[Expr],
        aggregates: [(AggregateFunction, Expr); N],
    ) -> Result<(Plan, [Expr; N])> {
        let mut calls = Vec::new();
        let results = aggregates.map(|(function, argument)| {
            let result = self.ids.column(argument.ty());
            calls
                .push((result.id, AggregateCall::new(function, vec![argument], result.ty.clone())));
            result.expr()
        });
        Ok((self.attach(left, rows.aggregate(Vec::new(), calls), guards)?, results))
    }

    fn exists(&mut self, left: Plan, rows: Plan, guards: &[Expr]) -> Result<(Plan, Expr)> {
        let any = [(AggregateFunction::BoolOr, Expr::bool(true))];
        let (plan, [found]) = self.summarize(left, rows, guards, any)?;
        Ok((plan, guarded(guards, is_true(found))))
    }

    /// `value < ANY (elements)` is `value < max(element)`.
    fn compare_with_extremes(
        &mut self,
        left: Plan,
        rows: Plan,
        guards: &[Expr],
        op: Comparison,
        value: Expr,
        element: Expr,
    ) -> Result<(Plan, Expr)> {
        if op != Comparison::NotEq && !value.can_fail() && rows.outer_columns().is_empty() {
            return self.compare_with_threshold(left, rows, guards, op, value, element);
        }
        let aggregates = [
            (AggregateFunction::Min, element.clone()),
            (AggregateFunction::Max, element.clone()),
            (AggregateFunction::BoolOr, is_null(element)),
        ];
        let (plan, [min, max, has_null]) = self.summarize(left, rows, guards, aggregates)?;
        let extremes = match op {
            Comparison::Lt | Comparison::LtEq => vec![max],
            Comparison::Gt | Comparison::GtEq => vec![min],
            _ => vec![min, max],
        };
        let found = Expr::or(extremes.into_iter().map(|e| Expr::compare(op, value.clone(), e)));
        Ok((plan, guarded(guards, three_valued(found, meets_null(value, has_null)))))
    }

    /// Makes the comparison a join's condition, so that when the extreme moves, a view revisits only
    /// the rows between its old and its new value.
    fn compare_with_threshold(
        &mut self,
        left: Plan,
        mut rows: Plan,
        guards: &[Expr],
        op: Comparison,
        value: Expr,
        element: Expr,
    ) -> Result<(Plan, Expr)> {
        rows = self.run(rows)?;
        share(&mut rows, self.ids);
        let (copy, new) = self.copy(&rows)?;
        let mut argument = element.clone();
        rename_in(&mut argument, &new);
        let is_below = matches!(op, Comparison::Lt | Comparison::LtEq);
        let function = if is_below { AggregateFunction::Max } else { AggregateFunction::Min };
        let (extreme, passed) = (self.ids.column(element.ty()), self.ids.column(Type::Bool));
        let calls = vec![(extreme.id, AggregateCall::new(function, vec![argument], element.ty()))];
        let threshold =
            copy.aggregate(Vec::new(), calls).extend(vec![(passed.id, Expr::bool(true))]);
        let left =
            left.join(JoinKind::Left, threshold, Expr::compare(op, value.clone(), extreme.expr()));
        let (plan, [has_null]) =
            self.summarize(left, rows, guards, [(AggregateFunction::BoolOr, is_null(element))])?;
        Ok((plan, guarded(guards, three_valued(passed.expr(), meets_null(value, has_null)))))
    }

    /// `IN`, where a match is found by hashing, and only rows with a NULL are compared one by one.
    fn membership(
        &mut self,
        left: Plan,
        rows: Plan,
        guards: &[Expr],
        equalities: &[Equality],
        condition: Expr,
    ) -> Result<(Plan, Expr)> {
        let (left, mut rows, on) = self.detach(left, rows, guards)?;
        share(&mut rows, self.ids);
        // The subquery's rows that meet `conjunct`, and `expr` as it reads them.
        let read = |this: &mut Self, conjunct: Expr, mut expr: Expr| -> Result<(Plan, Expr)> {
            let (copy, new) = this.copy(&rows)?;
            let mut predicate = Expr::and(on.iter().cloned().chain([conjunct]));
            rename_in(&mut predicate, &new);
            rename_in(&mut expr, &new);
            Ok((copy.filter(predicate), expr))
        };
        let (matches, _) = read(self, condition.clone(), Expr::bool(true))?;
        let (left, found) = self.exists(left, matches, guards)?;

        if let [Equality { left: value, right: element, .. }] = equalities {
            let (all, element) = read(self, Expr::bool(true), element.clone())?;
            let test = [(AggregateFunction::BoolOr, is_null(element))];
            let (plan, [has_null]) = self.summarize(left, all, guards, test)?;
            let unknown = meets_null(value.clone(), has_null);
            return Ok((plan, guarded(guards, three_valued(found, unknown))));
        }
        let any_null = |side: fn(&Equality) -> &Expr| {
            Expr::or(equalities.iter().map(|equality| is_null(side(equality).clone())))
        };
        let (partial, undecided) = read(self, any_null(|e| &e.right), is_null(condition.clone()))?;
        let (left, null_element) = self.exists(left, partial.filter(undecided), guards)?;
        let (undecided, _) = read(self, is_null(condition), Expr::bool(true))?;
        let guards = [guards, &[any_null(|e| &e.left)]].concat();
        let (plan, null_value) = self.exists(left, undecided, &guards)?;
        Ok((plan, three_valued(found, Expr::or([null_element, null_value]))))
    }
}

/// `value op element`, where only the element reads the subquery's rows.
fn inequality(condition: &Expr, own: &ColumnSet) -> Option<(Comparison, Expr, Expr)> {
    let Expr::Compare(op, value, element) = condition else { return None };
    let fits = !matches!(op, Comparison::Eq | Comparison::NotDistinct)
        && !reads_any(value, own)
        && reads_only(element, own)
        && !condition.is_volatile();
    fits.then(|| (*op, (**value).clone(), (**element).clone()))
}

/// Whether comparing `value` with some element gives NULL. `has_null` is NULL if there are none.
fn meets_null(value: Expr, has_null: Expr) -> Expr {
    Expr::and([is_not_null(has_null.clone()), Expr::or([has_null, is_null(value)])])
}

fn three_valued(found: Expr, unknown: Expr) -> Expr {
    case(vec![(found, Expr::bool(true)), (unknown, Expr::null(Type::Bool))], Expr::bool(false))
}

/// A subquery has no rows where its guards fail.
fn guarded(guards: &[Expr], mark: Expr) -> Expr {
    Expr::and(guards.iter().cloned().map(is_true).chain([mark]))
}
