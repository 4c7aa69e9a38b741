//! Calls with effects, such as `nextval` and the taking of locks, are made row by row and only for
//! the rows that are asked for. Batches are as large as they can be without that showing.

use freshet_expr::{Expr, HostFunction};
use freshet_types::Batch;

use crate::stream::{self, Stream};

/// The calls with effects that some expressions make.
#[derive(Clone, Copy)]
pub enum Effects {
    None,
    /// Each can do a whole batch in turn.
    Independent,
    Ordered,
}

impl Effects {
    pub fn of(exprs: &[Expr]) -> Self {
        let mut calls = Vec::new();
        for expr in exprs {
            expr.visit(&mut |node| {
                if matches!(node, Expr::Call { function, .. } if function.has_effects()) {
                    calls.push(node);
                }
            });
        }
        if calls.is_empty() {
            Self::None
        } else if are_independent(&calls) {
            Self::Independent
        } else {
            Self::Ordered
        }
    }

    /// `input`, in batches over which the expressions may be evaluated, for a reader that is sure to
    /// take `wanted` rows, or all.
    pub fn paced(self, input: Stream, wanted: Option<usize>) -> Stream {
        match (self, wanted) {
            (Self::None, _) | (Self::Independent, None) => input,
            (Self::Independent, Some(wanted)) => singly_after(input, wanted),
            (Self::Ordered, _) => singly_after(input, 0),
        }
    }
}

/// `input`, with a batch for each row after the first `sure`.
fn singly_after(mut input: Stream, mut sure: usize) -> Stream {
    let mut rest: Option<Batch> = None;
    stream::from_fn(move || {
        let Some(batch) = rest.take().map(Ok).or_else(|| input.next()).transpose()? else {
            return Ok(None);
        };
        let rows = batch.rows.min(sure.max(1));
        sure = sure.saturating_sub(rows);
        if rows < batch.rows {
            rest = Some(batch.slice(rows, batch.rows - rows));
        }
        Ok(Some(batch.slice(0, rows)))
    })
}

/// Whether each call draws from a sequence of its own, so that each can do a whole batch in turn.
fn are_independent(calls: &[&Expr]) -> bool {
    let mut sequences = Vec::new();
    for call in calls {
        let Expr::Call { function, arguments, .. } = call else { return false };
        match (function.hosted(), arguments.first().and_then(Expr::as_literal)) {
            (Some(HostFunction::NextValue | HostFunction::NextIdentity), Some(sequence))
                if !sequences.contains(&sequence) =>
            {
                sequences.push(sequence);
            }
            _ => return false,
        }
    }
    true
}
