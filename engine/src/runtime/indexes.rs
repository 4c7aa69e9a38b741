//! The indexes of a snapshot. After a restart, each is read from its files when it is first wanted.

use std::sync::{Arc, OnceLock};

use freshet_storage::StoredRun;
use freshet_types::Result;
use imbl::shared_ptr::DefaultSharedPtr;

use crate::cluster::Placed;
use crate::{Index, IndexId};

/// Every index that has a run. Cloning it is cheap, and changing it leaves clones alone.
#[derive(Clone, Default)]
pub(crate) struct Indexes(
    imbl::GenericHashMap<IndexId, Arc<Slot>, foldhash::fast::FixedState, DefaultSharedPtr>,
);

#[derive(Clone, Default)]
struct Slot {
    index: OnceLock<Index>,
    /// What it is made of, until it changes.
    stored: Vec<StoredRun>,
    pieces: Index,
}

impl Slot {
    #[inline]
    fn load(&self) -> Result<&Index> {
        self.index.get().map_or_else(|| self.read(), Ok)
    }

    #[cold]
    fn read(&self) -> Result<&Index> {
        let runs = self.stored.iter().map(StoredRun::load).collect::<Result<Vec<_>>>()?;
        Ok(self.index.get_or_init(|| Index::from_runs(runs).stacked(&self.pieces)))
    }

    /// Damage unwinds with its `Error`, so that no reader of an index need handle it.
    #[inline]
    fn index(&self) -> &Index {
        self.load().unwrap_or_else(|damage| damage.unwind())
    }
}

impl Indexes {
    pub fn get(&self, id: IndexId) -> &Index {
        self.0.get(&id).map_or(Index::EMPTY, |slot| slot.index())
    }

    pub fn load(&self, id: IndexId) -> Result<&Index> {
        self.0.get(&id).map_or(Ok(Index::EMPTY), |slot| slot.load())
    }

    pub fn get_mut(&mut self, id: IndexId) -> &mut Index {
        let slot = self.0.entry(id).or_default();
        slot.index();
        let slot = Arc::make_mut(slot);
        (slot.stored, slot.pieces) = Default::default();
        slot.index.get_mut().expect("it has been read")
    }

    pub fn set(&mut self, id: IndexId, index: Index) {
        self.0.insert(id, Arc::new(Slot { index: index.into(), ..Slot::default() }));
    }

    pub fn set_stored(&mut self, id: IndexId, stored: Vec<StoredRun>, pieces: Index) {
        self.0.insert(id, Arc::new(Slot { index: OnceLock::new(), stored, pieces }));
    }

    /// Gives `id` what another set holds under `theirs`, read or not.
    pub fn share(&mut self, id: IndexId, other: &Indexes, theirs: IndexId) {
        match other.0.get(&theirs) {
            Some(slot) => self.0.insert(id, slot.clone()),
            None => self.0.remove(&id),
        };
    }

    pub fn contains(&self, id: IndexId) -> bool {
        self.0.contains_key(&id)
    }

    pub fn if_read(&self, id: IndexId) -> Option<&Index> {
        self.0.get(&id)?.index.get()
    }

    /// The part of an index that is in pieces, for which no file need be read.
    pub fn pieces(&self, id: IndexId) -> Option<&Arc<Placed>> {
        self.0.get(&id).and_then(|slot| slot.index.get().unwrap_or(&slot.pieces).placed())
    }

    pub fn placed(&self) -> Vec<(IndexId, Arc<Placed>)> {
        self.ids().filter_map(|id| Some((id, self.pieces(id)?.clone()))).collect()
    }

    /// An index's other runs, which need not have been read.
    pub fn stored(&self, id: IndexId) -> Vec<StoredRun> {
        let runs = |slot: &Arc<Slot>| match slot.index.get() {
            Some(index) => index.top().iter().cloned().map(StoredRun::from).collect(),
            None => slot.stored.clone(),
        };
        self.0.get(&id).map(runs).unwrap_or_default()
    }

    pub fn estimated_rows(&self, id: IndexId) -> u64 {
        self.0.get(&id).map_or(0, |slot| {
            let unread = || {
                slot.pieces
                    .estimated_rows()
                    .saturating_add_signed(slot.stored.iter().map(StoredRun::net_entries).sum())
            };
            slot.index.get().map_or_else(unread, Index::estimated_rows)
        })
    }

    pub fn remove(&mut self, id: IndexId) {
        self.0.remove(&id);
    }

    pub fn ids(&self) -> impl Iterator<Item = IndexId> {
        self.0.keys().copied()
    }
}
