//! `min`, `max` and `any_value` over frames, which ask a tournament tree over the stretch's rows.

use arrow::array::{Array, ArrayRef};
use freshet_types::key::{self, Order};
use freshet_types::{Batch, Result, Rows, Type, Value, row};

use super::carry::State;
use super::frame::{Frames, Pieces, slides};
use super::{Carry, Stretch};
use crate::aggregate::decode_value;
use crate::{AggregateCall, AggregateFunction, Context, Expr};

/// The argument of `min`, `max` or `any_value`.
pub(super) struct Candidates {
    values: ArrayRef,
    ty: Type,
    /// Each value's key, its cell and the cell's length: the least is the best value in its least
    /// spelling. Empty for a row that does not count.
    bytes: Rows,
}

impl Candidates {
    pub fn new(call: &AggregateCall, batch: &Batch, context: &Context) -> Result<Self> {
        let (mut argument, ty) = (call.arguments[0].clone(), call.ty.clone());
        if let Some(filter) = &call.filter {
            let otherwise = Box::new(Expr::null(argument.ty()));
            argument = Expr::Case { branches: vec![(filter.clone(), argument)], otherwise };
        }
        let values = argument.evaluate(batch, context)?;
        let order = if call.function == AggregateFunction::Max { Order::DESC } else { Order::ASC };
        let keys = key::encode(&[(&values, &ty, order)], batch.rows);
        let cells = row::encode(std::slice::from_ref(&values), batch.rows);
        let mut bytes = Rows::with_capacity(batch.rows, keys.size_bytes() + cells.size_bytes());
        let mut candidate = Vec::new();
        for (row, (key, cell)) in keys.iter().zip(cells.iter()).enumerate() {
            candidate.clear();
            if values.is_valid(row) {
                let length = (cell.len() as u32).to_be_bytes();
                [key, cell, &length].iter().for_each(|part| candidate.extend_from_slice(part));
            }
            bytes.push(&candidate);
        }
        Ok(Self { values, ty, bytes })
    }

    pub fn get(&self, row: usize) -> Option<&[u8]> {
        Some(self.bytes.get(row)).filter(|candidate| !candidate.is_empty())
    }

    fn better(&self, one: Option<usize>, other: Option<usize>) -> Option<usize> {
        one.into_iter().chain(other).min_by_key(|row| self.bytes.get(*row))
    }

    pub fn best(
        &self,
        frames: Frames,
        stretch: &Stretch,
        beyond: Option<Carry>,
        results: &mut Vec<Result<Value>>,
    ) {
        let carried = match beyond {
            Some(Carry(State::Best(best))) if !best.is_empty() => {
                Some((candidate_value(&best, &self.ty), best))
            }
            _ => None,
        };
        // Node `n` holds the winner of nodes `2n` and `2n + 1`, and the second half are the rows.
        let (first, leaves) = (stretch.rows.start, stretch.rows.len());
        let mut tree = vec![None; leaves];
        tree.extend(stretch.rows.clone().map(|row| self.get(row).map(|_| row)));
        for node in (1..leaves).rev() {
            tree[node] = self.better(tree[2 * node], tree[2 * node + 1]);
        }
        let (mut held, mut winner): (Pieces, _) = ([0..0, 0..0, 0..0], None);
        for (_, pieces) in frames {
            // A frame that only grows at its end keeps its winner.
            let grows = slides(&held, &pieces) && held[0].start == pieces[0].start;
            let mut unseen = pieces.clone();
            if grows {
                unseen[0].start = held[0].end
            } else {
                winner = None
            }
            for rows in unseen.iter().filter(|rows| !rows.is_empty()) {
                let (mut low, mut high) = (rows.start - first + leaves, rows.end - first + leaves);
                while low < high {
                    if low % 2 == 1 {
                        winner = self.better(winner, tree[low]);
                    }
                    if high % 2 == 1 {
                        winner = self.better(winner, tree[high - 1]);
                    }
                    (low, high) = (low.div_ceil(2), high / 2);
                }
            }
            held = pieces;
            let wins = |row: &usize| {
                carried.as_ref().is_none_or(|(_, best)| self.bytes.get(*row) < best.as_slice())
            };
            results.push(Ok(match winner.filter(wins) {
                Some(row) => Value::get(&self.values, row),
                None => carried.as_ref().map_or(Value::Null, |(value, _)| value.clone()),
            }));
        }
    }
}

pub(super) fn candidate_value(candidate: &[u8], ty: &Type) -> Value {
    let (rest, length) = candidate.split_last_chunk().expect("a whole candidate");
    decode_value(&rest[rest.len() - u32::from_be_bytes(*length) as usize..], ty.clone())
}
