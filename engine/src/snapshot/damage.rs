//! Indexes whose files cannot be read: finding them before a step does, and deriving them again.

use freshet_types::Result;
use hashbrown::HashSet;

use super::Snapshot;
use crate::{IndexId, Workers};

impl Snapshot {
    pub fn index_ids(&self) -> Vec<IndexId> {
        self.indexes.ids().collect()
    }

    /// Reads an index from its files, unless that has been done.
    pub fn load_index(&self, id: IndexId) -> Result<()> {
        self.indexes.load(id).map(drop)
    }

    /// Reads all that a change to these indexes may touch, so that its step cannot meet damage.
    pub fn load_for(&self, changed: impl IntoIterator<Item = IndexId>) -> Result<()> {
        let (mut open, mut seen) = (Vec::from_iter(changed), HashSet::new());
        while let Some(id) = open.pop() {
            self.load_index(id)?;
            for stage in self.graph.readers(id).filter(|stage| seen.insert(stage.id)) {
                stage
                    .owned_indexes()
                    .iter()
                    .chain(&stage.inputs)
                    .try_for_each(|id| self.load_index(*id))?;
                open.push(stage.id);
            }
        }
        Ok(())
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
            let are_sound = |ids: &[IndexId]| ids.iter().all(|id| self.load_index(*id).is_ok());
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
