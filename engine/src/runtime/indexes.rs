//! The indexes of a snapshot. After a restart, each is read from its files when it is first wanted.

use std::sync::{Arc, OnceLock};

use freshet_storage::StoredRun;
use freshet_types::Result;

use crate::cluster::Placed;
use crate::index::IdMap;
use crate::{Index, IndexId};

/// Every index that has a run. Cloning it is cheap, and changing it leaves clones alone.
#[derive(Clone, Default)]
pub(crate) struct Indexes(IdMap<Slot>);

#[derive(Clone)]
enum Slot {
    Held(Index),
    /// It has not changed since it was restored. Whoever reads it does so for all snapshots.
    Stored(Arc<Stored>),
}

struct Stored {
    index: OnceLock<Index>,
    runs: Vec<StoredRun>,
    pieces: Index,
}

impl Stored {
    #[cold]
    fn read(&self) -> Result<&Index> {
        let runs = self.runs.iter().map(StoredRun::load).collect::<Result<Vec<_>>>()?;
        Ok(self.index.get_or_init(|| Index::from_runs(runs).stacked(&self.pieces)))
    }
}

impl Slot {
    /// The index, or else what it will be read from.
    #[inline]
    fn if_read(&self) -> Result<&Index, &Stored> {
        match self {
            Self::Held(index) => Ok(index),
            Self::Stored(stored) => stored.index.get().ok_or(stored),
        }
    }

    #[inline]
    fn load(&self) -> Result<&Index> {
        self.if_read().or_else(Stored::read)
    }

    /// Damage unwinds with its `Error`, so that no reader of an index need handle it.
    #[inline]
    fn index(&self) -> &Index {
        self.load().unwrap_or_else(|damage| damage.unwind())
    }
}

impl Indexes {
    #[inline]
    pub fn get(&self, id: IndexId) -> &Index {
        self.0.get(id).map_or(Index::EMPTY, Slot::index)
    }

    pub fn load(&self, id: IndexId) -> Result<&Index> {
        self.0.get(id).map_or(Ok(Index::EMPTY), Slot::load)
    }

    pub fn get_mut(&mut self, id: IndexId) -> &mut Index {
        let slot = self.0.get_or_insert(id, || Slot::Held(Index::default()));
        if let Slot::Stored(_) = slot {
            *slot = Slot::Held(slot.index().clone());
        }
        match slot {
            Slot::Held(index) => index,
            Slot::Stored(_) => unreachable!("it has been read"),
        }
    }

    pub fn set(&mut self, id: IndexId, index: Index) {
        self.0.insert(id, Slot::Held(index));
    }

    pub fn set_stored(&mut self, id: IndexId, runs: Vec<StoredRun>, pieces: Index) {
        self.0.insert(id, Slot::Stored(Arc::new(Stored { index: OnceLock::new(), runs, pieces })));
    }

    /// Gives `id` what another set holds under `theirs`, read or not.
    pub fn share(&mut self, id: IndexId, other: &Indexes, theirs: IndexId) {
        match other.0.get(theirs) {
            Some(slot) => self.0.insert(id, slot.clone()),
            None => self.0.remove(id),
        }
    }

    pub fn contains(&self, id: IndexId) -> bool {
        self.0.contains(id)
    }

    pub fn if_read(&self, id: IndexId) -> Option<&Index> {
        self.0.get(id)?.if_read().ok()
    }

    /// The part of an index that is in pieces, for which no file need be read.
    pub fn pieces(&self, id: IndexId) -> Option<&Arc<Placed>> {
        self.0.get(id)?.if_read().unwrap_or_else(|stored| &stored.pieces).placed()
    }

    pub fn placed(&self) -> Vec<(IndexId, Arc<Placed>)> {
        self.ids().filter_map(|id| Some((id, self.pieces(id)?.clone()))).collect()
    }

    /// An index's other runs, which need not have been read.
    pub fn stored(&self, id: IndexId) -> Vec<StoredRun> {
        match self.0.get(id).map(Slot::if_read) {
            Some(Ok(index)) => index.top().iter().cloned().map(StoredRun::from).collect(),
            Some(Err(stored)) => stored.runs.clone(),
            None => Vec::new(),
        }
    }

    pub fn estimated_rows(&self, id: IndexId) -> u64 {
        match self.0.get(id).map(Slot::if_read) {
            Some(Ok(index)) => index.estimated_rows(),
            Some(Err(Stored { runs, pieces, .. })) => {
                let in_runs = runs.iter().map(StoredRun::net_entries).sum();
                pieces.estimated_rows().saturating_add_signed(in_runs)
            }
            None => 0,
        }
    }

    pub fn remove(&mut self, id: IndexId) {
        self.0.remove(id);
    }

    pub fn ids(&self) -> impl Iterator<Item = IndexId> {
        self.0.ids()
    }
}
