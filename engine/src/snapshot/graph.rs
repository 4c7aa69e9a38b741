//! Which stages are installed, and which read which.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_types::Result;
use hashbrown::HashSet;

use super::agenda::Agenda;
use super::readers::Readers;
use crate::index::IdMap;
use crate::plan::Stage;
use crate::runtime::PreparedStage;
use crate::{Index, IndexId};

#[derive(Clone, Default)]
pub struct Graph {
    stages: IdMap<Arc<PreparedStage>>,
    readers: IdMap<Readers>,
    /// The unique indexes of views.
    pub checks: IdMap<()>,
    /// How many stages have memory.
    pub remembering: usize,
}

impl Graph {
    pub fn stage(&self, id: IndexId) -> Option<&Arc<PreparedStage>> {
        self.stages.get(id)
    }

    pub fn stages(&self) -> impl Iterator<Item = &PreparedStage> {
        self.stages.iter().map(|(_, stage)| &**stage)
    }

    #[inline]
    pub fn readers(&self, id: IndexId) -> impl Iterator<Item = &Arc<PreparedStage>> {
        self.readers.get(id).map_or(&[][..], Readers::all).iter()
    }

    /// Adds the readers that a change to an index concerns.
    #[inline]
    pub(super) fn wake<'a, 'c>(
        &'a self,
        id: IndexId,
        change: impl FnOnce() -> Option<&'c Index>,
        due: &mut Agenda<'a>,
    ) {
        if let Some(readers) = self.readers.get(id) {
            readers.wake(id, change, due);
        }
    }

    /// The stages that it reads must be here already.
    pub fn add(&mut self, id: IndexId, plan: Stage) -> Result<Arc<PreparedStage>> {
        let inputs = plan.inputs();
        let below = inputs.iter().filter_map(|input| Some(self.stage(*input)?.height)).max();
        let mirrors = self.mirrored_by(&plan);
        let mut stage = PreparedStage::new(id, plan, below.map_or(0, |height| height + 1))?;
        stage.mirrors = mirrors;
        let stage = Arc::new(stage);
        for input in inputs {
            self.readers.get_or_insert(input, Readers::default).all_mut().push(stage.clone());
        }
        self.remembering += usize::from(stage.plan.has_memory());
        if stage.plan.is_check() {
            self.checks.insert(id, ());
        }
        self.stages.insert(id, stage.clone());
        Ok(stage)
    }

    /// Gives a stage another plan. All that is derived from it is added again, at its new height.
    pub fn replace(&mut self, id: IndexId, plan: Stage) -> Result<()> {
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
        self.add(id, plan)?;
        for reader in above.values() {
            self.add(reader.id, reader.plan.clone())?.work.inherit(&reader.work);
        }
        Ok(())
    }

    pub fn remove(&mut self, id: IndexId) {
        self.readers.remove(id);
        let Some(stage) = self.stage(id).cloned() else { return };
        self.stages.remove(id);
        self.checks.remove(id);
        self.remembering -= usize::from(stage.plan.has_memory());
        for input in &stage.inputs {
            if self.readers.contains(*input) {
                self.readers
                    .get_or_insert(*input, Readers::default)
                    .all_mut()
                    .retain(|reader| reader.id != id);
            }
        }
    }

    /// These indexes and all that they are derived from.
    pub fn ids_needed_by(&self, roots: &[IndexId]) -> HashSet<IndexId> {
        let (mut needed, mut open) = (HashSet::new(), roots.to_vec());
        while let Some(id) = open.pop() {
            if needed.insert(id) {
                open.extend(self.stage(id).iter().flat_map(|stage| &stage.inputs));
            }
        }
        needed
    }

    /// As [`Graph::ids_needed_by`], with the unique indexes of those stages, whose errors are theirs.
    pub fn ids_checked_for(&self, roots: &[IndexId]) -> HashSet<IndexId> {
        let mut ids = self.ids_needed_by(roots);
        let stages = ids.iter().filter(|id| self.stages.contains(**id));
        let checks = stages.flat_map(|id| self.readers(*id)).filter(|it| it.plan.is_check());
        let checks: Vec<_> = checks.map(|check| check.id).collect();
        ids.extend(checks);
        ids
    }

    /// The stages among [`Graph::ids_needed_by`], inputs first.
    pub fn needed_by(&self, roots: &[IndexId]) -> Vec<Arc<PreparedStage>> {
        let ids = self.ids_needed_by(roots);
        let mut stages: Vec<_> = ids.into_iter().filter_map(|id| self.stage(id).cloned()).collect();
        stages.sort_by_key(|stage| (stage.height, stage.id));
        stages
    }
}
