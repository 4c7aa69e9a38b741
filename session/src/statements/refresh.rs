//! `REFRESH`, which builds again a view that is suspended or wrong.

use std::sync::Arc;

use freshet_database::version::Version;
use freshet_sql::catalog::{Oid, Relation};
use freshet_sql::statement::Definition;
use freshet_types::Result;

use super::define::Definer;
use super::define::lasting::{Cause, Occasion};

impl Definer<'_, '_> {
    /// The definition that a `REFRESH` amounts to, if the view needs one. It says what to lock.
    pub(super) fn rebuilding(
        &self,
        view: Oid,
        version: &Version,
        may_discard: bool,
    ) -> Option<Definition> {
        let (view, snapshot) = (version.catalog.relation(view), &version.snapshot);
        let root = self.context.transaction.stage_of(view.indexes[0].id);
        let is_suspended =
            || snapshot.stages_of(root).iter().any(|id| snapshot.suspension(*id).is_some());
        let is_due = snapshot.is_wrong(root)
            || snapshot.has_failures() && is_suspended()
            || may_discard && view.upkeep.has_memory();
        is_due
            .then(|| Definition::View { view: Box::new(Relation::clone(view)), before: Vec::new() })
    }

    pub(super) fn refresh(
        &mut self,
        view: Oid,
        version: &Arc<Version>,
        may_discard: bool,
    ) -> Result<()> {
        let relation = version.catalog.relation(view);
        if self.rebuilding(view, version, may_discard).is_some() {
            let bound = self.rebind(relation, version)?;
            return self
                .define_with_readers(bound, Occasion { cause: Cause::Refreshed, may_discard });
        }
        let root = self.context.transaction.stage_of(relation.indexes[0].id);
        if version.snapshot.has_failures() && self.reads_suspended(relation, version) {
            let error = version.snapshot.error(root);
            let hint = "A view that this one reads is suspended. Refresh that one.";
            error.map_or(Ok(()), |error| Err(error.with_hint(hint)))?;
        }
        self.await_models(view)
    }

    fn reads_suspended(
        &self,
        view: &Relation,
        Version { catalog, snapshot, .. }: &Version,
    ) -> bool {
        let below = catalog.foundations(view.dependencies.iter().copied());
        let own = below.iter().filter_map(|oid| catalog.get_relation(*oid)?.indexes.first());
        own.flat_map(|own| snapshot.stages_of(self.context.transaction.stage_of(own.id)))
            .any(|id| snapshot.suspension(id).is_some())
    }
}
