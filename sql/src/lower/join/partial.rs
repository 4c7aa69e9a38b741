//! Semi, anti and outer joins, as sums of inner ones.
//!
//! The rows of L that have a match are L joined with a summary of R that matches each at most once.
//! Those that have none are L minus those, and an outer join adds them, padded, to the inner join.

use freshet_engine::plan::Flow;
use freshet_expr::{AggregateCall, Comparison, Expr, aggregate};
use freshet_types::{CastContext, Result};

use super::graph::{Input, compare, key_column};
use crate::lower::Lowering;
use crate::lower::collection::{Collection, Stream};
use crate::lower::frontier::Expiry;
use crate::lower::seals::{Seals, seal_of};
use crate::plan::{Column, ColumnId, ColumnSet, JoinCondition, JoinKind, Plan, columns_of};

/// One input, in an index, and its side of each equality.
struct Side {
    input: Input,
    keys: Vec<Column>,
}

/// A condition, apart from the columns in [`Side::keys`].
struct Condition {
    comparisons: Vec<Comparison>,
    rest: Vec<Expr>,
}

impl Condition {
    fn equalities(&self, left: &[Column], right: &[Column]) -> Vec<Expr> {
        let pairs = self.comparisons.iter().zip(left.iter().zip(right));
        pairs.map(|(comparison, (left, right))| compare(*comparison, left, right)).collect()
    }

    fn conjuncts(&self, left: &Side, right: &Side) -> Vec<Expr> {
        [self.equalities(&left.keys, &right.keys), self.rest.clone()].concat()
    }
}

impl Lowering<'_> {
    pub(in crate::lower) fn partial_join(
        &mut self,
        kind: &JoinKind,
        [left, right]: [&Plan; 2],
        condition: &Expr,
        needed: &ColumnSet,
    ) -> Result<Stream> {
        let JoinCondition { equalities, rest } =
            JoinCondition::split(condition, &left.column_set());
        let read = needed | &columns_of([condition]);
        let [on_left, on_right] =
            self.sealed(|it| it.of_pairs([left, right], condition)).unwrap_or_default();
        let left = self.side(left, equalities.iter().map(|it| &it.left), &read, &on_left)?;
        let mut right =
            self.side(right, equalities.iter().map(|it| &it.right), &read, &on_right)?;
        let left = self.stored_side(left, &read);
        let comparisons = equalities.iter().map(|equality| match equality.null_matches {
            true => Comparison::NotDistinct,
            false => Comparison::Eq,
        });
        let condition = Condition { comparisons: comparisons.collect(), rest };
        match kind {
            JoinKind::Semi => return Ok(self.matched(&left, &right, &condition, needed)),
            JoinKind::Anti => return Ok(self.unmatched(&left, &right, &condition, needed)),
            _ => right = self.stored_side(right, &read),
        }
        let inputs = vec![left.input.clone(), right.input.clone()];
        let inner = self.delta_join(inputs, condition.conjuncts(&left, &right), needed);
        let mut flows = vec![inner.flow];
        let preserved = if *kind == JoinKind::Full { 2 } else { 1 };
        for (side, other) in [(&left, &right), (&right, &left)].into_iter().take(preserved) {
            let unmatched = self.unmatched(side, other, &condition, needed);
            let padded = |column: &Column| match side.input.source.column(column.id) {
                Some(_) => column.expr(),
                None => Expr::null(column.ty.clone()),
            };
            flows.push(unmatched.evaluate(&inner.columns.iter().map(padded).collect::<Vec<_>>()));
        }
        Ok(Stream::union(flows, inner.columns))
    }

    fn side<'a>(
        &mut self,
        plan: &Plan,
        keys: impl Iterator<Item = &'a Expr>,
        read: &ColumnSet,
        paired: &Seals,
    ) -> Result<Side> {
        let mut input = self.join_input(plan, read, paired)?;
        let mut computed = Vec::new();
        let keys = keys.map(|key| {
            let column = key_column(key, &mut computed, &mut self.ids);
            // A summary has only the keys to tell its age by.
            input.expiry = seal_of(key, paired)
                .and_then(|seal| self.by_age(column.id, &seal))
                .or(input.expiry);
            column
        });
        let keys = keys.collect();
        input.source = input.source.extend(read, computed);
        Ok(Side { input, keys })
    }

    /// A side that is read several times must not repeat its flow each time.
    fn stored_side(&mut self, mut side: Side, read: &ColumnSet) -> Side {
        let key: Vec<ColumnId> = side.keys.iter().map(|key| key.id).collect();
        let read = read | &key.iter().copied().collect();
        side.input.source = self.store(side.input.source, &key, &read, side.input.expiry).into();
        side
    }

    fn unmatched(
        &mut self,
        left: &Side,
        right: &Side,
        condition: &Condition,
        needed: &ColumnSet,
    ) -> Stream {
        let Stream { flow, columns } = self.matched(left, right, condition, needed);
        let exprs: Vec<Expr> = columns.iter().map(Column::expr).collect();
        let all = left.input.source.clone().stream(needed).evaluate(&exprs);
        Stream::union(vec![all, Flow::Negate(Box::new(flow))], columns)
    }

    fn matched(
        &mut self,
        left: &Side,
        right: &Side,
        condition: &Condition,
        needed: &ColumnSet,
    ) -> Stream {
        let needed = left.input.source.own(needed);
        let reads_right =
            |conjunct: &Expr| !right.input.source.own(&columns_of([conjunct])).is_empty();
        let (across, own): (Vec<Expr>, Vec<Expr>) =
            condition.rest.iter().cloned().partition(reads_right);
        let right_keys: ColumnSet = right.keys.iter().map(|key| key.id).collect();
        let (summary, conjuncts) =
            if right.input.unique_keys.iter().any(|key| key.is_subset(&right_keys)) {
                (right.input.clone(), condition.conjuncts(left, right))
            } else if let Some((summary, keys, test)) = self.extremes(right, &across) {
                (summary, [condition.equalities(&left.keys, &keys), own, test].concat())
            } else {
                self.matching_values(left, right, condition)
            };
        self.delta_join(vec![summary, left.input.clone()], conjuncts, &needed)
    }

    /// A row for each of the right side's keys, where no more is needed to decide `across` than the
    /// least and greatest of one expression. Returns it, its keys, and what `across` becomes.
    fn extremes(
        &mut self,
        right: &Side,
        across: &[Expr],
    ) -> Option<(Input, Vec<Column>, Vec<Expr>)> {
        let (mut calls, mut test) = (Vec::new(), Vec::new());
        if let [conjunct] = across {
            let (comparison, outer, inner) = against(conjunct, &right.input.source)?;
            let names: &[&str] = match comparison {
                Comparison::Lt | Comparison::LtEq => &["max"],
                Comparison::Gt | Comparison::GtEq => &["min"],
                Comparison::NotEq => &["min", "max"],
                Comparison::Eq | Comparison::NotDistinct => return None,
            };
            for name in names {
                calls.push((self.ids.fresh(), extreme(name, inner)?));
            }
            test.push(Expr::or(calls.iter().map(|(id, call)| {
                Expr::compare(comparison, outer.clone(), Expr::Column(*id, call.ty.clone()))
            })));
        } else if !across.is_empty() {
            return None;
        }
        let keys: Vec<_> = right.keys.iter().map(|key| (self.ids.fresh(), key.expr())).collect();
        let summary = self.summarize(right.input.source.clone(), &keys, &calls, right.input.expiry);
        let keys: Vec<_> = keys.iter().map(|(id, key)| Column::new(*id, key.ty())).collect();
        Some((summary, keys, test))
    }

    /// The distinct values of the left columns in the condition for which there is a match, and
    /// how left rows join with them.
    fn matching_values(
        &mut self,
        left: &Side,
        right: &Side,
        condition: &Condition,
    ) -> (Input, Vec<Expr>) {
        let conjuncts = condition.conjuncts(left, right);
        let read = left.input.source.own(&columns_of(&conjuncts));
        let columns = read.iter().filter_map(|id| left.input.source.column(*id));
        // The condition may tell 1.0 from 1.00, so spellings are kept apart.
        let identities: Vec<Expr> = columns
            .map(|column| match column.ty.has_spellings() || !column.ty.is_comparable() {
                true => Expr::exact(column.expr()),
                false => column.expr(),
            })
            .collect();
        let pairs =
            self.delta_join(vec![right.input.clone(), left.input.clone()], conjuncts, &read);
        let keys: Vec<_> = identities.into_iter().map(|expr| (self.ids.fresh(), expr)).collect();
        let summary = self.summarize(pairs.into(), &keys, &[], left.input.expiry);
        let columns: Vec<_> = keys.iter().map(|(id, key)| Column::new(*id, key.ty())).collect();
        let back = (keys.into_iter().zip(&columns))
            .map(|((_, key), column)| Expr::compare(Comparison::NotDistinct, key, column.expr()));
        (summary, back.collect())
    }

    /// Groups rows, and frees the groups with them. Even without keys, no rows make no group.
    ///
    /// It counts as the smaller input, so that a view is filled from the rows that it summarises for.
    fn summarize(
        &mut self,
        rows: Collection,
        keys: &[(ColumnId, Expr)],
        calls: &[(ColumnId, AggregateCall)],
        expiry: Option<Expiry>,
    ) -> Input {
        let (unique_keys, mut keys) =
            (vec![keys.iter().map(|(id, _)| *id).collect()], keys.to_vec());
        if keys.is_empty() {
            keys.push((self.ids.fresh(), Expr::bool(true)));
        }
        let expiry = expiry.and_then(|expiry| {
            let at = keys.iter().position(
                |(_, key)| matches!(key, Expr::Column(id, _) if Some(*id) == expiry.age),
            )?;
            keys.swap(0, at);
            Some(Expiry { age: Some(keys[0].0), ..expiry })
        });
        let stored = self.reduce(rows, &keys, calls, expiry.map(|it| it.frontier), false);
        Input { expiry, ..Input::of_one_row(stored.into(), unique_keys) }
    }
}

/// A comparison as `outer op inner`, where `inner` reads only `source`, and `outer` does not.
fn against<'a>(
    conjunct: &'a Expr,
    source: &Collection,
) -> Option<(Comparison, &'a Expr, &'a Expr)> {
    let Expr::Compare(comparison, a, b) = conjunct else { return None };
    let reads = |expr: &Expr| {
        let columns = columns_of([expr]);
        let inside = source.own(&columns).len();
        (inside > 0, inside < columns.len())
    };
    match (reads(a), reads(b)) {
        ((false, _), (true, false)) => Some((*comparison, a, b)),
        ((true, false), (false, _)) => Some((comparison.flipped(), b, a)),
        _ => None,
    }
}

/// `min` or `max`, if there is one that keeps the type.
fn extreme(name: &str, argument: &Expr) -> Option<AggregateCall> {
    let resolved = aggregate::resolve(name, &[argument.ty()])?.ok()?;
    let ty = argument.ty().unmodified();
    let is_kept = resolved.ty.unmodified() == ty;
    let argument = argument.clone().cast(ty, CastContext::Implicit);
    is_kept.then(|| AggregateCall::new(resolved.function, vec![argument], resolved.ty))
}
