//! What a start changes in secrets, sources, sinks and models, before any of them runs.

use std::sync::Arc;

use freshet_sql::catalog::{CatalogChange, LinkOption, Pause, Relation, RelationKind};
use freshet_types::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Connectors, sink_notes};
use crate::version::notes::Note;
use crate::version::{Edit, Version};

/// Says that the database has gone back to an earlier commit, which the outside world has not. It
/// is a document of its own, so that it can be added to a backup without rewriting the catalog.
#[derive(Serialize, Deserialize)]
pub struct Rewind {
    pub cause: Pause,
}

impl Rewind {
    pub fn document(&self) -> (String, Arc<[u8]>) {
        (Note::REWIND.to_owned(), serde_json::to_vec(self).expect("plain data").into())
    }
}

impl Connectors {
    /// Pauses the sources and sinks of a database that was rewound, and seals all under one key.
    /// The commits after the one that was `recovered` belong to a new epoch of each sink.
    pub fn changes_at_start(
        &self,
        version: &Version,
        recovered: u64,
    ) -> Result<(Vec<CatalogChange>, Vec<Edit>)> {
        self.vault.check_at_start(&version.catalog)?;
        let rewind = version.document(Note::REWIND).map(serde_json::from_slice::<Rewind>);
        let rewind = rewind.transpose().map_err(Error::internal)?;
        let (mut changes, mut edits, mut paused) = (Vec::new(), Vec::new(), Vec::new());
        for old in version.catalog.relations() {
            if old.link.is_none() && !matches!(old.kind, RelationKind::Secret(_)) {
                continue;
            }
            let mut new = Relation::clone(old);
            self.reseal(&mut new)?;
            if let Some(rewind) = &rewind
                && let Some(link) = new.link.as_mut().filter(|_| old.is_connector())
            {
                link.pause = Some(rewind.cause);
            }
            if matches!(old.kind, RelationKind::Sink { .. }) {
                edits.push(sink_notes::begin_epoch(old.oid, recovered + 1));
            }
            if new.is_paused() {
                paused.push(version.catalog.describe(new.oid));
            }
            if (&new.kind, &new.link) != (&old.kind, &old.link) {
                changes.push(CatalogChange::Put(new.into()));
            }
        }

        for (group, sealed) in version.documents(Note::GROUPS) {
            let name = format!("{}{group}", Note::GROUPS);
            if rewind.is_some() {
                // The slot may be in use by the original, so dropping a source here must leave it.
                edits.push((name, None));
            } else if let Some(sealed) = self.vault.reseal(&String::from_utf8_lossy(sealed))? {
                edits.push((name, Some(sealed.into_bytes().into())));
            }
        }
        edits.extend(rewind.map(|_| (Note::REWIND.to_owned(), None)));
        if !paused.is_empty() {
            tracing::warn!(
                "these are paused until ALTER SOURCE | SINK ... RESUME: {}",
                paused.join(", ")
            );
        }
        Ok((changes, edits))
    }

    /// Leaves the relation's values as a statement would store them now, as far as they can be read.
    fn reseal(&self, relation: &mut Relation) -> Result<()> {
        let is_model = relation.is_model();
        if let RelationKind::Secret(sealed) = &mut relation.kind
            && let Some(new) = self.vault.reseal(sealed)?
        {
            *sealed = new;
        }
        for (name, option) in relation.link.iter_mut().flat_map(|link| &mut link.options) {
            let LinkOption::Sealed(sealed) = option else { continue };
            let Some(value) = self.vault.open(sealed)? else { continue };
            if LinkOption::is_plain(name, &value, is_model) {
                *option = LinkOption::Plain(value);
            } else if let Some(new) = self.vault.reseal(sealed)? {
                *sealed = new;
            }
        }
        Ok(())
    }
}
