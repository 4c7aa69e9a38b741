//! Keeps the threads that contend for a hot key from preempting each other.
//!
//! Linux lets a thread that wakes take the processor from one that is running. If that one holds a hot
//! key, the other soon has to sleep for it. A thread under `SCHED_BATCH` waits its turn instead. It
//! would also wait behind a long query, so it has that policy only while it meets hot keys.

use std::cell::Cell;

/// After so many transactions without a hot key, a thread preempts others again.
const CALM_TRANSACTIONS: u32 = 256;

thread_local! {
    /// How many transactions this thread has left under `SCHED_BATCH`.
    static LEFT: Cell<u32> = const { Cell::new(0) };
}

pub(super) fn note_hot_key() {
    if LEFT.get() > 0 || set_batch(true) {
        LEFT.set(CALM_TRANSACTIONS);
    }
}

#[inline]
pub(super) fn note_transaction() {
    if LEFT.replace(LEFT.get().saturating_sub(1)) == 1 {
        set_batch(false);
    }
}

/// Whether the thread had the other of those two policies, and has left it. A refusal costs only speed.
#[cfg(target_os = "linux")]
#[cold]
fn set_batch(is_batch: bool) -> bool {
    let [from, to] = match is_batch {
        true => [libc::SCHED_OTHER, libc::SCHED_BATCH],
        false => [libc::SCHED_BATCH, libc::SCHED_OTHER],
    };
    // SAFETY: `sched_param` holds only numbers, and both calls concern the calling thread.
    unsafe {
        libc::sched_getscheduler(0) == from
            && libc::sched_setscheduler(0, to, &std::mem::zeroed()) == 0
    }
}

#[cfg(not(target_os = "linux"))]
fn set_batch(_: bool) -> bool {
    false
}
