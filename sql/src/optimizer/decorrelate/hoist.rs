//! Detaches a subquery by moving its correlated conditions up into the join.
//!
//! ```sql
//! SELECT max(x) FROM u WHERE u.k = t.k
//! -- becomes, joined on u.k = t.k,
//! SELECT k, max(x) FROM u GROUP BY k
//! ```
//!
//! An equality passes grouping, ranking and limits by adding its inner side to their keys. These
//! then run for every value of that side, asked about or not, so nothing in them may fail.

use freshet_expr::{AggregateFunction, Expr};
use recursive::recursive;

use crate::catalog::Catalog;
use crate::optimizer::exprs::{definition, is_harmless, reads_any, reads_only, split, take};
use crate::plan::{Column, ColumnSet, Equality, Ids, JoinKind, Plan, columns_of};

/// The plan without its references to `outer`, and the conjuncts that had them.
pub fn hoist(
    mut plan: Plan,
    outer: &ColumnSet,
    ids: &mut Ids,
    catalog: &Catalog,
) -> Option<(Plan, Vec<Expr>)> {
    let conjuncts = Hoist { outer, ids, catalog }.visit(&mut plan, true)?;
    Some((plan, conjuncts))
}

struct Hoist<'a> {
    outer: &'a ColumnSet,
    ids: &'a mut Ids,
    catalog: &'a Catalog,
}

impl Hoist<'_> {
    #[recursive]
    fn visit(&mut self, plan: &mut Plan, is_top: bool) -> Option<Vec<Expr>> {
        let (mut conjuncts, mut from_right) = (Vec::new(), false);
        for (at, input) in plan.inputs_mut().into_iter().enumerate() {
            let found = self.visit(input, false)?;
            from_right |= at > 0 && !found.is_empty();
            conjuncts.extend(found);
        }

        if let Plan::Filter { predicate, .. }
        | Plan::Join { kind: JoinKind::Inner, condition: predicate, .. } = plan
        {
            let (correlated, rest): (Vec<Expr>, Vec<Expr>) =
                split(take(predicate)).into_iter().partition(|e| reads_any(e, self.outer));
            conjuncts.extend(correlated);
            *predicate = Expr::and(rest);
            let is_volatile = predicate.is_volatile() || conjuncts.iter().any(Expr::is_volatile);
            return (conjuncts.is_empty() || !is_volatile).then_some(conjuncts);
        }
        if plan.exprs().into_iter().any(|expr| reads_any(expr, self.outer)) {
            return None;
        }
        if conjuncts.is_empty() {
            return Some(conjuncts);
        }
        if from_right || !self.is_harmless(plan) {
            return None;
        }
        match plan {
            Plan::Project { input, columns } => {
                let mut missing = columns_of(&conjuncts);
                columns.iter().for_each(|(id, _)| _ = missing.remove(id));
                let read =
                    input.columns().into_iter().filter(|column| missing.contains(&column.id));
                columns.extend(read.map(|column| definition(&column)));
            }
            Plan::Aggregate { keys, .. } if is_top || !keys.is_empty() => {
                self.regroup(&mut conjuncts, |inner, ids| {
                    if let Some((id, key)) = keys.iter().find(|(_, key)| *key == inner) {
                        return Column::new(*id, key.ty()).expr();
                    }
                    let key = ids.column(inner.ty());
                    keys.push((key.id, inner));
                    key.expr()
                })?;
            }
            Plan::TopK { partition, .. } | Plan::Window { partition, .. } => {
                self.regroup(&mut conjuncts, |inner, _| {
                    partition.insert(0, inner.clone());
                    inner
                })?;
            }
            Plan::Join { kind, .. } if *kind != JoinKind::Full => {}
            Plan::Repeat { .. } => {}
            _ => return None,
        }
        Some(conjuncts)
    }

    /// Gives the inner side of each equality to `add_key`, which says how to read it above.
    fn regroup(
        &mut self,
        conjuncts: &mut [Expr],
        mut add_key: impl FnMut(Expr, &mut Ids) -> Expr,
    ) -> Option<()> {
        for conjunct in conjuncts.iter_mut().filter(|conjunct| !reads_only(conjunct, self.outer)) {
            let mut equality = Equality::of(conjunct, &|id| self.outer.contains(&id))?;
            equality.right = add_key(equality.right, self.ids);
            *conjunct = equality.into_expr();
        }
        Some(())
    }

    /// Whether the operator can run on rows that nobody asks about.
    fn is_harmless(&self, plan: &Plan) -> bool {
        let mut operators = vec![plan];
        if let Plan::Join { right, .. } = plan
            && !right.outer_columns().is_empty()
        {
            operators.extend(right.operators());
        }
        operators.into_iter().all(|plan| {
            plan.exprs().into_iter().all(is_harmless)
                && match plan {
                    Plan::Join { kind: JoinKind::Single, right, condition, .. } => {
                        right.matches_at_most_once(condition, self.catalog)
                    }
                    // A NULL key is an error, and a user's function may fail on anything.
                    Plan::Aggregate { calls, .. } => !calls.iter().any(|(_, call)| {
                        use AggregateFunction::{Custom, JsonObjectAgg, JsonbObjectAgg};
                        matches!(call.function, JsonObjectAgg | JsonbObjectAgg | Custom)
                    }),
                    _ => true,
                }
        })
    }
}
