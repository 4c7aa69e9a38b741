//! Changes to where an index is, and none to what it holds: spreading its top, merging its pieces,
//! and dividing it among another number of nodes.

use std::sync::Arc;

use freshet_storage::Run;
use freshet_types::Result;

use super::placed::{Layout, Piece};
use super::protocol::Request;
use super::{Cluster, Placed};
use crate::Index;
use crate::index::{LONG_ENTRIES, due_group};

/// What is due for an index.
pub(crate) struct Work {
    layout: Layout,
    /// Runs of its top, to be spread.
    pub runs: Vec<Arc<Run>>,
    /// For some nodes, pieces to be merged there.
    pub merges: Vec<Vec<Piece>>,
}

impl Cluster {
    /// `layout` is asked for only if the index has none yet.
    pub(crate) fn due_work(
        &self,
        index: &Index,
        layout: impl FnOnce() -> Option<Layout>,
    ) -> Option<Work> {
        // Shorter ones would be merged away meanwhile.
        let long = index.top().iter().filter(|run| {
            run.len() >= LONG_ENTRIES.min(self.config.shard_rows) || run.size_bytes() > 1 << 20
        });
        let runs = Some(Index::from_runs(long.cloned()))
            .filter(|long| self.is_large(long))
            .unwrap_or_default()
            .top()
            .to_vec();
        let layout = match index.placed() {
            Some(placed) => placed.layout.clone(),
            None if runs.is_empty() => return None,
            None => layout()?,
        };
        let due = |node| {
            let mut pieces: Vec<Piece> =
                layout.pieces.iter().filter(|piece| piece.node == node).copied().collect();
            pieces.sort_by_key(|piece| std::cmp::Reverse(piece.entries));
            let group = due_group(
                &pieces,
                |piece| [piece.entries, piece.retractions, piece.bytes],
                |_| true,
            )?;
            Some(pieces[group].to_vec())
        };
        let merges: Vec<_> = (0..layout.nodes).filter_map(due).collect();
        (!runs.is_empty() || !merges.is_empty()).then_some(Work { layout, runs, merges })
    }

    /// The pieces that stand for the work's runs and pieces.
    pub(crate) fn do_work(self: &Arc<Self>, work: &Work) -> Result<Arc<Placed>> {
        let lease = self.lease_new(work.merges.len());
        let requests = work.merges.iter().zip(&lease.numbers).map(|(pieces, into)| {
            let numbers = pieces.iter().map(|piece| piece.number).collect();
            (pieces[0].node, Request::Merge { numbers, into: *into }, Vec::new())
        });
        let merged = self.ask_each(requests)?.into_iter().flat_map(|reply| reply.pieces);
        let spread = self.spread(&work.runs, &work.layout)?;
        let pieces = merged.map(|(_, piece)| piece).chain(spread.layout.pieces.iter().copied());
        Ok(self.placed(work.layout.with(pieces.collect())))
    }

    /// The runs as pieces, divided as `layout` is.
    pub(crate) fn spread(
        self: &Arc<Self>,
        runs: &[Arc<Run>],
        layout: &Layout,
    ) -> Result<Arc<Placed>> {
        let parts = match runs {
            [only] => layout.split(only),
            runs => layout.split(&Run::merge(runs.iter().map(Arc::as_ref))),
        };
        let lease = self.lease_new(parts.len());
        let (mut pieces, mut requests) = (Vec::new(), Vec::new());
        for (node, run) in parts.into_iter().enumerate().filter(|(_, run)| !run.is_empty()) {
            pieces.push(Piece::new(node, lease.numbers[node], &run));
            requests.push((node, Request::Put(lease.numbers[node]), vec![Arc::new(run)]));
        }
        self.ask_each(requests).map(|_| self.placed(layout.with(pieces)))
    }

    /// The same index, divided among the nodes that there are now. One node keeps it as plain runs.
    pub(crate) fn redivide(self: &Arc<Self>, index: &Index, placed: &Placed) -> Result<Index> {
        let (mut moved, layout) =
            (index.beside_top([]), self.layout(placed.layout.division.clone()));
        for &Piece { node, number, .. } in &placed.layout.pieces {
            // A node that has left need not come back, if its pieces were copied.
            let copy =
                if node < self.nodes() { None } else { self.pieces.copy_of(node, number)? };
            let runs = match copy {
                Some(run) => vec![Arc::new(run)],
                None => self.ask(node, Request::Take(vec![number]), Vec::new())?.runs,
            };
            moved = match self.nodes() {
                1 => moved.beside_top(runs),
                _ => moved.stacked(&self.spread(&runs, &layout)?.into()),
            };
        }
        Ok(moved)
    }
}
