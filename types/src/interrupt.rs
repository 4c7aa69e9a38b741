//! Stopping long work, wherever it is.
//!
//! A thread that works for a statement [`enter`]s the statement's [`Interrupt`], and every loop that
//! can run for long calls [`check`]. That only compares two numbers, and asks the interrupt once in
//! each tick of a shared timer, so it may be called for each row.
//!
//! An interrupt unwinds with its error. Returned as an `Err`, it could be taken for the error of a
//! row, which a view would store and constant folding would pass over.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::{Error, Result, SqlState};

/// How long work may go on before its interrupt is asked again.
const TICK: Duration = Duration::from_millis(10);

/// Any linear work gets through this much in well under a tick.
const PIECE_BYTES: usize = 16 << 10;

/// Detached work may need as much stack as the statement that it is a part of.
const DETACHED_STACK_BYTES: usize = 64 << 20;

/// Gives the error that ends some work, once there is one, and from then on.
pub type Interrupt = Arc<dyn Fn() -> Result<()> + Send + Sync>;

static TICKS: AtomicU64 = AtomicU64::new(1);

/// Ticks once for each time that it is woken, so it sleeps while no statement runs.
static TIMER: LazyLock<Option<Thread>> = LazyLock::new(|| {
    let run = || {
        loop {
            thread::park();
            thread::sleep(TICK);
            TICKS.fetch_add(1, Relaxed);
        }
    };
    Some(thread::Builder::new().name("interrupts".into()).spawn(run).ok()?.thread().clone())
});

thread_local! {
    static CURRENT: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
    /// The tick in which this thread last asked its interrupt, or 0 if it has yet to.
    static ASKED: Cell<u64> = const { Cell::new(0) };
    /// The last tick in which this thread woke the timer, and so made sure that another follows.
    static WOKEN: Cell<u64> = const { Cell::new(0) };
}

/// When this is dropped, the thread has the interrupt again that it had before.
#[must_use]
pub struct Scope {
    outer: Option<Interrupt>,
    thread: PhantomData<*const ()>,
}

impl Drop for Scope {
    fn drop(&mut self) {
        replace(self.outer.take());
    }
}

/// Makes `interrupt` this thread's. With `None`, nothing stops the thread.
pub fn enter(interrupt: Option<Interrupt>) -> Scope {
    Scope { outer: replace(interrupt), thread: PhantomData }
}

/// As [`enter`], but the first [`check`] need not ask before the next tick. That spares a short
/// statement the asking.
pub fn enter_lazily(interrupt: Interrupt) -> Scope {
    let scope = enter(Some(interrupt));
    ASKED.set(WOKEN.get());
    scope
}

fn replace(interrupt: Option<Interrupt>) -> Option<Interrupt> {
    ASKED.set(0);
    CURRENT.replace(interrupt)
}

/// This thread's interrupt, for the threads that help it.
pub fn current() -> Option<Interrupt> {
    CURRENT.with_borrow(Clone::clone)
}

/// Whether `interrupt` is this thread's already, so that it need not be entered.
#[inline]
pub fn is_current(interrupt: &Interrupt) -> bool {
    CURRENT.with_borrow(|current| current.as_ref().is_some_and(|it| Arc::ptr_eq(it, interrupt)))
}

/// Asks this thread's interrupt now, and returns its error.
pub fn poll() -> Result<()> {
    CURRENT.with_borrow(|current| current.as_ref().map_or(Ok(()), |interrupt| interrupt()))
}

/// Unwinds if this thread's work has to stop. It may take a tick to notice.
#[inline]
pub fn check() {
    if ASKED.get() != TICKS.load(Relaxed) {
        check_in_new_tick();
    }
}

#[cold]
fn check_in_new_tick() {
    let tick = TICKS.load(Relaxed);
    if CURRENT.with_borrow(Option::is_none) {
        return ASKED.set(tick);
    }
    // Without a timer, every check asks.
    if let Some(timer) = &*TIMER {
        ASKED.set(tick);
        WOKEN.set(tick);
        timer.unpark();
    }
    check_now();
}

/// As [`check`], without waiting for a tick.
pub fn check_now() {
    if let Err(error) = poll()
        && !thread::panicking()
    {
        error.unwind();
    }
}

/// The same items, with a [`check`] before each.
pub fn interruptible<I: Iterator>(items: I) -> impl Iterator<Item = I::Item> {
    items.inspect(|_| check())
}

/// The same bytes in pieces, for a library that cannot [`check`] but takes its input bit by bit.
pub fn pieces(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    interruptible(bytes.chunks(PIECE_BYTES))
}

/// Sleeps, unless `interrupt` gives an error first.
pub fn sleep(interrupt: &Interrupt, duration: Duration) -> Result<()> {
    let start = Instant::now();
    interrupt()?;
    while let Some(left) = duration.checked_sub(start.elapsed()) {
        thread::sleep(left.min(TICK));
        interrupt()?;
    }
    Ok(())
}

/// For work that cannot [`check`], such as a request to another system or a library's parser. It runs
/// on a thread of its own, which this one abandons if it is interrupted. The work is given an
/// interrupt that fails from then on, so that it begins nothing more.
pub fn detach<T: Send + 'static>(
    work: impl FnOnce(&Interrupt) -> Result<T> + Send + 'static,
) -> Result<T> {
    let waiter = Arc::new(());
    let is_awaited = Arc::downgrade(&waiter);
    let abandoned: Interrupt = Arc::new(move || match is_awaited.strong_count() {
        0 => Err(Error::new(SqlState::QUERY_CANCELED, "nobody waits for this work")),
        _ => Ok(()),
    });
    if current().is_none() {
        return work(&abandoned);
    }
    let (running, ended) = mpsc::channel::<()>();
    let builder = thread::Builder::new().name("detached".into()).stack_size(DETACHED_STACK_BYTES);
    let helper = builder.spawn(move || {
        let _running = running;
        work(&abandoned)
    })?;
    while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        check_now();
    }
    helper.join().unwrap_or_else(|panic| resume_unwind(panic))
}
