//! Rewrites a bound query into one without correlation that is cheap to run and to maintain.
//!
//! The result has only `Inner`, `Left`, `Full`, `Semi` and `Anti` joins, and `Apply` where a join would
//! repeat or skip volatile calls. Row counts decide nothing but the order of joins, which comes last and
//! makes no column, so they never decide a tie.

pub(crate) mod anchor;
mod anti_joins;
mod constants;
mod decorrelate;
pub(crate) mod exprs;
mod first_element;
mod join_graph;
mod join_order;
pub(crate) mod laziness;
mod limited_ranks;
pub(crate) mod nulls;
mod outer_joins;
mod projections;
mod prune;
mod pushdown;
pub(crate) mod shared;
mod simplify;
pub(crate) mod top_k;

use std::collections::BTreeMap;

use freshet_expr::Expr;
use freshet_types::Result;

use self::decorrelate::Decorrelation;
use self::join_order::JoinOrder;
use self::shared::each_tree;
use crate::catalog::{Catalog, Oid};
use crate::plan::{Ids, JoinKind, Plan, Query, rename_in};

/// `rows` gives the size of each table and materialized view.
pub fn optimize(mut query: Query, catalog: &Catalog, rows: &dyn Fn(Oid) -> u64) -> Result<Query> {
    let read = read_columns(&query);
    let mut plan = std::mem::take(&mut query.plan);
    if plan.all_operators().flat_map(Plan::exprs).any(Expr::is_volatile) {
        decorrelate::keep_correlation(&mut plan);
    }
    prune::prune(&mut plan, &read, catalog);
    // As in PostgreSQL, a constant that fails does so even if no row would reach it.
    plan.try_for_all_mut(&mut |plan| {
        plan.exprs_mut().into_iter().try_for_each(|expr| {
            expr.fold_constants();
            expr.check_constants()
        })
    })?;

    let normalize = |plan| {
        let mut plan = projections::lift(plan);
        simplify::simplify(&mut plan);
        pushdown::push_down(plan, catalog)
    };
    if plan.operators().all(is_simple) {
        plan = normalize(plan);
    } else {
        let mut ids = Ids::after(&plan);
        shared::inline(&mut plan, &mut ids);
        if plan.all_operators().any(is_subquery) {
            each_tree(&mut plan, |plan| Ok(normalize(laziness::guard_subqueries(plan))))?;
            prune::prune(&mut plan, &read, catalog);
            let mut decorrelation = Decorrelation::new(catalog, &mut ids);
            each_tree(&mut plan, |plan| decorrelation.run(plan))?;
            shared::inline(&mut plan, &mut ids);
        }
        each_tree(&mut plan, |plan| {
            let mut plan = normalize(plan);
            anti_joins::keep_only_unmatched(&mut plan, catalog);
            let mut plan = projections::lift(plan);
            top_k::limit_ranked_windows(&mut plan);
            limited_ranks::limit_ranks(&mut plan);
            Ok(plan)
        })?;
    }
    prune::prune(&mut plan, &read, catalog);
    if plan.all_operators().any(first_element::is_candidate) {
        each_tree(&mut plan, |mut plan| {
            first_element::keep_first_elements(&mut plan);
            Ok(plan)
        })?;
    }
    if plan.all_operators().any(|plan| matches!(plan, Plan::Join { .. })) {
        each_tree(&mut plan, |plan| Ok(JoinOrder { catalog, rows }.run(plan)))?;
    }
    Ok(with_plan(query, plan))
}

/// Most statements have only these operators, and need only some of the rewrites.
fn is_simple(plan: &Plan) -> bool {
    use Plan::{Aggregate, Filter, Project, Scan, TopK, Values};
    matches!(
        plan,
        Scan { .. }
            | Values { .. }
            | Filter { .. }
            | Project { .. }
            | Aggregate { .. }
            | TopK { .. }
    )
}

fn is_subquery(plan: &Plan) -> bool {
    match plan {
        Plan::Join { kind: JoinKind::Single | JoinKind::Mark(_), .. } => true,
        Plan::Join { right, .. } => !right.outer_columns().is_empty(),
        _ => false,
    }
}

fn read_columns(query: &Query) -> Vec<usize> {
    let mut read: Vec<usize> = query.output.iter().map(|(_, column)| column.id).collect();
    query.order.iter().for_each(|key| key.expr.visit_columns(&mut |id| read.push(id)));
    read
}

/// A last `Project` that only renames is folded into the query's output.
fn with_plan(mut query: Query, plan: Plan) -> Query {
    let source = |(id, expr): &(usize, Expr)| match expr {
        Expr::Column(source, _) => Some((*id, *source)),
        _ => None,
    };
    let renames: Option<BTreeMap<usize, usize>> = match &plan {
        Plan::Project { columns, .. } => columns.iter().map(source).collect(),
        _ => None,
    };
    query.plan = match (plan, renames) {
        (Plan::Project { input, .. }, Some(renames)) => {
            query.output.iter_mut().for_each(|(_, column)| column.id = renames[&column.id]);
            query.order.iter_mut().for_each(|key| rename_in(&mut key.expr, &renames));
            *input
        }
        (plan, _) => plan,
    };
    query
}
