//! `Reduce`: `GROUP BY` with aggregates.
//!
//! Delta rule: a group that changes retracts its old row and inserts its new one, unless they are
//! the same. A result that fails is NULL, beside an error that lasts until the group changes.
//! State: a row in [`GROUPS`] for each group, which counts its rows and holds a part for each
//! [`Slot`]. Calls that cannot forget a row by subtracting also keep their values, in order, in
//! [`VALUES`].
//! Cost: two lookups per changed group, and what [`slot`] says for each call. Linear calls are
//! summed by group as they are gathered, so they need no memory per row.

mod distinct;
mod fold;
mod gather;
mod gather_rows;
mod recall;
mod slot;
mod update;

use freshet_expr::AggregateCall;
use freshet_expr::aggregate::RowArguments;
use freshet_storage::Run;
use freshet_types::{Arena, Result, Type};
use gather::Partials;
pub(crate) use recall::{Recalled, recall};
use slot::Slot;
use update::Update;

use super::{Input, Operate, Outbox, Row, State, Writes};
use crate::plan;

/// Each group's state, under its key.
const GROUPS: usize = 0;
/// Values, under their group's key, their slot's tag and their own key.
const VALUES: usize = 1;
/// The values of `mode` once more, most frequent first.
const FREQUENCIES: usize = 2;

struct Reduce {
    /// The types of the group's key.
    types: Vec<Type>,
    /// Whether equal keys can have different cells.
    has_spellings: bool,
    /// Whether a group stays after its last row has gone.
    outlives_rows: bool,
    slots: Vec<Slot>,
    /// Those of each slot, unless one of them can only be read from a batch.
    row_arguments: Option<Vec<RowArguments>>,
    /// Each call, with the position of its slot.
    calls: Vec<(AggregateCall, usize)>,
}

pub fn prepare(plan: &plan::Reduce, mut types: Vec<Type>, only_grows: bool) -> Box<dyn Operate> {
    types.truncate(plan.keys);
    if plan.calls.is_empty() && plan.keys > 0 {
        return Box::new(distinct::Distinct { types });
    }
    let mut slots: Vec<Slot> = Vec::new();
    let place = |call: &AggregateCall| {
        let slot = slots.iter().position(|slot| slot.serves(call)).unwrap_or_else(|| {
            slots.push(Slot::new(call, slots.len(), only_grows));
            slots.len() - 1
        });
        (call.clone(), slot)
    };
    let calls = plan.calls.iter().map(place).collect();
    let has_spellings = types.iter().any(Type::has_spellings);
    let row_arguments = slots.iter().map(|slot| RowArguments::new(&slot.call)).collect();
    let outlives_rows = plan.calls.iter().any(AggregateCall::outlives_rows);
    Box::new(Reduce { types, has_spellings, outlives_rows, slots, row_arguments, calls })
}

impl Operate for Reduce {
    fn private_indexes(&self) -> usize {
        3
    }

    fn gather(&self, input: Input, outbox: &mut Outbox) -> Result<()> {
        let (context, mut partials) = (input.context(), None);
        let of_rows = self.row_arguments.as_ref().map(|arguments| {
            move |rows: &[Row], arena: &Arena, outbox: &mut Outbox| {
                gather_rows::gather_rows(self, arguments, rows, arena, outbox)
            }
        });
        input.for_each_form(
            outbox,
            |delta, outbox| {
                partials.get_or_insert_with(|| Partials::new(self)).fold(&delta, outbox, &context)
            },
            of_rows.as_ref().map(|gather| gather as _),
        )?;
        if let Some(partials) = partials {
            partials.flush(outbox);
        }
        Ok(())
    }

    fn apply(&self, gathered: Run, state: &State, writes: &mut Writes) -> Result<()> {
        let mut update = Update::new(self, &gathered, state);
        if state.initial && self.types.is_empty() && gathered.is_empty() {
            update.group(&[], 0, writes)?;
        }
        let mut start = 0;
        while start < gathered.len() {
            start = update.group(gathered.key(start), start, writes)?;
        }
        Ok(())
    }
}
