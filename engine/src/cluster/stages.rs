//! The second half of an operator, run where its state is.
//!
//! Each node gets what was gathered for its partitions, and what the state's tops have of them. So a
//! small commit moves no more state than it would read, whatever the size of a group.

use std::sync::Arc;

use freshet_expr::Context;
use freshet_storage::{Run, RunBuilder};
use freshet_types::{Error, Result};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::protocol::{Reply, Request, Runs};
use super::reads::select;
use super::{Cluster, Placed, lock};
use crate::runtime::{Budget, Indexes, PreparedStage, Written};
use crate::{Index, IndexId};

/// Past this many, all are forgotten and prepared again as they come.
const MAX_PREPARED: usize = 4096;

/// The stages that node 0 has sent, by their plans.
pub(super) type Prepared = HashMap<(IndexId, String), Arc<PreparedStage>>;

/// The runs are what was gathered, and then the tops.
#[derive(Serialize, Deserialize)]
pub(super) struct ApplyRequest {
    stage: IndexId,
    plan: String,
    /// Each index's pieces, and how many runs its top has.
    state: Vec<(IndexId, Vec<u64>, usize)>,
}

impl Placed {
    /// Applies a stage whose indexes are divided as this is.
    pub(crate) fn apply(
        &self,
        stage: &PreparedStage,
        gathered: &Run,
        indexes: &Indexes,
    ) -> Result<Written> {
        let (cluster, layout) = (self.cluster(), &self.layout);
        let request = |(node, gathered): (usize, Run)| {
            let mut prefixes = RunBuilder::new(0);
            gathered.iter().for_each(|entry| {
                prefixes.push(layout.division.prefix(entry.key).unwrap_or(entry.key), &[], 1)
            });
            let (prefixes, mut runs, mut state) =
                (prefixes.finish(), vec![Arc::new(gathered)], Vec::new());
            for (id, index) in stage.state_indexes().into_iter().map(|id| (id, indexes.get(id))) {
                let top = select(index.top(), &prefixes);
                state.push((
                    id,
                    index.placed().map(|it| it.layout.numbers_on(node)).unwrap_or_default(),
                    top.len(),
                ));
                runs.extend(top);
            }
            (
                node,
                Request::Apply(ApplyRequest {
                    stage: stage.id,
                    plan: stage.second_half().to_owned(),
                    state,
                }),
                runs,
            )
        };
        let parts =
            layout.split(gathered).into_iter().enumerate().filter(|(_, run)| !run.is_empty());
        let mut replies = cluster.ask_each(parts.map(request))?;
        Ok(replies.iter_mut().flat_map(Reply::written).collect())
    }
}

impl Cluster {
    pub(super) fn apply_here(&self, request: ApplyRequest, runs: Runs) -> Result<Reply> {
        let (mut runs, mut indexes, mut reply) =
            (runs.into_iter(), Indexes::default(), Reply::default());
        let gathered = runs.next().map(crate::runtime::unshared).expect("something was gathered");
        for (id, numbers, top) in request.state {
            indexes.set(id, Index::from_runs(runs.by_ref().take(top).chain(self.held(&numbers)?)));
        }
        let written = self.prepare(request.stage, request.plan)?.apply(
            gathered,
            &indexes,
            false,
            &Budget::default(),
            &Context::new(&self.config.bodies),
        )?;
        written.into_iter().for_each(|(id, run)| reply.add(id, run));
        Ok(reply)
    }

    pub(super) fn prepare(&self, id: IndexId, plan: String) -> Result<Arc<PreparedStage>> {
        let key = (id, plan);
        if let Some(stage) = lock(&self.prepared).get(&key) {
            return Ok(stage.clone());
        }
        let plan = crate::plan::from_json(key.1.as_bytes()).map_err(Error::internal)?;
        let stage = Arc::new(PreparedStage::new(id, plan, 0)?);
        let mut prepared = lock(&self.prepared);
        if prepared.len() >= MAX_PREPARED {
            prepared.clear();
        }
        prepared.insert(key, stage.clone());
        Ok(stage)
    }
}
