//! The lasting threads that help with large work.
//!
//! Whoever has jobs does them itself, and is helped only by threads that are idle at that moment. So
//! nothing ever waits in a queue, and a long backfill cannot delay a commit.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// Threads for each core, so that a commit finds helpers while a backfill has its own.
const THREADS_PER_CORE: usize = 2;

struct Pool {
    threads: ThreadPool,
    idle: AtomicUsize,
}

/// If the threads cannot be started, callers work alone.
static POOL: LazyLock<Option<Pool>> = LazyLock::new(|| {
    let count = THREADS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from);
    let builder = ThreadPoolBuilder::new().num_threads(count).thread_name(|_| "worker".to_owned());
    Some(Pool { threads: builder.build().ok()?, idle: count.into() })
});

/// A thread that is not idle until this is dropped.
struct Helper<'a>(&'a Pool);

impl Drop for Helper<'_> {
    fn drop(&mut self) {
        self.0.idle.fetch_add(1, Relaxed);
    }
}

impl Pool {
    fn helper(&self) -> Option<Helper<'_>> {
        self.idle
            .fetch_update(Relaxed, Relaxed, |idle| idle.checked_sub(1))
            .ok()
            .map(|_| Helper(self))
    }
}

/// Has each thread do some upkeep of its own, when it next is idle.
pub fn on_each_worker(upkeep: fn()) {
    if let Some(pool) = &*POOL {
        pool.threads.spawn_broadcast(move |_| upkeep());
    }
}

/// Does the jobs on at most so many threads, this one included. The results are in the order of the jobs.
pub(super) fn map<J: Send, T: Send>(
    threads: usize,
    jobs: Vec<J>,
    work: impl Fn(J) -> T + Sync,
) -> Vec<T> {
    let Some(pool) = &*POOL else { return jobs.into_iter().map(work).collect() };
    let mut results: Vec<Option<T>> = jobs.iter().map(|_| None).collect();
    let waiting = Mutex::new(jobs.into_iter().zip(&mut results));
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
    let take_jobs = &|| {
        while let Some((job, result)) = next() {
            *result = Some(work(job));
        }
    };
    pool.threads.in_place_scope(|scope| {
        for helper in (1..threads).map_while(|_| pool.helper()) {
            scope.spawn(move |_| {
                let _helper = helper;
                take_jobs();
            });
        }
        take_jobs();
    });
    results.into_iter().map(|result| result.expect("every job is done")).collect()
}
