//! What some indexes are derived from, and how freely their steps can be rearranged.

use std::sync::Arc;

use hashbrown::HashSet;

use super::Snapshot;
use crate::IndexId;
use crate::runtime::PreparedStage;

pub struct Lineage {
    /// The indexes that no stage writes, with their errors and their truncations.
    inputs: HashSet<IndexId>,
    /// In the order of their names.
    stages: Vec<Arc<PreparedStage>>,
}

impl Snapshot {
    /// All that a step with [`Scope::For`](super::Scope::For) these roots keeps current.
    pub fn lineage(&self, roots: &[IndexId]) -> Lineage {
        let (mut inputs, mut stages) = (HashSet::new(), Vec::new());
        for id in self.graph.ids_checked_for(roots) {
            match self.graph.stage(id) {
                Some(stage) => stages.push(stage.clone()),
                None => inputs.extend([id, id.errors(), id.truncation()]),
            }
        }
        stages.sort_unstable_by_key(|stage| stage.id);
        Lineage { inputs, stages }
    }
}

impl Lineage {
    pub fn has_input(&self, id: IndexId) -> bool {
        self.inputs.contains(&id)
    }

    /// Whether no stage was added, dropped or built again between the two.
    pub fn is_same(&self, other: &Lineage) -> bool {
        self.stages.iter().map(Arc::as_ptr).eq(other.stages.iter().map(Arc::as_ptr))
    }

    /// Whether further changes give the same state in this snapshot as if they had come first.
    pub fn takes_any_order(&self, snapshot: &Snapshot) -> bool {
        let is_pure = |stage: &Arc<PreparedStage>| {
            !stage.plan.has_memory() && snapshot.suspension(stage.id).is_none()
        };
        self.stages.iter().all(is_pure)
    }

    /// Whether the opposite of a change leaves this snapshot as if there had been none.
    pub fn can_undo(&self, snapshot: &Snapshot) -> bool {
        self.takes_any_order(snapshot) && self.stages.iter().all(|stage| !stage.plan.only_grows)
    }
}
