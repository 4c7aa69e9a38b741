//! What PostgreSQL's catalogs say of a table that is to be written.

use freshet_types::Result;

use super::client::Client;
use super::shape::Shape;
use crate::Field;

pub struct Upstream {
    pub oid: u32,
    /// Qualified and quoted.
    pub name: String,
    /// Without generated columns.
    pub fields: Vec<Field>,
    /// The columns of the replica identity, or else of the primary key.
    pub key: Vec<String>,
}

impl Upstream {
    /// `name` is as SQL would take it.
    pub fn find(client: &mut Client, name: &str) -> Result<Option<Self>> {
        let Some(Shape { root, .. }) = Shape::read(client, "", name)? else { return Ok(None) };
        let written = root.columns.iter().filter(|column| !column.is_generated);
        Ok(Some(Self {
            oid: root.oid,
            fields: written.map(|column| column.field(&column.name)).collect(),
            key: root.key_names().into_iter().map(str::to_owned).collect(),
            name: root.name,
        }))
    }
}
