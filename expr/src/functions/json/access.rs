//! Reading parts of a document, straight from its text.

use freshet_types::json::{Kind, Raw};
use freshet_types::{Error, Result, SqlState, Type, Value};

use super::{index, part_as, position, raw, readable};
use crate::functions::invalid_parameter;
use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    for t in ["json", "jsonb"] {
        let mut part =
            |declaration: String, find: for<'a> fn(Row<'a>) -> Result<Option<Raw<'a>>>| {
                let kernel = move |row: Row| {
                    readable(&row)?;
                    find(row)?.map_or(Ok(Value::Null), |part| part_as(part, row.result_type()))
                };
                // Only `json` can hold an escape that stands for no text.
                table
                    .rows(&declaration, kernel)
                    .fails_if(|arguments| arguments[0].ty() == Type::Json);
            };
        for (arrow, suffix, result) in [("", "", t), (">", "_text", "text")] {
            part(format!("->{arrow}({t}, text) -> {result}"), |row| {
                member(raw(&row, 0), row.text(1))
            });
            part(format!("->{arrow}({t}, int4) -> {result}"), |row| {
                let document = raw(&row, 0);
                // A scalar `jsonb` is kept as an array of one.
                let is_bare = *row.ty(0) == Type::Jsonb
                    && !matches!(document.kind(), Kind::Array | Kind::Object);
                Ok(if is_bare {
                    position(row.int(1), 1).map(|_| document)
                } else {
                    element(document, row.int(1))
                })
            });
            part(format!("#>{arrow}({t}, text[]) -> {result}"), |row| {
                follow(raw(&row, 0), row.list(1))
            });
            part(format!("{t}_extract_path{suffix}({t}, text...) -> {result}"), |row| {
                follow(raw(&row, 0), (1..row.len()).map(|step| row.value(step)))
            });
        }
        part(format!("freshet_json_text({t}) -> text"), |row| Ok(Some(raw(&row, 0))));
        part(format!("freshet_json_source({t}) -> {t}"), |row| {
            Ok(Some(raw(&row, 0)).filter(|value| value.kind() != Kind::Null))
        });
        table.rows(&format!("freshet_json_texts({t}) -> text[]"), |row| match raw(&row, 0) {
            array if array.kind() == Kind::Array => array
                .elements()
                .map(|item| part_as(item, &Type::Text))
                .collect::<Result<_>>()
                .map(Value::List),
            null if null.kind() == Kind::Null => Ok(Value::Null),
            _ => Err(Error::new(SqlState::INVALID_TEXT_REPRESENTATION, "expected JSON array")),
        });
        table
            .rows(&format!("{t}_typeof({t}) -> text"), |row| {
                Ok(Value::Text(raw(&row, 0).kind().name().into()))
            })
            .infallible();
        table.rows(&format!("{t}_array_length({t}) -> int4"), |row| match raw(&row, 0).kind() {
            Kind::Array => Ok(Value::Int(raw(&row, 0).elements().count() as i64)),
            Kind::Object => Err(invalid_parameter("cannot get array length of a non-array")),
            _ => Err(invalid_parameter("cannot get array length of a scalar")),
        });
    }
}

/// Of equal keys, the last counts.
fn member<'a>(object: Raw<'a>, key: &str) -> Result<Option<Raw<'a>>> {
    object.members().try_fold(None, |found, member| {
        member.map(|(name, value)| if name == key { Some(value) } else { found })
    })
}

fn element(array: Raw, index: i64) -> Option<Raw> {
    let length = if index < 0 { array.elements().count() } else { usize::MAX };
    array.elements().nth(position(index, length)?)
}

fn follow(mut part: Raw, path: impl IntoIterator<Item = Value>) -> Result<Option<Raw>> {
    for step in path {
        let next = match (step.as_text(), part.kind()) {
            (Some(key), Kind::Object) => member(part, key)?,
            (step, _) => step.and_then(index).and_then(|index| element(part, index)),
        };
        let Some(next) = next else { return Ok(None) };
        part = next;
    }
    Ok(Some(part))
}
