//! The functions of the catalogs that need no session.

use freshet_types::{Error, Result, SqlState, Value};

use crate::table::{Row, Set, Table};

/// They describe kinds of object of which there are none, so each gives NULL.
const OF_NOTHING: &str = "\
    pg_get_triggerdef(oid); pg_get_triggerdef(oid, bool); pg_get_partkeydef(oid); \
    pg_get_function_sqlbody(oid); pg_get_function_arg_default(oid, int4); pg_tablespace_location(oid)";

pub(super) fn register(table: &mut Table) {
    for call in OF_NOTHING.split("; ") {
        table.rows(&format!("{call} -> text"), |_| Ok(Value::Null));
    }
    // All of these are in `pg_catalog`.
    for class in
        "collation conversion operator opclass opfamily ts_config ts_dict ts_parser ts_template"
            .split(' ')
    {
        table.rows(&format!("pg_{class}_is_visible(oid) -> bool"), |_| Ok(Value::Bool(true)));
    }
    table.rows("pg_relation_is_publishable(oid) -> bool", |_| Ok(Value::Bool(false)));
    table.rows("pg_is_in_recovery() -> bool", |_| Ok(Value::Bool(false)));
    table.set("pg_partition_ancestors(oid) -> (relid regclass)", |_| {
        Ok(Box::new(std::iter::empty()))
    });
    // A stored expression is its own text.
    for parameters in ["pg_node_tree, oid", "pg_node_tree, oid, bool"] {
        table.rows(&format!("pg_get_expr({parameters}) -> text"), |row| Ok(row.value(0)));
    }
    table.rows("getdatabaseencoding() -> name", |_| Ok(Value::Text("UTF8".into())));
    table.rows("pg_encoding_to_char(int4) -> name", |row| {
        Ok(Value::Text(if row.int(0) == 6 { "UTF8" } else { "" }.into()))
    });
    table.rows("pg_size_pretty(int8) -> text", |row| Ok(Value::Text(size(row.int(0)))));
    table.set("pg_options_to_table(text[]) -> (option_name text, option_value text)", |row| {
        Ok(Box::new(row.list(0).into_iter().map(|option| {
            let (name, value) =
                option.as_text().and_then(|option| option.split_once('=')).unwrap_or_default();
            Ok(Value::List(vec![Value::Text(name.into()), Value::Text(value.into())]))
        })))
    });
    for (array, element) in [("int2[]", "int2"), ("oid[]", "oid")] {
        table.set(
            &format!("information_schema._pg_expandarray({array}) -> (x {element}, n int4)"),
            numbered,
        );
    }
    for (vector, element) in [("int2vector", "int2"), ("oidvector", "oid")] {
        table.rows(&format!("freshet_elements({vector}) -> {element}[]"), |row| {
            Ok(Value::List(
                row.text(0)
                    .split_whitespace()
                    .filter_map(|number| number.parse().ok().map(Value::Int))
                    .collect(),
            ))
        });
        table.rows(&format!("freshet_vector({element}[]) -> {vector}"), move |row| {
            let numbers = row.list(0).into_iter().map(|it| Some(it.as_int()?.to_string()));
            let numbers = numbers.collect::<Option<Vec<_>>>().ok_or_else(|| {
                Error::new(SqlState::DATATYPE_MISMATCH, format!("array is not a valid {vector}"))
            })?;
            Ok(Value::Text(numbers.join(" ")))
        });
        let length = |row: Row| row.text(0).split_whitespace().count() as i64;
        table.set(&format!("generate_subscripts({vector}, int4) -> int4"), move |row| {
            Ok(Box::new((0..length(row)).map(|at| Ok(Value::Int(at)))))
        });
        table.rows(&format!("array_lower({vector}, int4) -> int4"), |_| Ok(Value::Int(0)));
        table.rows(&format!("array_upper({vector}, int4) -> int4"), move |row| {
            Ok(Value::Int(length(row) - 1))
        });
    }
}

fn numbered(row: Row) -> Result<Set> {
    Ok(Box::new(
        row.list(0).into_iter().zip(1..).map(|(x, n)| Ok(Value::List(vec![x, Value::Int(n)]))),
    ))
}

fn size(bytes: i64) -> String {
    let mut halves = 2 * i128::from(bytes);
    for unit in ["bytes", "kB", "MB", "GB", "TB"] {
        if halves.abs() < 20_479 {
            return format!("{} {unit}", (halves + halves.signum()) / 2);
        }
        halves /= 1024;
    }
    format!("{} PB", (halves + halves.signum()) / 2)
}
