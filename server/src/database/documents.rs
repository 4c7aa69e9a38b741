//! The named documents that are logged and checkpointed beside runs.
//!
//! | Name | Contents |
//! |---|---|
//! | `catalog/OID` | A schema, relation or type |
//! | `layout/OID/VERSION` | A relation's attributes at one schema version |
//! | `plan/ID` | A stage of the engine |
//! | `row_ids` | A number above every hidden row id that was ever committed |

use std::sync::Arc;

use freshet_engine::IndexId;
use freshet_sql::Catalog;
use freshet_sql::catalog::{CatalogChange, Object};
use freshet_types::{Error, Result, SqlState};

const PLAN: &str = "plan/";
const ROW_IDS: &str = "row_ids";

/// A document to write, or with `None` to remove.
pub type Edit = (String, Option<Arc<[u8]>>);

/// All but the plans, which the engine keeps itself.
#[derive(Clone)]
pub struct Documents(imbl::OrdMap<String, Arc<[u8]>>);

impl Documents {
    /// Those of a new database.
    pub fn initial() -> Self {
        let mut documents = Self::empty();
        documents.apply(&Catalog::new().diff(&Catalog::empty()));
        documents.apply(&[row_ids(0)]);
        documents
    }

    pub fn empty() -> Self {
        Self(imbl::OrdMap::new())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Arc<[u8]>)> {
        self.0.iter()
    }

    pub fn apply(&mut self, edits: &[Edit]) {
        for (name, contents) in edits.iter().filter(|(name, _)| !name.starts_with(PLAN)) {
            match contents {
                Some(contents) => self.0.insert(name.clone(), contents.clone()),
                None => self.0.remove(name),
            };
        }
    }

    pub fn catalog(&self) -> Result<Catalog> {
        Catalog::from_documents(self.iter().map(|(name, contents)| (name.as_str(), &**contents)))
    }

    pub fn row_id_ceiling(&self) -> Result<i64> {
        let ceiling = self.0.get(ROW_IDS).and_then(|json| serde_json::from_slice(json).ok());
        ceiling.ok_or_else(|| unreadable(ROW_IDS))
    }

    /// The layouts that come or go with a change. `catalog` is the one that is committed.
    pub fn layouts(&self, change: &CatalogChange, catalog: &Catalog) -> Vec<Edit> {
        match change {
            CatalogChange::Put(Object::Relation(relation))
                if !relation.indexes.is_empty() && catalog.object(relation.oid).is_some() =>
            {
                let json = serde_json::to_vec(&relation.attributes).expect("only string keys");
                let name = format!("layout/{}/{}", relation.oid, relation.schema_version);
                vec![(name, Some(json.into()))]
            }
            CatalogChange::Remove(oid) => {
                let prefix = format!("layout/{oid}/");
                let names = self.0.range(prefix.clone()..).map(|(name, _)| name);
                let names = names.take_while(|name| name.starts_with(&prefix));
                names.map(|name| (name.clone(), None)).collect()
            }
            _ => Vec::new(),
        }
    }
}

pub fn row_ids(ceiling: i64) -> Edit {
    (ROW_IDS.to_owned(), Some(ceiling.to_string().into_bytes().into()))
}

pub fn plan_name(stage: IndexId) -> String {
    format!("{PLAN}{}", String::from(stage))
}

/// The stages among some edits.
pub fn plans(edits: &[Edit]) -> Result<Vec<(IndexId, Arc<[u8]>)>> {
    let plans = edits.iter().filter_map(|(name, json)| {
        let (id, json) = (IndexId::try_from(name.strip_prefix(PLAN)?.to_owned()), json.clone()?);
        Some(id.map(|id| (id, json)).map_err(|_| unreadable(name)))
    });
    plans.collect()
}

fn unreadable(name: &str) -> Error {
    Error::new(SqlState::DATA_CORRUPTED, format!("the stored document \"{name}\" cannot be read"))
}
