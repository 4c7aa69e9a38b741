//! Aggregates that users define: a state that a function moves on by one row at a time.

use freshet_types::{Result, Value};
use serde::{Deserialize, Serialize};

use super::arguments::decode_columns;
use crate::routine::Routine;
use crate::{AggregateCall, Context};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reducer {
    pub name: String,
    pub initial: Value,
    /// From the state and a row's arguments to the next state. A strict one skips rows that have a
    /// NULL, and takes the first row's value for a state that starts as NULL.
    pub step: Routine,
    pub finish: Option<Routine>,
    pub retraction: Retraction,
}

/// What a view does when a row leaves a group.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Retraction {
    /// Folds the rows that remain.
    Refold,
    /// Takes the row out of the state with this, or refolds if it gives NULL.
    Inverse(Routine),
    /// Leaves the state as it is, so no rows need be kept. The state then tells what has come, and
    /// not what is there. It goes with the group's last row unless it `outlives_rows`.
    Ignore { outlives_rows: bool },
}

/// The state and how many rows are in it, if any is.
pub type Folded = Option<(Value, i64)>;

impl Reducer {
    /// The arguments in these cells.
    pub fn decode(call: &AggregateCall, cells: &[u8]) -> Vec<Value> {
        decode_columns(call, &[cells]).iter().map(|column| Value::get(column, 0)).collect()
    }

    pub fn add(
        &self,
        state: &mut Folded,
        mut arguments: Vec<Value>,
        context: &Context,
    ) -> Result<()> {
        if self.step.strict && arguments.iter().any(Value::is_null) {
            return Ok(());
        }
        *state = Some(match state.clone() {
            None if self.step.strict && self.initial.is_null() && !arguments.is_empty() => {
                (arguments.remove(0), 1)
            }
            before => {
                let (before, rows) = before.unwrap_or_else(|| (self.initial.clone(), 0));
                arguments.insert(0, before);
                (self.step.call(arguments, context)?, rows + 1)
            }
        });
        Ok(())
    }

    /// Tells whether the state is right without the row.
    pub fn remove(&self, state: &mut Folded, mut arguments: Vec<Value>, context: &Context) -> bool {
        let Retraction::Inverse(inverse) = &self.retraction else { return false };
        if self.step.strict && arguments.iter().any(Value::is_null) {
            return true;
        }
        let Some((before, rows @ 2..)) = state.take() else { return true };
        arguments.insert(0, before);
        let after = inverse.call(arguments, context).ok().filter(|after| !after.is_null());
        *state = after.map(|after| (after, rows - 1));
        state.is_some()
    }

    pub fn result(&self, state: Folded, context: &Context) -> Result<Value> {
        let state = state.map_or_else(|| self.initial.clone(), |(state, _)| state);
        self.finish.as_ref().map_or(Ok(state.clone()), |finish| finish.call(vec![state], context))
    }

    /// The state after these values, each given as its key, its cells and its copies.
    pub fn fold<'a>(
        &self,
        call: &AggregateCall,
        values: impl Iterator<Item = (&'a [u8], &'a [u8], i64)>,
        context: &Context,
    ) -> Result<Folded> {
        let (mut state, mut previous) = (None, None);
        for (key, cells, copies) in values {
            let repeats = previous.replace(key) == Some(key);
            for _ in 0..if call.distinct { i64::from(!repeats) } else { copies } {
                self.add(&mut state, Self::decode(call, cells), context)?;
            }
        }
        Ok(state)
    }

    pub fn routines(&self) -> impl Iterator<Item = &Routine> {
        let inverse = if let Retraction::Inverse(it) = &self.retraction { Some(it) } else { None };
        [&self.step].into_iter().chain(&self.finish).chain(inverse)
    }

    pub(crate) fn resolve(&mut self, context: &Context) -> Result<()> {
        let inverse =
            if let Retraction::Inverse(it) = &mut self.retraction { Some(it) } else { None };
        let mut routines = [&mut self.step].into_iter().chain(&mut self.finish).chain(inverse);
        routines.try_for_each(|routine| routine.resolve(context))
    }
}
