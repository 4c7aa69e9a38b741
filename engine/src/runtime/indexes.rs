//! The indexes of a snapshot.

use std::sync::Arc;

use crate::cluster::Placed;
use crate::index::IdMap;
use crate::{Index, IndexId};

/// Every index that has a run. Cloning it is cheap, and changing it leaves clones alone.
#[derive(Clone, Default)]
pub(crate) struct Indexes(IdMap<Index>);

impl Indexes {
    #[inline]
    pub fn get(&self, id: IndexId) -> &Index {
        self.0.get(id).unwrap_or(Index::EMPTY)
    }

    pub fn get_mut(&mut self, id: IndexId) -> &mut Index {
        self.0.get_or_insert(id, Index::default)
    }

    pub fn set(&mut self, id: IndexId, index: Index) {
        self.0.insert(id, index);
    }

    /// Gives `id` what another set holds under `theirs`.
    pub fn share(&mut self, id: IndexId, other: &Indexes, theirs: IndexId) {
        match other.0.get(theirs) {
            Some(index) => self.0.insert(id, index.clone()),
            None => self.0.remove(id),
        }
    }

    pub fn contains(&self, id: IndexId) -> bool {
        self.0.contains(id)
    }

    pub fn placed(&self) -> Vec<(IndexId, Arc<Placed>)> {
        self.iter().filter_map(|(id, index)| Some((id, index.placed()?.clone()))).collect()
    }

    pub fn remove(&mut self, id: IndexId) {
        self.0.remove(id);
    }

    pub fn iter(&self) -> impl Iterator<Item = (IndexId, &Index)> {
        self.0.iter()
    }

    pub fn ids(&self) -> impl Iterator<Item = IndexId> {
        self.0.ids()
    }
}
