//! Frees the state that lies behind a frontier: see [`Stage::expiry`](crate::plan::Stage::expiry).

use std::sync::Arc;

use super::Snapshot;
use crate::runtime::Node;
use crate::{Index, IndexId, Run};

/// A run is cut once one entry in this many has expired, which bounds both the waste and the copying.
const EXPIRED_SHARE: usize = 16;

impl Snapshot {
    /// No reader looks behind a frontier, so what is left there need not even add up.
    pub(super) fn expire(&mut self, node: &Node) {
        let Some(frontier) = node.stage.expiry.and_then(|id| self.index(id).first_key()) else {
            return;
        };
        let frontier = frontier.to_vec();
        for id in node.owned_indexes().into_iter().filter(|id| *id != node.id.errors()) {
            let is_due = |run: &Arc<Run>| run.seek(&frontier) * EXPIRED_SHARE >= run.len();
            let cut = |run: &Arc<Run>| {
                if is_due(run) { Arc::new(run.suffix(&frontier)) } else { run.clone() }
            };
            let runs = self.index(id).runs();
            if runs.iter().any(is_due) {
                self.set_index(id, Index::from_runs(runs.iter().map(cut)));
            }
        }
    }

    /// How many entries the stages that expire by a frontier hold at or past it.
    pub fn open_entries(&self, frontier: IndexId) -> usize {
        let Some(key) = self.index(frontier).first_key() else { return 0 };
        let nodes = self.graph.readers(frontier).filter(|node| node.stage.expiry == Some(frontier));
        let runs = nodes.flat_map(|node| self.index(node.id).runs());
        runs.map(|run| run.len() - run.seek(key)).sum()
    }
}
