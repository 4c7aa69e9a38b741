//! Optimises a view's query, with the rewrites that only a maintained query needs.

mod clock;
mod clock_values;
mod dense_ranks;
mod join_tree;
mod nearest_rows;
mod partial_sums;
mod split_calls;

use freshet_expr::{AggregateCall, Expr};
use freshet_types::{Error, Result};

pub use self::clock::CLOCK_OID;
use crate::catalog::{Catalog, Oid, Upkeep};
use crate::optimize;
use crate::optimizer::shared::each_tree;
use crate::plan::{Ids, Query};

/// Adds the clock to the catalog if the query needs it.
pub fn for_upkeep(
    mut query: Query,
    upkeep: &Upkeep,
    catalog: &mut Catalog,
    rows: &dyn Fn(Oid) -> u64,
) -> Result<Query> {
    if query.exprs().any(Expr::reads_clock) {
        catalog.add_stand_in(clock::relation());
        query = without_now(query, catalog, rows)?;
    }
    let mut query = optimize(query, catalog, rows)?;
    // These rules would hide which rows a watermark has closed, call a model twice for a row, or change the
    // order in which each `deduplicate` finds its rows again after a refill.
    let has_watermark = |oid: &Oid| catalog.relation(*oid).timing.watermark.is_some();
    let has_lasting_state = upkeep.trails
        || query.relations().iter().any(has_watermark)
        || query.aggregates().any(AggregateCall::has_memory);
    if !has_lasting_state {
        let mut ids = Ids::after(&query.plan);
        each_tree(&mut query.plan, |mut plan| {
            nearest_rows::join_only_nearest(&mut plan, &mut ids);
            dense_ranks::keep_leading_values(&mut plan, &mut ids);
            partial_sums::aggregate_before_joining(&mut plan, catalog, &mut ids);
            Ok(plan)
        })?;
    }
    Ok(query)
}

fn without_now(mut query: Query, catalog: &Catalog, rows: &dyn Fn(Oid) -> u64) -> Result<Query> {
    clock::follow(&mut query.plan);
    if query.exprs().any(Expr::reads_clock) {
        // This moves a threshold that a subquery or CTE names into the comparisons that read it.
        query = optimize(query, catalog, rows)?;
        clock::follow(&mut query.plan);
    }
    let left = query.exprs().find_map(|expr| expr.first_function(|function| function.is_clock()));
    match left {
        Some(name) => Err(Error::unsupported(format!("{name}() here in a materialized view"))
            .with_detail("It would change every row at every moment.")
            .with_hint(
                "A view may compare a row with the clock, as in ts > now() - interval '1 hour'.",
            )),
        None => Ok(query),
    }
}
