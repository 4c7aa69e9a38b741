//! Aggregates a table by its foreign key before it is joined, so that the view keeps no copy of it,
//! and a changed row of the other table costs its groups.
//!
//! ```sql
//! SELECT region, sum(amount) FROM orders JOIN customers c ON c.id = customer GROUP BY region
//! -- becomes
//! SELECT region, sum(part)
//! FROM (SELECT customer, sum(amount) AS part FROM orders GROUP BY customer) o
//!   JOIN customers c ON c.id = customer
//! GROUP BY region
//! ```
//!
//! The second aggregate goes too, if each of its groups has one row.

use std::mem::take;

use freshet_expr::{AggregateCall, Expr};

use super::join_tree::{JoinTree, Leaf};
use super::split_calls::SplitCalls;
use crate::catalog::Catalog;
use crate::optimizer::exprs::{reads_any, reads_only};
use crate::optimizer::nulls::is_null_when;
use crate::plan::{ColumnId, ColumnSet, Ids, Plan, columns_of, passes_through, rename_in};

pub fn aggregate_before_joining(plan: &mut Plan, catalog: &Catalog, ids: &mut Ids) {
    plan.for_each_mut(|plan| {
        let Plan::Aggregate { input, keys, calls } = &*plan else { return };
        let Some(tree) = JoinTree::of(input).filter(|_| !input.reads_working_table()) else {
            return;
        };
        let mut leaves = tree.leaves.iter();
        let Some(early) = leaves.find_map(|leaf| Early::of(leaf, &tree, keys, calls, catalog, ids))
        else {
            return;
        };
        let Plan::Aggregate { input, .. } = take(plan) else { unreachable!("matched above") };
        *plan = early.apply(*input, catalog, ids);
    });
}

/// The aggregate of one leaf, and what is left for after the join.
struct Early {
    leaf: ColumnSet,
    keys: Vec<(ColumnId, Expr)>,
    late_keys: Vec<(ColumnId, Expr)>,
    calls: SplitCalls,
}

impl Early {
    fn of(
        leaf: &Leaf,
        tree: &JoinTree,
        keys: &[(ColumnId, Expr)],
        calls: &[(ColumnId, AggregateCall)],
        catalog: &Catalog,
        ids: &mut Ids,
    ) -> Option<Self> {
        let own = leaf.plan.column_set();
        if !calls.iter().flat_map(|(_, call)| call.exprs()).all(|expr| reads_only(expr, &own)) {
            return None;
        }
        let mut kept = tree.foreign_key(&own, catalog)?;
        let (mut computed, mut late_keys) = (Vec::new(), keys.to_vec());
        for (_, key) in late_keys.iter_mut().filter(|(_, key)| reads_any(key, &own)) {
            if let Expr::Column(id, _) = key {
                kept.insert(*id);
            } else if reads_only(key, &own)
                && !key.can_fail()
                && (!leaf.is_padded || is_null_when(key, &own))
            {
                let column = ids.column(key.ty());
                computed.push((column.id, std::mem::replace(key, column.expr())));
            } else {
                return None;
            }
        }
        let plain = leaf.plan.columns().into_iter().filter(|column| kept.contains(&column.id));
        let early: Vec<_> =
            plain.map(|column| (column.id, column.expr())).chain(computed).collect();
        // A condition may tell 1.0 from 1.00, which a group would not.
        if early.iter().any(|(_, key)| key.ty().has_spellings() || !key.ty().is_comparable())
            || leaf.plan.unique_keys(catalog).iter().any(|key| key.is_subset(&kept))
        {
            return None;
        }
        let calls = SplitCalls::new(calls, leaf.is_padded.then_some(&own), keys.is_empty(), ids)?;
        Some(Self { leaf: own, keys: early, late_keys, calls })
    }

    fn apply(self, mut joined: Plan, catalog: &Catalog, ids: &mut Ids) -> Plan {
        let Self { leaf, mut keys, late_keys, calls: SplitCalls { mut early, late, results } } =
            self;
        let leaf = JoinTree::open(&mut joined, &leaf);
        // The keys take over the ids of the leaf's columns.
        let renamed = leaf.renumber(ids);
        let arguments = early.iter_mut().flat_map(|(_, call)| call.exprs_mut());
        keys.iter_mut()
            .map(|(_, key)| key)
            .chain(arguments)
            .for_each(|expr| rename_in(expr, &renamed));
        *leaf = take(leaf).aggregate(keys, early);

        let plain =
            late_keys.iter().map(|(_, key)| key).filter(|key| matches!(key, Expr::Column(..)));
        let plain = columns_of(plain);
        let shown = late_keys.iter().map(|(id, key)| (*id, Expr::Column(*id, key.ty())));
        let shown: Vec<_> = shown.chain(results.iter().cloned()).collect();
        if !late_keys.is_empty()
            && joined.unique_keys(catalog).iter().any(|key| key.is_subset(&plain))
        {
            let parts = late.into_iter().map(|(id, mut call)| (id, call.arguments.remove(0)));
            return joined.project(late_keys.into_iter().chain(parts).collect()).project(shown);
        }
        let groups = joined.aggregate(late_keys, late);
        if results.iter().all(passes_through) { groups } else { groups.project(shown) }
    }
}
