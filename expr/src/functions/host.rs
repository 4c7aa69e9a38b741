//! The functions that the [`Host`](crate::Host) computes, and the pure ones of the catalogs.

use freshet_types::{Error, Result, SqlState, Value};

use crate::routine::SEPARATE_CALL;
use crate::table::{Row, Set, Table};

/// An argument that names an object reaches the host as its oid.
const STABLE: &str = "\
    freshet_name_of(oid, oid) -> text; freshet_oid_of(text, oid, bool) -> oid; \
    col_description(regclass, int4) -> text; obj_description(regclass) -> text; \
    obj_description(oid, name) -> text; shobj_description(oid, name) -> text; \
    current_setting(text) -> text; current_setting(text, bool) -> text; \
    has_table_privilege(regclass, text) -> bool; has_table_privilege(regrole, regclass, text) -> bool; \
    has_sequence_privilege(regclass, text) -> bool; \
    has_sequence_privilege(regrole, regclass, text) -> bool; \
    has_schema_privilege(regnamespace, text) -> bool; \
    has_schema_privilege(regrole, regnamespace, text) -> bool; \
    pg_has_role(regrole, text) -> bool; pg_has_role(regrole, regrole, text) -> bool; \
    acldefault(char, oid) -> aclitem[]; pg_backend_pid() -> int4; pg_my_temp_schema() -> oid; \
    pg_is_other_temp_schema(oid) -> bool; pg_table_is_visible(regclass) -> bool; \
    pg_type_is_visible(regtype) -> bool; pg_get_userbyid(oid) -> name; \
    pg_get_constraintdef(oid) -> text; pg_get_constraintdef(oid, bool) -> text; \
    pg_get_indexdef(regclass) -> text; pg_get_indexdef(regclass, int4, bool) -> text; \
    pg_get_viewdef(regclass) -> text; pg_get_viewdef(regclass, bool) -> text; \
    pg_get_viewdef(regclass, int4) -> text; pg_get_ruledef(oid) -> text; \
    pg_get_ruledef(oid, bool) -> text; pg_get_serial_sequence(regclass, text) -> text; \
    pg_get_statisticsobjdef(oid) -> text; pg_get_statisticsobjdef_columns(oid) -> text; \
    pg_statistics_obj_is_visible(oid) -> bool; \
    pg_relation_size(regclass) -> int8; pg_table_size(regclass) -> int8; \
    pg_indexes_size(regclass) -> int8; pg_total_relation_size(regclass) -> int8";

/// About functions, the database and lists of objects.
const ALSO_STABLE: &str = "\
    freshet_names_of(oid[], oid) -> text[]; freshet_oids_of(text[], oid, bool) -> oid[]; \
    pg_get_functiondef(oid) -> text; pg_get_function_result(oid) -> text; \
    pg_get_function_arguments(oid) -> text; pg_get_function_identity_arguments(oid) -> text; \
    pg_function_is_visible(oid) -> bool; oidvectortypes(oidvector) -> text; \
    has_function_privilege(regprocedure, text) -> bool; \
    has_function_privilege(regrole, regprocedure, text) -> bool; \
    has_database_privilege(text, text) -> bool; has_database_privilege(oid, text) -> bool; \
    has_database_privilege(regrole, text, text) -> bool; \
    has_database_privilege(regrole, oid, text) -> bool; \
    has_any_column_privilege(regclass, text) -> bool; \
    has_any_column_privilege(regrole, regclass, text) -> bool; \
    has_column_privilege(regclass, text, text) -> bool; \
    has_column_privilege(regclass, int2, text) -> bool; \
    has_column_privilege(regrole, regclass, text, text) -> bool; \
    has_column_privilege(regrole, regclass, int2, text) -> bool; \
    pg_database_size(name) -> int8; pg_database_size(oid) -> int8; \
    pg_relation_is_updatable(regclass, bool) -> int4; \
    pg_column_is_updatable(regclass, int2, bool) -> bool; \
    pg_postmaster_start_time() -> timestamptz";

const VOLATILE: &str = "\
    nextval(regclass) -> int8; freshet_identity(regclass) -> int8; currval(regclass) -> int8; \
    lastval() -> int8; setval(regclass, int8) -> int8; setval(regclass, int8, bool) -> int8; \
    pg_sequence_last_value(regclass) -> int8; \
    pg_terminate_backend(int4) -> bool; pg_terminate_backend(int4, int8) -> bool; \
    pg_blocking_pids(int4) -> int4[]; pg_reload_conf() -> bool; \
    pg_cancel_backend(int4) -> bool; pg_sleep(float8) -> void; pg_advisory_unlock_all() -> void";

/// They describe kinds of object of which there are none, so each gives NULL.
const OF_NOTHING: &str = "\
    pg_get_triggerdef(oid); pg_get_triggerdef(oid, bool); pg_get_partkeydef(oid); \
    pg_get_function_sqlbody(oid); pg_get_function_arg_default(oid, int4); pg_tablespace_location(oid)";

pub(super) fn register(table: &mut Table) {
    for declaration in STABLE.split("; ").chain(ALSO_STABLE.split("; ")) {
        table.host(declaration);
    }
    table.host("pg_export_snapshot() -> text").volatile();
    VOLATILE.split("; ").for_each(|declaration| _ = table.host(declaration).volatile());
    table.host("format_type(regtype, int4) -> text").takes_nulls();
    table.host("set_config(text, text, bool) -> text").volatile().takes_nulls();
    table.host(&format!("{SEPARATE_CALL}(any...) -> text")).volatile().takes_nulls();
    let locks = [("lock", "void"), ("xact_lock", "void"), ("unlock", "bool")];
    for (key, mode) in
        ["int8", "int4, int4"].into_iter().flat_map(|key| [(key, ""), (key, "_shared")])
    {
        for (verb, result) in locks {
            table.host(&format!("pg_advisory_{verb}{mode}({key}) -> {result}")).volatile();
        }
        for (verb, _) in &locks[..2] {
            table.host(&format!("pg_try_advisory_{verb}{mode}({key}) -> bool")).volatile();
        }
    }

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
