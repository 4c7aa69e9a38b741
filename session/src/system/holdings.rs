//! `pg_prepared_statements` and `pg_cursors`: what the session that reads them holds.

use std::sync::Arc;

use freshet_types::{Field, Type};

use super::{Introspection, Row, row};

/// A session's prepared statements and cursors. A statement with no SQL in it is `None`.
#[derive(Clone, Copy)]
pub(crate) struct Holdings<'a> {
    pub statements: &'a dyn Listing<Option<HeldStatement>>,
    pub cursors: &'a dyn Listing<HeldCursor>,
}

/// Things with names, which are described only if a statement asks.
pub(crate) trait Listing<T> {
    fn list(&self) -> Vec<(&str, T)>;
}

pub(crate) struct HeldStatement {
    pub text: String,
    pub bound_at: Option<i64>,
    pub is_from_sql: bool,
    pub parameters: Vec<Type>,
    pub fields: Option<Arc<[Field]>>,
}

pub(crate) struct HeldCursor {
    pub text: String,
    pub holds: bool,
    pub declared_at: i64,
}

/// The unnamed statement is left out.
pub fn statements(view: &Introspection, holdings: Holdings) -> Vec<Row> {
    let type_name = |ty: &Type| view.speller().bare_type_name(ty);
    let mut rows = Vec::new();
    for (name, prepared) in
        holdings.statements.list().into_iter().filter(|(name, _)| !name.is_empty())
    {
        let mut row = row![name: name];
        match prepared {
            Some(prepared) => row.extend(row![
                statement: &*prepared.text, prepare_time: prepared.bound_at,
                from_sql: prepared.is_from_sql,
                parameter_types: prepared.parameters.iter().map(type_name).collect::<Vec<_>>(),
                result_types: prepared.fields.map(|fields| {
                    fields.iter().map(|field| type_name(&field.ty)).collect::<Vec<_>>()
                }),
            ]),
            None => row.extend(row![statement: "", parameter_types: Vec::<String>::new()]),
        }
        rows.push(row);
    }
    rows
}

pub fn cursors(holdings: Holdings) -> Vec<Row> {
    let mut rows = Vec::new();
    for (name, cursor) in holdings.cursors.list() {
        rows.push(row![
            name: name, statement: &*cursor.text, is_holdable: cursor.holds,
            creation_time: cursor.declared_at,
        ]);
    }
    rows
}
