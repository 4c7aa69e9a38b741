//! Blocks of memory that are mapped from files. The files have no names, so a crash leaves none.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// Of the disk, this much is left for commits and checkpoints.
#[cfg(target_os = "linux")]
const RESERVED_BYTES: u64 = 256 << 20;

static FOLDER: OnceLock<PathBuf> = OnceLock::new();
/// The length of the block at each address, in whole pages.
static BLOCKS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

fn blocks() -> MutexGuard<'static, BTreeMap<usize, usize>> {
    BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn set_folder(folder: &Path) {
    FOLDER.get_or_init(|| folder.to_owned());
}

pub fn page_bytes() -> usize {
    // SAFETY: it only returns a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub fn bytes() -> usize {
    blocks().values().sum()
}

pub fn has(block: *mut u8) -> bool {
    blocks().contains_key(&block.addr())
}

/// `None` if the disk has no room.
#[cold]
pub fn allocate(size: usize) -> Option<*mut u8> {
    let (file, length) =
        (tempfile::tempfile_in(FOLDER.get()?).ok()?, size.next_multiple_of(page_bytes()));
    claim_room(&file, length)?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the system picks an unused address, and nobody else can reach the file.
    let block = unsafe {
        libc::mmap(std::ptr::null_mut(), length, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
    };
    (block != libc::MAP_FAILED).then(|| {
        blocks().insert(block.expose_provenance(), length);
        block.cast()
    })
}

/// Without this, a write to the block on a full disk would kill the process.
#[cfg(target_os = "linux")]
fn claim_room(file: &File, length: usize) -> Option<()> {
    // SAFETY: the descriptor is open, and `disk` is plain numbers.
    let is_claimed = unsafe {
        let mut disk: libc::statvfs = std::mem::zeroed();
        libc::fstatvfs(file.as_raw_fd(), &raw mut disk) == 0
            && u128::from(disk.f_bavail) * u128::from(disk.f_frsize)
                > length as u128 + u128::from(RESERVED_BYTES)
            && libc::posix_fallocate(file.as_raw_fd(), 0, length.try_into().ok()?) == 0
    };
    is_claimed.then_some(())
}

#[cfg(not(target_os = "linux"))]
fn claim_room(_: &File, _: usize) -> Option<()> {
    None
}

/// Cuts a block to `size`, or at 0 frees it. Tells whether it is one of these.
///
/// # Safety
/// The bytes past `size` must not be used again.
#[cold]
pub unsafe fn shrink(block: *mut u8, size: usize) -> bool {
    let (mut blocks, kept) = (blocks(), size.next_multiple_of(page_bytes()));
    let Some(length) = blocks.remove(&block.addr()) else { return false };
    blocks.extend((kept > 0).then_some((block.addr(), kept)));
    drop(blocks);
    // SAFETY: these are whole pages of the block, which the caller gives up.
    unsafe {
        let rest = block.add(kept).cast();
        #[cfg(target_os = "linux")]
        if kept > 0 {
            libc::madvise(rest, length - kept, libc::MADV_REMOVE);
        }
        libc::munmap(rest, length - kept);
    }
    true
}

/// Leaves every block's pages to the page cache, from where those in use come straight back.
pub fn release() {
    let mut next = 0;
    loop {
        // While it is held, no other memory can come to be at the block's address.
        let blocks = blocks();
        let Some((&address, &length)) = blocks.range(next..).next() else { return };
        // SAFETY: the pages of a shared mapping keep their contents.
        unsafe {
            libc::madvise(
                std::ptr::with_exposed_provenance_mut(address),
                length,
                libc::MADV_DONTNEED,
            )
        };
        next = address + length;
    }
}
