//! The parts of `pg_catalog` that describe all but relations: schemas, types, roles and comments.

use std::collections::BTreeSet;

use freshet_expr::quote_identifier;
use freshet_sql::catalog::{FIRST_ROLE, Object, Oid, Privilege, SYSTEM_SCHEMA};
use freshet_types::{Category, Type};

use super::dependencies::{CLASS, CONSTRAINT, class_of};
use super::relations::numbered;
use super::{FRESHET_OID, FRESHET_SCHEMA, Row, View, row};
use crate::DATABASE_NAME;

pub const HEAP: Oid = 2;
pub const BTREE: Oid = 403;
pub const HNSW: Oid = 15102;
const DEFAULT_COLLATION: Oid = 100;
const DEFAULT_TABLESPACE: Oid = 1663;
pub const DATABASE: Oid = 5;
const UTF8: i32 = 6;

pub fn rows(relation: &str, view: &View) -> Vec<Row> {
    let objects = view.objects();
    let roles = view.catalog().objects().filter_map(|object| view.catalog().role(object.oid()));
    match relation {
        "pg_am" => vec![row![oid: HEAP, amname: "heap", amtype: 't'], row![oid: BTREE, amname: "btree", amtype: 'i'], row![oid: HNSW, amname: "hnsw", amtype: 'i']],
        "pg_auth_members" => roles
            .flat_map(|role| role.member_of.iter().map(|of| row![roleid: *of, member: role.oid, grantor: FIRST_ROLE, inherit_option: true, set_option: true]))
            .collect(),
        "pg_collation" => Vec::from([(DEFAULT_COLLATION, "default"), (950, "C")].map(|(oid, name)| {
            row![oid: oid, collname: name, collnamespace: SYSTEM_SCHEMA, collowner: FIRST_ROLE, collprovider: 'c', collisdeterministic: true, collencoding: -1]
        })),
        "pg_database" => vec![row![
            oid: DATABASE, datname: DATABASE_NAME, datdba: FIRST_ROLE, encoding: UTF8, datlocprovider: 'c', datallowconn: true,
            datconnlimit: -1, dattablespace: DEFAULT_TABLESPACE, datcollate: "C", datctype: "C.UTF-8",
        ]],
        "pg_description" => objects
            .flat_map(comments)
            .map(|(class, oid, column, text)| row![classoid: class, objoid: oid, objsubid: column, description: text])
            .collect(),
        "pg_enum" => objects
            .filter_map(|object| if let Object::Enum { ty, .. } = object { Some(ty) } else { None })
            .flat_map(|ty| (1_u32..).zip(&ty.labels).map(|(at, label)| row![oid: (ty.oid << 11) | at, enumtypid: ty.oid, enumsortorder: f64::from(at), enumlabel: &**label]))
            .collect(),
        "pg_extension" => vec![row![oid: FRESHET_OID, extname: FRESHET_SCHEMA, extowner: FIRST_ROLE, extnamespace: SYSTEM_SCHEMA, extversion: env!("CARGO_PKG_VERSION")]],
        "pg_namespace" => objects
            .filter(|object| matches!(object, Object::Schema(_)))
            .map(|schema| row![oid: schema.oid(), nspname: schema.name(), nspowner: schema.meta().owner, nspacl: view.acl(schema.oid())])
            .collect(),
        "pg_roles" => roles
            .map(|role| row![
                oid: role.oid, rolname: &*role.name, rolsuper: role.is_superuser, rolinherit: true, rolcreaterole: role.is_superuser,
                rolcanlogin: role.can_log_in, rolconnlimit: -1, rolpassword: "********",
            ])
            .collect(),
        "pg_settings" => view.session.values().all().map(|[name, value, about]| row![name: name, setting: value, short_desc: about]).collect(),
        "pg_tablespace" => vec![row![oid: DEFAULT_TABLESPACE, spcname: "pg_default", spcowner: FIRST_ROLE]],
        "pg_type" => {
            let built_in = Type::built_in().flat_map(|(ty, array)| types(ty, array, SYSTEM_SCHEMA, FIRST_ROLE));
            let enums = objects.filter_map(|object| match object {
                Object::Enum { schema, ty, meta } => Some(types(Type::Enum(ty.clone()), ty.array_oid, *schema, meta.owner)),
                _ => None,
            });
            built_in.chain(enums.flatten()).collect()
        }
        _ => Vec::new(),
    }
}

/// A type, and the type of its arrays if that is its own.
fn types(element: Type, array: Oid, schema: Oid, owner: Oid) -> Vec<Row> {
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
            typnamespace: schema, typowner: owner, typlen: ty.size(), typbyval: (1..=8).contains(&ty.size()), typtype: kind, typcategory: category,
            typisdefined: true, typdelim: ',', typalign: 'i', typstorage: storage(ty), typtypmod: -1, typcollation: collation(ty),
        ]
    };
    let has_array =
        Type::from_oid(array).is_none_or(|known| known.element() == Some(&element)) && array != 0;
    let input = if matches!(element, Type::Enum(_)) {
        "enum_in".to_owned()
    } else {
        format!("{}in", element.name())
    };
    let own = row![oid: element.oid(), typname: element.name(), typarray: if has_array { array } else { 0 }, typinput: input];
    let mut rows = vec![[own, describe(&element)].concat()];
    if has_array {
        let own = row![oid: array, typname: format!("_{}", element.name()), typelem: element.oid(), typinput: "array_in", typsubscript: "array_subscript_handler"];
        rows.push([own, describe(&Type::array(element))].concat());
    }
    rows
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

/// The class, oid, column and text of each comment on an object and its parts.
pub fn comments(object: &Object) -> Vec<(Oid, Oid, i16, &str)> {
    let mut all = vec![(class_of(object), object.oid(), 0, &object.meta().comment)];
    if let Object::Relation(relation) = object {
        let columns = numbered(relation).filter(|(_, attribute)| !attribute.dropped);
        all.extend(
            columns.map(|(number, attribute)| (CLASS, relation.oid, number, &attribute.comment)),
        );
        for index in &relation.indexes {
            all.extend([
                (CLASS, index.oid, 0, &index.comment),
                (CONSTRAINT, index.oid, 0, &index.constraint_comment),
            ]);
        }
        all.extend(
            relation
                .constraints
                .iter()
                .map(|constraint| (CONSTRAINT, constraint.oid, 0, &constraint.comment)),
        );
    }
    all.into_iter()
        .filter_map(|(class, oid, column, text)| Some((class, oid, column, text.as_deref()?)))
        .collect()
}

impl View {
    /// `None` while only the owner has privileges.
    pub(super) fn acl(&self, oid: Oid) -> Option<Vec<String>> {
        let object =
            self.catalog().object(oid).filter(|object| !object.meta().grants.is_empty())?;
        let (owner, all) = (object.meta().owner, Privilege::of_kind(object.acl_kind()));
        let grants = object.meta().grants.iter().filter(|(grantee, _)| **grantee != owner);
        Some(
            [(&owner, &all)]
                .into_iter()
                .chain(grants)
                .map(|(grantee, privileges)| self.acl_item(*grantee, privileges, owner))
                .collect(),
        )
    }

    pub(super) fn acl_item(
        &self,
        grantee: Oid,
        privileges: &BTreeSet<Privilege>,
        owner: Oid,
    ) -> String {
        let name = |oid| {
            self.catalog().role(oid).map(|role| quote_identifier(&role.name)).unwrap_or_default()
        };
        let letters: String = Privilege::ALL
            .iter()
            .filter(|(privilege, ..)| privileges.contains(privilege))
            .map(|(.., letter)| letter)
            .collect();
        format!("{}={letters}/{}", name(grantee), name(owner))
    }
}
