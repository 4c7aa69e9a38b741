//! What the database notes of how far a sink has got. [`Note`] lists the documents.

use std::collections::BTreeMap;

use freshet_connectors::{EventNumber, Noted};
use freshet_sql::catalog::{Oid, Relation};
use freshet_types::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::lock;
use crate::database::{Commit, Shared};
use crate::locks::Mode;
use crate::version::notes::Note;
use crate::version::{Edit, Version};

/// How far a delivery has got.
#[derive(Serialize, Deserialize)]
pub struct Partial {
    pub last: EventNumber,
    /// The relation's. Under another, a commit's events may come in another order.
    pub schema_version: u32,
}

fn read<T: DeserializeOwned>(version: &Version, name: &str) -> Option<T> {
    serde_json::from_slice(version.document(name)?).ok()
}

fn edit(name: String, value: Option<impl Serialize>) -> Edit {
    (name, value.map(|value| serde_json::to_vec(&value).expect("plain data").into()))
}

pub fn noted(sink: Oid, version: &Version) -> Noted {
    let note = Note(sink);
    Noted { commit: read(version, &note.sent()), bookmark: read(version, &note.bookmark()) }
}

/// The last commit that a sink has delivered: at first, the one that created it.
pub fn delivered(sink: &Relation, version: &Version) -> u64 {
    let created = || Some(version.layouts(sink.oid).first()?.1.commit);
    noted(sink.oid, version).commit.or_else(created).unwrap_or(0)
}

pub fn partial(sink: Oid, version: &Version) -> Option<Partial> {
    read(version, &Note(sink).partial())
}

pub fn catch_up(sink: Oid, version: &Version) -> Option<u64> {
    read(version, &Note(sink).catch_up())
}

pub fn epochs(sink: Oid, version: &Version) -> BTreeMap<u64, String> {
    let parse = |(first, json): (&str, &[u8])| {
        Some((first.parse().ok()?, serde_json::from_slice(json).ok()?))
    };
    version.documents(&Note(sink).epochs()).filter_map(parse).collect()
}

pub fn begin_epoch(sink: Oid, first: u64) -> Edit {
    edit(format!("{}{first}", Note(sink).epochs()), Some(freshet_connectors::new_epoch()))
}

pub fn save_delivery(shared: &Shared, sink: Oid, noted: Noted) -> Result<()> {
    let note = Note(sink);
    let edits = vec![
        edit(note.sent(), noted.commit),
        edit(note.bookmark(), noted.bookmark),
        (note.partial(), None),
        (note.catch_up(), None),
    ];
    save(shared, sink, edits)
}

pub fn save_partial(shared: &Shared, sink: Oid, partial: Partial) -> Result<()> {
    save(shared, sink, vec![edit(Note(sink).partial(), Some(partial))])
}

pub fn save_catch_up(shared: &Shared, sink: Oid) -> Result<()> {
    save(shared, sink, vec![edit(Note(sink).catch_up(), Some(shared.commit_number()))])
}

/// What has arrived is noted even if the sink has been paused or altered since.
fn save(shared: &Shared, sink: Oid, mut documents: Vec<Edit>) -> Result<()> {
    let _locks = lock(shared, [sink], Mode::Write)?;
    let version = shared.latest();
    if version.catalog.get_relation(sink).is_none() {
        return Err(freshet_connectors::restart());
    }
    documents.retain(|(name, json)| json.is_some() || version.document(name).is_some());
    drop(version);
    shared.commit(Commit { documents, ..Commit::default() }).map(drop)
}
