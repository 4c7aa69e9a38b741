//! The schemas and relations that every database has. Sessions compute the relations' rows.

use std::sync::{Arc, LazyLock};

use freshet_sql::catalog::{
    Attribute, CatalogChange, FIRST_ROLE, FRESHET_SCHEMA_OID as FRESHET_OID, INFORMATION_SCHEMA,
    Object, Oid, Relation, RelationIndex, RelationKind, SYSTEM_SCHEMA, Schema,
};
use freshet_sql::{BindContext, Catalog};
use freshet_types::{Error, Result, Style, TimeZone, Type};

/// There is one database, whatever name a client connects with.
pub const DATABASE_NAME: &str = "freshet";
pub const FRESHET_SCHEMA: &str = "freshet";
const SCHEMAS: [(Oid, &str); 3] = [
    (SYSTEM_SCHEMA, "pg_catalog"),
    (INFORMATION_SCHEMA, "information_schema"),
    (FRESHET_OID, FRESHET_SCHEMA),
];

/// A line for each: `OID SCHEMA.NAME: COLUMN TYPE, ...`. Users' definitions hold these oids.
const TABLES: &str = include_str!("tables.txt");

/// The schemas and relations that every database has.
pub fn catalog() -> Arc<Catalog> {
    static CATALOG: LazyLock<Arc<Catalog>> =
        LazyLock::new(|| Arc::new(built_in().expect("the built-in definitions are valid")));
    CATALOG.clone()
}

/// The context for SQL that no session runs.
pub fn binding_alone<T>(bind: impl FnOnce(&BindContext) -> T) -> T {
    bind(&BindContext {
        database: DATABASE_NAME,
        search_path: &["public".to_owned()],
        temporary_schema: "pg_temp_0",
        role: FIRST_ROLE,
        make_verifier: |_| Err(Error::internal("only a session sets passwords")),
        seal: &|_| Err(Error::internal("only a session makes secrets")),
        zone: &TimeZone::utc(),
        style: Style::default(),
        bodies: freshet_executor::BODIES,
        parameters: None,
        checks_bodies: true,
        allocate_oid: &|| unreachable!("stored SQL defines nothing"),
    })
}

fn built_in() -> Result<Catalog> {
    let mut catalog = Catalog::empty();
    for (oid, name) in SCHEMAS {
        catalog.apply(&CatalogChange::Put(Object::Schema(Arc::new(Schema::new(oid, name)))))?;
    }
    for line in TABLES.lines() {
        catalog.apply(&CatalogChange::Put(
            table(line, &catalog).expect("a well-formed line").into(),
        ))?;
    }
    Ok(catalog)
}

fn table(line: &str, catalog: &Catalog) -> Option<Relation> {
    let (head, columns) = line.split_once(": ")?;
    let (oid, name) = head.split_once(' ')?;
    let (schema, name) = name.split_once('.')?;
    let mut relation =
        Relation::new(oid.parse().ok()?, catalog.find_schema(schema)?, name, RelationKind::System);
    for (column, id) in columns.split(", ").zip(1..) {
        let (name, ty) = column.split_once(' ')?;
        let element = Type::from_name(ty.trim_end_matches("[]"))?;
        relation.attributes.push(Attribute::new(
            id,
            name,
            if ty.ends_with("[]") { Type::array(element) } else { element },
        ));
    }
    relation.indexes.push(RelationIndex::new(relation.oid, Vec::new()));
    Some(relation)
}
