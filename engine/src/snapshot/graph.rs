//! Which stages are installed, and which read which.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_types::Result;
use hashbrown::HashSet;

use crate::IndexId;
use crate::plan::Stage;
use crate::runtime::Node;

#[derive(Clone, Default)]
pub struct Graph {
    nodes: imbl::OrdMap<IndexId, Arc<Node>>,
    readers: imbl::OrdMap<IndexId, Arc<Vec<Arc<Node>>>>,
    /// How many stages have memory.
    pub remembering: usize,
}

impl Graph {
    pub fn node(&self, id: IndexId) -> Option<&Arc<Node>> {
        self.nodes.get(&id)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().map(|node| &**node)
    }

    pub fn readers(&self, id: IndexId) -> impl Iterator<Item = &Arc<Node>> {
        self.readers.get(&id).into_iter().flat_map(|readers| readers.iter())
    }

    /// The stages that it reads must be here already.
    pub fn add(&mut self, id: IndexId, stage: Stage) -> Result<Arc<Node>> {
        let inputs = stage.inputs();
        let below = inputs.iter().filter_map(|input| Some(self.node(*input)?.height)).max();
        let node = Arc::new(Node::new(id, stage, below.map_or(0, |height| height + 1))?);
        for input in inputs {
            Arc::make_mut(self.readers.entry(input).or_default()).push(node.clone());
        }
        self.remembering += usize::from(node.stage.has_memory());
        self.nodes.insert(id, node.clone());
        Ok(node)
    }

    /// Gives a stage another plan. All that is derived from it is added again, at its new height.
    pub fn replace(&mut self, id: IndexId, stage: Stage) -> Result<()> {
        let (mut above, mut open) = (BTreeMap::new(), vec![id]);
        while let Some(below) = open.pop() {
            for reader in self.readers(below) {
                if above.insert((reader.height, reader.id), reader.clone()).is_none() {
                    open.push(reader.id);
                }
            }
        }
        above.values().for_each(|reader| self.remove(reader.id));
        self.remove(id);
        self.add(id, stage)?;
        above.values().try_for_each(|reader| self.add(reader.id, reader.stage.clone()).map(drop))
    }

    pub fn remove(&mut self, id: IndexId) {
        self.readers.remove(&id);
        let Some(node) = self.nodes.remove(&id) else { return };
        self.remembering -= usize::from(node.stage.has_memory());
        for input in &node.inputs {
            if let Some(readers) = self.readers.get_mut(input) {
                Arc::make_mut(readers).retain(|reader| reader.id != id);
            }
        }
    }

    /// These indexes and all that they are derived from.
    pub fn ids_needed_by(&self, roots: &[IndexId]) -> HashSet<IndexId> {
        let (mut needed, mut open) = (HashSet::new(), roots.to_vec());
        while let Some(id) = open.pop() {
            if needed.insert(id) {
                open.extend(self.node(id).iter().flat_map(|node| &node.inputs));
            }
        }
        needed
    }

    /// The stages among [`Graph::ids_needed_by`], inputs first.
    pub fn needed_by(&self, roots: &[IndexId]) -> Vec<Arc<Node>> {
        let ids = self.ids_needed_by(roots);
        let mut nodes: Vec<_> = ids.into_iter().filter_map(|id| self.node(id).cloned()).collect();
        nodes.sort_by_key(|node| (node.height, node.id));
        nodes
    }
}
