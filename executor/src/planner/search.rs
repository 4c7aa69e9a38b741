//! `ORDER BY v <=> $1 LIMIT k` over an HNSW index.
//!
//! The index proposes rows, which stand in for the relation's and are sorted like any others. Where
//! it cannot give enough, or there is a filter, all rows are read and the result is exact.

use freshet_engine::{RunBuilder, Snapshot, search_hnsw};
use freshet_expr::{Expr, SortKey};
use freshet_sql::Plan;
use freshet_types::key::Order;
use freshet_types::{Result, Value};

use super::Planner;
use crate::keys;

impl<'a> Planner<'a> {
    /// A snapshot in which the relation under `input` has only the proposed rows, and the index's name.
    pub(super) fn proposed(
        &self,
        mut input: &Plan,
        order: &[SortKey],
        rows: usize,
    ) -> Result<Option<(Snapshot, &'a str)>> {
        let ([SortKey { expr, order: Order::ASC }], Some(breadth)) = (order, self.search_breadth)
        else {
            return Ok(None);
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
            return Ok(None);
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
        });
        let Some(index) =
            index.filter(|index| is_constant(query) && self.snapshot.error(index.id).is_none())
        else {
            return Ok(None);
        };
        let Value::Bytes(query) = query.constant()? else { return Ok(None) };

        let found = search_hnsw(self.snapshot.index(index.id), metric, &query, breadth.max(rows));
        if found.len() < rows {
            return Ok(None);
        }
        let mut run = RunBuilder::new(0);
        (0_u32..)
            .zip(&found[..rows])
            .for_each(|(rank, (row, copies))| run.push(&rank.to_be_bytes(), row, *copies));
        let mut snapshot = self.snapshot.clone();
        snapshot.set_index(relation.indexes[0].id, run.finish().into());
        Ok(Some((snapshot, index.name.as_deref().unwrap_or_default())))
    }
}
