//! Containment and existence in `jsonb`.

use freshet_types::json::{Kind, Raw};
use freshet_types::{Json, Result, Value};

use super::raw;
use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    let mut test = |call: &str, kernel: fn(Row) -> Result<bool>| {
        table
            .rows(&format!("{call} -> bool"), move |row| kernel(row).map(Value::Bool))
            .infallible();
    };
    test("@>(jsonb, jsonb)", |row| document_contains(row.text(0), row.text(1)));
    test("<@(jsonb, jsonb)", |row| document_contains(row.text(1), row.text(0)));
    test("?(jsonb, text)", |row| Ok(has(raw(&row, 0), row.text(1))));
    test("jsonb_exists(jsonb, text)", |row| Ok(has(raw(&row, 0), row.text(1))));
    test("?|(jsonb, text[])", |row| {
        Ok(row.list(1).iter().filter_map(Value::as_text).any(|key| has(raw(&row, 0), key)))
    });
    test("?&(jsonb, text[])", |row| {
        Ok(row.list(1).iter().filter_map(Value::as_text).all(|key| has(raw(&row, 0), key)))
    });
}

/// At the top alone, an array contains a bare scalar that it lists.
fn document_contains(outer: &str, inner: &str) -> Result<bool> {
    Ok(match (Json::parse(outer)?, Json::parse(inner)?) {
        (Json::Array(items), inner) if inner.is_scalar() => {
            items.iter().any(|item| contains(item, &inner))
        }
        (outer, inner) => contains(&outer, &inner),
    })
}

fn contains(outer: &Json, inner: &Json) -> bool {
    freshet_types::interrupt::check();
    match (outer, inner) {
        (Json::Object(_), Json::Object(wanted)) => wanted
            .iter()
            .all(|(key, value)| outer.get(key).is_some_and(|found| contains(found, value))),
        (Json::Array(items), Json::Array(wanted)) => {
            wanted.iter().all(|value| items.iter().any(|item| contains(item, value)))
        }
        (Json::Number(outer), Json::Number(inner)) => outer.compare(inner).is_eq(),
        _ => outer == inner,
    }
}

/// Whether the text is a key, an element or the whole document.
fn has(document: Raw, key: &str) -> bool {
    freshet_types::interrupt::check();
    let is_key =
        |value: Raw| value.kind() == Kind::String && value.to_text() == Ok(Some(key.into()));
    is_key(document)
        || document.elements().any(is_key)
        || document.members().any(|member| member.is_ok_and(|(name, _)| name == key))
}
