//! Frees the state that lies behind a frontier: see [`Stage::expiry`](crate::plan::Stage::expiry).

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use freshet_types::Type;
use freshet_types::row::{self, Cell};

use super::Snapshot;
use crate::plan::Stage;
use crate::runtime::PreparedStage;
use crate::{CHUNK_ROWS, Entry, Index, IndexId, Run, RunBuilder};

/// A run is cut once one entry in this many has expired, which bounds both the waste and the copying.
const EXPIRED_SHARE: usize = 16;
/// Likewise, a stage that goes by age is swept once one entry in this many is new.
const UNSWEPT_SHARE: usize = 8;

impl Snapshot {
    /// Follows a step in which the stage wrote so many entries.
    pub(super) fn expire(
        &mut self,
        stage: &PreparedStage,
        written: usize,
        has_frontier_moved: bool,
    ) {
        let Some(column) = stage.plan.age else { return self.cut(stage) };
        let unswept = self.unswept.get_or_insert(stage.id, || usize::MAX);
        *unswept = unswept.saturating_add(written + 1);
        if has_frontier_moved
            && *unswept >= self.indexes.get(stage.id).stored_entries() / UNSWEPT_SHARE
        {
            *unswept = 0;
            self.sweep(stage, column);
        }
    }

    fn sweep(&mut self, stage: &PreparedStage, column: usize) {
        let mark = stage.plan.expiry.and_then(|id| self.index(id).scan().next());
        let Some(frontier) = mark.and_then(|mark| times(&[mark], 0).pop()) else { return };
        let entries: Vec<Entry> = self.index(stage.id).scan().collect();
        let aged = entries
            .chunks(CHUNK_ROWS)
            .flat_map(|chunk| chunk.iter().copied().zip(times(chunk, column)));
        let needed = stage.needed(&aged.collect::<Vec<_>>(), frontier);
        if needed.iter().all(|is_needed| *is_needed) {
            return;
        }
        let kept = collect(
            entries
                .into_iter()
                .zip(needed)
                .filter_map(|(entry, is_needed)| is_needed.then_some(entry)),
        );
        for id in stage
            .owned_indexes()
            .into_iter()
            .filter(|id| ![stage.id, stage.id.errors()].contains(id))
        {
            let own = self.index(id).scan().filter(|entry| kept.get(entry.key).next().is_some());
            self.set_index(id, collect(own));
        }
        self.set_index(stage.id, kept);
    }

    /// No reader looks behind a frontier, so what is left there need not even add up.
    fn cut(&mut self, stage: &PreparedStage) {
        let Some(frontier) = stage.plan.expiry.and_then(|id| self.index(id).first_key()) else {
            return;
        };
        let frontier = frontier.to_vec();
        for id in stage.owned_indexes().into_iter().filter(|id| *id != stage.id.errors()) {
            let is_due = |run: &Arc<Run>| run.seek(&frontier) * EXPIRED_SHARE >= run.len();
            let cut = |run: &Arc<Run>| {
                if is_due(run) { Arc::new(run.suffix(&frontier)) } else { run.clone() }
            };
            let runs = self.index(id).runs();
            if runs.iter().any(is_due) {
                self.set_index(id, Index::from_runs(runs.iter().map(cut)));
            }
        }
    }

    /// How many entries the stages that expire by a frontier hold at or past it.
    pub fn open_entries(&self, frontier: IndexId) -> usize {
        let Some(key) = self.index(frontier).first_key() else { return 0 };
        let stages =
            self.graph.readers(frontier).filter(|stage| stage.plan.expiry == Some(frontier));
        let runs = stages.flat_map(|stage| self.index(stage.id).runs());
        runs.map(|run| run.len() - run.seek(key)).sum()
    }
}

impl Stage {
    /// The input without what lies behind the frontier, if any does.
    pub(crate) fn unexpired(&self, input: &Run, frontier: Entry) -> Option<Run> {
        let Some(column) = self.age else {
            return (!input.is_empty() && input.key(0) < frontier.key)
                .then(|| input.suffix(frontier.key));
        };
        let (times, frontier) =
            (times(&Vec::from_iter(input.iter()), column), times(&[frontier], 0)[0]);
        let kept = (0..input.len()).filter(|at| times[*at] >= frontier).map(|at| at..at + 1);
        times.iter().any(|time| *time < frontier).then(|| input.pick(kept))
    }
}

fn times(entries: &[Entry], column: usize) -> Vec<i64> {
    let rows: Vec<&[u8]> = entries.iter().map(|entry| entry.row).collect();
    let times = row::decode(&rows, &[Cell::new(column, Type::Timestamp(None))]);
    times[0].as_primitive::<Int64Type>().iter().map(|time| time.unwrap_or(i64::MAX)).collect()
}

fn collect<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Index {
    let mut run = RunBuilder::new(0);
    entries.for_each(|entry| run.push(entry.key, entry.row, entry.weight));
    run.finish().into()
}
