//! Runs a stage on timely workers.
//!
//! State is owned outside timely, so each large stage is a short computation of its own: workers
//! gather, timely exchanges what they gathered and tracks when that is complete, and workers apply.
//! Nothing is scheduled for a view that a commit does not touch, and a long backfill holds no
//! worker that a commit needs.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use freshet_expr::Standalone;
use freshet_expr::program::Evaluator;
use freshet_storage::Run;
use freshet_types::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use timely::communication::WorkerGuards;
use timely::dataflow::operators::{Exchange, Input, Inspect, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};
use timely::worker::Worker;

use super::Interrupt;

/// Partitions hash to this many shards, whatever the number of workers.
const SHARDS: u64 = 256;

/// How often a worker that waits for other nodes asks whether to give up.
const POLL: Duration = Duration::from_millis(20);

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
        let work = |job| work(job, &Self::new(1));
        let next = AtomicUsize::new(0);
        let take_jobs = || -> Vec<(usize, T)> {
            let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            taken.map_while(|at| Some((at, work(jobs.get(at)?)))).collect()
        };
        let mut results = std::thread::scope(|scope| {
            // If a thread cannot be started, the others do its part.
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, take_jobs).ok();
            let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
            let mut results = take_jobs();
            for helper in helpers {
                results
                    .extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results
        });
        results.sort_unstable_by_key(|(at, _)| *at);
        Some(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Runs `work` on every worker. Each must call [`Peer::exchange`], or the others wait for ever.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        work: impl Fn(Peer) -> T + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let config = timely::Config::process(self.count);
        join(timely::execute(config, move |worker| work(Peer { worker, interrupt: None })))
    }
}

pub(super) fn join<T: Send>(workers: Result<WorkerGuards<T>, String>) -> Result<Vec<T>> {
    let results = workers.map_err(Error::internal)?.join();
    results.into_iter().map(|result| result.map_err(Error::internal)).collect()
}

pub(crate) fn unshared(run: Arc<Run>) -> Run {
    Arc::try_unwrap(run).unwrap_or_else(|shared| shared.suffix(&[]))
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

/// A run on its way to a worker. Between threads it is not copied.
#[derive(Clone, Serialize, Deserialize)]
struct Parcel {
    to: usize,
    #[serde(serialize_with = "write_run", deserialize_with = "read_run")]
    run: Arc<Run>,
}

fn write_run<S: Serializer>(run: &Arc<Run>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(run.bytes())
}

fn read_run<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Run>, D::Error> {
    let run = Run::parse(0, <&[u8]>::deserialize(deserializer)?.to_vec());
    run.map(Arc::new).ok_or_else(|| serde::de::Error::custom("a torn run"))
}

/// One worker's end of the exchange.
pub(crate) struct Peer<'a> {
    pub(super) worker: &'a mut Worker,
    /// Where other workers may never answer.
    pub(super) interrupt: Option<&'a Interrupt>,
}

impl Peer<'_> {
    pub fn share(&self) -> Share {
        Share { worker: self.worker.index(), workers: self.worker.peers(), leads: true }
    }

    /// Sends runs to the workers that they are for, and waits for all that are for this one.
    pub fn exchange(self, runs: Vec<(usize, Run)>) -> Result<Vec<Run>> {
        let received = Rc::new(RefCell::new(Vec::new()));
        let inbox = received.clone();
        let (mut input, probe) = (InputHandle::new(), ProbeHandle::<u64>::new());
        self.worker.dataflow(|scope| {
            scope
                .input_from(&mut input)
                .container::<Vec<Parcel>>()
                .exchange(|parcel| parcel.to as u64)
                .inspect(move |parcel| inbox.borrow_mut().push(parcel.run.clone()))
                .probe_with(&probe);
        });
        for (to, run) in runs {
            input.send(Parcel { to, run: Arc::new(run) });
        }
        input.close();
        while self.worker.has_dataflows() {
            if let Some(Err(error)) = self.interrupt.map(|interrupt| interrupt()) {
                self.worker
                    .installed_dataflows()
                    .into_iter()
                    .for_each(|id| self.worker.drop_dataflow(id));
                return Err(error);
            }
            self.worker.step_or_park(self.interrupt.map(|_| POLL));
        }
        Ok(received.take().into_iter().map(unshared).collect())
    }
}
