//! Mirrors: stages that keep exactly the rows of a `Reduce`, under the same key.
//!
//! A view's last stage has a name of its own, so `SELECT k, sum(x) FROM t GROUP BY k` ends in one. A
//! mirror that has its source's very runs before a step takes the runs that the source has after it. So
//! it does no work, and takes no room in memory or in a checkpoint. A mirror whose runs have come to
//! differ, as when its view is redefined, runs like any other stage.

use freshet_types::key::Order;

use super::Snapshot;
use super::graph::Graph;
use crate::plan::{Arrange, Flow, Operator, Stage};
use crate::runtime::{PreparedStage, Step};
use crate::{Index, IndexId};

impl Graph {
    /// The stage that a plan mirrors.
    pub(super) fn mirrored_by(&self, plan: &Stage) -> Option<IndexId> {
        let Flow::Changes { index, cells } = &plan.input else { return None };
        let Operator::Reduce(source) = &self.stage(*index)?.plan.operator else { return None };
        let key = (0..source.keys).map(|column| (column, Order::ASC)).collect();
        let is_whole =
            cells.iter().map(|cell| cell.position).eq(0..source.keys + source.calls.len());
        let is_mirror =
            plan.operator == Operator::Arrange(Arrange::by(key)) && plan.expiry.is_none();
        (is_whole && is_mirror).then_some(*index)
    }
}

impl Snapshot {
    /// Does a mirror's part of a step. False if the stage must run instead.
    #[inline]
    pub(super) fn mirror(&mut self, stage: &PreparedStage, step: &mut Step) -> bool {
        let Some(source) = stage.mirrors.filter(|_| step.cluster.is_none()) else { return false };
        if !step.is_filling() && !has_same_runs(step.after(stage.id), step.before(source)) {
            return false;
        }
        self.note_runs(stage.id, step.after(source));
        stage.work.count_copied(step.changes(source).map_or(0, Index::stored_entries));
        step.copy(source, stage.id);
        true
    }

    /// Whether an index is a mirror that has its source's runs, and so is merged when that is.
    pub(super) fn is_mirroring(&self, id: IndexId) -> bool {
        let source = self.graph.stage(id).and_then(|stage| stage.mirrors);
        source.is_some_and(|source| has_same_runs(self.index(source), self.index(id)))
    }
}

#[inline]
fn has_same_runs(one: &Index, other: &Index) -> bool {
    !one.is_divided()
        && !other.is_divided()
        && one.runs().iter().map(|run| run.serial()).eq(other.runs().iter().map(|run| run.serial()))
}
