//! `NOT NULL`, `CHECK` and unique keys, with PostgreSQL's words for their violations.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use freshet_executor::BODIES;
use freshet_expr::{Context, Expr, quote_identifier as quote};
use freshet_sql::catalog::{Constraint, Relation, RelationIndex, Rule};
use freshet_storage::{Run, Weight};
use freshet_types::{Batch, Error, Rows, SqlState, TimeZone, Type, text};

use crate::keys;

/// The longest value that an error shows of a failing row, in bytes.
const SHOWN_BYTES: usize = 64;

/// Why a write failed, and the row of its batch that is to blame, if one is.
#[derive(Debug)]
pub struct WriteError {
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
pub fn check_row(table: &Relation, rows: &Batch, context: &Context) -> Result<(), WriteError> {
    let failure = |error: Error, row| {
        let values = table.visible().map(|(position, attribute)| {
            let value = show(&rows.columns[position], &attribute.ty, row, context.zone);
            match value.len() > SHOWN_BYTES {
                true => format!("{}...", &value[..value.floor_char_boundary(SHOWN_BYTES)]),
                false => value,
            }
        });
        let detail = format!("Failing row contains ({}).", values.collect::<Vec<_>>().join(", "));
        Err(WriteError { error: error.with_detail(detail), row: Some(row) })
    };
    let nulls = table.attributes.iter().zip(&rows.columns).filter_map(|(attribute, column)| {
        let nulls = column.nulls().filter(|nulls| attribute.not_null && nulls.null_count() > 0)?;
        Some((nulls.iter().position(|valid| !valid)?, &attribute.name))
    });
    if let Some((row, column)) = nulls.min_by_key(|(row, _)| *row) {
        let message = format!(
            "null value in column \"{column}\" of relation \"{}\" violates not-null constraint",
            table.name
        );
        let error = Error::new(SqlState::NOT_NULL_VIOLATION, message);
        return failure(error.with_field('t', &table.name).with_field('c', column), row);
    }
    for constraint in &table.constraints {
        if let Some(row) = check_rule(constraint, rows, context)? {
            let message = format!(
                "new row for relation \"{}\" violates check constraint \"{}\"",
                table.name, constraint.name
            );
            return failure(
                naming(Error::new(SqlState::CHECK_VIOLATION, message), table, &constraint.name),
                row,
            );
        }
    }
    Ok(())
}

/// The first row that breaks a `CHECK` constraint.
pub fn check_rule(
    constraint: &Constraint,
    rows: &Batch,
    context: &Context,
) -> Result<Option<usize>, Error> {
    let Rule::Check(check) = &constraint.rule else { return Ok(None) };
    let holds = check.expr.evaluate(rows, context)?;
    Ok(holds.as_boolean().iter().position(|holds| holds == Some(false)))
}

pub fn naming(error: Error, table: &Relation, constraint: &str) -> Error {
    error.with_field('t', &table.name).with_field('n', constraint)
}

/// The keys that some rows have in one unique index.
pub struct Claims {
    /// Row by row.
    pub keys: Rows,
    /// Which rows a partial index holds.
    pub held: Option<NullBuffer>,
    /// The keys that it holds without a NULL, each weighted by the number of rows that have it.
    pub distinct: Arc<Run>,
}

impl Claims {
    /// `None` if the index does not hold the row.
    pub fn key(&self, row: usize) -> Option<&[u8]> {
        self.held.as_ref().is_none_or(|held| held.is_valid(row)).then(|| self.keys.get(row))
    }

    /// The key, if no other row may have it.
    pub fn claimed(&self, row: usize) -> Option<&[u8]> {
        self.key(row).filter(|key| keys::find(&self.distinct, key).is_some())
    }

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
        (0..self.keys.len()).position(|row| {
            self.key(row).and_then(|key| keys::find(&self.distinct, key)).is_some_and(|position| {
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
    let detail = format!(
        "{} already exists.",
        describe_key(table, &key_parts(table, index), rows, row, zone)
    );
    let error = Error::new(SqlState::UNIQUE_VIOLATION, message).with_detail(detail);
    WriteError { error: naming(error, table, name), row: Some(row) }
}

/// As in `Key (a, b)=(1, x)`.
pub fn describe_key(
    relation: &Relation,
    parts: &[Expr],
    rows: &Batch,
    row: usize,
    zone: &TimeZone,
) -> String {
    let describe = |part: &Expr| {
        let value = part
            .evaluate(&rows.slice(row, 1), &Context::new(&BODIES))
            .map(|value| show(&value, &part.ty(), 0, zone));
        (quote(relation.label(part)).into_owned(), value.unwrap_or_default())
    };
    let (names, values): (Vec<_>, Vec<_>) = parts.iter().map(describe).unzip();
    format!("Key ({})=({})", names.join(", "), values.join(", "))
}

pub fn key_parts(relation: &Relation, index: &RelationIndex) -> Vec<Expr> {
    index.parts(relation).into_iter().map(|(part, _)| part).collect()
}

fn show(column: &ArrayRef, ty: &Type, row: usize, zone: &TimeZone) -> String {
    if column.is_null(row) {
        return "null".into();
    }
    let mut bytes = Vec::new();
    text::write(column, row, ty, zone, &mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}
