//! What the stages behind an index hold and have done, as numbers.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Saved, Snapshot};
use crate::IndexId;
use crate::runtime::PreparedStage;

/// Of one stage. Its work is counted since the process started.
pub struct Cost {
    pub stage: IndexId,
    pub operator: String,
    pub bytes: usize,
    pub steps: u64,
    pub rows_read: u64,
    pub rows_written: u64,
    pub time: Duration,
}

impl Snapshot {
    /// For the stages that [`Snapshot::explain`] shows, in its order.
    pub fn costs(&self, root: IndexId, is_named: &dyn Fn(IndexId) -> bool) -> Vec<Cost> {
        let mut stages = Vec::new();
        self.visit(root, &|id| id == root || !is_named(id), &mut stages);
        stages.into_iter().map(|stage| self.cost(stage)).collect()
    }

    /// Counts the time that `origin` spent on the stages that were loaded from its export.
    pub fn inherit_work(&self, origin: &Snapshot, loaded: &Saved) {
        for (id, _) in &loaded.plans {
            if let (Some(own), Some(original)) = (self.graph.stage(*id), origin.graph.stage(*id)) {
                own.work.inherit(&original.work);
            }
        }
    }

    pub(super) fn cost(&self, stage: &PreparedStage) -> Cost {
        Cost {
            stage: stage.id,
            operator: stage.plan.operator.describe(),
            bytes: stage.owned_indexes().iter().map(|id| self.size_bytes(*id)).sum(),
            steps: stage.work.steps.load(Relaxed),
            rows_read: stage.work.rows_read.load(Relaxed),
            rows_written: stage.work.rows_written.load(Relaxed),
            time: Duration::from_nanos(stage.work.nanoseconds.load(Relaxed)),
        }
    }
}
