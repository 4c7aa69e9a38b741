//! The part of a snapshot that a step may touch. Steps whose footprints are apart give the same
//! result in either order, so one snapshot can adopt a step that another has taken.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use freshet_types::Result;
use hashbrown::HashSet;

use super::Snapshot;
use crate::runtime::PreparedStage;
use crate::{Changes, IndexId};

pub struct Footprint {
    /// The indexes that change, and all stages that are derived from them.
    written: HashSet<IndexId>,
    /// Those, and all that they are derived from.
    claimed: HashSet<IndexId>,
}

impl Footprint {
    /// Whether a change to this index would reach a stage that the step may run.
    pub fn claims(&self, id: IndexId) -> bool {
        self.claimed.contains(&id)
    }

    pub fn writes(&self, id: IndexId) -> bool {
        self.written.contains(&id)
    }

    #[must_use]
    pub fn union(mut self, other: Self) -> Self {
        self.written.extend(other.written);
        self.claimed.extend(other.claimed);
        self
    }
}

impl Snapshot {
    /// Of a step that changes these indexes.
    pub fn footprint(&self, changed: impl IntoIterator<Item = IndexId>) -> Footprint {
        let (mut written, mut open) = (HashSet::new(), Vec::from_iter(changed));
        while let Some(id) = open.pop() {
            if written.insert(id) {
                open.extend(self.graph.readers(id).map(|stage| stage.id));
            }
        }
        let claimed = self.graph.ids_needed_by(&Vec::from_iter(written.iter().copied()));
        Footprint { written, claimed }
    }

    /// Whether the step would run the same stages in both snapshots.
    pub fn has_same_stages(&self, other: &Snapshot, footprint: &Footprint) -> bool {
        footprint.written.iter().all(|id| {
            let [own, others] = [self, other].map(|snapshot| {
                snapshot.graph.stage(*id).into_iter().chain(snapshot.graph.readers(*id))
            });
            own.map(Arc::as_ptr).eq(others.map(Arc::as_ptr))
        })
    }

    /// A stage of the footprint that some thread is running now.
    pub fn running_stage(&self, footprint: &Footprint) -> Option<IndexId> {
        let mut stages = footprint.written.iter().filter_map(|id| self.graph.stage(*id));
        stages.find(|stage| stage.work.running.load(Relaxed) > 0).map(|stage| stage.id)
    }

    /// Does what [`Snapshot::step`] would, by taking the stages' state from `stepped`, whose step
    /// gave `changes`. Before that step, the two must have agreed on all that its footprint claims.
    pub fn adopt_step(
        &mut self,
        tables: Changes,
        stepped: &Snapshot,
        changes: &Changes,
    ) -> Result<Changes> {
        let footprint = self.footprint(tables.keys().map(|id| id.truncated().unwrap_or(*id)));
        for id in footprint.written {
            if let Some(stage) = self.graph.stage(id).cloned() {
                self.adopt_stage(&stage, stepped);
            }
        }
        let mut changes = changes.clone();
        for (table, mut change) in tables {
            if let Some(truncated) = table.truncated() {
                self.take_index(truncated, stepped, truncated);
                continue;
            }
            if self.has_stage(table) || changes.contains_key(&table.truncation()) {
                continue;
            }
            self.write_table(table, &mut change)?;
            if let Some(earlier) = changes.get_mut(&table) {
                *earlier = change;
            }
        }
        Ok(changes)
    }

    fn adopt_stage(&mut self, stage: &PreparedStage, stepped: &Snapshot) {
        for id in stage.owned_indexes() {
            self.indexes.share(id, &stepped.indexes, id);
            self.note_due(id, stepped.crowded.contains(id));
        }
        match stepped.failures.get(stage.id) {
            Some(failure) => self.failures.insert(stage.id, failure.clone()),
            None => self.failures.remove(stage.id),
        }
        if let Some(unswept) = stepped.unswept.get(stage.id) {
            self.unswept.insert(stage.id, *unswept);
        }
    }
}
