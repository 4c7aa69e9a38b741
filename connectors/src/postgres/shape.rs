//! All that PostgreSQL's catalogs say of a table, its partitions and its heirs, read by one query.

use std::collections::BTreeMap;

use freshet_types::{Error, Result, Type};
use serde::{Deserialize, Serialize};

use super::client::{Client, garbled};
use super::literal;
use crate::Field;

/// The first version of PostgreSQL that can send stored generated columns.
pub const SENDS_GENERATED: u32 = 18;

const DIGEST: &str = "CASE WHEN root.oid IS NOT NULL THEN md5(shape::text) END";

#[derive(Serialize, Deserialize)]
pub struct Shape {
    /// Changes whenever the publication's options do.
    pub publication: String,
    pub may_publish: bool,
    /// Changes with the labels of enums and the attributes of composites, at any depth.
    pub types: String,
    pub root: Member,
    pub descendants: Vec<Member>,
    /// Changes with any of the above.
    #[serde(skip)]
    pub digest: String,
    #[serde(skip)]
    pub file_nodes: BTreeMap<u32, u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub oid: u32,
    /// Qualified and quoted.
    pub name: String,
    /// `relkind` and `relreplident`.
    pub kind: char,
    pub identity: char,
    pub is_partition: bool,
    pub is_logged: bool,
    pub is_owned: bool,
    /// The role may read all of its rows.
    pub is_readable: bool,
    /// Its row in `pg_publication_rel`, if it is published whole.
    #[serde(skip_serializing)]
    pub membership: Option<u32>,
    /// The numbers of the columns of its replica identity's index, or else of its primary key.
    pub key: Vec<i16>,
    pub columns: Vec<Attribute>,
}

#[derive(Serialize, Deserialize)]
pub struct Attribute {
    pub number: i16,
    pub name: String,
    pub ty: u32,
    pub modifier: i32,
    base: u32,
    base_modifier: i32,
    pub is_enum: bool,
    pub is_generated: bool,
    /// The stream has its values.
    pub is_sent: bool,
    /// The transaction that last altered it.
    pub xmin: u32,
}

/// The query of `outputs`, with a row for each of the tables.
fn select(outputs: &str, version: u32, publication: &str, names: &[&str]) -> String {
    let names: Vec<_> = names.iter().map(|name| literal(name)).collect();
    // The names go in last, since they may hold anything.
    let from = include_str!("shape.sql")
        .lines()
        .filter(|line| !line.starts_with("--"))
        .collect::<Vec<_>>()
        .join("\n")
        .replace("$sends_stored", &(version >= SENDS_GENERATED).to_string())
        .replace("$publication", &literal(publication))
        .replace("$names", &format!("ARRAY[{}]::text[]", names.join(", ")));
    format!("SELECT {outputs} {from}")
}

/// The query of the tables' digests. That of a missing table is NULL.
pub fn select_digests(version: u32, publication: &str, names: &[&str]) -> String {
    select(DIGEST, version, publication, names)
}

impl Shape {
    /// `name` is as SQL would take it.
    pub fn read(client: &mut Client, publication: &str, name: &str) -> Result<Option<Self>> {
        let outputs = format!("{DIGEST}, shape, file_nodes");
        let query = select(&outputs, client.version, publication, &[name]);
        let [digest, shape, file_nodes] = client.row(&query)?.ok_or_else(garbled)?;
        if digest.is_empty() {
            return Ok(None);
        }
        let shape = serde_json::from_str(&shape).map_err(Error::internal)?;
        let file_nodes = serde_json::from_str(&file_nodes).map_err(Error::internal)?;
        Ok(Some(Self { digest, file_nodes, ..shape }))
    }

    /// Whether it differs only in its files, and in which members are published.
    pub fn is_like(&self, other: &Self) -> bool {
        serde_json::to_vec(self).ok() == serde_json::to_vec(other).ok()
    }

    /// The members that hold rows.
    pub fn leaves(&self) -> impl Iterator<Item = &Member> {
        [&self.root].into_iter().chain(&self.descendants).filter(|member| member.kind != 'p')
    }

    pub fn has_heirs(&self) -> bool {
        self.root.kind != 'p' && !self.descendants.is_empty()
    }

    /// The columns that tell all rows apart, if the stream has any such. No key spans heirs.
    pub fn key(&self) -> Vec<&str> {
        if self.has_heirs() || self.root.key_columns().any(|column| !column.is_sent) {
            return Vec::new();
        }
        self.root.key_names()
    }
}

impl Member {
    pub fn sent(&self) -> impl Iterator<Item = &Attribute> {
        self.columns.iter().filter(|column| column.is_sent)
    }

    pub fn column(&self, number: i16) -> Option<&Attribute> {
        self.columns.iter().find(|column| column.number == number)
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Attribute> {
        self.key.iter().filter_map(|number| self.column(*number))
    }

    pub fn key_names(&self) -> Vec<&str> {
        self.key_columns().map(|column| column.name.as_str()).collect()
    }

    /// Updates and deletes come with the whole old row.
    pub fn is_full(&self) -> bool {
        self.identity == 'f'
    }

    /// Whether updates and deletes come with the old values of these columns.
    pub fn identifies_by(&self, names: &[&str]) -> bool {
        let key = self.key_names();
        self.is_full() || names.iter().all(|name| key.contains(name))
    }
}

impl Attribute {
    /// What Freshet has no type for is text.
    pub fn field(&self, name: &str) -> Field {
        let is_plain =
            |ty: &Type| !ty.contains(&|ty| matches!(ty, Type::System(_) | Type::Unknown));
        let ty = Type::from_oid(self.base).filter(is_plain);
        Field::typed(name, ty.map_or(Type::Text, |ty| ty.with_modifier(self.base_modifier)))
    }
}
