//! Asks a model again about the inputs that it has failed on, when an option that bears on its
//! answers changes.
//!
//! A view retracts a row by looking up the answer that it had, so an answer never changes within an
//! index. The model gets a new index without the failures instead, as a rewritten table does, and
//! the views that call it are built again on that.

use freshet_engine::without_failures;
use freshet_sql::Catalog;
use freshet_sql::catalog::{CatalogChange, Relation, RelationIndex};
use freshet_types::Result;

use super::Definer;
use super::lasting::{Cause, Occasion};

const BEARING_ON_ANSWERS: [&str; 5] =
    ["keep_cut_answers", "max_tokens", "system", "temperature", "url"];

/// Whether a relation is a model that may answer otherwise than it does in `catalog`.
pub(super) fn may_answer_otherwise(model: &Relation, catalog: &Catalog) -> bool {
    let old = catalog.get_relation(model.oid).filter(|old| old.is_model());
    let Some((old, new)) = old.and_then(|old| old.link.as_ref()).zip(model.link.as_ref()) else {
        return false;
    };
    BEARING_ON_ANSWERS.iter().any(|name| old.options.get(*name) != new.options.get(*name))
}

impl Definer<'_, '_> {
    pub(super) fn forget_failures(&mut self, model: &Relation, may_discard: bool) -> Result<()> {
        let version = self.context.transaction.latest()?;
        let mut model = Relation::clone(version.catalog.relation(model.oid));
        let Some(kept) = without_failures(version.snapshot.index(model.indexes[0].id)) else {
            return Ok(());
        };
        model.indexes[0] =
            RelationIndex::new(self.context.database.counters.allocate_oid(), Vec::new());
        model.schema_version += 1;
        let (oid, id) = (model.oid, model.indexes[0].id);
        self.context.transaction.change_catalog(&[CatalogChange::Put(model.into())])?;
        self.context.transaction.install_rows(vec![(id, kept)]);
        self.replan_dependents(oid, Occasion { cause: Cause::Definition, may_discard })
    }
}
