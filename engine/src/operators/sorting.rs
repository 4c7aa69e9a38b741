//! The order in which `TopK` and `Window` keep their rows.

use freshet_expr::{Expr, SortKey};
use freshet_types::key::Order;
use freshet_types::{Error, Result, Rows, Type};

use super::Row;
use crate::Delta;

/// By partition, then as the plan asks, then by all other columns from left to right.
pub struct Sorting {
    partition: Vec<usize>,
    pub order: Vec<(usize, Order)>,
    ties: Vec<usize>,
}

impl Sorting {
    /// For rows of `width` columns.
    pub fn new(partition: &[usize], order: &[SortKey], width: usize) -> Result<Self> {
        let column = |key: &SortKey| match key.expr {
            Expr::Column(column, _) => Ok((column, key.order)),
            _ => Err(Error::internal("a stage's sort key is not a column")),
        };
        let order = order.iter().map(column).collect::<Result<Vec<_>>>()?;
        let breaks_ties = |column: &usize| {
            !partition.contains(column) && order.iter().all(|(other, _)| other != column)
        };
        let ties = (0..width).filter(breaks_ties).collect();
        Ok(Self { partition: partition.to_vec(), order, ties })
    }

    /// Appends the three parts of a row's key to an empty buffer, and returns the lengths of the
    /// first two.
    pub fn write_key(&self, row: &Row, types: &[Type], key: &mut Vec<u8>) -> [usize; 2] {
        row.write_ascending_key(self.partition.iter().copied(), types, key);
        let partition = key.len();
        row.write_key(self.order.iter().copied(), types, key);
        let order = key.len() - partition;
        row.write_ascending_key(self.ties.iter().copied(), types, key);
        [partition, order]
    }

    /// The three parts of each row's key.
    pub fn keys(&self, delta: &Delta, types: &[Type]) -> [Rows; 3] {
        [
            delta.ascending_keys(self.partition.iter().copied(), types),
            delta.keys(self.order.iter().copied(), types),
            delta.ascending_keys(self.ties.iter().copied(), types),
        ]
    }
}
