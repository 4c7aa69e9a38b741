//! A set of equally long columns.

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array, new_empty_array};
use arrow::compute::{FilterBuilder, concat, take};

use crate::Type;

/// Columns, and a row count that holds even when there are no columns.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
}

impl Batch {
    pub fn new(columns: Vec<ArrayRef>, rows: usize) -> Self {
        debug_assert!(columns.iter().all(|column| column.len() == rows));
        Self { columns, rows }
    }

    /// One row of no columns: the input of a `SELECT` without `FROM`.
    pub fn unit() -> Self {
        Self::new(Vec::new(), 1)
    }

    pub fn empty(types: &[Type]) -> Self {
        Self::new(types.iter().map(|ty| new_empty_array(&ty.arrow())).collect(), 0)
    }

    /// The rows for which `mask` is true.
    pub fn filter(&self, mask: &BooleanArray) -> Self {
        let rows = mask.true_count();
        if rows == self.rows {
            return self.clone();
        }
        let builder = FilterBuilder::new(mask);
        let predicate = if self.columns.len() > 1 { builder.optimize() } else { builder }.build();
        self.map(rows, |column| predicate.filter(column).expect("a mask as long as its batch"))
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let indices = UInt32Array::from(rows.to_vec());
        self.map(rows.len(), |column| take(column, &indices, None).expect("rows of this batch"))
    }

    pub fn slice(&self, offset: usize, len: usize) -> Self {
        self.map(len, |column| column.slice(offset, len))
    }

    pub fn project(&self, columns: &[usize]) -> Self {
        Self::new(columns.iter().map(|&i| self.columns[i].clone()).collect(), self.rows)
    }

    pub fn concat(types: &[Type], batches: &[Batch]) -> Self {
        match batches {
            [] => Self::empty(types),
            [only] => only.clone(),
            _ => {
                let column = |i: usize| {
                    let parts: Vec<&dyn Array> =
                        batches.iter().map(|batch| &*batch.columns[i]).collect();
                    concat(&parts).expect("batches of the same types")
                };
                let rows = batches.iter().map(|batch| batch.rows).sum();
                Self::new((0..types.len()).map(column).collect(), rows)
            }
        }
    }

    fn map(&self, rows: usize, f: impl Fn(&dyn Array) -> ArrayRef) -> Self {
        Self::new(self.columns.iter().map(|column| f(column.as_ref())).collect(), rows)
    }
}
