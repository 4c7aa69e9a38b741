//! The parts of `pg_catalog` that describe all but relations, such as schemas, types and roles.

use freshet_database::built_in::{DATABASE_NAME, FRESHET_SCHEMA};
use freshet_sql::catalog::{FIRST_ROLE, Method, Object, Oid, PSEUDO_TYPES, Role, SYSTEM_SCHEMA};
use freshet_types::{Category, Type};

use super::{FRESHET_OID, Introspection, Row, row};

pub const HEAP: Oid = 2;
pub const HNSW: Oid = 15102;
const DEFAULT_COLLATION: Oid = 100;
/// All sort by bytes.
pub const COLLATIONS: [(Oid, &str); 4] =
    [(DEFAULT_COLLATION, "default"), (950, "C"), (951, "POSIX"), (962, "ucs_basic")];
const DEFAULT_TABLESPACE: Oid = 1663;
pub const DATABASE: Oid = 5;
const UTF8: i32 = 6;

pub fn access_methods() -> Vec<Row> {
    let ordered = Method::ALL.map(|method| (method.oid(), method.name(), 'i'));
    let methods = [(HEAP, "heap", 't')].into_iter().chain(ordered).chain([(HNSW, "hnsw", 'i')]);
    methods.map(|(oid, name, kind)| row![oid: oid, amname: name, amtype: kind]).collect()
}

pub fn collations() -> Vec<Row> {
    let describe = |(oid, name): (Oid, &str)| {
        row![
            oid: oid, collname: name, collnamespace: SYSTEM_SCHEMA, collowner: FIRST_ROLE,
            collprovider: 'c', collisdeterministic: true, collencoding: -1,
        ]
    };
    COLLATIONS.map(describe).into()
}

pub fn named_collation(name: &str) -> Option<Oid> {
    COLLATIONS.iter().find(|(_, known)| *known == name).map(|(oid, _)| *oid)
}

pub fn databases(view: &Introspection) -> Vec<Row> {
    vec![row![
        oid: DATABASE, datname: DATABASE_NAME, datdba: FIRST_ROLE, encoding: UTF8,
        datlocprovider: 'c', datallowconn: true,
        datconnlimit: view.catalog().database_connection_limit().map_or(-1, i64::from),
        dattablespace: DEFAULT_TABLESPACE, datcollate: "C", datctype: "C.UTF-8",
    ]]
}

pub fn extensions() -> Vec<Row> {
    vec![row![
        oid: FRESHET_OID, extname: FRESHET_SCHEMA, extowner: FIRST_ROLE,
        extnamespace: SYSTEM_SCHEMA, extversion: env!("CARGO_PKG_VERSION"),
    ]]
}

pub fn tablespaces() -> Vec<Row> {
    vec![row![oid: DEFAULT_TABLESPACE, spcname: "pg_default", spcowner: FIRST_ROLE]]
}

pub fn schemas(view: &Introspection) -> Vec<Row> {
    let describe = |schema: &Object| {
        row![
            oid: schema.oid(), nspname: schema.name(), nspowner: schema.meta().owner,
            nspacl: view.acl(schema.oid()),
        ]
    };
    let schemas = view.objects().filter(|object| matches!(object, Object::Schema(_)));
    schemas.map(describe).chain(super::tuning::toast_schema(view)).collect()
}

pub fn each_role(view: &Introspection) -> impl Iterator<Item = &Role> {
    view.catalog().objects().filter_map(|object| view.catalog().role(object.oid()))
}

pub fn roles(view: &Introspection) -> Vec<Row> {
    let describe = |role: &Role| {
        row![
            oid: role.oid, rolname: &*role.name, rolsuper: role.is_superuser, rolinherit: true,
            rolcreaterole: role.is_superuser, rolcanlogin: role.can_log_in,
            rolconnlimit: role.connection_limit.map_or(-1, i64::from), rolpassword: "********",
            rolconfig: super::settings::of_role(role),
        ]
    };
    each_role(view).map(describe).collect()
}

pub fn memberships(view: &Introspection) -> Vec<Row> {
    let describe = |role: &Role, of: Oid| {
        row![
            roleid: of, member: role.oid, grantor: FIRST_ROLE, inherit_option: true,
            set_option: true,
        ]
    };
    each_role(view).flat_map(|role| role.member_of.iter().map(|of| describe(role, *of))).collect()
}

pub fn enum_labels(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for object in view.objects() {
        let Object::Enum { ty, .. } = object else { continue };
        rows.extend((1_u32..).zip(&ty.labels).map(|(at, label)| {
            row![
                oid: (ty.oid << 11) | at, enumtypid: ty.oid, enumsortorder: f64::from(at),
                enumlabel: &**label,
            ]
        }));
    }
    rows
}

pub fn types(view: &Introspection) -> Vec<Row> {
    let built_in =
        Type::built_in().flat_map(|(ty, array)| with_array(ty, array, SYSTEM_SCHEMA, FIRST_ROLE));
    let enums = view.objects().filter_map(|object| {
        let Object::Enum { schema, ty, meta } = object else { return None };
        Some(with_array(Type::Enum(ty.clone()), ty.array_oid, *schema, meta.owner))
    });
    let pseudo_types = PSEUDO_TYPES.map(|(oid, name)| {
        row![
            oid: oid, typname: name, typnamespace: SYSTEM_SCHEMA, typowner: FIRST_ROLE, typlen: -1,
            typtype: 'p', typcategory: 'P', typisdefined: true, typdelim: ',', typalign: 'd',
            typstorage: 'x', typtypmod: -1,
        ]
    });
    built_in.chain(pseudo_types).chain(enums.flatten()).collect()
}

/// A type, and the type of its arrays if that is its own.
fn with_array(element: Type, array: Oid, schema: Oid, owner: Oid) -> Vec<Row> {
    let describe = |ty: &Type| {
        let category = match ty.category() {
            Category::Array => 'A',
            Category::Boolean => 'B',
            Category::Composite => 'P',
            Category::DateTime => 'D',
            Category::Enum => 'E',
            Category::Numeric => 'N',
            Category::String => 'S',
            Category::Timespan => 'T',
            Category::Unknown => 'X',
            Category::User => 'U',
        };
        let kind = match category {
            'E' => 'e',
            'P' | 'X' => 'p',
            _ => 'b',
        };
        row![
            typnamespace: schema, typowner: owner, typlen: ty.size(), typbyval: is_by_value(ty),
            typtype: kind, typcategory: category, typisdefined: true, typdelim: ',', typalign: 'i',
            typstorage: storage(ty), typtypmod: -1, typcollation: collation(ty),
        ]
    };
    let has_array =
        Type::from_oid(array).is_none_or(|known| known.element() == Some(&element)) && array != 0;
    let input = if matches!(element, Type::Enum(_)) {
        "enum_in".to_owned()
    } else {
        format!("{}_in", element.name())
    };
    let own = row![
        oid: element.oid(), typname: element.name(), typarray: if has_array { array } else { 0 },
        typinput: input,
    ];
    let mut rows = vec![[own, describe(&element)].concat()];
    if has_array {
        let own = row![
            oid: array, typname: format!("_{}", element.name()), typelem: element.oid(),
            typinput: "array_in", typsubscript: "array_subscript_handler",
        ];
        rows.push([own, describe(&Type::array(element))].concat());
    }
    rows
}

pub fn is_by_value(ty: &Type) -> bool {
    (1..=8).contains(&ty.size())
}

pub fn storage(ty: &Type) -> char {
    match ty {
        Type::Numeric(_) => 'm',
        _ if ty.size() < 0 => 'x',
        _ => 'p',
    }
}

pub fn collation(ty: &Type) -> Oid {
    if ty.element().unwrap_or(ty).is_text() { DEFAULT_COLLATION } else { 0 }
}
