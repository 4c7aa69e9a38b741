//! Transparent huge pages, for very large blocks and for nothing else.
//!
//! Each thread has a page of mimalloc's for each size of small block, and uses little of most. Huge
//! pages would make them all resident, and a connection would take ten times the memory. So mimalloc
//! is built not to ask for them, and the blocks that gain from them ask for themselves.

/// A block of this size has a whole huge page inside it, wherever it starts.
pub const MIN_BYTES: usize = 2 * PAGE_BYTES;
const PAGE_BYTES: usize = 2 << 20;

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

/// Asks for huge pages in a block of at least [`MIN_BYTES`], or withdraws that before it is freed.
#[cold]
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn advise(block: *mut u8, size: usize, is_wanted: bool) {
    #[cfg(target_os = "linux")]
    if !block.is_null() {
        let start = block.addr().next_multiple_of(PAGE_BYTES);
        let end = (block.addr() + size) / PAGE_BYTES * PAGE_BYTES;
        let advice = if is_wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
        // SAFETY: the range is inside the block, and neither advice changes its contents.
        unsafe { libc::madvise(block.with_addr(start).cast(), end - start, advice) };
    }
}
