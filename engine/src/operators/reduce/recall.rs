//! Gives a `deduplicate` that has just been filled the rows that its predecessor had accepted.
//!
//! A fill folds the rows that are there now, which is not what came and in what order. So each
//! instance that the predecessor knew takes its accepted row from there, and keeps its count of rows.

use freshet_expr::aggregate::decode_value;
use freshet_expr::aggregate::state::{read_bytes, read_int, write_bytes, write_int};
use freshet_expr::{AggregateCall, Context};
use freshet_storage::Run;
use freshet_types::{Error, Result, row};

use super::GROUPS;
use crate::operators::{Errors, Spool};
use crate::runtime::Indexes;
use crate::{Index, IndexId, plan};

/// What a recall adds to the stage's indexes.
pub struct Recalled {
    pub output: Option<Run>,
    pub state: Vec<(IndexId, Run)>,
}

/// With `has_gap`, the predecessor missed some commits. They count as one, which offers each
/// instance the row that the fill chose.
pub fn recall(
    id: IndexId,
    plan: &plan::Reduce,
    indexes: &Indexes,
    accepted: &Index,
    has_gap: bool,
    context: &Context,
) -> Result<Recalled> {
    let [call @ AggregateCall { reducer: Some(reducer), .. }] = &plan.calls[..] else {
        return Err(Error::internal("only deduplicate has rows to recall"));
    };
    let (states, filled) = (indexes.get(id.private(GROUPS)).whole()?, indexes.get(id).whole()?);
    let (mut output, mut groups, mut errors) =
        (Spool::default(), Spool::default(), Errors::default());
    for entry in accepted.scan() {
        let (instance, record) = split(entry.row, plan.keys);
        let state = states.get(entry.key).next().map(|found| found.row);
        if record == [row::NULL] || state.is_none() && !call.outlives_rows() {
            continue;
        }
        let fresh = filled.get(entry.key).next().map(|found| found.row);
        let mut folded = Some((decode_value(record, call.ty.clone()), 1));
        if let Some(fresh) = fresh.filter(|_| has_gap) {
            let offered = decode_value(split(fresh, plan.keys).1, call.ty.clone());
            // A row that makes the acceptor fail is passed over.
            _ = reducer.add(&mut folded, vec![offered], context);
        }
        let mut record = Vec::new();
        folded.iter().for_each(|(value, _)| row::write_value(value, &call.ty, &mut record));

        let (counts, error) = state.map_or((&[0][..], &[][..]), counts_and_error);
        if !error.is_empty() {
            errors.add(&serde_json::from_slice(error).map_err(Error::internal)?, -1);
        }
        let (mut new_state, mut part) = (counts.to_vec(), Vec::new());
        write_int(&mut part, 1);
        part.extend_from_slice(&record);
        write_bytes(&mut new_state, &part);
        write_bytes(&mut new_state, &[]);
        groups.replace(entry.key, state, Some(&new_state));
        output.replace(entry.key, fresh, Some(&[instance, &record].concat()));
    }
    let state = [(id.private(GROUPS), groups), (id.errors(), errors.0)];
    let state = state.into_iter().filter_map(|(id, mut spool)| Some((id, spool.finish()?)));
    Ok(Recalled { output: output.finish(), state: state.collect() })
}

/// The cells of the instance's key, and the cell of the record.
fn split(row: &[u8], keys: usize) -> (&[u8], &[u8]) {
    row.split_at(row::cells(row).take(keys).map(<[u8]>::len).sum())
}

/// What comes before and after the one slot's part of a group's state.
fn counts_and_error(state: &[u8]) -> (&[u8], &[u8]) {
    let mut rest = state;
    while read_int(&mut rest) != 0 {
        read_bytes(&mut rest);
    }
    let counts = &state[..state.len() - rest.len()];
    read_bytes(&mut rest);
    (counts, read_bytes(&mut rest))
}
