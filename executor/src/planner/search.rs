//! Finding an HNSW index for `ORDER BY v <=> $1 LIMIT k`. A query with a filter has none.

use std::sync::Arc;

use freshet_expr::{Expr, SortKey};
use freshet_sql::Plan;
use freshet_types::key::Order;

use super::{Planner, Unordered};
use crate::execution::Counts;
use crate::keys;
use crate::operators::search::Search;

impl Planner<'_> {
    /// The search that can stand in for the scan under `input`.
    pub(super) fn find_search(
        &self,
        mut input: &Plan,
        order: &[SortKey],
        counts: &Arc<Counts>,
    ) -> Option<Search> {
        let ([SortKey { expr, order: Order::ASC }], Unordered::First) = (order, self.unordered)
        else {
            return None;
        };
        let mut distance = expr.clone();
        while let Plan::Project { input: below, columns } = input {
            distance.replace_columns(&mut |id, _| {
                columns.iter().find(|(own, _)| *own == id).map(|(_, expr)| expr.clone())
            });
            input = below;
        }
        let (Plan::Scan { relation, columns }, Some((metric, [a, b]))) =
            (input, distance.as_distance())
        else {
            return None;
        };
        let is_constant =
            |expr: &Expr| !expr.is_volatile() && freshet_sql::plan::columns_of([expr]).is_empty();
        let (column, query) = if is_constant(b) { (a, b) } else { (b, a) };
        let attribute =
            columns.iter().find(|(_, own)| Some(own.id) == keys::same_key_column(column));
        let relation = self.catalog.relation(*relation);
        let index = relation.indexes.iter().find(|index| {
            index.hnsw.is_some_and(|hnsw| hnsw.metric == metric)
                && attribute.is_some_and(|(id, _)| relation.attributes[index.key[0].0].id == *id)
        })?;
        is_constant(query).then(|| Search {
            index: index.id,
            name: index.name.clone().unwrap_or_default(),
            metric,
            query: query.clone(),
            counts: counts.clone(),
        })
    }
}
