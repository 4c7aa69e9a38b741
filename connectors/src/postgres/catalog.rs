//! What PostgreSQL's catalogs say of a table.

use freshet_types::{Error, Result, SqlState, Type};

use super::client::{Client, garbled};
use super::{identifier, literal};
use crate::{Field, Table, unfit};

pub struct Upstream {
    pub oid: u32,
    /// Qualified and quoted.
    pub name: String,
    kind: String,
    is_logged: bool,
    /// Updates and deletes come with the whole old row.
    is_full: bool,
    /// Without generated columns, which are not replicated.
    pub fields: Vec<Field>,
    pub layout: Layout,
    /// The columns of the replica identity, or else of the primary key.
    pub key: Vec<String>,
    has_identity: bool,
}

/// Each column's name, type and modifier, as the stream announces them.
pub type Layout = Vec<(String, u32, i32)>;

impl Upstream {
    /// `name` is as SQL would take it.
    pub fn find(client: &mut Client, name: &str) -> Result<Option<Self>> {
        let table = client.row(&format!(
            "SELECT c.oid, format('%I.%I', nspname, relname), relkind, relpersistence, relreplident
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass({})",
            literal(name)
        ))?;
        let Some([oid, name, kind, persistence, identity]) = table else { return Ok(None) };
        let columns = client.query(&format!(
            "SELECT attname, atttypid, atttypmod, CASE typtype WHEN 'd' THEN typbasetype ELSE atttypid END,
                CASE typtype WHEN 'd' THEN typtypmod ELSE atttypmod END
            FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum"
        ))?;
        let index =
            if identity == "i" { "indisreplident" } else { "indisprimary AND indimmediate" };
        let key = client.query(&format!(
            "SELECT attname FROM pg_index, unnest(indkey) WITH ORDINALITY AS k (number, place), pg_attribute
            WHERE indrelid = {oid} AND {index} AND place <= indnkeyatts AND attrelid = {oid} AND attnum = number
            ORDER BY place"
        ))?;
        let describe = |column: &Vec<String>| {
            let [name, ty, modifier, base, base_modifier] = &column[..] else { return None };
            let field =
                Field::typed(name, type_of(base.parse().ok()?, base_modifier.parse().ok()?));
            Some((field, (name.clone(), ty.parse().ok()?, modifier.parse().ok()?)))
        };
        let (fields, layout) =
            columns.iter().map(describe).collect::<Option<_>>().ok_or_else(garbled)?;
        Ok(Some(Self {
            oid: oid.parse().map_err(|_| garbled())?,
            name,
            kind,
            is_logged: persistence == "p",
            is_full: identity == "f",
            has_identity: identity == "f" || identity != "n" && !key.is_empty(),
            fields,
            layout,
            key: key.into_iter().flatten().collect(),
        }))
    }

    /// The table that a source names, if it can be followed.
    pub fn of_source(client: &mut Client, table: &Table) -> Result<Self> {
        let name = table.options.require("table")?;
        let missing =
            || Error::new(SqlState::UNDEFINED_TABLE, format!("PostgreSQL has no table {name}"));
        let found = Self::find(client, name)?.ok_or_else(missing)?;
        if !matches!(found.kind.as_str(), "r" | "p") || !found.is_logged {
            return Err(unfit(format!("{name} is not an ordinary, logged table")));
        }
        // Publishing it would make PostgreSQL refuse its updates and deletes.
        if !found.has_identity {
            return Err(unfit(format!("the table {name} has no primary key or replica identity"))
                .with_hint(format!(
                    "Run ALTER TABLE {} REPLICA IDENTITY FULL there.",
                    found.name
                )));
        }
        let theirs: Vec<_> = found.key.iter().map(|part| table.column_for(part)).collect();
        let is_same = theirs.len() == table.key.len()
            && table.key.iter().all(|at| theirs.contains(&Some(*at)));
        if !table.key.is_empty() && !is_same && !found.is_full {
            let key = found.key.join(", ");
            return Err(unfit(format!(
                "the source's primary key is not that of {name}, which is ({key})"
            )));
        }
        Ok(found)
    }

    /// The query of all its rows. A table's heirs are not published with it, and its partitions are.
    pub fn select(&self) -> String {
        let columns: Vec<_> = self.fields.iter().map(|field| identifier(&field.name)).collect();
        format!("SELECT {} FROM {}", columns.join(", "), self.only())
    }

    pub fn only(&self) -> String {
        format!("{}{}", if self.kind == "p" { "" } else { "ONLY " }, self.name)
    }
}

/// What Freshet has no type for is text.
fn type_of(oid: u32, modifier: i32) -> Type {
    let is_plain = |ty: &Type| !ty.contains(&|ty| matches!(ty, Type::System(_) | Type::Unknown));
    Type::from_oid(oid).filter(is_plain).map_or(Type::Text, |ty| ty.with_modifier(modifier))
}
