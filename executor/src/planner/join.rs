//! Planning a join: its keys, and an index that could spare reading all of one side.

use datafusion_common::JoinType;
use freshet_expr::Expr;
use freshet_sql::Plan;
use freshet_sql::plan::{Equality, JoinCondition, JoinKind};
use freshet_types::{Error, Result};

use super::{Planned, Planner, bind, share};
use crate::keys;
use crate::node::Node;
use crate::operators::join::{Join, JoinKey, LEFT, RIGHT, Seek, drops_unmatched};
use crate::operators::shared::Keyed;

impl Planner<'_> {
    pub(super) fn join(
        &mut self,
        kind: &JoinKind,
        left: &Plan,
        right: &Plan,
        condition: &Expr,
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
        let mut sides = [self.plan(left, &[])?, self.plan(right, &[])?];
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

        let seekable = || [LEFT, RIGHT].into_iter().filter(|side| drops_unmatched(kind, *side));
        let mut seeks: Vec<_> =
            seekable().filter_map(|side| Self::seek(side, &sides[side].node, &keys)).collect();
        // The side that no round changes is not computed again for each.
        if let Some(fixed) = sides.iter().position(|side| side.rounds.is_empty())
            && !sides[1 - fixed].rounds.is_empty()
            && seeks.is_empty()
        {
            let input = &mut sides[fixed];
            if keys.is_empty() || !drops_unmatched(kind, fixed) {
                *input = share(input.clone());
            } else {
                let key = keys.iter().map(|key| key.sides[fixed].clone()).collect();
                let keyed = Keyed { input: input.node.clone(), key, slot: self.slots.indexes };
                self.slots.indexes += 1;
                input.node = Node::new(input.node.types.clone(), keyed);
                let key = keys::ascending(0..keys.len());
                seeks.push(Seek { side: fixed, index: 0, name: None, key, scan: None });
            }
        }

        let [left, right] = sides;
        let mut types = left.types_and(right.node.types.iter().cloned());
        if matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti) {
            types.truncate(left.ids.len());
            ids.truncate(left.ids.len());
        }
        let residual = (!residual.is_empty()).then(|| Expr::and(residual));
        let join = Join { kind, sides: [left.node, right.node], keys, residual, seeks };
        let rounds = [left.rounds, right.rounds].concat();
        Ok(Planned { rounds, ..Planned::leaf(Node::new(types, join), ids) })
    }

    /// The index of the relation that `node` scans whose key starts with the most of `keys`.
    fn seek(side: usize, node: &Node, keys: &[JoinKey]) -> Option<Seek> {
        let origin = |key: &JoinKey| node.operator.origin(keys::same_key_column(&key.sides[side])?);
        let origins: Vec<_> = keys.iter().map(origin).collect();
        let (scan, _) = origins.iter().flatten().next()?;
        let relation = &scan.paths.relation;
        let ordered = relation.indexes.iter().enumerate().filter(|(_, it)| it.is_ordered());
        let seeks = ordered.rev().map(|(position, index)| {
            let key = index.key.iter().map_while(|(attribute, order)| {
                let copies =
                    |origin: &Option<(_, usize)>| origin.is_some_and(|(_, at)| at == *attribute);
                Some((origins.iter().position(copies)?, *order))
            });
            let name = Some(index.name.as_ref().unwrap_or(&relation.name).clone());
            Seek { side, index: position, name, key: key.collect(), scan: Some(scan.paths.clone()) }
        });
        seeks.filter(|seek| !seek.key.is_empty()).max_by_key(|seek| seek.key.len())
    }
}
