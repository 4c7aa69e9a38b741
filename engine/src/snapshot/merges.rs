//! Merges of long runs, which are worked out away from the commit path and then swapped in.

use std::sync::Arc;

use freshet_storage::{Run, SMALL_RUN_BYTES, Segments};
use freshet_types::Result;

use super::Snapshot;
use crate::index::are_apart;
use crate::plan::Operator;
use crate::{Index, IndexId};

/// Runs of one index that are due to be merged.
pub struct PendingMerge {
    index: IndexId,
    runs: Vec<Arc<Run>>,
    /// The index is searched for whole keys, which a filter can rule out.
    is_filtered: bool,
    may_be_filed: bool,
}

/// Holds the old runs, so whoever drops it pays for freeing them.
pub struct Merged {
    merge: PendingMerge,
    sum: Arc<Run>,
}

impl PendingMerge {
    pub fn entries(&self) -> usize {
        self.runs.iter().map(|run| run.len()).sum()
    }

    /// Whether its sum would be filed at once, and so is better written to a file from the start.
    pub fn is_for_file(&self, segments: &Segments) -> bool {
        let bytes: usize = self.runs.iter().map(|run| run.size_bytes()).sum();
        self.may_be_filed && bytes > segments.resident_bytes().max(SMALL_RUN_BYTES)
    }

    pub fn run_to_file(self, segments: &Arc<Segments>) -> Result<Merged> {
        let sum = segments.merge(&Vec::from_iter(self.runs.iter().map(Arc::as_ref)))?;
        Ok(Merged { merge: self, sum: Arc::new(sum) })
    }

    pub fn run(self) -> Merged {
        let sum = Run::merge(self.runs.iter().map(|run| &**run));
        // Where runs do not overlap, their ranges rule keys out.
        let sum = Arc::new(if self.is_filtered && !are_apart(&self.runs) {
            sum.with_filter()
        } else {
            sum
        });
        Merged { merge: self, sum }
    }
}

impl Snapshot {
    pub fn has_pending_merges(&self) -> bool {
        !self.crowded.is_empty()
    }

    /// At most one for each index, the shortest first.
    pub fn pending_merges(&self) -> Vec<PendingMerge> {
        let due = |index: IndexId| {
            let operator = self.plan(index).map(|stage| &stage.operator);
            let is_filtered = !matches!(
                operator,
                Some(Operator::Arrange(arrange)) if !arrange.is_index()
            );
            let runs = self.index(index).sound_due_runs()?.to_vec();
            Some(PendingMerge { index, runs, is_filtered, may_be_filed: self.may_be_filed(index) })
        };
        let mut merges: Vec<_> =
            self.crowded.ids().filter(|id| !self.is_mirroring(*id)).filter_map(due).collect();
        merges.sort_by_key(PendingMerge::entries);
        merges
    }

    /// Changes no index's contents. Does nothing if one of the merged runs has gone.
    pub fn apply_merge(&mut self, merged: &Merged) {
        let id = merged.merge.index;
        let mut index = self.index(id).clone();
        if !index.is_empty() {
            index.replace(&merged.merge.runs, merged.sum.clone());
            let readers = self.graph.readers(id).map(|reader| reader.id);
            let mirrors: Vec<_> = readers.filter(|reader| self.is_mirroring(*reader)).collect();
            for id in mirrors.into_iter().chain([id]) {
                self.note_runs(id, &index);
                self.indexes.set(id, index.clone());
            }
        }
    }

    #[inline]
    pub(super) fn note_runs(&mut self, id: IndexId, index: &Index) {
        self.note_due(id, index.has_due_runs());
    }

    #[inline]
    pub(super) fn note_due(&mut self, id: IndexId, is_due: bool) {
        if is_due && !self.crowded.contains(id) {
            self.crowded.insert(id, ());
        } else if !is_due && !self.crowded.is_empty() {
            self.crowded.remove(id);
        }
    }
}
