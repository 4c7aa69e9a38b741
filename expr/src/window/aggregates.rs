//! Aggregates that rows enter and leave as their frame slides.
//!
//! For totals, each row is added and taken away a fixed number of times. An aggregate that collects
//! its rows costs as much as its results are long.

use std::ops::Range;

use freshet_types::{Result, Value};

use super::Carry;
use super::carry::State;
use super::frame::{Frames, Pieces, slides};
use crate::aggregate::{Arguments, Sliding};
use crate::{AggregateCall, Context};

pub(super) fn accumulate(
    call: &AggregateCall,
    arguments: &Arguments,
    frames: Frames,
    beyond: Option<Carry>,
    results: &mut Vec<Result<Value>>,
    context: &Context,
) {
    let mut state = match beyond {
        Some(Carry(State::Totals(totals))) => totals,
        _ => Sliding::new(call, true),
    };
    let (mut held, mut result): (Pieces, Option<Result<Value>>) = ([0..0, 0..0, 0..0], None);
    for (_, pieces) in frames {
        if pieces != held {
            if call.function.is_order_sensitive() && !slides(&held, &pieces) {
                state.clear();
                held = [0..0, 0..0, 0..0];
            }
            for (old, new) in held.iter().zip(&pieces) {
                without(old, new).for_each(|row| state.retract(arguments, row, 1));
                without(new, old).for_each(|row| state.add(arguments, row, 1));
            }
            (held, result) = (pieces, None);
        }
        results.push(result.get_or_insert_with(|| state.result(context)).clone());
    }
}

fn without(rows: &Range<usize>, others: &Range<usize>) -> impl Iterator<Item = usize> {
    (rows.start..rows.end.min(others.start)).chain(rows.start.max(others.end)..rows.end)
}
