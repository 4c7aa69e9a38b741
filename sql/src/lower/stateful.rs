//! Aggregates, limits and windows: each ends a flow that has computed its keys and arguments.

use freshet_engine::IndexId;
use freshet_engine::plan::{Operator, Reduce, Stage, TopK, Window};
use freshet_expr::window::Dependence;
use freshet_expr::{AggregateCall, Context, Expr, SortKey, WindowCall};
use freshet_types::Result;

use super::collection::{Access, Collection, Stored, Stream};
use super::frontier::Expiry;
use super::rewrite::CLOCK_OID;
use super::seals::{Seal, all_calls, leading_time, seal_of};
use super::{Lowering, intern};
use crate::catalog::Accepted;
use crate::plan::{Column, ColumnId, Plan, columns_of, row_counts};

/// The input of a [`TopK`] or a [`Window`], and where its keys are.
struct Partitioned {
    stream: Stream,
    partition: Vec<usize>,
    order: Vec<SortKey>,
}

impl Lowering<'_> {
    pub(super) fn aggregate(
        &mut self,
        input: &Plan,
        keys: &[(ColumnId, Expr)],
        calls: &[(ColumnId, AggregateCall)],
    ) -> Result<Collection> {
        let (mut keys, only_grows) = (keys.to_vec(), self.only_grows(input));
        let seal = self.lead_with_sealed(input, &mut keys, |(_, key)| key);
        let deduplicate = calls.iter().find(|(_, call)| call.has_memory());
        // What `deduplicate` has accepted is never freed, since a refill starts from it.
        let expiry = seal.filter(|_| deduplicate.is_none()).map(|seal| self.frontier(&seal));
        let arguments = calls.iter().flat_map(|(_, call)| call.exprs());
        let read = columns_of(keys.iter().map(|(_, key)| key).chain(arguments));
        let source = self.lower(input, &read)?;
        let reduced = self.reduce(source, &keys, calls, expiry, only_grows);
        if let Some((id, call)) = deduplicate.filter(|_| self.working.is_empty()) {
            let reads = input.all_operators().filter_map(|plan| match plan {
                Plan::Scan { relation, .. } if *relation != CLOCK_OID => Some(*relation),
                _ => None,
            });
            let (index, record) = (reduced.indexes[0].index, call.ty.clone());
            let accepted = Accepted { index, keys: keys.len(), record, reads: reads.collect() };
            self.accepted.insert(*id, accepted);
        }
        Ok(readable(reduced, expiry))
    }

    fn only_grows(&mut self, plan: &Plan) -> bool {
        self.changes.as_mut().is_some_and(|changes| changes.only_grows(plan))
    }

    /// Puts first a key that a watermark closes, if there is one, and gives its seal.
    fn lead_with_sealed<K>(
        &mut self,
        input: &Plan,
        keys: &mut [K],
        expr: fn(&K) -> &Expr,
    ) -> Option<Seal> {
        let seals = self.sealed(|changes| changes.seals(input))?;
        let sealed =
            keys.iter().enumerate().filter_map(|(at, key)| Some((at, seal_of(expr(key), &seals)?)));
        let (at, seal) = sealed.min_by_key(|(_, seal)| seal.lag)?;
        keys.swap(0, at);
        Some(seal)
    }

    pub(super) fn reduce(
        &mut self,
        input: Collection,
        keys: &[(ColumnId, Expr)],
        calls: &[(ColumnId, AggregateCall)],
        expiry: Option<IndexId>,
        only_grows: bool,
    ) -> Stored {
        // Views share the state however they order their calls, unless another order makes a mirror.
        let calls = self.as_shown(keys, calls).unwrap_or_else(|| {
            let mut calls = calls.to_vec();
            calls.sort_by_cached_key(|(_, call)| format!("{call:?}"));
            calls
        });
        let mut exprs: Vec<Expr> = keys.iter().map(|(_, key)| key.clone()).collect();
        let mut lowered = Vec::new();
        for (_, call) in &calls {
            let mut call = guard_arguments(call.clone());
            for expr in call.exprs_mut() {
                *expr = Expr::Column(intern(&mut exprs, expr), expr.ty());
            }
            lowered.push(call);
        }
        let input = input.stream(&columns_of(&exprs)).evaluate(&exprs);
        let operator = Operator::Reduce(Reduce { keys: keys.len(), calls: lowered });
        let index = self.program.add(Stage { expiry, only_grows, ..Stage::new(input, operator) });
        let results = calls.iter().map(|(id, call)| Column::new(*id, call.ty.clone()));
        let columns: Vec<_> =
            keys.iter().map(|(id, key)| Column::new(*id, key.ty())).chain(results).collect();
        Stored::new(Access { index, key: (0..keys.len()).collect(), unique: true }, &columns)
    }

    /// The calls in the view's order, if it shows the keys and then each call. The view is then a mirror.
    fn as_shown(
        &self,
        keys: &[(ColumnId, Expr)],
        calls: &[(ColumnId, AggregateCall)],
    ) -> Option<Vec<(ColumnId, AggregateCall)>> {
        let (leading, rest) = self.shown.split_at_checked(keys.len())?;
        let mut ordered = calls.to_vec();
        ordered.sort_by_key(|(id, _)| rest.iter().position(|shown| shown == id));
        let is_shown =
            keys.iter().map(|(id, _)| id).eq(leading) && ordered.iter().map(|(id, _)| id).eq(rest);
        is_shown.then_some(ordered)
    }

    pub(super) fn top_k(
        &mut self,
        input: &Plan,
        partition: &[Expr],
        order: &[SortKey],
        [offset, limit]: [&Expr; 2],
        with_ties: bool,
    ) -> Result<Collection> {
        let (offset, limit) = row_counts(offset, limit, &Context::default())?;
        if let (0, Some(limit @ 1..), false) = (offset, limit, with_ties)
            && let Some(nearest) = self.nearest(input, partition, order, limit as i64)?
        {
            return Ok(nearest.into());
        }
        let (mut partition, only_grows) = (partition.to_vec(), self.only_grows(input));
        let seal = self.lead_with_sealed(input, &mut partition, |key| key);
        let expiry = seal.map(|seal| self.frontier(&seal));
        let Partitioned { stream, partition, order } =
            self.partitioned(input, &partition, order)?;
        let key = partition.clone();
        let operator = Operator::TopK(TopK { partition, order, offset, limit, with_ties });
        let index =
            self.program.add(Stage { expiry, only_grows, ..Stage::new(stream.flow, operator) });
        Ok(readable(Stored::new(Access { index, key, unique: false }, &stream.columns), expiry))
    }

    pub(super) fn window(
        &mut self,
        input: &Plan,
        partition: &[Expr],
        order: &[SortKey],
        calls: &[(ColumnId, WindowCall)],
    ) -> Result<Collection> {
        let mut partition = partition.to_vec();
        let seal = self.lead_with_sealed(input, &mut partition, |key| key);
        let closing = seal.map(|seal| Expiry::by_key(self.frontier(&seal)));
        let seals = self.sealed(|changes| changes.seals(input)).unwrap_or_default();
        let time =
            leading_time(order, &seals).filter(|_| all_calls(order, calls, Dependence::is_local));
        let Partitioned { stream, partition, order } =
            self.partitioned(input, &partition, order)?;
        let expiry = closing.or_else(|| {
            let (_, seal) = time?;
            let Expr::Column(at, _) = order[0].expr else { unreachable!("keys are columns") };
            self.by_age(stream.columns[at].id, &seal)
        });
        let mut bound: Vec<WindowCall> = calls.iter().map(|(_, call)| call.clone()).collect();
        for expr in bound.iter_mut().flat_map(WindowCall::exprs_mut) {
            *expr = stream.bind(expr);
            expr.fold_constants();
        }
        let key = partition.clone();
        let operator = Operator::Window(Window { partition, order, calls: bound });
        let mut columns = stream.columns.clone();
        let index = self.program.add(stream.into_stage(operator, expiry));
        columns.extend(calls.iter().map(|(id, call)| Column::new(*id, call.ty.clone())));
        let stored = Stored::new(Access { index, key, unique: false }, &columns);
        Ok(readable(stored, expiry.map(|it| it.frontier)))
    }

    /// All the input's columns in the order in which they break ties, then any computed keys.
    fn partitioned(
        &mut self,
        input: &Plan,
        partition: &[Expr],
        order: &[SortKey],
    ) -> Result<Partitioned> {
        let mut columns = input.columns();
        columns.sort_by_key(|column| column.id);
        let mut exprs: Vec<Expr> = columns.iter().map(Column::expr).collect();
        let partition = partition.iter().map(|expr| intern(&mut exprs, expr)).collect();
        let placed = |key: &SortKey| SortKey {
            expr: Expr::Column(intern(&mut exprs, &key.expr), key.expr.ty()),
            order: key.order,
        };
        let order = order.iter().map(placed).collect();
        let flow = self.evaluate(input, &exprs)?;
        let computed = &exprs[columns.len()..];
        columns.extend(computed.iter().map(|expr| self.ids.column(expr.ty())));
        Ok(Partitioned { stream: Stream::new(flow, columns), partition, order })
    }
}

/// An index that frees its rows can be followed, but not looked up.
fn readable(stored: Stored, expiry: Option<IndexId>) -> Collection {
    match expiry {
        Some(_) => stored.stream(&stored.columns.keys().copied().collect()).into(),
        None => stored.into(),
    }
}

/// Keeps arguments from failing on rows that the call's `FILTER` leaves out.
fn guard_arguments(mut call: AggregateCall) -> AggregateCall {
    let Some(filter) = call.filter.take() else { return call };
    for expr in call.exprs_mut().filter(|expr| expr.can_fail()) {
        let otherwise = Box::new(Expr::null(expr.ty()));
        *expr = Expr::Case { branches: vec![(filter.clone(), expr.clone())], otherwise };
    }
    AggregateCall { filter: Some(filter), ..call }
}
