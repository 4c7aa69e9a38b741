//! mimalloc, except for the large blocks that would take the heap past its share of the limit.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mimalloc::MiMalloc;

use super::{GROWTH, LIMIT, huge_pages, spill};

/// mimalloc keeps blocks up to this size in its smallest pages.
const SMALL_BYTES: usize = 8 << 10;
/// Like any `malloc`, it aligns a block to this, unless the block is smaller.
const MALLOC_ALIGNMENT: usize = 16;
/// A thread that has taken this much in larger blocks may be left with pages that are worth giving back.
const TRIM_BYTES: usize = 128 << 10;
const LARGE_BYTES: usize = 256 << 10;
/// Blocks of this size tend to last, and spill first. That leaves room for those that come and go.
const LASTING_BYTES: usize = 4 << 20;

/// In large blocks of the heap.
static HELD: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// What this thread has taken in blocks that are not small, since it last called [`trim`].
    static TAKEN: Cell<usize> = const { Cell::new(0) };
}

// The `mimalloc` crate links these, and exports neither.
unsafe extern "C" {
    /// It skips the checks of the call that takes an alignment.
    safe fn mi_malloc(size: usize) -> *mut std::ffi::c_void;
    safe fn mi_collect(force: bool);
}

/// Whether this thread has done large work since it last called [`trim`].
#[inline]
pub fn is_trim_due() -> bool {
    TAKEN.get() >= TRIM_BYTES
}

/// Gives this thread's empty pages, and the process's free ones, back to the system. Taking them
/// again costs page faults, so it is for a thread that has fallen idle.
pub fn trim() {
    TAKEN.set(0);
    mi_collect(true);
    huge_pages::withdraw();
}

/// The global allocator of a program that is to keep to a memory limit.
pub struct Allocator;

#[inline]
fn is_large(layout: Layout) -> bool {
    layout.size() >= LARGE_BYTES && layout.align() <= 4096
}

#[inline]
fn must_spill(layout: Layout) -> bool {
    let left_free = |limit: usize| match layout.size() {
        LASTING_BYTES.. => (limit / 8 * 7).min(2 << 30),
        _ => (limit / 4 * 3).min(1 << 30),
    };
    is_large(layout)
        && LIMIT
            .get()
            .is_some_and(|limit| HELD.load(Relaxed) + layout.size() > limit - left_free(*limit))
}

/// Counts a block of the heap in or out.
#[inline]
fn count(layout: Layout, sign: isize) {
    let change = sign * layout.size() as isize;
    GROWTH.set(GROWTH.get().wrapping_add(change));
    if is_large(layout) {
        HELD.fetch_add(change as usize, Relaxed);
    }
}

#[inline(never)]
fn allocate(layout: Layout, on_heap: impl FnOnce() -> *mut u8) -> *mut u8 {
    if must_spill(layout)
        && let Some(block) = spill::allocate(layout.size())
    {
        return block;
    }
    count(layout, 1);
    note_new(on_heap(), layout)
}

#[inline]
fn note_new(block: *mut u8, layout: Layout) -> *mut u8 {
    if layout.size() > SMALL_BYTES {
        TAKEN.set(TAKEN.get().saturating_add(layout.size()));
        // Only large work has enough page faults to gain.
        if is_trim_due() && !block.is_null() {
            huge_pages::request(block, layout.size());
        }
    }
    block
}

/// # Safety
/// As for [`GlobalAlloc::dealloc`].
#[inline(never)]
unsafe fn free_large(block: *mut u8, layout: Layout) {
    if !(is_large(layout) && unsafe { spill::shrink(block, 0) }) {
        count(layout, -1);
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

// SAFETY: a block is mimalloc's unless `spill` knows it, and goes back to where it came from. A
// spilled block is zeroed and aligned to a page. `spill` itself takes only small blocks.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() <= SMALL_BYTES && layout.align() <= MALLOC_ALIGNMENT.min(layout.size()) {
            count(layout, 1);
            return mi_malloc(layout.size()).cast();
        }
        allocate(layout, || unsafe { MiMalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        allocate(layout, || unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if layout.size() >= LARGE_BYTES {
            return unsafe { free_large(block, layout) };
        }
        count(layout, -1);
        unsafe { MiMalloc.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        let new = unsafe { Layout::from_size_align_unchecked(size, old.align()) };
        if is_large(new) && size <= old.size() && unsafe { spill::shrink(block, size) } {
            return block;
        }
        // A block gets huge pages only if it asks for them before it is filled.
        let outgrows = is_large(new) && size > old.size() + old.size() / 4;
        if outgrows || must_spill(new) || is_large(old) && spill::has(block) {
            let moved = unsafe { self.alloc(new) };
            if !moved.is_null() {
                unsafe { moved.copy_from_nonoverlapping(block, size.min(old.size())) };
                unsafe { self.dealloc(block, old) };
            }
            return moved;
        }
        count(old, -1);
        count(new, 1);
        note_new(unsafe { MiMalloc.realloc(block, old, size) }, new)
    }
}
