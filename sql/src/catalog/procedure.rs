//! Every function and operator, built in or not, described as `pg_proc` describes one: by oids.

use std::borrow::Cow;
use std::sync::LazyLock;

use freshet_expr::resolve::{Parameter, Signature};
use freshet_expr::{AggregateFunction, Function, SetFunction, aggregate};
use freshet_types::Type;

use super::{Catalog, FRESHET_SCHEMA_OID, INFORMATION_SCHEMA, Oid, Relation, SYSTEM_SCHEMA};

/// Built-in functions are numbered from here, by name. A release may number them differently.
const FIRST_BUILT_IN: Oid = 7000;

/// The types that only signatures and the catalogs name. No column has one.
pub const PSEUDO_TYPES: [(Oid, &str); 12] = [
    (2249, "record"),
    (2275, "cstring"),
    (2276, "any"),
    (2277, "anyarray"),
    (2279, "trigger"),
    (2281, "internal"),
    (2283, "anyelement"),
    (2776, "anynonarray"),
    (3500, "anyenum"),
    (3838, "event_trigger"),
    (5077, "anycompatible"),
    (5078, "anycompatiblearray"),
];

/// The functions that the binder resolves without a table, with their kinds.
const BINDER_FUNCTIONS: [(ProcedureKind, &str); 3] = [
    (
        ProcedureKind::Window,
        "row_number() -> int8; rank() -> int8; dense_rank() -> int8; percent_rank() -> float8; \
         cume_dist() -> float8; ntile(int4) -> int4; first_value(anyelement) -> anyelement; \
         last_value(anyelement) -> anyelement; nth_value(anyelement, int4) -> anyelement; \
         lag(anyelement) -> anyelement; lag(anyelement, int4) -> anyelement; \
         lag(anycompatible, int4, anycompatible) -> anycompatible; \
         lead(anyelement) -> anyelement; lead(anyelement, int4) -> anyelement; \
         lead(anycompatible, int4, anycompatible) -> anycompatible",
    ),
    (
        ProcedureKind::Aggregate,
        "arg_min(anyelement, any) -> anyelement; arg_max(anyelement, any) -> anyelement; \
         approx_count_distinct(any) -> int8",
    ),
    (
        ProcedureKind::Function,
        "pg_typeof(any) -> regtype; to_regclass(text) -> regclass; to_regtype(text) -> regtype; \
         to_regnamespace(text) -> regnamespace; to_regrole(text) -> regrole; \
         to_regproc(text) -> regproc; to_regprocedure(text) -> regprocedure",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcedureKind {
    Function,
    Aggregate,
    Window,
    Operator,
}

#[derive(Clone, Debug)]
pub struct Procedure {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub kind: ProcedureKind,
    /// Each with its name, or the empty one. A variadic one has the type of its array.
    pub parameters: Vec<(String, Oid)>,
    /// The type of the values that the last parameter takes any number of.
    pub variadic: Option<Oid>,
    /// The columns of a result that is a record.
    pub columns: Vec<(String, Oid)>,
    pub result: Oid,
    pub returns_set: bool,
    pub is_strict: bool,
    /// `i`mmutable, `s`table or `v`olatile.
    pub volatility: char,
}

impl Procedure {
    /// The functions, aggregates and operators that every database has, in the order of their oids.
    pub fn built_in() -> &'static [Procedure] {
        static ALL: LazyLock<Vec<Procedure>> = LazyLock::new(list_built_in);
        &ALL
    }

    pub fn types(&self) -> impl Iterator<Item = Oid> {
        self.parameters.iter().map(|(_, ty)| *ty)
    }

    fn stored(relation: &Relation) -> Option<Procedure> {
        let function = relation.function()?;
        let parameters = function.parameters.iter().map(|(name, ty)| (name.clone(), ty.oid()));
        Some(Procedure {
            oid: relation.oid,
            schema: relation.schema,
            name: relation.name.clone(),
            kind: match function.is_aggregate() {
                true => ProcedureKind::Aggregate,
                false => ProcedureKind::Function,
            },
            parameters: parameters.collect(),
            variadic: None,
            columns: Vec::new(),
            result: function.ty.oid(),
            returns_set: false,
            is_strict: function.strict,
            volatility: if function.is_aggregate() { 'i' } else { function.promises.volatility },
        })
    }

    fn declared(signature: &Signature, kind: ProcedureKind) -> Procedure {
        let is_operator = !signature.name.starts_with(char::is_alphabetic);
        let (schema, name) = match signature.name.split_once('.') {
            Some(("information_schema", name)) => (INFORMATION_SCHEMA, name),
            Some((_, name)) => (FRESHET_SCHEMA_OID, name),
            None => (SYSTEM_SCHEMA, &*signature.name),
        };
        let mut parameters: Vec<_> =
            signature.parameters.iter().map(|it| (String::new(), type_oid(it))).collect();
        let repeated = signature.parameters.last().filter(|_| signature.variadic);
        if let (Some(element), Some((_, last))) = (repeated, parameters.last_mut()) {
            *last = match element {
                Parameter::Exact(ty) => Type::array(ty.clone()).oid(),
                Parameter::Element => type_oid(&Parameter::Array),
                Parameter::Compatible => type_oid(&Parameter::CompatibleArray),
                other => type_oid(other),
            };
        }
        let columns = match &signature.result {
            Parameter::Exact(Type::Record(fields)) => &fields[..],
            _ => &[],
        };
        Procedure {
            oid: 0,
            schema,
            name: name.to_owned(),
            kind: if is_operator { ProcedureKind::Operator } else { kind },
            parameters,
            variadic: repeated.map(type_oid),
            columns: columns.iter().map(|field| (field.name.clone(), field.ty.oid())).collect(),
            result: type_oid(&signature.result),
            returns_set: false,
            is_strict: false,
            volatility: 'i',
        }
    }
}

impl Catalog {
    /// Every function and aggregate, but no operator.
    pub fn procedures(&self) -> impl Iterator<Item = Cow<'static, Procedure>> {
        let built_in = Procedure::built_in().iter().filter(|it| it.kind != ProcedureKind::Operator);
        let stored = self.relations().filter_map(|relation| Procedure::stored(relation));
        built_in.map(Cow::Borrowed).chain(stored.map(Cow::Owned))
    }

    pub fn procedure(&self, oid: Oid) -> Option<Cow<'static, Procedure>> {
        match self.get_relation(oid) {
            Some(relation) => Procedure::stored(relation).map(Cow::Owned),
            None => {
                let found = Procedure::built_in().get(oid.checked_sub(FIRST_BUILT_IN)? as usize);
                found.filter(|it| it.kind != ProcedureKind::Operator).map(Cow::Borrowed)
            }
        }
    }

    /// The overloads of a name in one schema.
    pub fn procedures_named(&self, schema: Oid, name: &str) -> Vec<Cow<'static, Procedure>> {
        let all = Procedure::built_in();
        let from = all.partition_point(|it| it.name.as_str() < name);
        let built_in = all[from..].iter().take_while(|it| it.name == name);
        let built_in = built_in.filter(|it| it.schema == schema).map(Cow::Borrowed);
        let stored = self.functions(schema, name).filter_map(|(it, _)| Procedure::stored(it));
        built_in.chain(stored.map(Cow::Owned)).collect()
    }
}

/// The oid of a pseudo-type.
pub fn pseudo_type(name: &str) -> Option<Oid> {
    PSEUDO_TYPES.iter().find(|(_, known)| *known == name).map(|(oid, _)| *oid)
}

fn type_oid(parameter: &Parameter) -> Oid {
    let name = match parameter {
        Parameter::Exact(ty) => return ty.oid(),
        Parameter::Any => "any",
        Parameter::Record => "record",
        Parameter::Element => "anyelement",
        Parameter::Array => "anyarray",
        Parameter::NonArray => "anynonarray",
        Parameter::Enum => "anyenum",
        Parameter::Compatible => "anycompatible",
        Parameter::CompatibleArray => "anycompatiblearray",
    };
    pseudo_type(name).expect("it is listed")
}

/// The routines that `pg_type` names as types' input functions. Clients tell arrays and enums by
/// them, but no query can call one.
fn input_routines() -> Vec<Procedure> {
    let pseudo = |name| pseudo_type(name).expect("it is listed");
    let routine = |name: &str, more: &[Type], result: Oid| {
        let types = [pseudo("cstring")].into_iter().chain(more.iter().map(Type::oid));
        Procedure {
            oid: 0,
            schema: SYSTEM_SCHEMA,
            name: format!("{name}_in"),
            kind: ProcedureKind::Function,
            parameters: types.map(|ty| (String::new(), ty)).collect(),
            variadic: None,
            columns: Vec::new(),
            result,
            returns_set: false,
            is_strict: true,
            volatility: 's',
        }
    };
    let mut all: Vec<_> =
        Type::built_in().map(|(ty, _)| routine(ty.name(), &[], ty.oid())).collect();
    all.push(routine("array", &[Type::Oid, Type::Int4], pseudo("anyarray")));
    all.push(routine("enum", &[Type::Oid], pseudo("anyenum")));
    all
}

fn list_built_in() -> Vec<Procedure> {
    let mut all = input_routines();
    for function in Function::all() {
        let is_stable = function.reads_session() || function.uses_zone();
        let volatility = match function.is_volatile() {
            true => 'v',
            false if is_stable => 's',
            false => 'i',
        };
        let declared = Procedure::declared(function.signature(), ProcedureKind::Function);
        all.push(Procedure { is_strict: function.is_strict(), volatility, ..declared });
    }
    for function in SetFunction::all() {
        all.push(Procedure {
            returns_set: true,
            is_strict: function.is_strict(),
            volatility: if function.uses_zone() { 's' } else { 'i' },
            ..Procedure::declared(function.signature(), ProcedureKind::Function)
        });
    }
    let names = AggregateFunction::ALL.iter().map(|function| function.name());
    for name in names.chain(["every", "variance", "stddev"]) {
        for signature in
            AggregateFunction::from_name(name).into_iter().flat_map(aggregate::signatures)
        {
            let declared = Procedure::declared(&signature, ProcedureKind::Aggregate);
            all.push(Procedure { name: name.to_owned(), ..declared });
        }
    }
    for (kind, declarations) in BINDER_FUNCTIONS {
        let volatility = if kind == ProcedureKind::Function { 's' } else { 'i' };
        for signature in declarations.split("; ").map(Signature::parse) {
            all.push(Procedure { volatility, ..Procedure::declared(&signature, kind) });
        }
    }
    // Only the binder calls the functions with this prefix.
    all.retain(|procedure| !procedure.name.starts_with("freshet_"));
    all.sort_by(|a, b| (&a.name, &a.parameters).cmp(&(&b.name, &b.parameters)));
    for (procedure, oid) in all.iter_mut().zip(FIRST_BUILT_IN..) {
        procedure.oid = oid;
    }
    all
}
