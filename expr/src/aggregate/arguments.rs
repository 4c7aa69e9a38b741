//! What each row of a batch gives to an aggregate call.

use std::sync::OnceLock;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use freshet_types::key::{self, Order};
use freshet_types::row::Cell;
use freshet_types::{Batch, Result, Rows, Type, Value, row};

use super::{AggregateFunction, Family};
use crate::{AggregateCall, Context, Expr};

/// A call's arguments and filter, evaluated for each row of a batch.
///
/// To the functions that keep their values, a row is a *key*, which orders and equates values, and
/// *cells*, which spell them. Among equal keys the least cells come first and stand for the rest.
pub struct Arguments {
    rows: usize,
    /// The rows that count: those that pass the filter, less the NULLs that the function skips.
    present: Option<NullBuffer>,
    pub(super) values: Vec<ArrayRef>,
    sort: Vec<(ArrayRef, Type, Order)>,
    direct: Option<ArrayRef>,
    keys: OnceLock<Rows>,
    cells: OnceLock<Rows>,
}

impl Arguments {
    /// The call's expressions name columns by position.
    pub fn evaluate(call: &AggregateCall, batch: &Batch, context: &Context) -> Result<Self> {
        let mask = call
            .filter
            .as_ref()
            .map(|filter| filter.evaluate_predicate(batch, context))
            .transpose()?;
        let evaluate = |expr: &Expr| match &mask {
            Some(mask) if expr.can_fail() => {
                let passed = expr.evaluate(&batch.filter(mask), context)?;
                let mut positions = 0..;
                let spread = mask.values().iter().map(|passes| passes.then(|| positions.next())?);
                Ok(take(&passed, &spread.collect::<UInt32Array>(), None)?)
            }
            _ => expr.evaluate(batch, context),
        };
        let family = call.function.family();
        let values = aggregated(call).map(evaluate).collect::<Result<Vec<_>>>()?;

        let mut sort = Vec::new();
        if call.function.is_order_sensitive() {
            for key in &call.order {
                sort.push((evaluate(&key.expr)?, key.expr.ty(), key.order));
            }
        }
        if let Some(order) = value_order(call) {
            let typed = values.iter().zip(aggregated(call));
            sort.extend(typed.map(|(column, expr)| (column.clone(), expr.ty(), order)));
        }
        let direct = (family == Family::Percentile).then(|| evaluate(&call.arguments[0]));
        let direct = direct.transpose()?;

        let strict = strict_values(call);
        let mut present = mask.map(|mask| NullBuffer::new(mask.values().clone()));
        for column in values[..strict].iter().filter(|column| column.null_count() > 0) {
            present = NullBuffer::union(present.as_ref(), column.nulls());
        }
        let (keys, cells) = Default::default();
        Ok(Self { rows: batch.rows, present, values, sort, direct, keys, cells })
    }

    /// Rows that all count, from their cells.
    pub fn decode(call: &AggregateCall, cells: &[&[u8]]) -> Self {
        Self {
            rows: cells.len(),
            present: None,
            values: decode_columns(call, cells),
            sort: Vec::new(),
            direct: None,
            keys: OnceLock::new(),
            cells: OnceLock::new(),
        }
    }

    pub(super) fn is_present(&self, row: usize) -> bool {
        self.present.as_ref().is_none_or(|present| present.is_valid(row))
    }

    /// Visits the rows that count.
    #[inline(always)]
    pub fn for_each(&self, visit: impl FnMut(usize)) {
        match &self.present {
            None => (0..self.rows).for_each(visit),
            Some(present) => present.valid_indices().for_each(visit),
        }
    }

    /// Each row's key: the call's order, then its values. `max` descends, so that its winner is
    /// first too.
    pub fn keys(&self) -> &Rows {
        self.keys.get_or_init(|| {
            let parts: Vec<_> =
                self.sort.iter().map(|(column, ty, order)| (column, ty, *order)).collect();
            key::encode(&parts, self.rows)
        })
    }

    pub fn cells(&self) -> &Rows {
        self.cells.get_or_init(|| row::encode(&self.values, self.rows))
    }

    /// The cell of a percentile's fraction, which is the same for all rows of a group.
    pub fn fraction(&self, row: usize) -> Vec<u8> {
        let column = self.direct.as_ref().expect("a percentile has a direct argument");
        row::encode(&[column.slice(row, 1)], 1).get(0).to_vec()
    }
}

/// The expressions whose values are aggregated.
pub(super) fn aggregated(call: &AggregateCall) -> impl Iterator<Item = &Expr> {
    let (arguments, order): (&[_], &[_]) = match call.function.is_ordered_set() {
        true => (&[], &call.order),
        false => (&call.arguments, &[]),
    };
    arguments.iter().chain(order.iter().map(|key| &key.expr))
}

/// How a call orders its values, unless it keeps only their totals.
pub(super) fn value_order(call: &AggregateCall) -> Option<Order> {
    match call.function {
        function if function.family() == Family::Linear && !call.distinct => None,
        AggregateFunction::Max | AggregateFunction::TopK => Some(Order::DESC),
        function if function.is_ordered_set() => Some(call.order[0].order),
        _ => Some(Order::ASC),
    }
}

/// A row does not count if it has a NULL among so many of its first values.
pub(super) fn strict_values(call: &AggregateCall) -> usize {
    match call.function.family() {
        Family::Collection if call.function != AggregateFunction::TopK => {
            usize::from(call.function == AggregateFunction::StringAgg)
        }
        _ => aggregated(call).count(),
    }
}

pub(super) fn decode_columns(call: &AggregateCall, cells: &[&[u8]]) -> Vec<ArrayRef> {
    row::decode(cells, &Cell::leading(aggregated(call).map(Expr::ty)))
}

/// The value in one cell.
pub fn decode_value(cell: &[u8], ty: Type) -> Value {
    row::read_cell(cell, &ty).to_value(&ty)
}
