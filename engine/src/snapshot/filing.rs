//! Which runs leave memory for their segments. That changes no index's contents.

use std::cmp::Reverse;
use std::sync::Arc;

use freshet_storage::{Run, SMALL_RUN_BYTES};

use super::Snapshot;
use crate::IndexId;
use crate::index::{LONG_ENTRIES, length};
use crate::plan::Operator;

const MAX_SHRINKING: f64 = 8.0;

impl Snapshot {
    /// State that steps read whole, or cut, gains nothing by it. A cluster spreads its runs instead.
    pub(super) fn may_be_filed(&self, id: IndexId) -> bool {
        let is_read_whole = self.plan(id.owner()).is_some_and(|plan| {
            plan.expiry.is_some()
                || matches!(plan.operator, Operator::Hnsw(_) | Operator::Nearest(_))
        });
        !is_read_whole && !id.is_errors() && self.divisions.is_none()
    }

    /// The largest runs in memory, so that the other large ones fit in `allowance`. Those that are about
    /// to be merged are not counted. The more is filed, the less is allowed: memory is then better
    /// spent on the blocks in use than on whole runs.
    pub fn runs_to_file(&self, allowance: usize) -> Vec<Arc<Run>> {
        let mut runs = Vec::new();
        for (id, index) in self.indexes.iter() {
            for run in index.top() {
                let is_large = run.size_bytes() > SMALL_RUN_BYTES && length(run) >= LONG_ENTRIES;
                if is_large
                    && !run.is_filed()
                    && self.may_be_filed(id)
                    && !index
                        .sound_due_runs()
                        .unwrap_or_default()
                        .iter()
                        .any(|due| Arc::ptr_eq(due, run))
                {
                    runs.push(run.clone());
                }
            }
        }
        runs.sort_by_key(|run| (Reverse(run.memory_bytes()), run.serial()));
        runs.dedup_by_key(|run| run.serial());
        let mut resident: usize = runs.iter().map(|run| run.memory_bytes()).sum();
        let outgrown = (resident + self.filed_bytes()) as f64 / allowance.max(1) as f64;
        let allowed = (allowance as f64 / outgrown.clamp(1.0, MAX_SHRINKING)) as usize;
        runs.retain(|run| {
            let is_over = resident > allowed;
            resident -= run.memory_bytes();
            is_over
        });
        runs
    }

    /// Puts a filed run wherever its form in memory is.
    pub fn apply_filing(&mut self, filed: &Arc<Run>) {
        self.change_runs(|run| run.serial() == filed.serial(), |_| filed.clone());
    }

    /// For a reader that keeps this snapshot, and would otherwise keep every block that it reads.
    pub fn reopen_index(&mut self, id: IndexId) {
        if self.index(id).has_filed_runs() {
            self.indexes.set(id, self.index(id).reopened(None));
        }
    }

    /// Lets go of the blocks that filed runs have pinned.
    pub fn unpin_blocks(&mut self) {
        self.change_runs(Run::is_filed, |run| run.reopened(None));
    }

    fn change_runs(&mut self, is_due: impl Fn(&Run) -> bool, form: impl Fn(&Arc<Run>) -> Arc<Run>) {
        for (id, index) in self.indexes.clone().iter() {
            if index.top().iter().any(|run| is_due(run)) {
                let form = |run: &Arc<Run>| if is_due(run) { form(run) } else { run.clone() };
                self.indexes.set(id, index.map_runs(form));
            }
        }
    }

    /// What the filed runs would take in memory.
    pub fn filed_bytes(&self) -> usize {
        let runs = self.indexes.iter().flat_map(|(_, index)| index.top());
        let sizes = runs.filter(|run| run.is_filed()).map(|run| (run.serial(), run.size_bytes()));
        sizes.collect::<hashbrown::HashMap<_, _>>().values().sum()
    }
}
