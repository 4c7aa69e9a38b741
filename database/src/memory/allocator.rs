//! mimalloc, except for the large blocks that would take the heap past its share of the limit.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mimalloc::MiMalloc;

use super::{GROWTH, LIMIT, spill};

const LARGE_BYTES: usize = 256 << 10;
/// Blocks of this size tend to last, and spill first. That leaves room for those that come and go.
const LASTING_BYTES: usize = 4 << 20;

/// In large blocks of the heap.
static HELD: AtomicUsize = AtomicUsize::new(0);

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

#[inline]
fn allocate(layout: Layout, on_heap: impl FnOnce() -> *mut u8) -> *mut u8 {
    must_spill(layout).then(|| spill::allocate(layout.size())).flatten().unwrap_or_else(|| {
        count(layout, 1);
        on_heap()
    })
}

// SAFETY: a block is mimalloc's unless `spill` knows it, and goes back to where it came from. A
// spilled block is zeroed and aligned to a page. `spill` itself takes only small blocks.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        allocate(layout, || unsafe { MiMalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        allocate(layout, || unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !(is_large(layout) && unsafe { spill::shrink(block, 0) }) {
            count(layout, -1);
            unsafe { MiMalloc.dealloc(block, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        let new = unsafe { Layout::from_size_align_unchecked(size, old.align()) };
        if is_large(new) && size <= old.size() && unsafe { spill::shrink(block, size) } {
            return block;
        }
        if must_spill(new) || is_large(old) && spill::has(block) {
            let moved = unsafe { self.alloc(new) };
            if !moved.is_null() {
                unsafe { moved.copy_from_nonoverlapping(block, size.min(old.size())) };
                unsafe { self.dealloc(block, old) };
            }
            return moved;
        }
        count(old, -1);
        count(new, 1);
        unsafe { MiMalloc.realloc(block, old, size) }
    }
}
