//! Calls with effects, such as `nextval` and the taking of locks, are made row by row and only for
//! the rows that are asked for. Batches are as large as they can be without that showing.

use freshet_expr::Expr;
use freshet_types::Batch;

use crate::stream::{self, Stream};

/// `input`, in batches over which `exprs` may be evaluated, for a reader that is sure to take
/// `wanted` rows, or all.
pub fn paced(mut input: Stream, exprs: &[Expr], wanted: Option<usize>) -> Stream {
    let mut calls = Vec::new();
    for expr in exprs {
        expr.visit(&mut |node| {
            if matches!(node, Expr::Call { function, .. } if function.has_effects()) {
                calls.push(node);
            }
        });
    }
    let mut sure = match wanted {
        _ if calls.is_empty() => return input,
        _ if !are_independent(&calls) => 0,
        Some(wanted) => wanted,
        None => return input,
    };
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
        match (function.name(), arguments.first().and_then(Expr::as_literal)) {
            ("nextval" | "freshet_identity", Some(sequence)) if !sequences.contains(&sequence) => {
                sequences.push(sequence);
            }
            _ => return false,
        }
    }
    true
}
