//! `ALTER SOURCE ... DISMISS`: giving up records that a source could not read.

use std::sync::Arc;

use freshet_engine::IndexId;
use freshet_sql::catalog::Relation;
use freshet_storage::RunBuilder;
use freshet_types::{Error, Result, SqlState, interrupt};

use super::Transaction;
use crate::version::rejections::Rejection;

impl Transaction {
    /// Retracts the rejections at one place, or all. The caller has locked the source, so its
    /// connector cannot retract them too.
    pub fn dismiss(&mut self, source: &Relation, place: Option<&str>) -> Result<()> {
        let id = IndexId::rejections(source.oid);
        let mut present = self.database.latest().snapshot.index(id).clone();
        if let Some(own) = self.writes.changes().get(&id) {
            present = present.stacked(own);
        }
        let mut dismissed = RunBuilder::new(0);
        for entry in present.scan() {
            interrupt::check();
            if place.is_none() || place == Some(&Rejection::read(entry.row)?.place) {
                dismissed.push(entry.key, entry.row, -entry.weight);
            }
        }
        if !dismissed.is_empty() {
            self.writes.beside(id).push(Arc::new(dismissed.finish()));
        } else if let Some(place) = place {
            let message = format!("source \"{}\" has no error at \"{place}\"", source.name);
            return Err(Error::new(SqlState::UNDEFINED_OBJECT, message)
                .with_hint("Give a place as freshet.source_errors shows it."));
        }
        Ok(())
    }
}
