//! Counts what each thread allocates.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// How many blocks this thread has asked for, and their bytes.
    static ALLOCATED: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
}

struct Counting;

// SAFETY: every request goes to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let [blocks, bytes] = ALLOCATED.get();
        ALLOCATED.set([blocks + 1, bytes + layout.size()]);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The blocks and bytes that some work allocates, and its result.
pub fn allocated<T>(work: impl FnOnce() -> T) -> ([usize; 2], T) {
    let before = ALLOCATED.get();
    let result = work();
    let after = ALLOCATED.get();
    ([after[0] - before[0], after[1] - before[1]], result)
}
