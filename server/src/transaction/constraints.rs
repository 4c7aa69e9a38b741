//! `NOT NULL` and unique keys, with PostgreSQL's words for their violations.

use std::sync::Arc;

use arrow::array::Array;
use freshet_expr::quote_identifier as quote;
use freshet_sql::catalog::{Relation, RelationIndex};
use freshet_storage::{Run, Weight};
use freshet_types::{Batch, Error, Rows, SqlState, TimeZone, text};

use crate::keys;

/// The longest value that an error shows of a failing row, in bytes.
const SHOWN_BYTES: usize = 64;

/// Why a write failed, and the row of its batch that is to blame, if one is.
#[derive(Debug)]
pub(crate) struct WriteError {
    pub error: Error,
    pub row: Option<usize>,
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self { error, row: None }
    }
}

impl From<WriteError> for Error {
    fn from(failure: WriteError) -> Self {
        failure.error
    }
}

/// `rows` has a column for each attribute.
pub fn check_not_null(table: &Relation, rows: &Batch, zone: &TimeZone) -> Result<(), WriteError> {
    let nulls = table.attributes.iter().zip(&rows.columns).filter_map(|(attribute, column)| {
        let nulls = column.nulls().filter(|nulls| attribute.not_null && nulls.null_count() > 0)?;
        Some((nulls.iter().position(|valid| !valid)?, &attribute.name))
    });
    let Some((row, column)) = nulls.min_by_key(|(row, _)| *row) else { return Ok(()) };
    let visible = (0..table.attributes.len()).filter(|at| !table.attributes[*at].hidden);
    let values = visible.map(|position| {
        let value = show(table, rows, position, row, zone);
        match value.len() > SHOWN_BYTES {
            true => format!("{}...", &value[..value.floor_char_boundary(SHOWN_BYTES)]),
            false => value,
        }
    });
    let detail = format!("Failing row contains ({}).", values.collect::<Vec<_>>().join(", "));
    let message = format!(
        "null value in column \"{column}\" of relation \"{}\" violates not-null constraint",
        table.name
    );
    let error = Error::new(SqlState::NOT_NULL_VIOLATION, message).with_detail(detail);
    Err(WriteError { error, row: Some(row) })
}

/// The keys that some rows have in one unique index.
pub struct Claims {
    /// Row by row.
    pub keys: Rows,
    /// The keys without a NULL, each weighted by the number of rows that have it.
    pub distinct: Arc<Run>,
}

impl Claims {
    /// The first row whose key is taken. `index` is the runs of the whole index, with the rows.
    pub fn first_duplicate<'a>(&self, index: impl Iterator<Item = &'a Arc<Run>>) -> Option<usize> {
        let mut copies: Vec<Weight> = vec![0; self.distinct.len()];
        for run in index {
            for (key, position) in keys::matches(&self.distinct, 0, run) {
                copies[key] += run.entry(position).weight;
            }
        }
        if copies.iter().all(|copies| *copies <= 1) {
            return None;
        }
        // Takes the rows out again, and puts them back in their order until one does not fit.
        for (copies, claim) in copies.iter_mut().zip(self.distinct.iter()) {
            *copies -= claim.weight;
        }
        self.keys.iter().position(|key| {
            keys::find(&self.distinct, key).is_some_and(|position| {
                copies[position] += 1;
                copies[position] > 1
            })
        })
    }
}

pub fn duplicate_key(
    table: &Relation,
    index: &RelationIndex,
    rows: &Batch,
    row: usize,
    zone: &TimeZone,
) -> WriteError {
    let name = index.name.as_deref().unwrap_or_default();
    let message = format!("duplicate key value violates unique constraint \"{name}\"");
    let detail = format!("{} already exists.", describe_key(table, index, rows, row, zone));
    let error = Error::new(SqlState::UNIQUE_VIOLATION, message).with_detail(detail);
    WriteError { error, row: Some(row) }
}

/// As in `Key (a, b)=(1, x)`.
pub fn describe_key(
    relation: &Relation,
    index: &RelationIndex,
    rows: &Batch,
    row: usize,
    zone: &TimeZone,
) -> String {
    let (names, values): (Vec<_>, Vec<_>) = (index.key.iter())
        .map(|(at, _)| {
            (quote(&relation.attributes[*at].name), show(relation, rows, *at, row, zone))
        })
        .unzip();
    format!("Key ({})=({})", names.join(", "), values.join(", "))
}

fn show(relation: &Relation, rows: &Batch, position: usize, row: usize, zone: &TimeZone) -> String {
    let column = &rows.columns[position];
    if column.is_null(row) {
        return "null".into();
    }
    let mut bytes = Vec::new();
    text::write(column, row, &relation.attributes[position].ty, zone, &mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}
