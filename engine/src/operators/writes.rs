//! Where operators put what they produce.

use std::cell::Cell;

use freshet_storage::{Run, RunBuilder, Weight};
use freshet_types::{Error, Result, SqlState};
use smallvec::SmallVec;

use crate::Index;
use crate::cluster::Layout;
use crate::runtime::Share;

/// Entries on their way to one run. Consolidates as it fills, so that a long stream of few
/// distinct rows needs little memory.
#[derive(Default)]
pub(crate) struct Spool {
    open: RunBuilder,
    closed: Vec<Run>,
}

impl Spool {
    const OPEN_ENTRIES: usize = 1 << 20;

    #[inline]
    pub fn push(&mut self, key: &[u8], row: &[u8], weight: Weight) {
        self.open.push(key, row, weight);
        self.close_if_full();
    }

    #[inline]
    fn close_if_full(&mut self) {
        if self.open.len() >= Self::OPEN_ENTRIES {
            self.close();
        }
    }

    /// Exchanges a key's one row for another, either of which may be none.
    #[inline]
    pub fn replace(&mut self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) {
        self.open.replace(key, old, new);
        self.close_if_full();
    }

    pub fn push_run(&mut self, run: Run) {
        if !run.is_empty() {
            self.closed.push(run);
        }
    }

    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.open.size_bytes() + self.closed.iter().map(|run| run.size_bytes()).sum::<usize>()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.closed.is_empty()
    }

    /// The sum of the entries, unless nothing is left of them. The spool is then empty.
    #[inline]
    pub fn finish(&mut self) -> Option<Run> {
        let run = match self.closed.is_empty() {
            true if self.open.is_empty() => return None,
            true => std::mem::take(&mut self.open).finish(),
            false => self.merge(),
        };
        (!run.is_empty()).then_some(run)
    }

    #[inline(never)]
    fn merge(&mut self) -> Run {
        if !self.open.is_empty() {
            self.close();
        }
        let mut closed = std::mem::take(&mut self.closed);
        if closed.len() == 1 { closed.remove(0) } else { Run::merge(&closed) }
    }

    #[cold]
    fn close(&mut self) {
        self.closed.push(std::mem::take(&mut self.open).finish());
    }
}

/// Gathered entries, sorted out by the worker that will apply them.
pub(crate) struct Outbox {
    share: Share,
    /// With one, the workers of all nodes follow each other.
    layout: Option<Layout>,
    spools: SmallVec<[Spool; 1]>,
}

impl Outbox {
    /// For a stage that runs on one thread of one node.
    #[inline]
    pub fn alone() -> Self {
        Self { share: Share::ALONE, layout: None, spools: SmallVec::from_buf([Spool::default()]) }
    }

    pub fn new(share: Share, layout: Option<Layout>) -> Self {
        let workers = share.workers * layout.as_ref().map_or(1, |layout| layout.nodes);
        Self { share, layout, spools: (0..workers).map(|_| Spool::default()).collect() }
    }

    /// Entries with equal `partition` bytes meet at one worker.
    #[inline]
    pub fn push(&mut self, partition: &[u8], key: &[u8], row: &[u8], weight: Weight) {
        self.spool(self.share.owner(partition), key).push(key, row, weight);
    }

    /// For entries that need meet no other.
    #[inline]
    pub fn push_alone(&mut self, key: &[u8], row: &[u8], weight: Weight) {
        self.spool(self.share.worker, key).push(key, row, weight);
    }

    #[inline]
    fn spool(&mut self, worker: usize, key: &[u8]) -> &mut Spool {
        let node = self.layout.as_ref().map_or(0, |layout| layout.node(key));
        &mut self.spools[node * self.share.workers + worker]
    }

    pub fn size_bytes(&self) -> usize {
        self.spools.iter().map(Spool::size_bytes).sum()
    }

    /// What there is for each worker.
    pub fn finish(&mut self) -> impl Iterator<Item = (usize, Run)> {
        self.spools.iter_mut().enumerate().filter_map(|(to, spool)| Some((to, spool.finish()?)))
    }

    /// What there is in an outbox that is [alone](Outbox::alone).
    #[inline]
    pub fn finish_alone(&mut self) -> Option<Run> {
        self.spools[0].finish()
    }
}

/// Changes to a stage's indexes.
#[derive(Default)]
pub(crate) struct Writes {
    pub output: Spool,
    pub private: [Spool; Writes::MAX_PRIVATE],
    pub errors: Errors,
}

impl Writes {
    /// The most private indexes that any operator has.
    pub const MAX_PRIVATE: usize = 4;

    /// Lends `work` this thread's empty spools. It must finish every one, unless it fails.
    #[inline]
    pub fn with(work: impl FnOnce(&mut Writes) -> Result<()>) -> Result<()> {
        thread_local!(static SPARE: Cell<Option<Box<Writes>>> = const { Cell::new(None) });
        let mut writes = SPARE.take().unwrap_or_default();
        work(&mut writes)?;
        debug_assert!(
            writes.private.iter().chain([&writes.output, &writes.errors.0]).all(Spool::is_empty),
            "a spool was left unfinished"
        );
        SPARE.set(Some(writes));
        Ok(())
    }
}

/// Errors as weighted rows, keyed by all that they say. While any has weight, reading fails.
#[derive(Default)]
pub(crate) struct Errors(pub Spool);

impl Errors {
    /// Sorts first, and is never retracted.
    const SUSPENSION: u8 = 0;
    const RETRACTABLE: u8 = 1;

    pub fn add(&mut self, error: &Error, weight: Weight) {
        self.push(Self::RETRACTABLE, error, weight);
    }

    pub fn suspend(&mut self, error: &Error) {
        self.push(Self::SUSPENSION, error, 1);
    }

    fn push(&mut self, kind: u8, error: &Error, weight: Weight) {
        let mut key = vec![kind];
        serde_json::to_writer(&mut key, error).expect("an error is plain text");
        self.0.push(&key, &[], weight);
    }

    /// The first error in an index of them, and whether it is a suspension.
    pub fn first(index: &Index) -> Option<(Error, bool)> {
        let (kind, json) = index.scan().next()?.key.split_first()?;
        let error = serde_json::from_slice(json)
            .unwrap_or_else(|cause| Error::new(SqlState::DATA_CORRUPTED, cause.to_string()));
        Some((error, *kind == Self::SUSPENSION))
    }
}
