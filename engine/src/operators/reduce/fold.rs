//! The part of a group's state that a user's aggregate keeps: a count of rows, then the state's cell.

use freshet_expr::aggregate::state::{read_int, write_int};
use freshet_expr::aggregate::{Folded, Reducer, Retraction, decode_value};
use freshet_expr::{AggregateCall, Context};
use freshet_types::{Result, Value, row};

use crate::index::successor;
use crate::operators::State;
use crate::operators::ordered::{Ordered, representatives};
use crate::runtime::Budget;

/// In place of the count: the function failed, so the next change starts afresh.
const FAILED: i64 = -1;

/// Gives the new part and the result. `values` has the group's changes, and its rows unless they
/// are never needed again.
pub fn update(
    call: &AggregateCall,
    reducer: &Reducer,
    mut part: &[u8],
    values: &Ordered,
    &State { budget, context, .. }: &State,
) -> (Vec<u8>, Result<Value>) {
    let count = if part.is_empty() { 0 } else { read_int(&mut part) };
    let mut state = (count > 0).then(|| (decode_value(part, reducer.step.ty.clone()), count));
    let changes = changes(call, values);
    let mut rows = values.new_rows(values.prefix(), values.end()).peekable();
    let folded = match reducer.retraction {
        // A row that fails is passed over, and its error stays until the group next changes.
        Retraction::Ignore { .. } => add(call, reducer, &mut state, &changes, budget, context),
        _ if count != FAILED
            && rows.peek().is_some()
            && is_in_order(call, values, &changes)
            && remove(call, reducer, &mut state, &changes, context) =>
        {
            add(call, reducer, &mut state, &changes, budget, context)
        }
        _ => {
            let copies = |weight: i64| if call.distinct { weight.min(1) } else { weight };
            let rows = rows.map(|entry| (entry.key, entry.row, copies(entry.weight)));
            reducer.fold(call, one_by_one(rows, budget), context).map(|refolded| state = refolded)
        }
    };
    let mut part = Vec::new();
    match &state {
        _ if folded.is_err() && !call.has_memory() => write_int(&mut part, FAILED),
        Some((state, count)) => {
            write_int(&mut part, *count);
            row::write_value(state, &reducer.step.ty, &mut part);
        }
        None => {}
    }
    (part, folded.and_then(|()| reducer.result(state, context)))
}

/// A value's key and cells, and the copies that it gains.
type Change<'a> = (&'a [u8], &'a [u8], i64);

fn changes<'a>(call: &AggregateCall, values: &Ordered<'a>) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    values.for_each_change(values.end(), |key, spellings| match representatives(spellings) {
        _ if !call.distinct => {
            changes.extend(spellings.iter().map(|it| (key, it.row, it.new - it.old)))
        }
        [old, new] if old != new => {
            changes.extend(
                old.map(|row| (key, row, -1)).into_iter().chain(new.map(|row| (key, row, 1))),
            );
        }
        _ => {}
    });
    changes.retain(|(.., copies)| *copies != 0);
    changes
}

/// Under an `ORDER BY`, a state can only be carried on by rows that come after all others.
fn is_in_order(call: &AggregateCall, values: &Ordered, changes: &[Change]) -> bool {
    call.order.is_empty()
        || changes.iter().all(|(.., copies)| *copies > 0)
            && changes.first().is_none_or(|(first, ..)| {
                values.old_rows(&successor(first), values.end()).next().is_none()
            })
}

fn remove(
    call: &AggregateCall,
    reducer: &Reducer,
    state: &mut Folded,
    changes: &[Change],
    context: &Context,
) -> bool {
    changes.iter().all(|(_, cells, copies)| {
        (*copies..0).all(|_| reducer.remove(state, Reducer::decode(call, cells), context))
    })
}

fn add(
    call: &AggregateCall,
    reducer: &Reducer,
    state: &mut Folded,
    changes: &[Change],
    budget: &Budget,
    context: &Context,
) -> Result<()> {
    one_by_one(changes.iter().copied(), budget)
        .try_for_each(|(_, cells, _)| reducer.add(state, Reducer::decode(call, cells), context))
}

/// Each copy that is gained. An interrupt unwinds, since an `Err` would become the group's result.
fn one_by_one<'a>(
    changes: impl Iterator<Item = Change<'a>>,
    budget: &Budget,
) -> impl Iterator<Item = Change<'a>> {
    let copies = changes.flat_map(|(key, cells, copies)| (0..copies).map(move |_| (key, cells, 1)));
    copies.inspect(|_| budget.check().unwrap_or_else(|error| error.unwind()))
}
