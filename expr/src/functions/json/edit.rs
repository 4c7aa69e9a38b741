//! Changing a `jsonb`.

use freshet_types::{Error, Json, Result, SqlState, Value, json};

use super::{index, position};
use crate::functions::invalid_parameter;
use crate::functions::string::append;
use crate::table::{Row, Table};

enum Edit {
    Delete,
    Replace(Json),
    /// Replaces, or adds what is missing.
    Set(Json),
    Insert {
        value: Json,
        after: bool,
    },
}

pub(super) fn register(table: &mut Table) {
    let mut edit = |call: &str, kernel: fn(Json, Row) -> Result<Json>| {
        table.text(&format!("{call} -> jsonb"), move |row, out| {
            append(out, &kernel(Json::parse(row.text(0))?, row)?.to_string())?;
            // An edit can nest a document too deeply.
            json::validate(out)
        });
    };
    edit("||(jsonb, jsonb)", |left, row| Ok(concatenate(left, Json::parse(row.text(1))?)));
    edit("-(jsonb, text)", |document, row| without(document, &[row.value(1)]));
    edit("-(jsonb, text[])", |document, row| without(document, &row.list(1)));
    edit("-(jsonb, int4)", |document, row| match document {
        Json::Object(_) => Err(invalid_parameter("cannot delete from object using integer index")),
        _ => at_path(document, &[Value::Text(row.int(1).to_string())], Edit::Delete),
    });
    edit("#-(jsonb, text[])", |document, row| at_path(document, &row.list(1), Edit::Delete));
    for parameters in ["jsonb, text[], jsonb", "jsonb, text[], jsonb, bool"] {
        edit(&format!("jsonb_set({parameters})"), |document, row| {
            let edit =
                if row.optional(3, Row::bool) == Some(false) { Edit::Replace } else { Edit::Set };
            at_path(document, &row.list(1), edit(Json::parse(row.text(2))?))
        });
        edit(&format!("jsonb_insert({parameters})"), |document, row| {
            let (value, after) =
                (Json::parse(row.text(2))?, row.optional(3, Row::bool) == Some(true));
            at_path(document, &row.list(1), Edit::Insert { value, after })
        });
    }
}

fn concatenate(left: Json, right: Json) -> Json {
    let items = |document| if let Json::Array(items) = document { items } else { vec![document] };
    match (left, right) {
        (Json::Object(left), Json::Object(right)) => Json::object([left, right].concat()),
        (left, right) => Json::Array([items(left), items(right)].concat()),
    }
}

fn without(mut document: Json, keys: &[Value]) -> Result<Json> {
    let is_listed = |text: &str| {
        freshet_types::interrupt::check();
        keys.iter().any(|key| key.as_text() == Some(text))
    };
    match &mut document {
        Json::Object(members) => members.retain(|(key, _)| !is_listed(key)),
        Json::Array(items) => {
            items.retain(|item| !matches!(item, Json::String(text) if is_listed(text)))
        }
        _ => return Err(invalid_parameter("cannot delete from scalar")),
    }
    Ok(document)
}

/// A path that leads nowhere changes nothing.
fn at_path(mut document: Json, path: &[Value], edit: Edit) -> Result<Json> {
    if document.is_scalar() {
        return Err(invalid_parameter("cannot change a path in a scalar"));
    }
    // An empty document is not searched, so the path is not checked.
    if matches!(edit, Edit::Delete | Edit::Replace(_))
        && (document == Json::Array(Vec::new()) || document == Json::Object(Vec::new()))
    {
        return Ok(document);
    }
    let mut part = &mut document;
    for (step, number) in path.iter().zip(1..) {
        let fault = |code, what: &str| {
            Error::new(code, format!("path element at position {number} is {what}"))
        };
        let step = step.as_text().ok_or_else(|| fault(SqlState::NULL_VALUE_NOT_ALLOWED, "null"))?;
        let is_last = number == path.len();
        let next = match part {
            Json::Object(members) if is_last => {
                edit_member(members, step, edit)?;
                break;
            }
            Json::Object(members) => {
                members.iter_mut().find(|(key, _)| key == step).map(|(_, value)| value)
            }
            Json::Array(items) => {
                let index = index(step).ok_or_else(|| {
                    fault(
                        SqlState::INVALID_TEXT_REPRESENTATION,
                        &format!("not an integer: \"{step}\""),
                    )
                })?;
                if is_last {
                    edit_element(items, index, edit);
                    break;
                }
                position(index, items.len()).map(|at| &mut items[at])
            }
            _ => None,
        };
        let Some(next) = next else { break };
        part = next;
    }
    Ok(document)
}

fn edit_member(members: &mut Vec<(String, Json)>, key: &str, edit: Edit) -> Result<()> {
    match (members.binary_search_by(|(name, _)| json::key_order(name, key)), edit) {
        (Ok(at), Edit::Delete) => drop(members.remove(at)),
        (Ok(at), Edit::Replace(value) | Edit::Set(value)) => members[at].1 = value,
        (Ok(_), Edit::Insert { .. }) => {
            return Err(invalid_parameter("cannot replace existing key"));
        }
        (Err(at), Edit::Set(value) | Edit::Insert { value, .. }) => {
            members.insert(at, (key.into(), value))
        }
        (Err(_), Edit::Delete | Edit::Replace(_)) => {}
    }
    Ok(())
}

fn edit_element(items: &mut Vec<Json>, index: i64, edit: Edit) {
    match (position(index, items.len()), edit) {
        (Some(at), Edit::Delete) => drop(items.remove(at)),
        (Some(at), Edit::Replace(value) | Edit::Set(value)) => items[at] = value,
        (Some(at), Edit::Insert { value, after }) => items.insert(at + usize::from(after), value),
        (None, Edit::Set(value) | Edit::Insert { value, .. }) => {
            items.insert(if index < 0 { 0 } else { items.len() }, value);
        }
        (None, Edit::Delete | Edit::Replace(_)) => {}
    }
}
