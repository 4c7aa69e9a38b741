//! Makes a source's columns fit the records of its topic.

use freshet_types::{Category, Error, Result, SqlState, Type};

use super::decoder::{Change, Layout, survey};
use crate::{Field, Host, Table};

/// As many as a table may have, less the hidden one for a row's origin.
pub const MAX_COLUMNS: usize = 1599;

/// A schema's fields. Where it calls a date or a time a number, the column says which it is.
pub fn fields_of(layout: &Layout, table: &Table) -> Vec<Field> {
    let mut fields = layout.fields.clone().unwrap_or_default();
    for field in fields.iter_mut().filter(|_| layout.encodings.is_none()) {
        if table.column_for(&field.name).is_some_and(|at| is_counted(&table.columns[at].ty)) {
            field.ty = None;
        }
    }
    fields
}

fn is_counted(ty: &Type) -> bool {
    match ty {
        Type::Array(element) => is_counted(element),
        _ => *ty == Type::Interval || ty.category() == Category::DateTime,
    }
}

/// Fits the columns to those of the changes that came with no schema. The first records of a source
/// also show whether a declared column is misspelt.
pub fn fit(changes: &[Result<Change>], is_first: bool, host: &mut dyn Host) -> Result<()> {
    let table = &host.tables()[0];
    let mut guessed = survey(changes.iter()).fields(table);
    if is_first {
        table.check_spelling(&guessed)?;
    }
    // A record that lacks a field is a bad record. Only a schema that does is a change upstream.
    let lacking: Vec<_> =
        table.missing(&guessed).map(|it| Field::guessed(&it.name, None)).collect();
    guessed.extend(lacking);
    if table.is_inferred && guessed.len() > MAX_COLUMNS {
        let message = format!("its fields would give the source more than {MAX_COLUMNS} columns");
        return Err(Error::new(SqlState::TOO_MANY_COLUMNS, message));
    }
    host.reconcile(0, &guessed)
}

/// Whether [`fit`] failed because a record has fields that cannot be columns.
pub fn blames_record(error: &Error) -> bool {
    let code = error.code();
    matches!(code, SqlState::TOO_MANY_COLUMNS | SqlState::DUPLICATE_COLUMN | SqlState::SYNTAX_ERROR)
        || code.as_str().starts_with("22")
}
