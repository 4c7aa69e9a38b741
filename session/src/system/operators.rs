//! Operators, casts, and the operator classes of indexes.

use std::collections::BTreeSet;

use freshet_sql::catalog::{
    FIRST_ROLE, Method, Oid, OperatorClass, Procedure, ProcedureKind, RelationIndex, SYSTEM_SCHEMA,
    pseudo_type,
};
use freshet_types::vector::Metric;
use freshet_types::{CastContext, Type, cast};

use super::objects::HNSW;
use super::{Row, row};

/// Each catalog here numbers from this the rows that have no oid in PostgreSQL, or no fixed one.
const FIRST_OID: Oid = 11000;

/// The first five are the strategies of a btree, in order.
const COMPARISONS: [&str; 6] = ["<", "<=", "=", ">=", ">", "<>"];
/// For each comparison, the positions of the one with its operands swapped, and of its opposite.
const RELATED: [(Oid, Oid); 6] = [(4, 3), (3, 4), (2, 5), (1, 0), (0, 1), (5, 2)];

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
            Some(CastContext::Comparison | CastContext::Implicit) => 'i',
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
    let describe = |oid: Oid, name: &str, method: Oid, family: Oid, ty: &str, is_default: bool| {
        row![
            oid: oid, opcname: name, opcmethod: method, opcnamespace: SYSTEM_SCHEMA,
            opcowner: FIRST_ROLE, opcfamily: family, opcintype: type_oid(ty), opcdefault: is_default,
        ]
    };
    let ordered = OperatorClass::all()
        .iter()
        .map(|it| describe(it.oid, it.name, it.method.oid(), it.family.0, it.input, it.is_default));
    let hnsw =
        vector_classes().map(|(oid, name, _)| describe(oid, name, HNSW, oid, "vector", false));
    ordered.chain(hnsw).collect()
}

/// The class of a part of an index's key, which has the type `ty`.
pub fn class_of_part(index: &RelationIndex, at: usize, ty: &Type) -> Oid {
    let class = match index.hnsw {
        Some(hnsw) => vector_classes().find(|it| it.1 == hnsw.metric.class()).map(|it| it.0),
        None => index.class(at, ty).map(|class| class.oid),
    };
    class.unwrap_or(0)
}

pub fn families() -> Vec<Row> {
    let ordered = OperatorClass::all().iter().map(|it| (it.family.0, it.family.1, it.method.oid()));
    let all: BTreeSet<_> =
        ordered.chain(vector_classes().map(|(oid, name, _)| (oid, name, HNSW))).collect();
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
    let btree = OperatorClass::all().iter().filter(|class| class.method == Method::Btree);
    let compared: BTreeSet<_> =
        btree.map(|class| (class.family.0, type_oid(class.input))).collect();
    for (family, ty) in compared {
        let Some((_, first)) = compared_types().find(|(known, _)| *known == ty) else { continue };
        (0..5).for_each(|at| add(Method::Btree.oid(), family, ty, at + 1, first + at));
    }
    for (family, _, symbol) in vector_classes() {
        for operator in declared().filter(|operator| operator.name == symbol) {
            add(HNSW, family, type_oid("vector"), 1, operator.oid);
        }
    }
    rows
}
