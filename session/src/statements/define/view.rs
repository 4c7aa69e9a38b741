//! Creating and redefining views.
//!
//! A redefined view keeps its index if the columns and the key that readers know stay where they
//! are. Its new plan is then built beside the old, on all the state that they share, and swapped in
//! at commit; readers receive the difference. Otherwise it gets a new index, and the views that read
//! it are redefined in turn.

use std::sync::Arc;

use foldhash::HashSet;
use freshet_database::version::Version;
use freshet_database::version::inheritance::outlives_its_rows;
use freshet_engine::{Index, IndexId, Program};
use freshet_sql::Query;
use freshet_sql::catalog::{Attribute, Oid, Relation, RelationIndex, RelationKind};
use freshet_sql::lower::{self, Gate};
use freshet_types::{Result, Type};

use super::Definer;
use super::lasting::{Cause, Occasion, Predecessor};

impl Definer<'_, '_> {
    /// Defines a view, and then those that read it, as far as they are concerned.
    pub(in crate::statements) fn define_with_readers(
        &mut self,
        view: Relation,
        occasion: Occasion,
    ) -> Result<()> {
        let oid = view.oid;
        if self.define_view(view, occasion)? {
            self.replan_dependents(oid, occasion.for_readers())?;
        }
        Ok(())
    }

    /// Binds those of these views again that still exist, and defines them with their readers.
    pub(super) fn redefine(&mut self, views: &[Oid], occasion: Occasion) -> Result<()> {
        for oid in views {
            let version = self.context.transaction.latest()?;
            if let Some(view) = version.catalog.get_relation(*oid) {
                self.define_with_readers(self.rebind(view, &version)?, occasion)?;
            }
        }
        Ok(())
    }

    /// Tells whether the views that read it must be redefined. Only a view that the statement
    /// writes must be free of errors.
    fn define_view(&mut self, mut view: Relation, occasion: Occasion) -> Result<bool> {
        let (version, is_written) =
            (self.context.transaction.latest()?, occasion.cause == Cause::Written);
        let (catalog, snapshot) = (&version.catalog, &version.snapshot);
        let old = catalog.get_relation(view.oid);
        view.schema_version +=
            u32::from(old.is_some_and(|old| {
                is_written || !has_prefix(&view, old.visible().map(|(_, a)| a))
            }));
        let RelationKind::MaterializedView(query) = view.kind.clone() else {
            return self.put(view, |_| Ok(())).map(|()| old.is_some());
        };
        let predecessor = old.map(|old| {
            let root = self.context.transaction.stage_of(old.indexes[0].id);
            Predecessor { view: old, root, snapshot, catalog }
        });
        let mut avoided: Vec<IndexId> = snapshot.suspended_stages().collect();
        if let Some(Predecessor { view, root, .. }) = predecessor
            && (snapshot.is_wrong(root) || occasion.starts_over() && view.upkeep.has_memory())
        {
            avoided.extend(snapshot.stages_of(root));
        }
        let lower = |definer: &Self, view: &mut Relation| {
            let program = Program::avoiding(avoided.iter().copied());
            definer.lower(view, query.get()?, old.map(|old| &**old), &version, program)
        };
        let mut lowered = lower(self, &mut view)?;
        let kept = old.filter(|old| {
            has_prefix(&view, &old.attributes)
                && old.indexes[0].key == lowered.key
                && old.is_ordered() == view.is_ordered()
        });
        let is_unchanged = kept.is_some()
            && predecessor.as_ref().is_some_and(|Predecessor { root, .. }| {
                snapshot.plan(*root) == Some(&lowered.root) && !avoided.contains(root)
            });
        if !is_unchanged && lowered.program.has_expiry() {
            view.upkeep.build = self.context.database.counters.allocate_oid();
            lowered = lower(self, &mut view)?;
        }
        let has_same_rows = kept.is_some_and(|kept| kept.attributes.len() == view.attributes.len());
        let (inheritance, has_windows) = match predecessor.filter(|_| !is_unchanged) {
            Some(predecessor) => predecessor.inheritance(&lowered, has_same_rows, occasion)?,
            None => (Default::default(), is_unchanged && view.upkeep.keeps_windows),
        };
        view.upkeep.keeps_windows = has_windows || outlives_its_rows(&view, catalog);
        (view.upkeep.closing, view.upkeep.accepted) = (lowered.closing, lowered.accepted);
        let (oid, mut program) = (self.context.database.counters.allocate_oid(), lowered.program);
        let own = match (kept, old) {
            (Some(kept), _) => kept.indexes[0].clone(),
            (None, old) => {
                old.map_or(Ok(()), |old| occasion.permit_losing_history(old, snapshot))?;
                RelationIndex::new(oid, lowered.key)
            }
        };
        let others = old
            .into_iter()
            .flat_map(|old| old.indexes[1..].iter().filter_map(|index| moved(index, old, &view)));
        view.indexes = [own].into_iter().chain(others).collect();
        let (id, relation, gate) = (view.indexes[0].id, view.oid, view.upkeep.gate());
        let name = view.name.clone();
        self.put(view, |definer| {
            if is_unchanged {
                return Ok(());
            }
            program.add_as(IndexId::table(oid), lowered.root);
            let shut = gate.map(|gate| (gate, Gate::default().replacing(&Index::default()).into()));
            definer.context.transaction.install_rows(shut.into_iter().collect());
            definer.backfill(&name, &program)?;
            gate.map_or(Ok(()), |gate| definer.open_gate(gate, program.root(), old.is_some()))?;
            definer.context.transaction.inherit(&inheritance, program.root())?;
            if kept.is_some() {
                definer.context.transaction.swap(id, program.root());
            }
            definer.context.interrupt.check()
        })?;
        if is_written {
            let version = self.context.transaction.latest()?;
            if let Some(error) = self.context.transaction.snapshot(&version, [relation])?.error(id)
            {
                return Err(self.context.view_error(
                    version.catalog.relation(relation),
                    &version.catalog,
                    error,
                ));
            }
        }
        Ok(old.is_some() && (kept.is_none() || catalog.is_read_whole(relation)))
    }

    /// Adds the view's hidden columns. A redefinition plans with the sizes that the view was first
    /// planned with, so that what the two queries share is lowered to the same stages.
    fn lower(
        &self,
        view: &mut Relation,
        query: &Query,
        old: Option<&Relation>,
        version: &Version,
        program: Program,
    ) -> Result<lower::LoweredView> {
        for oid in query.relations() {
            view.planned_rows
                .entry(oid)
                .or_insert_with(|| self.context.transaction.estimated_rows(version, oid));
        }
        let rows = |oid| view.planned_rows[&oid];
        view.attributes.retain(|attribute| !attribute.hidden);
        let similar = old.filter(|old| !old.is_ordered() && has_prefix(view, &old.attributes));
        let lowered = lower::view(
            query.clone(),
            &view.upkeep,
            &version.catalog,
            &rows,
            similar.map(|old| &old.indexes[0].key[..]),
            program,
        )?;
        let hidden = (0..).zip(&lowered.hidden).map(|(number, ty)| Attribute {
            hidden: true,
            ..Attribute::new(u32::MAX - number, "sort_key", ty.clone())
        });
        view.attributes.extend(hidden);
        Ok(lowered)
    }

    /// Redefines the views that read a relation, and those that this concerns in turn.
    pub(super) fn replan_dependents(&mut self, relation: Oid, occasion: Occasion) -> Result<()> {
        let mut changed = HashSet::from_iter([relation]);
        for oid in self.context.transaction.latest()?.catalog.derived_from(relation) {
            let version = self.context.transaction.latest()?;
            let view = version.catalog.relation(oid);
            let is_concerned = view.dependencies.iter().any(|read| changed.contains(read));
            if is_concerned && view.function().is_some() {
                changed.insert(oid);
            } else if is_concerned && view.stored_query.is_some() {
                let view = match self.rebind(view, &version) {
                    Ok(view) => view,
                    // A view that an upgrade has broken does not hold up changes to what it reads.
                    Err(_) if !view.is_bound() => continue,
                    Err(error) => return Err(error),
                };
                changed.extend(self.define_view(view, occasion)?.then_some(oid));
            }
        }
        Ok(())
    }

    pub(in crate::statements) fn rebind(
        &self,
        view: &Relation,
        version: &Arc<Version>,
    ) -> Result<Relation> {
        self.context
            .binding(version, None, |binding| freshet_sql::rebind(view, &version.catalog, binding))
    }
}

fn has_prefix<'a>(view: &Relation, attributes: impl IntoIterator<Item = &'a Attribute>) -> bool {
    let mut own = view.attributes.iter();
    attributes
        .into_iter()
        .all(|old| own.next().is_some_and(|new| (new.id, &new.ty) == (old.id, &old.ty)))
}

/// The index over the same columns of the new view, if it has them all.
fn moved(index: &RelationIndex, old: &Relation, new: &Relation) -> Option<RelationIndex> {
    let position = |at: usize| {
        let fits = |ty: &Type| {
            ty.is_comparable() && (index.hnsw.is_none() || matches!(ty, Type::Vector(Some(_))))
        };
        new.attributes.iter().position(|a| a.id == old.attributes[at].id && fits(&a.ty))
    };
    let key = index.key.iter().map(|(at, order)| Some((position(*at)?, *order)));
    Some(RelationIndex { key: key.collect::<Option<_>>()?, ..index.clone() })
}
