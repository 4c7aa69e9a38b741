//! Planning an aggregate: by slices where its input has the wished order, and from a few rows where
//! only the first of some order matter.

use freshet_expr::{AggregateCall, AggregateFunction, Expr};
use freshet_sql::Plan;
use freshet_sql::plan::{ColumnId, is_not_null};
use freshet_types::key::Order;
use freshet_types::{Result, Type};

use super::{Planned, Planner, Wish, bind, position};
use crate::access::Sorted;
use crate::keys::same_key_column;
use crate::node::Node;
use crate::operators::aggregate::Aggregate;
use crate::operators::rows::Union;
use crate::operators::slices::KeptOrder;
use crate::operators::sort::Sorter;
use crate::sortedness::Sortedness;

type Calls = [(ColumnId, AggregateCall)];

/// Whether the calls only tell if there is a row, as those of `EXISTS` do.
fn is_existence(calls: &Calls) -> bool {
    matches!(calls, [(_, call)] if call.function == AggregateFunction::BoolOr
        && call.arguments == [Expr::bool(true)]
        && call.filter.is_none())
}

fn are_extremes(calls: &Calls) -> bool {
    let is_extreme = |call: &AggregateCall| {
        matches!(call.function, AggregateFunction::Min | AggregateFunction::Max)
            && matches!((&call.arguments[..], &call.filter), ([Expr::Column(..)], None))
    };
    !calls.is_empty() && calls.iter().all(|(_, call)| is_extreme(call))
}

/// Whether a few rows of a group can settle all the calls.
pub(super) fn needs_first_rows(calls: &Calls) -> bool {
    is_existence(calls) || are_extremes(calls)
}

impl Planner<'_> {
    pub(super) fn aggregate(
        &mut self,
        input: &Plan,
        keys: &[(ColumnId, Expr)],
        calls: &Calls,
        wish: &Wish,
    ) -> Result<Planned> {
        let beneath = |(id, order): &(ColumnId, Order)| {
            Some((same_key_column(&keys.iter().find(|(key, _)| key == id)?.1)?, *order))
        };
        let mut passed: Vec<_> =
            wish.iter().map(beneath).collect::<Option<_>>().unwrap_or_default();
        let input = if keys.is_empty() || self.has_one_group {
            passed.clear();
            self.one_group(input, calls, !keys.is_empty())?
        } else {
            if !self.is_under_limit || input.is_volatile() {
                passed.clear();
            }
            self.with_limit(!passed.is_empty(), |planner| planner.plan(input, &passed))?
        };
        let ids = keys.iter().map(|(id, _)| *id).chain(calls.iter().map(|(id, _)| *id));
        let ids: Vec<_> = ids.collect();
        let mut keys: Vec<_> = keys.iter().map(|(_, key)| key.clone()).collect();
        let mut calls: Vec<_> = calls.iter().map(|(_, call)| call.clone()).collect();
        bind(
            &input.ids,
            keys.iter_mut().chain(calls.iter_mut().flat_map(|call| call.exprs_mut())),
        )?;
        let types = keys.iter().map(Expr::ty).chain(calls.iter().map(|call| call.ty.clone()));
        let types: Vec<Type> = types.collect();

        let (mut sorted, mut kept) = (Sortedness::NO, None);
        if !passed.is_empty() && !input.sorted.is_never() {
            let key = |wish: &Wish, ids: &[ColumnId]| -> Result<Vec<_>> {
                wish.iter().map(|(id, order)| Ok((position(ids, *id)?, *order))).collect()
            };
            let sorter = Sorter::by(types.clone().into(), key(wish, &ids)?);
            let order = KeptOrder { input: input.sorted.clone(), sorter };
            (sorted, kept) = (input.sorted.with_ties(), Some((order, key(&passed, &input.ids)?)));
        }
        let node = Node::new(types, Aggregate { input: input.node.clone(), keys, calls, kept });
        Ok(Planned { sorted, ..input.under(node, ids) })
    }

    /// Plans the input of an aggregate that has one group. One row shows that there is any, and one
    /// is enough for each `min` or `max` of a column that an index orders.
    fn one_group(&mut self, input: &Plan, calls: &Calls, has_keys: bool) -> Result<Planned> {
        if is_existence(calls) && !input.has_effects() {
            let rows = self.with_limit(true, |planner| planner.plan(input, &[]))?;
            return Ok(self.cut(Expr::int8(0), Expr::int8(1), false).apply(rows, &[], &[]));
        }
        let mut source = input;
        while let Plan::Filter { input, .. } | Plan::Project { input, .. } = source {
            source = input;
        }
        let all = self.with_limit(false, |planner| planner.plan(input, &[]))?;
        let is_repeatable = calls.len() == 1 || !input.is_volatile();
        if !are_extremes(calls) || !matches!(source, Plan::Scan { .. }) || !is_repeatable {
            return Ok(all);
        }
        let mut firsts = Vec::new();
        for (_, call) in calls {
            firsts.push([self.first_row(input, call, true)?, self.first_row(input, call, false)?]);
        }
        // An index may give a call's order with its NULLs at either end.
        let either = |[one, other]: &[Planned; 2], found: &dyn Fn(&Planned) -> Node| {
            let or_else = |first: &Planned, otherwise: Node| {
                let found = found(first);
                first
                    .sorted
                    .switch(|it| if it == Sorted::No { otherwise.clone() } else { found.clone() })
            };
            or_else(one, or_else(other, all.node.clone()))
        };
        let mut inputs: Vec<_> =
            firsts.iter().map(|first| either(first, &|first| first.node.clone())).collect();
        // A group whose values are all NULL has no first row, but is a group.
        if has_keys {
            inputs.push(
                self.cut(Expr::int8(0), Expr::int8(1), false).apply(all.clone(), &[], &[]).node,
            );
        }
        let mut node = Node::new(all.node.types.clone(), Union { inputs });
        for first in &firsts {
            node = either(first, &|_| node.clone());
        }
        Ok(Planned { node, ..all })
    }

    /// The first row in the order of a `min` or `max`, which is the right one if it is sorted.
    fn first_row(
        &mut self,
        input: &Plan,
        call: &AggregateCall,
        nulls_first: bool,
    ) -> Result<Planned> {
        let column @ Expr::Column(id, ty) = &call.arguments[0] else {
            unreachable!("it is an extreme")
        };
        let order = Order { descending: call.function == AggregateFunction::Max, nulls_first };
        let ordered = self.filter(input, &is_not_null(column.clone()), &[(*id, order)])?;
        let key = [(ordered.position(*id)?, order)];
        // The aggregate chooses among the spellings of the best value.
        Ok(self.cut(Expr::int8(0), Expr::int8(1), ty.has_spellings()).apply(ordered, &[], &key))
    }
}
