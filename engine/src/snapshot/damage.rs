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
            for node in self.graph.readers(id).filter(|node| seen.insert(node.id)) {
                node.owned_indexes()
                    .iter()
                    .chain(&node.inputs)
                    .try_for_each(|id| self.load_index(*id))?;
                open.push(node.id);
            }
        }
        Ok(())
    }

    /// Whether `root` is `id`, or is derived with it.
    pub fn needs(&self, root: IndexId, id: IndexId) -> bool {
        let nodes = self.graph.needed_by(&[root]);
        root == id
            || nodes
                .iter()
                .any(|node| node.inputs.contains(&id) || node.owned_indexes().contains(&id))
    }

    /// Fills each stage again that has a damaged index, if its state follows from sound ones alone.
    pub fn rebuild(&mut self, workers: &Workers) -> Result<()> {
        let stages: Vec<_> = self.graph.nodes().map(|node| node.id).collect();
        for node in self.graph.needed_by(&stages) {
            let are_sound = |ids: &[IndexId]| ids.iter().all(|id| self.load_index(*id).is_ok());
            if are_sound(&node.owned_indexes())
                || !are_sound(&node.inputs)
                || self.graph.needed_by(&[node.id]).iter().any(|below| below.stage.has_memory())
            {
                continue;
            }
            node.owned_indexes().into_iter().for_each(|id| self.indexes.remove(id));
            self.failures.remove(&node.id);
            let mut step = self.begin_step(true);
            self.record(&node, node.run(&step, workers)?, &mut step);
            self.indexes = step.finish().0;
        }
        Ok(())
    }
}
