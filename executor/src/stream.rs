//! Streams of batches, and the ways of reshaping them that several operators share.

use std::sync::Arc;

use freshet_types::{Batch, Result, Type};

use crate::keys::{self, KeyColumn};

/// An operator that drops all the rows of a batch still yields it, so that a reader that weighs
/// two streams against each other keeps control.
pub type Stream = Box<dyn Iterator<Item = Result<Batch>> + Send>;

/// The most rows that a source puts in one batch.
pub const BATCH_ROWS: usize = 8192;

/// The stream of what `next` gives, up to its first `None`.
pub fn from_fn(mut next: impl FnMut() -> Result<Option<Batch>> + Send + 'static) -> Stream {
    Box::new(std::iter::from_fn(move || next().transpose()))
}

pub fn empty() -> Stream {
    Box::new(std::iter::empty())
}

/// `batch`, in pieces of at most [`BATCH_ROWS`].
pub fn pieces(batch: Batch) -> Stream {
    let starts = (0..batch.rows).step_by(BATCH_ROWS);
    Box::new(starts.map(move |start| Ok(batch.slice(start, BATCH_ROWS.min(batch.rows - start)))))
}

/// Replaces each batch with a stream.
pub fn flat_map(
    input: Stream,
    mut expand: impl FnMut(Batch) -> Result<Stream> + Send + 'static,
) -> Stream {
    concat(input.map(move |batch| expand(batch?)))
}

/// One stream after another. Each is made only when the one before has ended.
pub fn concat(streams: impl Iterator<Item = Result<Stream>> + Send + 'static) -> Stream {
    Box::new(
        streams.flat_map(|stream| {
            stream.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        }),
    )
}

/// Applies a function that treats each row alone. The rows ahead of one that fails are yielded
/// before its error, so that a `LIMIT` that they satisfy never meets it.
pub fn map_rows(
    mut input: Stream,
    map: impl Fn(&Batch) -> Result<Batch> + Send + 'static,
) -> Stream {
    let mut halves: Vec<Batch> = Vec::new();
    from_fn(move || {
        loop {
            let Some(batch) = halves.pop().map(Ok).or_else(|| input.next()).transpose()? else {
                return Ok(None);
            };
            match map(&batch) {
                Err(_) if batch.rows > 1 => {
                    let half = batch.rows / 2;
                    halves.extend([batch.slice(half, batch.rows - half), batch.slice(0, half)]);
                }
                result => return result.map(Some),
            }
        }
    })
}

/// Regroups a sorted stream so that rows with equal `key` are never in different batches.
pub fn whole_groups(mut input: Stream, types: Arc<[Type]>, key: Vec<KeyColumn>) -> Stream {
    let (mut held, mut held_key) = (Vec::new(), Vec::new());
    from_fn(move || {
        let mut ready = Vec::new();
        while ready.is_empty() {
            let Some(batch) = input.next().transpose()? else {
                ready = std::mem::take(&mut held);
                break;
            };
            let Some(last) = batch.rows.checked_sub(1) else { continue };
            let keys = keys::encode(&batch, &types, &key);
            let split =
                (0..last).rfind(|row| keys.get(*row) != keys.get(last)).map_or(0, |at| at + 1);
            if keys.get(last) != held_key {
                ready = std::mem::take(&mut held);
                held_key = keys.get(last).to_vec();
            }
            if split > 0 {
                ready.push(batch.slice(0, split));
            }
            held.push(batch.slice(split, batch.rows - split));
        }
        Ok((!ready.is_empty()).then(|| Batch::concat(&types, &ready)))
    })
}
