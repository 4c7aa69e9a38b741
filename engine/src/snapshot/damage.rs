//! Indexes whose files cannot be read: finding them, and deriving them again.

use freshet_types::Result;

use super::{Failure, Snapshot};
use crate::{Index, IndexId, Workers};

impl Snapshot {
    pub fn index_ids(&self) -> Vec<IndexId> {
        self.indexes.ids().collect()
    }

    /// Reads all the files of an index, and gives the first damage.
    pub fn check_index(&self, id: IndexId) -> Result<()> {
        self.index(id).top().iter().try_for_each(|run| run.check())
    }

    /// As [`Snapshot::set_index`]. If an index of errors is damaged, the damage is its error.
    pub(super) fn set_stored(&mut self, id: IndexId, index: Index) {
        self.indexes.set(id, index.clone());
        match if id.is_errors() { self.check_index(id) } else { Ok(()) } {
            Ok(()) => self.set_index(id, index),
            Err(error) => self.failures.insert(id.owner(), Failure { error, suspended: false }),
        }
    }

    /// Whether `root` is `id`, or is derived with it.
    pub fn needs(&self, root: IndexId, id: IndexId) -> bool {
        let stages = self.graph.needed_by(&[root]);
        root == id
            || stages
                .iter()
                .any(|stage| stage.inputs.contains(&id) || stage.owned_indexes().contains(&id))
    }

    /// Fills each stage again that has a damaged index, if its state follows from sound ones alone.
    pub fn rebuild(&mut self, workers: &Workers) -> Result<()> {
        let all: Vec<_> = self.graph.stages().map(|stage| stage.id).collect();
        for stage in self.graph.needed_by(&all) {
            let are_sound = |ids: &[IndexId]| ids.iter().all(|id| self.check_index(*id).is_ok());
            if are_sound(&stage.owned_indexes())
                || !are_sound(&stage.inputs)
                || self.graph.needed_by(&[stage.id]).iter().any(|below| below.plan.has_memory())
            {
                continue;
            }
            stage.owned_indexes().into_iter().for_each(|id| self.indexes.remove(id));
            self.failures.remove(stage.id);
            let mut step = self.begin_filling(workers);
            self.record(&stage, stage.run(&step, workers)?, &mut step);
            self.indexes = step.finish().0;
        }
        Ok(())
    }
}
