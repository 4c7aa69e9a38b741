//! Divides large work among the threads of the [pool](super::pool).
//!
//! Indexes are shared memory, so no worker owns any state: a worker is one share of a job, and any
//! thread may do it.

use freshet_expr::Standalone;
use freshet_expr::program::Evaluator;

use super::pool;

/// Partitions hash to this many shards, whatever the number of workers.
const SHARDS: u64 = 256;

/// How many threads a large step may use.
#[derive(Clone, Copy, Debug)]
pub struct Workers {
    count: usize,
    min_rows: usize,
    pub(crate) bodies: Standalone,
    pub(crate) evaluator: Evaluator,
}

impl Workers {
    pub fn new(count: usize) -> Self {
        Self {
            count: count.clamp(1, SHARDS as usize),
            min_rows: 16_384,
            bodies: Standalone::default(),
            evaluator: Evaluator::from_environment(),
        }
    }

    /// Sets what runs the bodies of functions that are queries. Without it, their calls fail.
    #[must_use]
    pub fn with_bodies(self, bodies: Standalone) -> Self {
        Self { bodies, ..self }
    }

    /// Sets which changes run as rows, in place of what the environment says.
    #[must_use]
    pub fn with_evaluator(self, evaluator: Evaluator) -> Self {
        Self { evaluator, ..self }
    }

    /// Sets how many input rows make a stage large. Smaller ones run on the calling thread.
    #[must_use]
    pub fn with_min_rows(self, min_rows: usize) -> Self {
        Self { min_rows, ..self }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn are_worth_it(&self, rows: impl FnOnce() -> usize) -> bool {
        self.count > 1 && rows() >= self.min_rows
    }

    /// Does jobs that need nothing of each other, side by side if they read enough rows together.
    /// Each is given the workers that it may use itself. The results are in the order of the jobs.
    pub fn each<J: Sync, T: Send>(
        &self,
        jobs: &[J],
        rows: impl Fn(&J) -> usize,
        work: impl Fn(&J, &Workers) -> T + Sync,
    ) -> Vec<T> {
        self.side_by_side(jobs, rows, &work)
            .unwrap_or_else(|| jobs.iter().map(|job| work(job, self)).collect())
    }

    /// As [`Workers::each`], but it leaves jobs to the caller that are better done one at a time.
    #[inline]
    pub(crate) fn side_by_side<J: Sync, T: Send>(
        &self,
        jobs: &[J],
        rows: impl Fn(&J) -> usize,
        work: impl Fn(&J, &Workers) -> T + Sync,
    ) -> Option<Vec<T>> {
        let threads = self.count.min(jobs.len());
        let total = if threads > 1 { jobs.iter().map(&rows).sum() } else { 0 };
        // One job that is most of the work is better divided.
        if total <= self.min_rows / 4
            || jobs.iter().any(|job| rows(job) > self.min_rows.max(total / threads))
        {
            return None;
        }
        Some(pool::map(threads, jobs.iter().collect(), |job| work(job, &Self::new(1))))
    }

    /// Does each worker's share of one job. `inputs` has what each is given.
    pub(crate) fn divide<J: Send, T: Send>(
        &self,
        inputs: Vec<J>,
        work: impl Fn(Share, J) -> T + Sync,
    ) -> Vec<T> {
        let share = |worker: usize| Share { worker, workers: self.count, leads: true };
        pool::map(self.count, inputs.into_iter().enumerate().collect(), |(worker, input)| {
            work(share(worker), input)
        })
    }
}

/// Which of how many workers this is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub worker: usize,
    pub workers: usize,
    /// It is on node 0, which has the rows that belong to no node.
    pub leads: bool,
}

impl Share {
    pub const ALONE: Self = Self { worker: 0, workers: 1, leads: true };

    /// This worker's stretch of some items.
    pub fn of<T>(self, items: &[T]) -> &[T] {
        let boundary = |worker: usize| items.len() * worker / self.workers;
        &items[boundary(self.worker)..boundary(self.worker + 1)]
    }

    #[inline]
    pub fn owner(self, partition: &[u8]) -> usize {
        if self.workers == 1 {
            return 0;
        }
        (xxhash_rust::xxh3::xxh3_64(partition) % SHARDS) as usize % self.workers
    }
}
