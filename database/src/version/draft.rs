//! DDL that is not committed yet: changes to the catalog, and the indexes built for them.
//!
//! A draft's indexes hold committed rows only, exactly as if they had been there all along. So the
//! transaction's own rows reach a new view as they reach any other: through an overlay while it is
//! open, and through the step of its commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_engine::{Changes, Index, IndexId, Program, Scope, Snapshot, Watcher, Workers};
use freshet_sql::Catalog;
use freshet_sql::catalog::{CatalogChange, Object};
use freshet_types::Result;

use super::Version;
use super::inheritance::Inheritance;
use super::watermarks::Rewritten;

#[derive(Clone)]
pub struct Draft {
    /// A commit, with the draft applied to it.
    version: Arc<Version>,
    /// The version of that commit's own catalog.
    base_catalog: u64,
    changes: Vec<CatalogChange>,
    built: Vec<IndexId>,
    /// For each redefined view, the stage among `built` whose plan it takes at commit. Until then
    /// it keeps its old plan and rows here, and the difference reaches readers as rows do.
    swaps: BTreeMap<IndexId, IndexId>,
    /// The transaction's own changes that rewrites have taken in, which watermarks must still count.
    pub rewritten: Vec<Rewritten>,
}

impl Draft {
    pub fn new(version: Arc<Version>) -> Self {
        let base_catalog = version.catalog.version();
        Self {
            version,
            base_catalog,
            changes: Vec::new(),
            built: Vec::new(),
            swaps: BTreeMap::new(),
            rewritten: Vec::new(),
        }
    }

    pub fn change_catalog(&mut self, changes: &[CatalogChange]) -> Result<&Catalog> {
        let version = Arc::make_mut(&mut self.version);
        changes.iter().try_for_each(|change| version.catalog.apply(change))?;
        self.changes.extend_from_slice(changes);
        if changes.iter().any(is_removal) {
            forget_dropped_checks(version);
            let catalog = &version.catalog;
            self.swaps.retain(|view, _| catalog.has_root(*view));
            self.built.retain(|index| {
                catalog.has_root(*index) || self.swaps.values().any(|id| id == index)
            });
        }
        Ok(&version.catalog)
    }

    pub fn build(&mut self, program: &Program, workers: &Workers, watcher: Watcher) -> Result<()> {
        Arc::make_mut(&mut self.version).snapshot.install(program, workers, Some(watcher))?;
        self.built.push(program.root());
        Ok(())
    }

    /// Gives a rewritten table its rows, as if they had been there all along.
    pub fn install_rows(&mut self, id: IndexId, rows: Index) {
        Arc::make_mut(&mut self.version).snapshot.set_index(id, rows);
        self.built.push(id);
    }

    /// Changes an index that came with [`Draft::install_rows`], and that only `root` follows.
    pub fn advance(&mut self, changes: Changes, root: IndexId, workers: &Workers) -> Result<()> {
        let snapshot = &mut Arc::make_mut(&mut self.version).snapshot;
        snapshot.step(changes, Scope::For(&[root]), workers).map(drop)
    }

    /// Gives a view that has just been built what its predecessor had.
    pub fn inherit(
        &mut self,
        inheritance: &Inheritance,
        root: IndexId,
        workers: &Workers,
    ) -> Result<()> {
        let snapshot = &mut Arc::make_mut(&mut self.version).snapshot;
        inheritance.hand_over(&snapshot.clone(), snapshot, root, workers).map(drop)
    }

    pub fn swap(&mut self, view: IndexId, successor: IndexId) {
        let superseded = self.swaps.insert(view, successor);
        self.built.retain(|index| Some(*index) != superseded);
    }

    pub fn swaps(&self) -> &BTreeMap<IndexId, IndexId> {
        &self.swaps
    }

    /// The stage that has the plan and the rows that a view will have.
    pub fn stage_of(&self, view: IndexId) -> IndexId {
        *self.swaps.get(&view).unwrap_or(&view)
    }

    /// Moves the draft onto a later commit. Its indexes catch up in one step.
    pub fn rebase(&mut self, latest: &Version, workers: &Workers) -> Result<&Arc<Version>> {
        if latest.commit == self.version.commit {
            return Ok(&self.version);
        }
        let mut next = latest.clone();
        next.catalog = match latest.catalog.version() == self.base_catalog {
            true => self.version.catalog.clone(),
            false => self.apply_to(&latest.catalog)?,
        };
        if self.changes.iter().any(is_removal) {
            forget_dropped_checks(&mut next);
        }
        if !self.built.is_empty() {
            let changes = latest.changes_since(&self.version, &self.built)?;
            let behind = &mut Arc::make_mut(&mut self.version).snapshot;
            behind.step(changes, Scope::For(&self.built), workers)?;
            self.load_into(&mut next.snapshot)?;
        }
        (self.version, self.base_catalog) = (Arc::new(next), latest.catalog.version());
        Ok(&self.version)
    }

    pub(crate) fn changes(&self) -> &[CatalogChange] {
        &self.changes
    }

    /// The commit that it was last moved onto, with its definitions.
    pub(crate) fn version(&self) -> &Version {
        &self.version
    }

    /// The roots of the indexes that it has built.
    pub(crate) fn built(&self) -> &[IndexId] {
        &self.built
    }

    fn apply_to(&self, catalog: &Catalog) -> Result<Catalog> {
        let mut catalog = catalog.clone();
        self.changes.iter().try_for_each(|change| catalog.apply(change))?;
        Ok(catalog)
    }

    /// Adds the stages that a snapshot of the draft's commit lacks.
    fn load_into(&self, snapshot: &mut Snapshot) -> Result<()> {
        for root in &self.built {
            let saved = self.version.snapshot.export(*root, snapshot);
            snapshot.load(saved.clone())?;
            snapshot.inherit_work(&self.version.snapshot, &saved);
        }
        Ok(())
    }
}

/// Other stages may stay until the commit, since they do no harm.
fn forget_dropped_checks(Version { catalog, snapshot, .. }: &mut Version) {
    snapshot.retain_checks(|id| catalog.has_root(id));
}

/// Whether the change can leave an index without a use.
pub(crate) fn is_removal(change: &CatalogChange) -> bool {
    match change {
        CatalogChange::Put(Object::Relation(relation)) => {
            relation.schema_version > 1 || relation.stored_query.is_some()
        }
        change => matches!(change, CatalogChange::Remove(_) | CatalogChange::RemoveIndex { .. }),
    }
}
