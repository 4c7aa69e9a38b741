//! The cache of decoded blocks.
//!
//! A segment finds its blocks through weak references, so a lookup takes no lock that other blocks
//! share. The cache only keeps them alive, in two queues that are evicted by second chance. What
//! scans and backfills read is *passing*: it can take at most a quarter of the budget from the
//! *lasting* blocks, and goes once such work has ended.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;

use freshet_types::Result;
use parking_lot::Mutex;

use super::Segment;

/// So much of what scans have read stays when they end, for those that come again.
const IDLE_PASSING_BYTES: usize = 32 << 20;

thread_local! {
    static TAKEN: Cell<isize> = const { Cell::new(0) };
}

/// How long a reader would like its blocks to stay in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Lasting,
    Passing,
    /// For a reader that will not come back, such as a merge.
    Not,
}

pub(crate) struct Cached<T: ?Sized> {
    bytes: usize,
    segment: Weak<Segment>,
    is_queued: AtomicBool,
    is_lasting: AtomicBool,
    is_used: AtomicBool,
    value: T,
}

impl<T: ?Sized> Cached<T> {
    /// Gives it a second chance.
    #[inline]
    pub fn note_use(&self) {
        if !self.is_used.load(Relaxed) {
            self.is_used.store(true, Relaxed);
        }
    }
}

impl<T: ?Sized> Deref for Cached<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

/// Where a value is found for as long as the cache or a reader holds it.
pub(crate) type Slot<T> = Mutex<Weak<Cached<T>>>;

type Item = Arc<Cached<dyn Send + Sync>>;

#[derive(Default)]
struct Queue {
    items: VecDeque<Item>,
    bytes: usize,
}

impl Queue {
    fn pop(&mut self) -> Option<Item> {
        self.items.pop_front().inspect(|item| self.bytes -= item.bytes)
    }
}

#[derive(Default)]
struct Queues {
    lasting: Queue,
    passing: Queue,
    /// What has been evicted while runs had it pinned, since [`Cache::take_pinned`].
    pinned_bytes: usize,
}

impl Queues {
    fn bytes(&self) -> usize {
        self.lasting.bytes + self.passing.bytes
    }

    fn push(&mut self, item: Item) {
        let is_lasting = item.is_lasting.load(Relaxed);
        let queue = if is_lasting { &mut self.lasting } else { &mut self.passing };
        queue.bytes += item.bytes;
        queue.items.push_back(item);
    }
}

pub struct Cache {
    budget: usize,
    queues: Mutex<Queues>,
    has_passing_reads: AtomicBool,
    has_lost_segments: AtomicBool,
    keeper: OnceLock<Thread>,
}

impl Cache {
    pub(super) fn new(budget: usize) -> Self {
        let (queues, has_passing_reads, has_lost_segments, keeper) = Default::default();
        Self { budget, queues, has_passing_reads, has_lost_segments, keeper }
    }

    pub fn bytes(&self) -> usize {
        self.queues.lock().bytes()
    }

    /// The bytes that this thread has added to caches, less those that it has evicted for them.
    #[inline]
    pub fn taken_by_thread() -> isize {
        TAKEN.get()
    }

    /// `load` gives the value and its size. Others who want the same value wait for it.
    pub(super) fn get<T: Send + Sync + 'static>(
        &self,
        segment: &Arc<Segment>,
        slot: &Slot<T>,
        keep: Keep,
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<Cached<T>>> {
        let mut slot = slot.lock();
        let item = match slot.upgrade() {
            Some(item) if keep == Keep::Not => return Ok(item),
            Some(item) => {
                item.note_use();
                item
            }
            None => {
                let ((value, bytes), segment) = (load()?, Arc::downgrade(segment));
                let (is_queued, is_lasting, is_used) = Default::default();
                let item = Cached { bytes, segment, is_queued, is_lasting, is_used, value };
                let item = Arc::new(item);
                *slot = Arc::downgrade(&item);
                item
            }
        };
        drop(slot);
        let flag = match keep {
            Keep::Lasting => &item.is_lasting,
            Keep::Passing => &self.has_passing_reads,
            Keep::Not => return Ok(item),
        };
        if !flag.load(Relaxed) {
            flag.store(true, Relaxed);
        }
        if !item.is_queued.load(Relaxed) && !item.is_queued.swap(true, Relaxed) {
            self.admit(item.clone());
        }
        Ok(item)
    }

    fn admit(&self, item: Item) {
        // Declared first, so that they are freed after the lock.
        let mut evicted = Vec::new();
        let mut queues = self.queues.lock();
        let before = queues.bytes();
        queues.push(item);
        while queues.bytes() > self.budget {
            let is_passing = queues.passing.bytes > self.budget / 4 || queues.lasting.bytes == 0;
            let oldest = if is_passing { queues.passing.pop() } else { queues.lasting.pop() };
            let Some(oldest) = oldest else { break };
            if oldest.is_used.swap(false, Relaxed) {
                queues.push(oldest);
                continue;
            }
            oldest.is_queued.store(false, Relaxed);
            if oldest.is_lasting.swap(false, Relaxed) && Arc::strong_count(&oldest) > 1 {
                queues.pinned_bytes += oldest.bytes;
            }
            evicted.push(oldest);
        }
        TAKEN.set(TAKEN.get() + queues.bytes() as isize - before as isize);
        if self.is_much(queues.pinned_bytes) {
            self.keeper.get().inspect(|keeper| keeper.unpark());
        }
    }

    fn is_much(&self, bytes: usize) -> bool {
        bytes > self.budget / 8
    }

    /// This thread is unparked when [`Cache::take_pinned`] has become true.
    pub fn set_keeper(&self, thread: Thread) {
        self.keeper.get_or_init(|| thread);
    }

    /// Whether so many evicted blocks are still pinned that the runs in use should be
    /// [reopened](crate::Run::reopened). It begins to count anew if so.
    pub fn take_pinned(&self) -> bool {
        let mut queues = self.queues.lock();
        let is_much = self.is_much(queues.pinned_bytes);
        if is_much {
            queues.pinned_bytes = 0;
        }
        is_much
    }

    pub(super) fn note_lost_segment(&self) {
        self.has_lost_segments.store(true, Relaxed);
    }

    /// Evicts the blocks of segments that have gone, and the passing ones if none has been read since
    /// the last call. Gives their bytes.
    pub fn sweep(&self) -> usize {
        let mut evicted: Vec<Item> = Vec::new();
        let mut queues = self.queues.lock();
        if self.has_lost_segments.swap(false, Relaxed) {
            let Queues { lasting, passing, .. } = &mut *queues;
            for Queue { items, bytes } in [lasting, passing] {
                items.retain(|item| {
                    let is_lost = item.segment.strong_count() == 0;
                    if is_lost {
                        *bytes -= item.bytes;
                        evicted.push(item.clone());
                    }
                    !is_lost
                });
            }
        }
        let is_idle = !self.has_passing_reads.swap(false, Relaxed);
        while is_idle
            && queues.passing.bytes > IDLE_PASSING_BYTES
            && let Some(oldest) = queues.passing.pop()
        {
            if oldest.is_lasting.load(Relaxed) {
                queues.push(oldest);
            } else {
                oldest.is_queued.store(false, Relaxed);
                evicted.push(oldest);
            }
        }
        drop(queues);
        evicted.iter().map(|item| item.bytes).sum()
    }
}
