//! Planning a join: its keys, the order that it could keep, and how it could spare reading all of one side.

use datafusion_common::JoinType;
use freshet_expr::Expr;
use freshet_sql::Plan;
use freshet_sql::plan::{Equality, JoinCondition, JoinKind};
use freshet_types::{Error, Result};

use super::nested::{is_over_one_scan, stops_early};
use super::{Planned, Planner, Wish, bind, position, share};
use crate::keys;
use crate::node::Node;
use crate::operators::join::{Join, JoinKey, LEFT, RIGHT, Seek, drops_unmatched};
use crate::operators::scan::Scan;
use crate::operators::shared::Keyed;
use crate::operators::slices::KeptOrder;
use crate::operators::sort::Sorter;
use crate::sortedness::Sortedness;

impl Planner<'_> {
    pub(super) fn join(
        &mut self,
        kind: &JoinKind,
        left: &Plan,
        right: &Plan,
        condition: &Expr,
        wish: &Wish,
    ) -> Result<Planned> {
        let kind = match kind {
            JoinKind::Inner => JoinType::Inner,
            JoinKind::Left => JoinType::Left,
            JoinKind::Full => JoinType::Full,
            JoinKind::Semi => JoinType::LeftSemi,
            JoinKind::Anti => JoinType::LeftAnti,
            JoinKind::Single | JoinKind::Mark(_) => {
                return Err(Error::internal("a subquery's join was not optimised away"));
            }
        };
        let plans = [left, right];
        let is_repeatable =
            !plans.iter().any(|plan| plan.is_volatile()) && !condition.is_volatile();
        let can_lead = |side: &usize| {
            let own = plans[*side].column_set();
            (kind == JoinType::Inner || *side == LEFT && kind != JoinType::Full)
                && wish.iter().all(|(id, _)| own.contains(id))
        };
        let may_slice = self.is_under_limit && is_repeatable && !wish.is_empty();
        let lead = if may_slice { [LEFT, RIGHT].into_iter().find(can_lead) } else { None };
        let mut plan_side = |side: usize| {
            let planned = self.plan(plans[side], if lead == Some(side) { wish } else { &[] })?;
            Ok::<_, Error>((planned, self.last_scan.take()))
        };
        let ((left, left_scan), (right, right_scan)) = (plan_side(LEFT)?, plan_side(RIGHT)?);
        let mut sides = [left, right];
        let mut ids = [&sides[LEFT].ids[..], &sides[RIGHT].ids].concat();
        let JoinCondition { equalities, rest: mut residual } =
            JoinCondition::split(condition, &sides[LEFT].ids.iter().copied().collect());
        let key = |Equality { left, right, null_matches }| {
            Ok(JoinKey {
                sides: [sides[LEFT].bind(&left)?, sides[RIGHT].bind(&right)?],
                null_matches,
            })
        };
        let keys = equalities.into_iter().map(key).collect::<Result<Vec<_>>>()?;
        bind(&ids, &mut residual)?;

        let seek = |side: usize| {
            // An aggregate or a join makes its calls with effects for all rows, whichever are read.
            let reads_all =
                |plan: &Plan| matches!(plan, Plan::Aggregate { .. } | Plan::Join { .. });
            if !drops_unmatched(kind, side)
                || plans[side].has_effects() && plans[side].operators().any(reads_all)
            {
                return None;
            }
            Self::seek(side, &sides[side].node, &keys)
        };
        let (mut seeks, mut nested) = ([LEFT, RIGHT].map(seek), [None, None]);
        for (side, scan) in [(LEFT, left_scan), (RIGHT, right_scan)] {
            let is_test = matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti);
            // A seek for all rows at once is quicker, unless it reads rows that a run would not.
            let may_pay = seeks[side].is_none()
                || is_test
                || !residual.is_empty()
                || stops_early(plans[side]);
            if let Some(scan) = scan
                && may_pay
                && is_repeatable
                && (kind == JoinType::Inner || side == RIGHT && kind != JoinType::Full)
                && is_over_one_scan(plans[side])
            {
                let own = (plans[side], &sides[side], scan);
                nested[side] = self.nested(own, &sides[1 - side], condition, !keys.is_empty())?;
            }
        }
        // The side that no round changes is not computed again for each.
        if let Some(fixed) = sides.iter().position(|side| side.rounds.is_empty())
            && !sides[1 - fixed].rounds.is_empty()
            && seeks.iter().all(Option::is_none)
        {
            let input = &mut sides[fixed];
            nested[fixed].take_if(|_| !keys.is_empty());
            if keys.is_empty() || !drops_unmatched(kind, fixed) {
                *input = share(input.clone());
            } else {
                let key = keys.iter().map(|key| key.sides[fixed].clone()).collect();
                let keyed = Keyed { input: input.node.clone(), key, slot: self.slots.indexes };
                self.slots.indexes += 1;
                input.node = Node::new(input.node.types.clone(), keyed);
                input.sorted = Sortedness::NO;
                let key = keys::ascending(0..keys.len());
                seeks[fixed] = Some(Seek { index: 0, name: None, key, scan: None });
            }
        }

        let lead =
            lead.map(|side| (side, sides[side].sorted.clone())).filter(|(_, it)| !it.is_never());
        let [left, right] = sides;
        let mut types = left.types_and(right.node.types.iter().cloned());
        if matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti) {
            types.truncate(left.ids.len());
            ids.truncate(left.ids.len());
        }
        let residual = (!residual.is_empty()).then(|| Expr::and(residual));
        let (mut sorted, mut kept) = (Sortedness::NO, None);
        if let Some((side, input)) = lead {
            let key = wish.iter().map(|(id, order)| Ok((position(&ids, *id)?, *order)));
            let sorter = Sorter::by(types.clone().into(), key.collect::<Result<_>>()?);
            (sorted, kept) = (input.with_ties(), Some((side, KeptOrder { input, sorter })));
        }
        let sides = [left.node, right.node];
        let join = Join { kind, sides, keys, residual, seeks, nested, kept, is_repeatable };
        let rounds = [left.rounds, right.rounds].concat();
        Ok(Planned { node: Node::new(types, join), ids, sorted, rounds })
    }

    /// Among the relations that `node` scans, the index whose key starts with the most of `keys`.
    fn seek(side: usize, node: &Node, keys: &[JoinKey]) -> Option<Seek> {
        let origin = |key: &JoinKey| node.origin(keys::same_key_column(&key.sides[side])?);
        let (origins, mut seeks): (Vec<_>, _) = (keys.iter().map(origin).collect(), Vec::new());
        for (scan, _) in origins.iter().flatten() {
            let relation = &scan.paths.relation;
            for (position, index) in
                relation.indexes.iter().enumerate().filter(|it| it.1.is_ordered())
            {
                let key = index.key.iter().map_while(|(attribute, order)| {
                    let copies = |origin: &Option<(&Scan, usize)>| {
                        origin.is_some_and(|(own, at)| std::ptr::eq(own, *scan) && at == *attribute)
                    };
                    Some((origins.iter().position(copies)?, *order))
                });
                let name = Some(index.name.as_ref().unwrap_or(&relation.name).clone());
                let (key, scan) = (key.collect(), Some(scan.paths.clone()));
                seeks.push(Seek { index: position, name, key, scan });
            }
        }
        seeks
            .into_iter()
            .rev()
            .filter(|seek| !seek.key.is_empty())
            .max_by_key(|seek| seek.key.len())
    }
}
