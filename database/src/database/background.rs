//! The threads that work beside commits: one merges runs and frees memory; another checkpoints, files
//! runs and trims history; a third keeps the cache of blocks. In a cluster, a fourth moves pieces.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use freshet_engine::{IndexId, catch_panic};
use freshet_sql::catalog::{Relation, RelationKind};
use freshet_storage::{RunBuilder, Store};
use freshet_types::{Error, Result, SqlState, datetime, interrupt};
use parking_lot::{Condvar, Mutex};

use super::nodes::Keeper;
use super::{Copies, Shared};
use crate::STACK_BYTES;
use crate::version::{History, Version};

/// A checkpoint is due when the log has this much, or has had anything for this long.
const CHECKPOINT_BYTES: u64 = 256 << 20;
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);
const CHECKPOINT_POLL: Duration = Duration::from_secs(1);
/// After a segment could not be written. On a full disk, the log has more need of the room.
const FILE_RETRY: Duration = Duration::from_secs(10);
const MOVE_POLL: Duration = Duration::from_millis(100);

/// How the background threads are told what to do.
#[derive(Default)]
pub(super) struct Signals {
    state: Mutex<State>,
    work: Condvar,
    stop: Condvar,
}

#[derive(Default)]
struct State {
    merges_due: bool,
    garbage: Vec<Box<dyn Any + Send>>,
    stopping: bool,
}

impl Signals {
    pub fn merges_are_due(&self) {
        self.state.lock().merges_due = true;
        self.work.notify_one();
    }

    pub fn is_stopping(&self) -> bool {
        self.state.lock().stopping
    }

    /// Tells whether to go on afterwards.
    fn pause(&self, duration: Duration) -> bool {
        let mut state = self.state.lock();
        self.stop.wait_while_for(&mut state, |state| !state.stopping, duration);
        !state.stopping
    }

    /// Drops a value on another thread, since that may free a great deal.
    pub fn discard(&self, value: impl Any + Send) {
        self.state.lock().garbage.push(Box::new(value));
        self.work.notify_one();
    }
}

/// Dropping this closes the database without a checkpoint, so the next start replays the log.
pub(super) struct Background {
    shared: Arc<Shared>,
    running: Mutex<Option<Running>>,
}

struct Running {
    store: Arc<Store>,
    threads: Vec<JoinHandle<()>>,
}

impl Background {
    pub fn start(shared: &Arc<Shared>, store: Store) -> Result<Self> {
        let running = Running { store: Arc::new(store), threads: Vec::new() };
        let background = Self { shared: shared.clone(), running: Mutex::new(Some(running)) };
        background.spawn("merges", |shared, _| merge_until_stopped(shared))?;
        background.spawn("checkpoints", checkpoint_until_stopped)?;
        background.spawn("cache", |shared, _| shared.keep_cache_until_stopped())?;
        if shared.nodes.is_some() {
            background.spawn("moves", |shared, _| move_until_stopped(shared))?;
        }
        Ok(background)
    }

    pub fn checkpoint(&self) -> Result<()> {
        let store = self.running.lock().as_ref().map(|running| running.store.clone());
        checkpoint(&self.shared, &*store.ok_or_else(shut_down)?)
    }

    pub fn shutdown(&self) -> Result<()> {
        // A second caller waits here until the folder is released.
        let mut running = self.running.lock();
        let Some(running) = running.take() else { return Ok(()) };
        let saved = checkpoint(&self.shared, &self.stop(running));
        let copied = self.shared.copies.iter().try_for_each(|copies| {
            let copied = copies.await_commit(self.shared.commit_number());
            copies.stop();
            copied
        });
        let fence = self.shared.copies.as_ref().and_then(|copies| copies.lease.fence());
        fence.map_or(saved.and(copied), Err)
    }

    fn spawn(&self, name: &str, work: fn(&Arc<Shared>, &Store)) -> Result<()> {
        if let Some(Running { store, threads }) = &mut *self.running.lock() {
            let (shared, store) = (self.shared.clone(), store.clone());
            let builder = thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
            threads.push(builder.spawn(move || work(&shared, &store))?);
        }
        Ok(())
    }

    /// Waits for the group that is being committed, refuses later ones and ends the threads.
    fn stop(&self, Running { store, threads }: Running) -> Arc<Store> {
        let signals = &self.shared.signals;
        self.shared.connectors.stop();
        self.shared.close(shut_down());
        signals.state.lock().stopping = true;
        signals.work.notify_all();
        signals.stop.notify_all();
        for thread in threads {
            thread.thread().unpark();
            // A panic has been reported already, and the log holds every commit.
            let _ = thread.join();
        }
        store
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(running) = self.running.get_mut().take() {
            self.stop(running);
            self.shared.copies.iter().for_each(Copies::stop);
        }
    }
}

/// Work on files ends when the database closes.
fn until_stopped(shared: &Arc<Shared>) -> interrupt::Scope {
    let shared = shared.clone();
    let check = move || if shared.signals.is_stopping() { Err(shut_down()) } else { Ok(()) };
    interrupt::enter(Some(Arc::new(check)))
}

fn merge_until_stopped(shared: &Arc<Shared>) {
    let (signals, mut next_filing) = (&shared.signals, Instant::now());
    loop {
        let mut state = signals.state.lock();
        signals
            .work
            .wait_while(&mut state, |s| !s.stopping && !s.merges_due && s.garbage.is_empty());
        let (garbage, stopping) = (std::mem::take(&mut state.garbage), state.stopping);
        state.merges_due = false;
        drop(state);
        if stopping {
            return;
        }
        drop(garbage);
        merge(shared, &mut next_filing);
    }
}

/// No merge goes to a file before `next_filing`.
fn merge(shared: &Arc<Shared>, next_filing: &mut Instant) {
    let mut merges = shared.stepped().version.snapshot.pending_merges();
    merges.retain(|merge| !merge.is_for_file(&shared.segments) || Instant::now() >= *next_filing);
    for merge in merges.into_iter().take_while(|_| !shared.signals.is_stopping()) {
        // The merged runs are freed here when this goes, after the turn has ended.
        let merged = catch_panic(|| {
            if !merge.is_for_file(&shared.segments) {
                return Ok(merge.run());
            }
            let _scope = until_stopped(shared);
            merge.run_to_file(&shared.segments)
        });
        match merged {
            Ok(merged) => shared.rearrange(|snapshot| snapshot.apply_merge(&merged)),
            Err(_) if shared.signals.is_stopping() => {}
            Err(error) => {
                tracing::error!("cannot merge runs: {}", error.message());
                *next_filing = Instant::now() + FILE_RETRY;
            }
        }
    }
}

fn move_until_stopped(shared: &Shared) {
    let Some(cluster) = shared.nodes.as_ref().map(|nodes| &nodes.cluster) else { return };
    let (mut pause, mut last_error) = (MOVE_POLL, None);
    while shared.signals.pause(pause) {
        cluster.release();
        let due = if cluster.is_whole() {
            shared.stepped().version.snapshot.pending_moves()
        } else {
            Vec::new()
        };
        let mut due = due.into_iter().take_while(|_| !shared.signals.is_stopping());
        let outcome = due.try_for_each(|due| {
            let moved = catch_panic(|| due.run())?;
            shared.rearrange(|snapshot| snapshot.apply_move(&moved));
            Ok::<_, Error>(())
        });
        let error = outcome.err();
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::warn!("cannot move pieces between nodes: {}", error.message());
        }
        (pause, last_error) = (if error.is_some() { CHECKPOINT_POLL } else { MOVE_POLL }, error);
    }
}

fn checkpoint_until_stopped(shared: &Arc<Shared>, store: &Store) {
    let (mut last_clean, mut next_filing) = (Instant::now(), Instant::now());
    // After a failure, how long the next attempt waits.
    let mut backoff: Option<Duration> = None;
    while shared.signals.pause(CHECKPOINT_POLL) {
        let version = shared.latest();
        for (id, retention) in version.retained.iter() {
            // Whoever first meets damage logs it.
            let _ = catch_panic(|| {
                trim_history(shared, &version, *id, *retention);
                Ok(())
            });
        }
        drop(version);
        let Some(bytes) = shared.bytes_since_checkpoint() else { return };
        if Instant::now() >= next_filing
            && let Err(error) = shared.file_runs()
        {
            tracing::error!("cannot move runs out of memory: {}", error.message());
            next_filing = Instant::now() + FILE_RETRY;
        }
        let is_clean =
            bytes == 0 && !shared.nodes.as_ref().is_some_and(|it| it.cluster.wants_checkpoint());
        let has_failed = shared.monitor.has_checkpoint_failed.load(Ordering::Relaxed);
        backoff = has_failed.then(|| backoff.unwrap_or(CHECKPOINT_POLL));
        let is_due = match backoff {
            Some(wait) => last_clean.elapsed() >= wait,
            None if is_clean => {
                last_clean = Instant::now();
                false
            }
            None => bytes >= CHECKPOINT_BYTES || last_clean.elapsed() >= CHECKPOINT_INTERVAL,
        };
        if is_due {
            match checkpoint(shared, store) {
                Ok(()) if backoff.is_some() => tracing::info!("checkpoints are written again"),
                Ok(()) => {}
                Err(error) => {
                    tracing::error!("a checkpoint failed, and will be retried: {}", error.message())
                }
            }
            backoff = backoff.map(|wait| CHECKPOINT_INTERVAL.min(2 * wait));
            last_clean = Instant::now();
        }
    }
}

/// Frees what is past its retention. The copy is made while commits go on, and then gets theirs.
fn trim_history(shared: &Shared, version: &Version, id: IndexId, retention: i64) {
    let reads = |sink: &&Arc<Relation>| matches!(sink.kind, RelationKind::Sink { index, .. } if index == id);
    let sinks = version.catalog.active_relations().filter(reads);
    let (id, cutoff) = (id.history(), datetime::now().saturating_sub(retention));
    let history = History(version.snapshot.index(id));
    let held = sinks.filter_map(|sink| shared.connectors.held(sink, history, version)).min();
    let Some(mut kept) = history.trimmed(cutoff, held.unwrap_or(version.commit)) else {
        return;
    };
    shared.rearrange(|snapshot| {
        let history = snapshot.index(id);
        if History(history).first() == History(version.snapshot.index(id)).first() {
            let mut since = RunBuilder::new(0);
            let later = history.range(&(version.commit + 1).to_be_bytes(), None);
            later.for_each(|entry| since.push(entry.key, entry.row, entry.weight));
            kept.push(Arc::new(since.finish()));
            snapshot.set_index(id, kept);
        }
    });
}

fn checkpoint(shared: &Shared, store: &Store) -> Result<()> {
    let saved = shared
        .save_latest(Keeper::Folder, |checkpoint| catch_panic(|| store.checkpoint(&checkpoint)));
    shared.monitor.has_checkpoint_failed.store(saved.is_err(), Ordering::Relaxed);
    saved
}

fn shut_down() -> Error {
    Error::new(SqlState::ADMIN_SHUTDOWN, "the database system is shutting down")
}
