//! `pg_prepared_statements` and `pg_cursors`: what the session that reads them holds.

use super::{Row, View, row};
use crate::session::Holdings;

/// The unnamed statement is left out.
pub fn statements(view: &View, holdings: Holdings) -> Vec<Row> {
    let type_name = |ty| view.speller().bare_type_name(ty);
    let mut rows = Vec::new();
    for (name, prepared) in holdings.statements.iter().filter(|(name, _)| !name.is_empty()) {
        let mut row = row![name: &**name];
        match prepared {
            Some(prepared) => row.extend(row![
                statement: &*prepared.parsed().shown_whole(), prepare_time: prepared.bound_at,
                from_sql: prepared.is_from_sql,
                parameter_types: prepared.parameters().iter().map(type_name).collect::<Vec<_>>(),
                result_types: prepared.shape().map(|shape| {
                    shape.fields.iter().map(|field| type_name(&field.ty)).collect::<Vec<_>>()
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
    for (name, cursor) in holdings.cursors {
        rows.push(row![
            name: &**name, statement: &*cursor.statement, is_holdable: cursor.holds,
            creation_time: cursor.declared_at,
        ]);
    }
    rows
}
