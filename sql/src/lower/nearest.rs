//! Finds the nearest-neighbour join in what decorrelation makes of it.
//!
//! ```sql
//! FROM questions q, LATERAL (SELECT * FROM chunks c ORDER BY c.v <=> q.v LIMIT 3) n
//! ```
//!
//! That is a top-k for each distinct question over its pairs with all chunks. Anything that differs
//! from this shape is still maintained, but as such a top-k, which keeps every pair.

use std::collections::BTreeMap;

use freshet_engine::plan::{Flow, Nearest, Operator, Stage};
use freshet_expr::{Expr, SortKey};
use freshet_types::key::Order;
use freshet_types::{Result, Type};

use super::Lowering;
use super::collection::{Access, Stored};
use crate::plan::{
    Column, ColumnId, ColumnSet, JoinCondition, JoinKind, Plan, columns_of, is_not_null,
};

/// A side of the join, and what the operator needs of it.
struct Side<'a> {
    plan: &'a Plan,
    vector: Expr,
    keys: Vec<(Expr, bool)>,
    shown: Vec<(Column, Expr)>,
}

impl Lowering<'_> {
    /// The first `limit` rows of each partition of `input`, if that is a nearest-neighbour join.
    pub(super) fn nearest(
        &mut self,
        input: &Plan,
        partition: &[Expr],
        order: &[SortKey],
        limit: i64,
    ) -> Result<Option<Stored>> {
        let [SortKey { expr: distance, order: Order::ASC }] = order else { return Ok(None) };
        let mut columns = input.columns();
        columns.sort_by_key(|column| column.id);
        let mut exprs: Vec<Expr> = columns
            .iter()
            .map(Column::expr)
            .chain(partition.iter().chain([distance]).cloned())
            .collect();
        let mut join = input;
        while let Plan::Project { input, columns } = join {
            let defined: BTreeMap<ColumnId, Expr> = columns.iter().cloned().collect();
            exprs
                .iter_mut()
                .for_each(|expr| expr.replace_columns(&mut |id, _| defined.get(&id).cloned()));
            join = input;
        }
        let (distance, partition) =
            (exprs.pop().expect("it was put last"), exprs.split_off(columns.len()));
        let (Plan::Join { kind: JoinKind::Inner, left, right, condition }, Some((metric, vectors))) =
            (join, distance.as_distance())
        else {
            return Ok(None);
        };
        let reads_only = |expr: &Expr, own: &ColumnSet| columns_of([expr]).is_subset(own);
        let keys = columns_of(partition.iter().filter(|key| matches!(key, Expr::Column(..))));
        let are_queries = |plan: &Plan| {
            partition.iter().all(|key| reads_only(key, &plan.column_set()))
                && plan.unique_keys(self.catalog).iter().any(|key| key.is_subset(&keys))
        };
        let Some((queries, items)) =
            [(left, right), (right, left)].into_iter().find(|(plan, _)| are_queries(plan))
        else {
            return Ok(None);
        };
        let JoinCondition { equalities, rest } =
            JoinCondition::split(condition, &queries.column_set());

        let mut unplaced: Vec<_> = columns.into_iter().zip(exprs).collect();
        let distances: Vec<_> = unplaced.extract_if(.., |(_, expr)| *expr == distance).collect();
        let mut side = |plan: &'_ Plan, is_query: bool| {
            let own = plan.column_set();
            let keys = equalities
                .iter()
                .map(|it| (if is_query { &it.left } else { &it.right }.clone(), it.null_matches));
            let vector = vectors
                .into_iter()
                .find(|vector| reads_only(vector, &own) && !columns_of([*vector]).is_empty());
            Some((
                vector?.clone(),
                keys.collect(),
                unplaced.extract_if(.., |(_, expr)| reads_only(expr, &own)).collect(),
            ))
        };
        let mut sides = Vec::new();
        for (plan, is_query) in [(queries, true), (items, false)] {
            sides.extend(side(plan, is_query).map(|(vector, keys, shown)| Side {
                plan,
                vector,
                keys,
                shown,
            }));
        }
        let Some([queries, items]) =
            sides.as_array().filter(|_| rest.is_empty() && unplaced.is_empty())
        else {
            return Ok(None);
        };

        let plan =
            Nearest { metric, limit, keys: equalities.len(), query_columns: queries.shown.len() };
        let flows =
            vec![self.side_flow([queries, items], true)?, self.side_flow([queries, items], false)?];
        let index = self.program.add(Stage::new(Flow::Union(flows), Operator::Nearest(plan)));
        let shown: Vec<_> =
            queries.shown.iter().chain(&items.shown).map(|(column, _)| column.clone()).collect();
        let mut stored = Stored::new(Access { index, key: Vec::new(), unique: false }, &shown);
        stored.columns.extend(
            distances.into_iter().map(|(column, _)| (column.id, (shown.len(), Type::Float8))),
        );
        Ok(Some(stored))
    }

    /// One side's rows, with NULLs for the columns of the other.
    fn side_flow(&mut self, sides: [&Side; 2], is_query: bool) -> Result<Flow> {
        let own = sides[usize::from(!is_query)];
        let mut exprs = vec![Expr::bool(is_query), own.vector.clone()];
        exprs.extend(own.keys.iter().map(|(key, _)| key.clone()));
        for side in sides {
            let is_own = std::ptr::eq(side, own);
            exprs.extend(side.shown.iter().map(|(column, expr)| {
                if is_own { expr.clone() } else { Expr::null(column.ty.clone()) }
            }));
        }
        let strict = own.keys.iter().filter(|(_, null_matches)| !null_matches);
        let is_matchable = Expr::and(strict.map(|(key, _)| is_not_null(key.clone())));
        Ok(self.stream(own.plan, &columns_of(&exprs))?.filter(&is_matchable).evaluate(&exprs))
    }
}
