//! Aggregate functions: exact, retractable and independent of the order of their rows.

mod function;

use arrow::array::ArrayRef;
use freshet_types::{Batch, Result, Type, Value};

pub use function::{AggregateFunction, Family};

use crate::AggregateCall;
use crate::resolve::Resolved;

/// `None` if `name` is not an aggregate's. `count(*)` has no arguments. For an ordered-set
/// aggregate, `arguments` are the direct ones and then those of `WITHIN GROUP`.
pub fn resolve(_name: &str, _arguments: &[Type]) -> Option<Result<Resolved<AggregateFunction>>> {
    todo!()
}

/// Any call, with its `DISTINCT`, `FILTER` and `ORDER BY`, over groups that only gain rows.
pub struct Grouped;

impl Grouped {
    /// The call's expressions name columns by position.
    pub fn new(_call: &AggregateCall) -> Self {
        todo!()
    }

    /// Adds row `i` of `batch` to group `groups[i]`, which is less than `group_count`.
    pub fn update(&mut self, _batch: &Batch, _groups: &[u32], _group_count: usize) -> Result<()> {
        todo!()
    }

    /// Takes in another thread's rows; its group `i` is `groups[i]` here.
    pub fn merge(&mut self, _other: Self, _groups: &[u32], _group_count: usize) {
        todo!()
    }

    /// A result for each group, including those that were given no row.
    pub fn finish(self, _group_count: usize) -> Result<ArrayRef> {
        todo!()
    }
}

/// A call's arguments and filter, evaluated for each row of a batch.
pub struct Arguments;

impl Arguments {
    pub fn evaluate(_call: &AggregateCall, _batch: &Batch) -> Result<Self> {
        todo!()
    }
}

/// A call over a window frame. Order-sensitive functions see rows in the order of their adding.
#[derive(Clone)]
pub struct Sliding;

impl Sliding {
    /// Unless the frame `retracts`, `min` and `max` keep only their winner.
    pub fn new(_call: &AggregateCall, _retracts: bool) -> Self {
        todo!()
    }

    /// Adds `copies` of a row at the frame's end.
    pub fn add(&mut self, _arguments: &Arguments, _row: usize, _copies: i64) {
        todo!()
    }

    /// Removes the earliest `copies` of a row, which may have been added from another batch.
    pub fn retract(&mut self, _arguments: &Arguments, _row: usize, _copies: i64) {
        todo!()
    }

    /// Empties the frame.
    pub fn clear(&mut self) {
        todo!()
    }

    pub fn result(&self) -> Result<Value> {
        todo!()
    }

    /// Appends the state. Frames that hold the same rows give the same bytes.
    pub fn save(&self, _out: &mut Vec<u8>) {
        todo!()
    }

    /// Replaces the state with the one at the front of `bytes`, and moves past it.
    pub fn restore(&mut self, _bytes: &mut &[u8]) {
        todo!()
    }
}
