//! How the standard describes a type, and the views that list each use of one.

use freshet_sql::catalog::{Oid, PSEUDO_TYPES, SYSTEM_SCHEMA};
use freshet_types::Type;

use super::tables::columns_of;
use super::{Introspection, Row, qualified, row, specific_name};

/// The most bytes of a text that has no limit of its own.
const MAX_TEXT_BYTES: i64 = 1 << 30;

/// `data_type`, and the columns that begin with `udt`.
pub fn named(view: &Introspection, ty: &Type) -> Row {
    let (data_type, schema, name) = parts(view, ty);
    [row![data_type: data_type], qualified!(view, "udt", schema, &name)].concat()
}

/// The standard's name for the type, and the schema and the name that it has in `pg_type`.
pub fn parts(view: &Introspection, ty: &Type) -> (String, Oid, String) {
    let object = view.catalog().object(ty.element().unwrap_or(ty).oid());
    let own_schema = object.filter(|_| ty.contains(&|ty| matches!(ty, Type::Enum(_))));
    let schema = own_schema.and_then(|object| object.schema()).unwrap_or(SYSTEM_SCHEMA);
    match ty {
        Type::Array(_) => ("ARRAY".into(), schema, format!("_{}", ty.name())),
        Type::Enum(_) => ("USER-DEFINED".into(), schema, ty.name().into()),
        _ => (view.speller().bare_type_name(ty), schema, ty.name().into()),
    }
}

/// As [`parts`], for a type of a signature, which may be a pseudo-type.
pub fn parts_by_oid(view: &Introspection, oid: Oid) -> (String, Oid, String) {
    if let Some(ty) = view.find_type(oid) {
        return parts(view, &ty);
    }
    let name = PSEUDO_TYPES.iter().find(|(known, _)| *known == oid).map_or("", |(_, name)| name);
    (view.format_type(oid, None), SYSTEM_SCHEMA, name.into())
}

/// The length or the precision.
pub fn limits(ty: &Type) -> Row {
    let binary = |bits: i32, scale: Option<i32>| row![numeric_precision: bits, numeric_precision_radix: 2, numeric_scale: scale];
    match ty {
        Type::Varchar(Some(length)) | Type::Char(Some(length)) => {
            row![character_maximum_length: *length, character_octet_length: i64::from(*length) * 4]
        }
        Type::Varchar(None) | Type::Char(None) | Type::Text => {
            row![character_octet_length: MAX_TEXT_BYTES]
        }
        Type::Int2 | Type::Int4 | Type::Int8 => binary(i32::from(ty.size()) * 8, Some(0)),
        Type::Float4 => binary(24, None),
        Type::Float8 => binary(53, None),
        Type::Numeric(limit) => row![
            numeric_precision: limit.map(|it| i32::from(it.precision)), numeric_precision_radix: 10,
            numeric_scale: limit.map(|it| it.scale),
        ],
        Type::Date => row![datetime_precision: 0],
        Type::Time(digits) | Type::Timestamp(digits) | Type::TimestampTz(digits) => {
            row![datetime_precision: i32::from(digits.unwrap_or(6))]
        }
        Type::Interval => row![datetime_precision: 6],
        _ => Vec::new(),
    }
}

/// Each column, parameter and result: what it belongs to, its number there, and its type's oid.
fn each_use(view: &Introspection) -> Vec<(Row, usize, Oid)> {
    let mut all = Vec::new();
    for table in view.tables() {
        let mut owner = qualified!(view, "object", table.schema, &table.name);
        owner.extend(row![object_type: "TABLE"]);
        all.extend(columns_of(table).map(|(at, it)| (owner.clone(), at as usize, it.ty.oid())));
    }
    for routine in view.catalog().procedures() {
        let name = specific_name(&routine.name, routine.oid);
        let mut owner = qualified!(view, "object", routine.schema, &name);
        owner.extend(row![object_type: "ROUTINE"]);
        let columns = routine.columns.iter().map(|(_, ty)| *ty);
        let types = [routine.result].into_iter().chain(routine.types()).chain(columns);
        all.extend(types.enumerate().map(|(at, ty)| (owner.clone(), at, ty)));
    }
    all
}

pub fn uses(view: &Introspection) -> Vec<Row> {
    let describe = |(owner, number, _): (Row, usize, Oid)| {
        [owner, row![dtd_identifier: number.to_string()]].concat()
    };
    each_use(view).into_iter().map(describe).collect()
}

pub fn elements(view: &Introspection) -> Vec<Row> {
    let describe = |(owner, number, ty): (Row, usize, Oid)| {
        let element = named(view, view.find_type(ty)?.element()?);
        let own = row![
            collection_type_identifier: number.to_string(), dtd_identifier: format!("a{number}"),
        ];
        Some([owner, own, element].concat())
    };
    each_use(view).into_iter().filter_map(describe).collect()
}
