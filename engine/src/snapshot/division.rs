//! Which of a snapshot's indexes are divided among the nodes of a [cluster](crate::cluster), and when.

use std::sync::Arc;

use freshet_types::Result;
use hashbrown::HashMap;

use super::Snapshot;
use crate::cluster::{Cluster, Division, Layout, Placed, Work};
use crate::runtime::Indexes;
use crate::{Index, IndexId};

pub(super) struct Divisions {
    pub cluster: Arc<Cluster>,
    /// Of the indexes that no stage writes, only these are divided.
    tables: HashMap<IndexId, Division>,
}

/// Work on one index, which is done away from the commit path and then swapped in.
pub struct Move {
    index: IndexId,
    work: Work,
    cluster: Arc<Cluster>,
}

/// Holds the old runs, so whoever drops it pays for freeing them.
pub struct Moved(Move, Arc<Placed>);

impl Move {
    pub fn run(self) -> Result<Moved> {
        self.cluster.do_work(&self.work).map(|placed| Moved(self, placed))
    }
}

impl Snapshot {
    /// From now on, these tables and most stages are divided once they are large.
    pub fn divide(
        &mut self,
        cluster: Arc<Cluster>,
        tables: impl IntoIterator<Item = (IndexId, Division)>,
    ) {
        self.divisions =
            Some(Arc::new(Divisions { cluster, tables: tables.into_iter().collect() }));
    }

    pub(super) fn cluster(&self) -> Option<Arc<Cluster>> {
        self.divisions.as_ref().map(|divisions| divisions.cluster.clone())
    }

    pub fn pending_moves(&self) -> Vec<Move> {
        let Some(Divisions { cluster, .. }) = self.divisions.as_deref() else { return Vec::new() };
        let due = |index: IndexId| {
            let work = cluster.due_work(self.index(index), || self.layout(index, &self.indexes))?;
            Some(Move { index, work, cluster: cluster.clone() })
        };
        self.indexes.ids().filter_map(due).collect()
    }

    /// Changes no index's contents. Does nothing if one of the moved runs has gone.
    pub fn apply_move(&mut self, Moved(Move { index: id, work, .. }, placed): &Moved) {
        if let Some(index) = self.index(*id).moved(&work.runs, &work.merges.concat(), placed) {
            self.set_index(*id, index);
        }
    }

    /// Moves the pieces that were divided among another number of nodes. Tells whether there were any.
    pub fn redivide(&mut self) -> Result<bool> {
        let mut stale = self.indexes.placed();
        stale.retain(|(_, placed)| placed.layout.nodes != placed.cluster().nodes());
        for (id, placed) in &stale {
            self.set_index(*id, placed.cluster().redivide(self.index(*id), placed)?);
        }
        Ok(!stale.is_empty())
    }

    /// The bytes of all indexes on each node.
    pub fn bytes_by_node(&self, nodes: usize) -> Vec<usize> {
        let mut bytes = vec![0; nodes];
        bytes[0] = self
            .indexes
            .ids()
            .flat_map(|id| self.index(id).top())
            .map(|run| run.size_bytes())
            .sum();
        for (_, placed) in self.indexes.placed() {
            placed.layout.pieces.iter().for_each(|piece| bytes[piece.node] += piece.bytes);
        }
        bytes
    }

    /// An index, or a change to it, with its top in pieces. `None` if that is not large, or stays here.
    #[inline]
    pub(super) fn spread(
        &self,
        id: IndexId,
        index: &Index,
        indexes: &Indexes,
    ) -> Result<Option<Index>> {
        let Some(Divisions { cluster, .. }) =
            self.divisions.as_deref().filter(|it| it.cluster.is_large(index))
        else {
            return Ok(None);
        };
        let Some(layout) = self.layout(id, indexes) else { return Ok(None) };
        Ok(index.moved(index.top(), &[], &cluster.spread(index.top(), &layout)?))
    }

    fn layout(&self, id: IndexId, indexes: &Indexes) -> Option<Layout> {
        let Divisions { cluster, tables } = self.divisions.as_deref()?;
        match (self.graph.stage(id.owner()), indexes.get(id).placed()) {
            (_, Some(placed)) => Some(placed.layout.with(Vec::new())),
            // A frontier is read by whoever it frees, with no lookup.
            _ if self.graph.readers(id).any(|reader| reader.plan.expiry == Some(id)) => None,
            (Some(stage), _) => stage.layout(indexes, cluster).filter(|_| id != stage.id.errors()),
            (None, _) => Some(cluster.layout(tables.get(&id)?.clone())),
        }
    }
}
