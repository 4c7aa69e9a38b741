//! The elements and members of a document, as rows.

use freshet_types::json::{Kind, Raw};
use freshet_types::{Result, Type, Value};

use super::{part_as, raw, readable};
use crate::functions::invalid_parameter;
use crate::table::{Row, Set, Table};

pub(super) fn register(table: &mut Table) {
    for json in [Type::Json, Type::Jsonb] {
        let t = json.name();
        for (suffix, ty) in [("", json.clone()), ("_text", Type::Text)] {
            let (result, element) = (ty.name().to_owned(), ty.clone());
            table
                .set(&format!("{t}_array_elements{suffix}({t}) -> (value {result})"), move |row| {
                    listed(array(row)?.elements().map(|item| part_as(item, &element)))
                });
            table.set(
                &format!("{t}_each{suffix}({t}) -> (key text, value {result})"),
                move |row| {
                    listed(object(readable(&row)?)?.members().map(|member| {
                        let (key, value) = member?;
                        Ok(Value::List(vec![Value::Text(key.into()), part_as(value, &ty)?]))
                    }))
                },
            );
        }
        table.set(&format!("{t}_object_keys({t}) -> text"), |row| {
            listed(
                object(readable(&row)?)?.members().map(|member| Ok(Value::Text(member?.0.into()))),
            )
        });
        let record = |item: Raw| object(item).map(|object| Value::Text(object.as_str().into()));
        table
            .set(&format!("freshet_json_record({t}) -> {t}"), move |row| {
                listed([if row.is_null(0) { Ok(Value::Null) } else { record(raw(&row, 0)) }])
            })
            .takes_nulls();
        table.set(&format!("freshet_json_records({t}) -> {t}"), move |row| {
            listed(array(row)?.elements().map(record))
        });
    }
}

fn listed(rows: impl IntoIterator<Item = Result<Value>>) -> Result<Set> {
    Ok(Box::new(rows.into_iter().collect::<Vec<_>>().into_iter()))
}

fn array(row: Row) -> Result<Raw> {
    match raw(&row, 0).kind() {
        Kind::Array => Ok(raw(&row, 0)),
        Kind::Object => Err(invalid_parameter("cannot extract elements from an object")),
        _ => Err(invalid_parameter("cannot extract elements from a scalar")),
    }
}

fn object(document: Raw) -> Result<Raw> {
    match document.kind() {
        Kind::Object => Ok(document),
        Kind::Array => Err(invalid_parameter("cannot deconstruct an array as an object")),
        _ => Err(invalid_parameter("cannot deconstruct a scalar")),
    }
}
