//! A stage whose input changes in pieces, run on the workers of every node.
//!
//! Each node gathers from its own pieces, and timely takes what it gathered to the node that holds
//! the key. What that node writes stays there, unless it is little.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use freshet_storage::Run;
use freshet_types::{Error, Result, SqlState};
use serde::{Deserialize, Serialize};

use super::placed::{Layout, Piece};
use super::protocol::{Pending, Reply, Request, Runs};
use super::reads::Replica;
use super::{Cluster, Placed};
use crate::runtime::{Budget, Indexes, Network, Outcome, PreparedStage, Share, Step};
use crate::{Changes, Index, IndexId};

/// A worker's run of fewer than this share of `shard_rows` goes to the index's top.
const LEAST_PIECE_SHARE: usize = 16;
const LEAST_BYTES_PER_SECOND: usize = 5 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Task {
    stage: IndexId,
    plan: String,
    nodes: usize,
    /// On each node: timely needs them to be alike.
    workers: usize,
    least_piece: usize,
    /// The first of the numbers for its pieces. It also names its meeting.
    number: u64,
    /// How the stage's own indexes are divided. Otherwise node 0 applies everything.
    layout: Option<Layout>,
    is_filling: bool,
    /// Before the step and after it.
    read: Vec<(IndexId, [Sent; 2])>,
    changes: Vec<(IndexId, Sent)>,
}

/// An index: the positions of its top among the message's runs, and its pieces.
#[derive(Clone, Serialize, Deserialize)]
struct Sent(Vec<usize>, Option<Layout>);

impl Sent {
    fn new(index: &Index, runs: &mut Runs) -> Self {
        let position = |run: &Arc<Run>| {
            runs.iter().position(|sent| sent.serial() == run.serial()).unwrap_or_else(|| {
                runs.push(run.clone());
                runs.len() - 1
            })
        };
        Self(
            index.top().iter().map(position).collect(),
            index.placed().map(|placed| placed.layout.clone()),
        )
    }

    fn index(&self, runs: &[Arc<Run>], cluster: &Arc<Cluster>) -> Index {
        let top = Index::from_runs(self.0.iter().map(|at| runs[*at].clone()));
        let pieces =
            self.1.clone().map(|layout| cluster.placed_with(layout, Some(Replica::default())));
        top.stacked(&pieces.map(Index::from).unwrap_or_default())
    }
}

impl Placed {
    /// Waits for the pieces that a task made, which are written while later stages run.
    pub(crate) fn sync(&self) -> Result<()> {
        let held = (0..self.layout.nodes).map(|node| (node, self.layout.numbers_on(node)));
        let requests = held.filter(|(_, numbers)| !numbers.is_empty());
        self.cluster()
            .ask_each(requests.map(|(node, numbers)| (node, Request::Sync(numbers), Vec::new())))
            .map(drop)
    }
}

impl Cluster {
    /// `None` if the stage is better run on this node.
    pub(crate) fn run_task(
        self: &Arc<Self>,
        stage: &Arc<PreparedStage>,
        step: &Step,
    ) -> Result<Option<Outcome>> {
        let layout = stage.layout(step.indexes(), self);
        // Only while the log is replayed after the number of nodes has changed.
        let changed =
            stage.inputs.iter().filter_map(|id| Some(&step.changes(*id)?.placed()?.layout));
        if changed.chain(&layout).any(|layout| layout.nodes != self.nodes()) {
            return Ok(None);
        }
        let mut read: BTreeSet<IndexId> = stage.plan.input.looked_up();
        read.extend(
            stage.state_indexes().into_iter().filter(|_| layout.is_some() && stage.reads_state()),
        );
        let mut runs = Runs::new();
        let before = |id| if step.is_filling() { Index::EMPTY } else { step.before(id) };
        let read = read
            .into_iter()
            .map(|id| (id, [before(id), step.after(id)].map(|index| Sent::new(index, &mut runs))));
        let read: Vec<_> = read.collect();
        // Every node gets the tops, which must not cost more than the change does.
        let sent: usize = runs.iter().map(|run| run.len()).sum();
        if !step.is_filling()
            && sent > stage.changed_rows(step) + 2 * read.len() * self.config.shard_rows
        {
            return Ok(None);
        }
        let changes = stage.inputs.iter().map(|id| {
            let divided = step.changes(*id).filter(|changed| changed.is_divided());
            (*id, Sent::new(divided.unwrap_or(Index::EMPTY), &mut runs))
        });
        let (changes, nodes) = (changes.collect(), self.nodes());
        let statuses = self.ask_each((0..nodes).map(|node| (node, Request::Status, Vec::new())))?;
        let workers = statuses.iter().map(|status| status.workers).min().unwrap_or(1);
        let lease = self.lease_new(nodes * workers * stage.state_indexes().len());
        let task = Task {
            stage: stage.id,
            plan: String::from_utf8_lossy(&stage.json).into_owned(),
            nodes,
            workers,
            least_piece: self.config.shard_rows / LEAST_PIECE_SHARE,
            number: lease.numbers[0],
            layout,
            is_filling: step.is_filling(),
            read,
            changes,
        };
        let sent =
            (1..nodes).map(|node| self.send(node, Request::Task(task.clone()), runs.clone()));
        let pending = sent.collect::<Result<Vec<_>>>()?;
        let own = self.take_part(stage, &task, &runs, Some(step));
        let mut replies = all([own].into_iter().chain(pending.into_iter().map(Pending::finish)))?;
        let mut outcome =
            Outcome::from(Vec::from_iter(replies.iter_mut().flat_map(Reply::written)));
        for (id, layout) in stage.state_indexes().into_iter().zip(task.layout.iter().cycle()) {
            let pieces = replies.iter().flat_map(|reply| &reply.pieces).filter(|(of, _)| *of == id);
            let pieces: Vec<_> = pieces.map(|(_, piece)| *piece).collect();
            outcome
                .placed
                .extend((!pieces.is_empty()).then(|| (id, self.placed(layout.with(pieces)))));
        }
        Ok(Some(outcome))
    }

    pub(super) fn join_task(self: &Arc<Self>, task: Task, runs: &[Arc<Run>]) -> Result<Reply> {
        self.take_part(&self.prepare(task.stage, task.plan.clone())?, &task, runs, None)
    }

    /// What one node sees of the step. PreparedStage 0 has the `original`, and with it all that is not divided.
    fn own_step(
        self: &Arc<Self>,
        stage: &PreparedStage,
        task: &Task,
        runs: &[Arc<Run>],
        original: Option<&Step>,
    ) -> Result<Step> {
        let [mut before, mut after] = [(); 2].map(|()| Indexes::default());
        for (id, [old, new]) in &task.read {
            before.set(*id, old.index(runs, self));
            after.set(*id, new.index(runs, self));
        }
        let mut changes = Changes::new();
        for (id, sent) in &task.changes {
            let undivided =
                original.and_then(|step| step.changes(*id)).filter(|it| !it.is_divided());
            changes.insert(
                *id,
                undivided.cloned().map_or_else(|| self.own_part(&sent.index(runs, self)), Ok)?,
            );
        }
        for id in stage.state_indexes().into_iter().filter(|_| stage.reads_state()) {
            let state = original.map_or(&after, Step::indexes).get(id);
            after.set(id, self.with_own_pieces(state, state.top().to_vec())?);
        }
        if let Some((step, frontier)) = original.zip(stage.plan.expiry) {
            before.set(frontier, step.before(frontier).clone());
        }
        let mut step = Step::midway([before, after], changes, task.is_filling);
        step.bodies = self.config.bodies;
        step.layout.clone_from(&task.layout);
        step.progress = original.and_then(|step| step.progress.clone());
        Ok(step)
    }

    fn take_part(
        self: &Arc<Self>,
        stage: &Arc<PreparedStage>,
        task: &Task,
        runs: &[Arc<Run>],
        original: Option<&Step>,
    ) -> Result<Reply> {
        let interrupt = original.and_then(|step| step.interrupt.clone());
        // PreparedStage 0 sends the runs to one node after another.
        let bytes = task.nodes * runs.iter().map(|run| run.size_bytes()).sum::<usize>();
        let delay = Duration::from_secs((bytes / LEAST_BYTES_PER_SECOND) as u64);
        let network = Network::new(self.mesh.meet(task.number, task.nodes, delay)?, interrupt);
        let step = self.own_step(stage, task, runs, original)?;
        let (cluster, stage, budget) =
            (self.clone(), stage.clone(), Budget::new(Some(network.interrupt())));
        let Task { workers, least_piece, number, .. } = *task;
        let replies = network.run(workers, move |peer| {
            let (worker, ids) = (peer.number(), stage.state_indexes());
            let share = Share { worker: worker % workers, workers, leads: cluster.own() == 0 };
            let written = stage.derive_share(&step, &budget, share, |runs| peer.exchange(runs))?;
            let mut reply = Reply::default();
            for (id, run) in written {
                match ids
                    .iter()
                    .position(|own| *own == id)
                    .filter(|_| step.layout.is_some() && run.len() > least_piece)
                {
                    Some(at) => {
                        let piece = Piece::new(
                            cluster.own(),
                            number + (worker * ids.len() + at) as u64,
                            &run,
                        );
                        cluster.pieces.put(piece.number, run);
                        reply.pieces.push((id, piece));
                    }
                    None => reply.add(id, run),
                }
            }
            Ok(reply)
        })?;
        let mut sum = Reply::default();
        for mut reply in all(replies)? {
            sum.pieces.append(&mut reply.pieces);
            reply.written().for_each(|(id, run)| sum.add(id, run));
        }
        Ok(sum)
    }

    /// What this node gathers from. A row and its retraction fall to the same node, and so cancel.
    fn own_part(&self, changed: &Index) -> Result<Index> {
        let Some(placed) = changed.placed() else { return Ok(changed.clone()) };
        let own = |run: &Arc<Run>| Arc::new(placed.layout.split(run).swap_remove(self.own()));
        self.with_own_pieces(changed, changed.top().iter().map(own).collect())
    }

    fn with_own_pieces(&self, index: &Index, runs: Runs) -> Result<Index> {
        let numbers = index.placed().map(|placed| placed.layout.numbers_on(self.own()));
        Ok(Index::from_runs(runs.into_iter().chain(self.held(&numbers.unwrap_or_default())?)))
    }
}

/// Whoever fails breaks off, which looks to the others as if it were down. Its own error says more.
fn all(replies: impl IntoIterator<Item = Result<Reply>>) -> Result<Vec<Reply>> {
    let replies: Vec<_> = replies.into_iter().collect();
    let errors = replies.iter().filter_map(|reply| reply.as_ref().err());
    let rank = |error: &&Error| {
        (error.code() == SqlState::SERIALIZATION_FAILURE, **error == Network::broken_off())
    };
    errors.min_by_key(rank).cloned().map_or_else(|| replies.into_iter().collect(), Err)
}
