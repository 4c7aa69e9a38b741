//! Stages and indexes in the form that storage keeps, and that moves between snapshots.

use std::sync::Arc;

use freshet_storage::Run;
use freshet_types::{Error, Result, SqlState};
use hashbrown::HashMap;

use super::Snapshot;
use crate::cluster::Placed;
use crate::plan::{Stage, from_json};
use crate::{Index, IndexId};

/// Plans are a cache, so this error means that they must be made anew.
pub const UNREADABLE_PLAN: SqlState = SqlState::new("XX002");

#[derive(Clone, Default)]
pub struct Saved {
    /// Each stage as JSON, in any order.
    pub plans: Vec<(IndexId, Arc<[u8]>)>,
    pub indexes: Vec<(IndexId, Vec<Arc<Run>>)>,
    /// What indexes have on the nodes of a cluster.
    pub pieces: HashMap<IndexId, Arc<Placed>>,
}

impl Snapshot {
    pub fn save(&self) -> Saved {
        let plans = self.graph.stages().map(|stage| (stage.id, stage.json.clone())).collect();
        Saved { plans, ..self.runs_of(self.indexes.ids()) }
    }

    /// The stages that `root` needs and `lacking` does not have, with their indexes, or the rows
    /// of `root` if it is a new table. They may be loaded into a snapshot whose other tables hold
    /// the same rows as this one's.
    pub fn export(&self, root: IndexId, lacking: &Snapshot) -> Saved {
        let mut stages = self.graph.needed_by(&[root]);
        stages.retain(|stage| !lacking.has_stage(stage.id));
        let is_new_table = !self.has_stage(root) && lacking.index(root).is_empty();
        let owned = stages.iter().flat_map(|stage| stage.owned_indexes());
        Saved {
            plans: stages.iter().map(|stage| (stage.id, stage.json.clone())).collect(),
            ..self.runs_of(owned.chain(is_new_table.then_some(root)))
        }
    }

    /// Adds stages and replaces indexes, computing nothing and reading no segment of rows.
    pub fn load(&mut self, saved: Saved) -> Result<()> {
        let new = saved.plans.iter().filter(|(id, _)| !self.has_stage(*id));
        let mut stages: HashMap<IndexId, Stage> =
            new.map(|(id, json)| Ok((*id, parse(json)?))).collect::<Result<_>>()?;
        for (id, _) in &saved.plans {
            self.add_after_inputs(*id, &mut stages)?;
        }
        saved.pieces.iter().for_each(|(id, placed)| self.indexes.set(*id, placed.clone().into()));
        for (id, runs) in saved.indexes {
            let pieces = saved.pieces.get(&id).cloned().map(Index::from).unwrap_or_default();
            self.set_stored(id, Index::from_runs(runs).stacked(&pieces));
        }
        Ok(())
    }

    #[recursive::recursive]
    fn add_after_inputs(
        &mut self,
        id: IndexId,
        stages: &mut HashMap<IndexId, Stage>,
    ) -> Result<()> {
        let Some(stage) = stages.remove(&id) else { return Ok(()) };
        for input in stage.inputs() {
            self.add_after_inputs(input, stages)?;
        }
        self.graph.add(id, stage).map(drop)
    }

    fn runs_of(&self, ids: impl Iterator<Item = IndexId>) -> Saved {
        let mut saved = Saved::default();
        for id in ids {
            let index = self.index(id);
            saved.indexes.extend((!index.top().is_empty()).then(|| (id, index.top().to_vec())));
            saved.pieces.extend(index.placed().map(|placed| (id, placed.clone())));
        }
        saved
    }
}

fn parse(json: &[u8]) -> Result<Stage> {
    from_json(json).map_err(|cause| {
        Error::new(UNREADABLE_PLAN, format!("a stored plan cannot be read: {cause}"))
    })
}
