//! Transparent huge pages, for large blocks and not for small ones.
//!
//! Each thread has a page of mimalloc's for each size of small block, and uses little of most. Huge
//! pages would make them all resident, and a connection would take ten times the memory. So mimalloc
//! is built not to ask for them, and large blocks, which it keeps apart from small ones, ask for
//! themselves. What they have freed may later hold small ones, so the requests can be withdrawn.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

const PAGE_BYTES: usize = 2 << 20;

/// The addresses, divided by [`PAGE_BYTES`], at which huge pages have been requested.
static REQUESTED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

fn requested() -> MutexGuard<'static, BTreeSet<usize>> {
    REQUESTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a system that gives huge pages unasked from giving them to this process.
pub fn take_only_on_request() {
    #[cfg(target_os = "linux")]
    {
        /// `PR_THP_DISABLE_EXCEPT_ADVISED`, which came with Linux 6.18.
        const EXCEPT_ADVISED: libc::c_ulong = 1 << 1;
        let policy = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
        let (on, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
        // SAFETY: it takes only numbers.
        let disable = |flags: libc::c_ulong| unsafe {
            libc::prctl(libc::PR_SET_THP_DISABLE, on, flags, unused, unused)
        };
        if policy.is_ok_and(|policy| policy.contains("[always]")) && disable(EXCEPT_ADVISED) != 0 {
            disable(unused);
        }
    }
}

/// Asks for huge pages wherever the block has a part. It allocates only small blocks itself.
#[cold]
pub(super) fn request(block: *mut u8, size: usize) {
    let pages = block.addr() / PAGE_BYTES..(block.addr() + size).div_ceil(PAGE_BYTES);
    let (mut requested, mut is_new) = (requested(), false);
    for page in pages.clone() {
        is_new |= requested.insert(page);
    }
    if is_new {
        advise(pages, true);
    }
}

/// Withdraws all requests. The huge pages that are in use stay.
pub fn withdraw() {
    let mut requested = requested();
    while let Some(start) = requested.pop_first() {
        let mut end = start + 1;
        while requested.remove(&end) {
            end += 1;
        }
        advise(start..end, false);
    }
}

#[cfg(target_os = "linux")]
fn advise(pages: Range<usize>, is_wanted: bool) {
    let start = std::ptr::without_provenance_mut(pages.start * PAGE_BYTES);
    let advice = if is_wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: neither advice reads or changes memory, and what is not mapped is passed over.
    unsafe { libc::madvise(start, pages.len() * PAGE_BYTES, advice) };
}

#[cfg(not(target_os = "linux"))]
fn advise(_: Range<usize>, _: bool) {}
