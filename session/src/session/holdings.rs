//! Lists a session's prepared statements and cursors for the catalogs that show them.

use foldhash::HashMap;

use super::cursors::Cursor;
use super::named::Named;
use crate::system::{HeldCursor, HeldStatement, Listing};

impl Listing<Option<HeldStatement>> for HashMap<String, Named> {
    fn list(&self) -> Vec<(&str, Option<HeldStatement>)> {
        let mut listed = Vec::new();
        for (name, prepared) in self {
            let held = prepared.as_ref().map(|prepared| HeldStatement {
                text: prepared.parsed().shown_whole().to_string(),
                bound_at: prepared.bound_at,
                is_from_sql: prepared.is_from_sql,
                parameters: prepared.parameters().to_vec(),
                fields: prepared.shape().map(|shape| shape.fields.clone()),
            });
            listed.push((name.as_str(), held));
        }
        listed
    }
}

impl Listing<HeldCursor> for HashMap<String, Cursor> {
    fn list(&self) -> Vec<(&str, HeldCursor)> {
        let held = |cursor: &Cursor| HeldCursor {
            text: cursor.statement.clone(),
            holds: cursor.holds,
            declared_at: cursor.declared_at,
        };
        self.iter().map(|(name, cursor)| (name.as_str(), held(cursor))).collect()
    }
}
