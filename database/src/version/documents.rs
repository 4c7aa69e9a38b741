//! The named documents that are logged and checkpointed beside runs.
//!
//! | Name | Contents |
//! |---|---|
//! | `catalog/OID` | A schema, relation, type or role |
//! | `layout/OID/VERSION` | A relation's columns at one schema version, and its commit |
//! | `plan/ID` | A stage of the engine |
//! | `pieces/ID` | What an index has on the nodes of a cluster |
//! | `cluster` | The identity of the database, and the addresses of its nodes |
//! | `swap/ID` | Only in the log: the stage whose plan this one takes |
//! | `sequence/OID` | A sequence's counter, its last value and whether that was given out |
//! | `link/...` | What sources and sinks have done: see [`Note`] |
//! | `row_ids` | A number above every hidden row id that was ever committed |
//! | `format` | The number of the stored format |
//! | `semantics` | The [stamp](super::semantics) of the plans and the derived state |

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_engine::cluster::Cluster;
use freshet_engine::{IndexId, Saved};
use freshet_sql::Catalog;
use freshet_sql::catalog::{CatalogChange, DOCUMENT_PREFIX, Object, Oid};
use freshet_storage::FORMAT_VERSION;
use freshet_types::{Error, Field, Result, SqlState};
use serde::{Deserialize, Serialize};

use super::notes::Note;
use super::semantics;
use crate::built_in;

pub const FORMAT: &str = "format";
pub const SEMANTICS: &str = "semantics";
pub const PLAN: &str = "plan/";
pub const PIECES: &str = "pieces/";
const SWAP: &str = "swap/";
pub const SEQUENCE: &str = "sequence/";
pub const ROW_IDS: &str = "row_ids";

/// A document to write, or with `None` to remove.
pub type Edit = (String, Option<Arc<[u8]>>);

/// All but the plans and the pieces, which the engine keeps itself.
#[derive(Clone)]
pub struct Documents(imbl::OrdMap<String, Arc<[u8]>>);

impl Documents {
    /// Those of a new database.
    pub fn initial() -> Self {
        let mut documents = Self::empty();
        documents.apply(&Catalog::new().diff(&Catalog::empty()));
        documents.apply(&[row_ids(0)]);
        documents.apply(&stamps());
        documents
    }

    pub fn empty() -> Self {
        Self(imbl::OrdMap::new())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Arc<[u8]>)> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name).map(|contents| &**contents)
    }

    /// Those whose names begin with `prefix`, by the rest of their names.
    pub fn below<'a>(
        &'a self,
        prefix: &str,
    ) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
        let prefix = prefix.to_owned();
        self.0
            .range(prefix.clone()..)
            .map_while(move |(name, json)| Some((name.strip_prefix(&prefix)?, &**json)))
    }

    pub fn apply(&mut self, edits: &[Edit]) {
        for (name, contents) in edits.iter().filter(|(name, _)| !is_for_engine(name)) {
            match contents {
                Some(contents) => self.0.insert(name.clone(), contents.clone()),
                None => self.0.remove(name),
            };
        }
    }

    /// The edits that make these documents from none.
    pub fn edits(&self) -> Vec<Edit> {
        self.iter().map(|(name, contents)| (name.clone(), Some(contents.clone()))).collect()
    }

    pub fn catalog(&self) -> Result<Catalog> {
        let mut catalog = Catalog::empty().with_built_in(built_in::catalog());
        read_catalog(&mut catalog, &self.edits())?;
        Ok(catalog)
    }

    pub fn row_id_ceiling(&self) -> Result<i64> {
        let ceiling = self.0.get(ROW_IDS).and_then(|json| serde_json::from_slice(json).ok());
        ceiling.ok_or_else(|| unreadable(ROW_IDS))
    }

    /// The layouts that come or go with a change. `catalog` is the one that is committed.
    pub fn layouts(&self, change: &CatalogChange, catalog: &Catalog, commit: u64) -> Vec<Edit> {
        match change {
            CatalogChange::Put(Object::Relation(relation))
                if catalog.object(relation.oid).is_some() =>
            {
                let columns =
                    relation.visible().map(|(_, a)| Field::new(&a.name, a.ty.clone())).collect();
                let json =
                    serde_json::to_vec(&Layout { commit, columns }).expect("only string keys");
                let name = format!("layout/{}/{}", relation.oid, relation.schema_version);
                Vec::from_iter((!self.0.contains_key(&name)).then(|| (name, Some(json.into()))))
            }
            CatalogChange::Remove(oid) => {
                let versions = self.layouts_of(*oid).into_iter();
                let names = versions.map(|(version, _)| format!("layout/{oid}/{version}"));
                let sequence =
                    Some(format!("{SEQUENCE}{oid}")).filter(|name| self.0.contains_key(name));
                let prefix = Note(*oid).all();
                let notes = self.below(&prefix).map(|(rest, _)| format!("{prefix}{rest}"));
                names.chain(sequence).chain(notes).map(|name| (name, None)).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn layouts_of(&self, relation: Oid) -> Vec<(u32, Layout)> {
        let layouts = self.below(&format!("layout/{relation}/"));
        let layouts = layouts.filter_map(|(version, json)| {
            Some((version.parse().ok()?, serde_json::from_slice(json).ok()?))
        });
        layouts.collect::<BTreeMap<_, _>>().into_iter().collect()
    }
}

/// One schema version of a relation.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub commit: u64,
    pub columns: Vec<Field>,
}

/// Applies edits to a catalog, and binds their SQL. Gives their relations, each after those it reads.
pub fn read_catalog(catalog: &mut Catalog, edits: &[Edit]) -> Result<Vec<Oid>> {
    let read = catalog.read(edits.iter().map(|(name, json)| (name.as_str(), json.as_deref())))?;
    Ok(built_in::binding_alone(|context| freshet_sql::bind_stored(catalog, &read, context)))
}

/// Whether an edit is to the catalog or to the engine's stages.
pub fn is_definition((name, _): &Edit) -> bool {
    name.starts_with(DOCUMENT_PREFIX) || is_for_engine(name)
}

pub fn is_for_engine(name: &str) -> bool {
    [PLAN, PIECES, SWAP].iter().any(|kind| name.starts_with(kind))
}

/// What says that this release wrote the other documents.
pub fn stamps() -> [Edit; 2] {
    [(FORMAT, FORMAT_VERSION.to_string()), (SEMANTICS, semantics::stamp().to_owned())]
        .map(|(name, text)| (name.to_owned(), Some(text.into_bytes().into())))
}

pub fn swap(stage: IndexId, successor: IndexId) -> Edit {
    (format!("{SWAP}{}", String::from(stage)), Some(String::from(successor).into_bytes().into()))
}

/// The swaps among some edits.
pub fn swaps(edits: &[Edit]) -> Result<Vec<(IndexId, IndexId)>> {
    let id = |text: &[u8]| {
        IndexId::try_from(String::from_utf8_lossy(text).into_owned()).map_err(|_| unreadable(SWAP))
    };
    let swaps = edits
        .iter()
        .filter_map(|(name, successor)| name.strip_prefix(SWAP).zip(successor.as_ref()));
    swaps.map(|(stage, successor)| Ok((id(stage.as_bytes())?, id(successor)?))).collect()
}

pub fn row_ids(ceiling: i64) -> Edit {
    (ROW_IDS.to_owned(), Some(ceiling.to_string().into_bytes().into()))
}

/// What the engine saves beside its runs.
pub fn of_engine(saved: &Saved) -> impl Iterator<Item = (String, Arc<[u8]>)> {
    let name = |kind: &str, id: &IndexId| format!("{kind}{}", String::from(*id));
    let plans = saved.plans.iter().map(move |(stage, json)| (name(PLAN, stage), json.clone()));
    plans.chain(
        saved.pieces.iter().map(move |(id, placed)| (name(PIECES, id), placed.to_json().into())),
    )
}

/// Takes back what [`of_engine`] gave, from among some edits.
pub fn for_engine(edits: &[Edit], cluster: Option<&Arc<Cluster>>) -> Result<Saved> {
    let pieces = by_index(edits, PIECES)?
        .into_iter()
        .map(|(id, json)| Ok((id, cluster.ok_or_else(needs_cluster)?.placed_from_json(&json)?)));
    Ok(Saved {
        plans: by_index(edits, PLAN)?,
        pieces: pieces.collect::<Result<_>>()?,
        ..Saved::default()
    })
}

pub fn by_index(edits: &[Edit], kind: &str) -> Result<Vec<(IndexId, Arc<[u8]>)>> {
    let found = edits.iter().filter_map(|(name, json)| {
        let (id, json) = (IndexId::try_from(name.strip_prefix(kind)?.to_owned()), json.clone()?);
        Some(id.map(|id| (id, json)).map_err(|_| unreadable(name)))
    });
    found.collect()
}

pub fn unreadable(name: &str) -> Error {
    Error::new(SqlState::DATA_CORRUPTED, format!("the stored document \"{name}\" cannot be read"))
}

pub(crate) fn needs_cluster() -> Error {
    Error::new(
        SqlState::FEATURE_NOT_SUPPORTED,
        "the data is divided among the nodes of a cluster, and cannot be used without them",
    )
    .with_hint("Start with --cluster. If that names only this node, it takes all the data back.")
}
