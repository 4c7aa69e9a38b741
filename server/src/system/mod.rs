//! The relations that describe the database. Their rows are computed when a statement reads them.

mod freshet;

use std::sync::{Arc, LazyLock};

use freshet_engine::Index;
use freshet_sql::Catalog;
use freshet_sql::catalog::{
    Attribute, CatalogChange, Object, Oid, Relation, RelationIndex, RelationKind, Schema,
};
use freshet_storage::RunBuilder;
use freshet_types::{Type, Value, row};

use crate::database::Version;

pub const FRESHET_SCHEMA: &str = "freshet";

type Row = Vec<Value>;

struct Table {
    oid: Oid,
    name: &'static str,
    /// As in `name text, key int2[]`.
    columns: &'static str,
    rows: fn(&Version) -> Vec<Row>,
}

const SCHEMAS: &[(Oid, &str, &[Table])] = &[(15000, FRESHET_SCHEMA, freshet::TABLES)];

/// The schemas and relations that every database has.
pub fn catalog() -> Arc<Catalog> {
    static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
        let mut catalog = Catalog::empty();
        let mut put = |object| catalog.apply(&CatalogChange::Put(object)).expect("distinct names");
        for (oid, name, tables) in SCHEMAS {
            put(Object::Schema(Arc::new(Schema::new(*oid, name))));
            tables.iter().for_each(|table| put(Object::Relation(Arc::new(table.relation(*oid)))));
        }
        Arc::new(catalog)
    });
    CATALOG.clone()
}

/// `None` unless it is a system relation.
pub fn rows(relation: &Relation, version: &Version) -> Option<Index> {
    let table =
        SCHEMAS.iter().flat_map(|(.., tables)| *tables).find(|table| table.oid == relation.oid)?;
    let mut run = RunBuilder::new(0);
    for (number, values) in (0_u32..).zip((table.rows)(version)) {
        let mut cells = Vec::new();
        values
            .iter()
            .zip(&relation.attributes)
            .for_each(|(value, attribute)| row::write_value(value, &attribute.ty, &mut cells));
        run.push(&number.to_be_bytes(), &cells, 1);
    }
    Some(run.finish().into())
}

impl Table {
    fn relation(&self, schema: Oid) -> Relation {
        let mut relation = Relation::new(self.oid, schema, self.name, RelationKind::System);
        for (column, id) in self.columns.split(", ").zip(1..) {
            let (name, ty) = column.split_once(' ').expect("a column has a type");
            let element = Type::from_name(ty.trim_end_matches("[]")).expect("a built-in type");
            relation.attributes.push(Attribute::new(
                id,
                name,
                if ty.ends_with("[]") { Type::array(element) } else { element },
            ));
        }
        relation.indexes.push(RelationIndex::new(self.oid, Vec::new()));
        relation
    }
}

fn text(text: impl Into<String>) -> Value {
    Value::Text(text.into())
}
