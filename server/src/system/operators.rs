//! Operators, casts, and the operator classes of indexes.

use freshet_sql::catalog::{FIRST_ROLE, Oid, Procedure, ProcedureKind, SYSTEM_SCHEMA, pseudo_type};
use freshet_types::vector::Metric;
use freshet_types::{CastContext, Type, cast};

use super::objects::{BTREE, HNSW};
use super::{Row, row};

/// Each catalog here numbers from this the rows that have no oid in PostgreSQL, or no fixed one.
const FIRST_OID: Oid = 11000;

/// The first five are the strategies of a btree, in order.
const COMPARISONS: [&str; 6] = ["<", "<=", "=", ">=", ">", "<>"];
/// For each comparison, the positions of the one with its operands swapped, and of its opposite.
const RELATED: [(Oid, Oid); 6] = [(4, 3), (3, 4), (2, 5), (1, 0), (0, 1), (5, 2)];

/// The classes of btree: oid, name, the family's oid and name, and the type that is compared.
const CLASSES: [(Oid, &str, Oid, &str, &str); 26] = [
    (10000, "array_ops", 397, "array_ops", "anyarray"),
    (10003, "bool_ops", 424, "bool_ops", "bool"),
    (10004, "bpchar_ops", 426, "bpchar_ops", "bpchar"),
    (10006, "bytea_ops", 428, "bytea_ops", "bytea"),
    (10007, "char_ops", 429, "char_ops", "char"),
    (3122, "date_ops", 434, "datetime_ops", "date"),
    (3128, "timestamp_ops", 434, "datetime_ops", "timestamp"),
    (3127, "timestamptz_ops", 434, "datetime_ops", "timestamptz"),
    (10012, "float4_ops", 1970, "float_ops", "float4"),
    (3123, "float8_ops", 1970, "float_ops", "float8"),
    (1979, "int2_ops", 1976, "integer_ops", "int2"),
    (1978, "int4_ops", 1976, "integer_ops", "int4"),
    (3124, "int8_ops", 1976, "integer_ops", "int8"),
    (10022, "interval_ops", 1982, "interval_ops", "interval"),
    (3125, "numeric_ops", 1988, "numeric_ops", "numeric"),
    (1981, "oid_ops", 1989, "oid_ops", "oid"),
    (10028, "name_ops", 1994, "text_ops", "name"),
    (3126, "text_ops", 1994, "text_ops", "text"),
    (10044, "varchar_ops", 1994, "text_ops", "text"),
    (10038, "time_ops", 1996, "time_ops", "time"),
    (4217, "text_pattern_ops", 2095, "text_pattern_ops", "text"),
    (4218, "varchar_pattern_ops", 2095, "text_pattern_ops", "text"),
    (4219, "bpchar_pattern_ops", 2097, "bpchar_pattern_ops", "bpchar"),
    (10065, "uuid_ops", 2968, "uuid_ops", "uuid"),
    (10069, "enum_ops", 3522, "enum_ops", "anyenum"),
    (10088, "jsonb_ops", 4033, "jsonb_ops", "jsonb"),
];

fn type_oid(name: &str) -> Oid {
    pseudo_type(name).or(Type::from_name(name).map(|ty| ty.oid())).unwrap_or(0)
}

/// The classes of hnsw, each of which is a family with the same oid.
fn vector_classes() -> impl Iterator<Item = (Oid, &'static str, &'static str)> {
    (FIRST_OID..).zip(Metric::ALL).map(|(oid, (_, operator, class))| (oid, class, operator))
}

/// The types that have comparisons, each with the oid of its first.
fn compared_types() -> impl Iterator<Item = (Oid, Oid)> {
    let has_own = |ty: &Type| ty.is_comparable() && !ty.names_object() && *ty != Type::Unknown;
    let exact = Type::built_in().map(|(ty, _)| ty).filter(has_own).map(|ty| ty.oid());
    let all = exact.chain(["anyarray", "anyenum", "record"].map(type_oid));
    all.zip((FIRST_OID..).step_by(COMPARISONS.len()))
}

fn declared() -> impl Iterator<Item = &'static Procedure> {
    Procedure::built_in().iter().filter(|it| it.kind == ProcedureKind::Operator)
}

/// No function stands behind an operator, so none is named.
pub fn operators() -> Vec<Row> {
    let describe = |oid: Oid, name: &str, left: Option<Oid>, right: Option<Oid>, result: Oid| {
        row![
            oid: oid, oprname: name, oprnamespace: SYSTEM_SCHEMA, oprowner: FIRST_ROLE,
            oprkind: if left.is_some() { 'b' } else { 'l' }, oprleft: left.unwrap_or(0),
            oprright: right, oprresult: result,
        ]
    };
    let mut rows = Vec::new();
    for operator in declared() {
        let mut types: Vec<Oid> = operator.types().collect();
        let right = types.pop();
        rows.push(describe(operator.oid, &operator.name, types.pop(), right, operator.result));
    }
    for (ty, first) in compared_types() {
        for ((oid, name), (swapped, opposite)) in (first..).zip(COMPARISONS).zip(RELATED) {
            let own = row![
                oprcom: first + swapped, oprnegate: first + opposite, oprcanmerge: name == "=",
                oprcanhash: name == "=",
            ];
            rows.push([describe(oid, name, Some(ty), Some(ty), Type::Bool.oid()), own].concat());
        }
    }
    rows
}

/// As in PostgreSQL, the casts that any type has to and from text are left out.
pub fn casts() -> Vec<Row> {
    let types = || Type::built_in().map(|(ty, _)| ty).filter(|ty| *ty != Type::Unknown);
    let is_string = |ty: &Type| ty.is_text() && !matches!(ty, Type::System(_));
    let mut rows = Vec::new();
    for (from, to) in types().flat_map(|from| types().map(move |to| (from.clone(), to))) {
        let goes_through_text =
            (from.is_text() || to.is_text()) && !(is_string(&from) && is_string(&to));
        let context = match cast::context(&from, &to).filter(|_| from != to && !goes_through_text) {
            Some(CastContext::Implicit) => 'i',
            Some(CastContext::Assignment) => 'a',
            Some(CastContext::Explicit) => 'e',
            None => continue,
        };
        rows.push(row![
            oid: FIRST_OID + rows.len() as Oid, castsource: from.oid(), casttarget: to.oid(),
            castcontext: context, castmethod: if cast::is_identity(&from, &to) { 'b' } else { 'f' },
        ]);
    }
    rows
}

pub fn classes() -> Vec<Row> {
    let describe = |oid: Oid, name: &str, method: Oid, family: Oid, ty: &str| {
        let is_default =
            method == BTREE && name.strip_suffix("_ops") == Some(ty.trim_start_matches("any"));
        row![
            oid: oid, opcname: name, opcmethod: method, opcnamespace: SYSTEM_SCHEMA,
            opcowner: FIRST_ROLE, opcfamily: family, opcintype: type_oid(ty), opcdefault: is_default,
        ]
    };
    let btree = CLASSES.map(|(oid, name, family, _, ty)| describe(oid, name, BTREE, family, ty));
    let hnsw = vector_classes().map(|(oid, name, _)| describe(oid, name, HNSW, oid, "vector"));
    btree.into_iter().chain(hnsw).collect()
}

pub fn families() -> Vec<Row> {
    let mut all: Vec<_> = CLASSES.map(|(_, _, oid, name, _)| (oid, name, BTREE)).into();
    all.extend(vector_classes().map(|(oid, name, _)| (oid, name, HNSW)));
    all.dedup();
    let describe = |(oid, name, method): (Oid, &str, Oid)| {
        row![
            oid: oid, opfname: name, opfmethod: method, opfnamespace: SYSTEM_SCHEMA,
            opfowner: FIRST_ROLE,
        ]
    };
    all.into_iter().map(describe).collect()
}

/// `pg_amop`: the operators that each family serves.
pub fn members() -> Vec<Row> {
    let mut rows = Vec::new();
    let mut add = |method: Oid, family: Oid, ty: Oid, strategy: Oid, operator: Oid| {
        let orders = method == HNSW;
        rows.push(row![
            oid: FIRST_OID + rows.len() as Oid, amopfamily: family, amoplefttype: ty,
            amoprighttype: ty, amopstrategy: strategy, amopopr: operator, amopmethod: method,
            amoppurpose: if orders { 'o' } else { 's' }, amopsortfamily: if orders { 1970 } else { 0 },
        ]);
    };
    let mut compared: Vec<_> = CLASSES.map(|(_, _, family, _, ty)| (family, type_oid(ty))).into();
    compared.dedup();
    for (family, ty) in compared {
        let Some((_, first)) = compared_types().find(|(known, _)| *known == ty) else { continue };
        (0..5).for_each(|at| add(BTREE, family, ty, at + 1, first + at));
    }
    for (family, _, symbol) in vector_classes() {
        for operator in declared().filter(|operator| operator.name == symbol) {
            add(HNSW, family, type_oid("vector"), 1, operator.oid);
        }
    }
    rows
}
