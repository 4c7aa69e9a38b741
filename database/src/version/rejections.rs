//! The records that a source could not read: one more index of the source. This is a stored format.
//!
//! A key is a record's origin. A row is an ordinal in eight bytes with the highest first, and then a
//! [`Rejection`] as JSON. Unless the source skips errors, its first rejection is also the error of
//! its own index, which the engine raises for the source and for all that is derived from it.

use std::sync::Arc;

use freshet_engine::{Index, IndexId, catch_panic};
use freshet_sql::catalog::Relation;
use freshet_storage::Run;
use freshet_types::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Version;

/// A record that could not become a row.
#[derive(Serialize, Deserialize)]
pub struct Rejection {
    pub place: String,
    pub cause: Error,
    pub time: i64,
}

impl Rejection {
    pub fn row(&self, ordinal: u64) -> Vec<u8> {
        let mut row = ordinal.to_be_bytes().to_vec();
        serde_json::to_writer(&mut row, self).expect("plain data");
        row
    }

    pub fn read(row: &[u8]) -> Result<Self> {
        let json = row.get(size_of::<u64>()..).unwrap_or_default();
        serde_json::from_slice(json).map_err(Error::internal)
    }

    /// What reading the source raises.
    fn error(&self, source: &Relation) -> Error {
        let Self { place, cause, .. } = self;
        let message =
            format!("source \"{}\" cannot read {place}: {}", source.name, cause.message());
        let mut detail = String::from("freshet.source_errors lists every such record.");
        if let Some(own) = cause.detail() {
            detail = format!("{own} {detail}");
        }
        let usual = "Mend the record, or give it up with ALTER SOURCE ... DISMISS ERROR.";
        Error::new(cause.code(), message)
            .with_detail(detail)
            .with_hint(cause.hint().unwrap_or(usual))
    }
}

/// The changes that bring sources' errors in line with their rejections, once `changes` are made.
pub(crate) fn errors(
    changes: &[(IndexId, Arc<Run>)],
    next: &Version,
    is_redefined: bool,
) -> Result<Vec<(IndexId, Arc<Run>)>> {
    let mut sources: Vec<_> = changes.iter().filter_map(|(id, _)| id.rejected_by()).collect();
    if is_redefined {
        sources
            .extend(next.catalog.active_relations().filter(|it| it.is_source()).map(|it| it.oid));
    }
    sources.sort_unstable();
    sources.dedup();

    let is_damaged = |id| catch_panic(|| Ok(next.snapshot.index(id).first_key())).is_err();
    let mut errors = Vec::new();
    for source in sources.into_iter().filter_map(|oid| next.catalog.get_relation(oid)) {
        let (id, own) = (IndexId::rejections(source.oid), source.indexes[0].id);
        // Damage fails the statements that need this source, and no other commit.
        if is_damaged(id) || is_damaged(own.errors()) {
            continue;
        }
        let changed = changes.iter().filter(|(other, _)| *other == id).map(|(_, run)| run.clone());
        let present = next.snapshot.index(id).stacked(&Index::from_runs(changed));
        let mut error = None;
        if source.link.as_ref().is_some_and(|link| !link.skips_errors)
            && let Some(first) = present.scan().next()
        {
            error = Some(Rejection::read(first.row)?.error(source));
        }
        errors.extend(next.snapshot.error_change(own, error.as_ref()));
    }
    Ok(errors)
}
