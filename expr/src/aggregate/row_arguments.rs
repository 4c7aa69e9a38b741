//! What one row gives to an aggregate call: [`Arguments`](super::Arguments) without a batch.

use freshet_types::key::{self, Order};
use freshet_types::{Datum, Type, row};

use super::Family;
use super::arguments::{aggregated, strict_values, value_order};
use crate::{AggregateCall, Expr};

/// The columns that a call reads, by position.
pub struct RowArguments {
    filter: Option<usize>,
    values: Vec<(usize, Type)>,
    /// How many of the first values must not be NULL.
    strict: usize,
    sort: Vec<(usize, Type, Order)>,
    direct: Option<(usize, Type)>,
}

impl RowArguments {
    /// `None` unless each of the call's expressions is a plain column.
    pub fn new(call: &AggregateCall) -> Option<Self> {
        let column = |expr: &Expr| match expr {
            Expr::Column(position, ty) => Some((*position, ty.clone())),
            _ => None,
        };
        let family = call.function.family();
        let values = aggregated(call).map(column).collect::<Option<Vec<_>>>()?;
        let mut sort = Vec::new();
        if call.function.is_order_sensitive() {
            for key in &call.order {
                let (position, ty) = column(&key.expr)?;
                sort.push((position, ty, key.order));
            }
        }
        if let Some(order) = value_order(call) {
            sort.extend(values.iter().map(|(position, ty)| (*position, ty.clone(), order)));
        }
        let filter = match &call.filter {
            Some(filter) => Some(column(filter)?.0),
            None => None,
        };
        let direct = match family {
            Family::Percentile => Some(column(&call.arguments[0])?),
            _ => None,
        };
        Some(Self { filter, values, strict: strict_values(call), sort, direct })
    }

    /// Whether the row passes the filter, and has no NULL that the function skips.
    #[inline]
    pub fn counts(&self, row: &[Datum]) -> bool {
        self.filter.is_none_or(|filter| matches!(row[filter], Datum::Bool(true)))
            && self.values[..self.strict].iter().all(|(position, _)| !row[*position].is_null())
    }

    #[inline]
    pub fn values<'a>(&self, row: &[Datum<'a>]) -> impl Iterator<Item = Datum<'a>> {
        self.values.iter().map(|(position, _)| row[*position])
    }

    /// Appends what [`Arguments::keys`](super::Arguments::keys) has for the row.
    pub fn write_key(&self, row: &[Datum], out: &mut Vec<u8>) {
        for (position, ty, order) in &self.sort {
            key::write(row[*position], ty, *order, out);
        }
    }

    pub fn write_cells(&self, row: &[Datum], out: &mut Vec<u8>) {
        for (position, ty) in &self.values {
            row::write(row[*position], ty, out);
        }
    }

    /// Appends the cell of a percentile's fraction.
    pub fn write_fraction(&self, row: &[Datum], out: &mut Vec<u8>) {
        let (position, ty) = self.direct.as_ref().expect("a percentile has a direct argument");
        row::write(row[*position], ty, out);
    }
}
