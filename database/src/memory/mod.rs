//! The limit on memory.
//!
//! Tables and views keep to it by leaving their large runs to segments, which are read through a cache.
//! What a transaction or a backfill is still building is in large blocks of the heap. Past a share of
//! the limit, the [`Allocator`] takes such a block from a file instead. The system's page cache then
//! keeps the parts that are in use, and a thread gives the rest back.
//!
//! Sorts, joins and aggregates spill by themselves. Other small blocks cannot. If they fill the limit, the statement that holds them fails.

mod allocator;
pub mod huge_pages;
mod spill;

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub use allocator::{Allocator, is_trim_due, trim};
use freshet_storage::{Cache, Options};
use freshet_types::{Error, Result, SqlState};

pub const MIN_LIMIT: usize = 128 << 20;
/// Sorts, joins and aggregates may hold one part in so many of the limit.
const QUERY_SHARE: usize = 4;
/// The same for the cache of blocks, and for the large runs that stay in memory.
const CACHE_SHARE: usize = 4;
const RESIDENT_SHARE: usize = 8;
/// What the program and its work need, however small the cache.
const BASE_BYTES: usize = 96 << 20;
/// No faster than this can memory be filled, which says how long the limit may go unwatched.
const BYTES_PER_MILLISECOND: usize = 8 << 20;

static LIMIT: OnceLock<usize> = OnceLock::new();
/// The heap alone is over the limit.
static IS_EXHAUSTED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The heap that this thread has taken, less what it has freed, since its statement began. It starts
    /// at what the thread has taken for the cache, since no statement holds that.
    static GROWTH: Cell<isize> = const { Cell::new(0) };
}

/// Three quarters of what the machine has, or of what the process or any group that it is in may use.
pub fn default_limit() -> Option<usize> {
    let number = |text: &str| text.split_whitespace().next()?.parse::<usize>().ok();
    let machine =
        number(fs::read_to_string("/proc/meminfo").ok()?.strip_prefix("MemTotal:")?)? << 10;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let groups =
        groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => Some(("", path, "memory.max")),
            [_, "memory", path] => Some(("/memory", path, "memory.limit_in_bytes")),
            _ => None,
        });
    let limits = groups.flat_map(|(root, path, file)| {
        Path::new(path).ancestors().filter_map(move |group| {
            number(
                &fs::read_to_string(format!("/sys/fs/cgroup{root}{}/{file}", group.display()))
                    .ok()?,
            )
        })
    });
    let own = fs::read_to_string("/proc/self/limits").unwrap_or_default();
    let own = own.lines().find_map(|line| number(line.strip_prefix("Max data size")?));
    Some((limits.chain(own).fold(machine, usize::min) / 4 * 3).max(MIN_LIMIT))
}

/// Holds the process to a limit from now on, if it uses the [`Allocator`]. Blocks spill into `folder`.
pub fn limit(bytes: usize, folder: &Path) -> Result<()> {
    resident().ok_or_else(|| Error::unsupported("a memory limit on a system other than Linux"))?;
    spill::set_folder(folder);
    freshet_executor::limit_memory(bytes / QUERY_SHARE, folder);
    LIMIT.get_or_init(|| bytes);
    std::thread::Builder::new().name("memory".to_owned()).spawn(move || watch(bytes))?;
    Ok(())
}

/// Options that give storage its shares of the limit, if one is set.
pub fn storage_options() -> Options {
    let mut options = Options::default();
    if let Some(limit) = LIMIT.get() {
        options.cache_bytes = (limit - BASE_BYTES) / CACHE_SHARE;
        options.resident_bytes = options.resident_bytes.min(limit / RESIDENT_SHARE);
    }
    options
}

fn watch(limit: usize) {
    while let Some(Resident { all, heap }) = resident() {
        IS_EXHAUSTED.store(heap > limit, Relaxed);
        if all > limit {
            spill::release();
        }
        let patience = limit.saturating_sub(all) / BYTES_PER_MILLISECOND;
        std::thread::sleep(Duration::from_millis(patience.clamp(5, 1000) as u64));
    }
}

pub struct Resident {
    pub all: usize,
    pub heap: usize,
}

pub fn resident() -> Option<Resident> {
    let pages = fs::read_to_string("/proc/self/statm").ok()?;
    let mut bytes = pages
        .split(' ')
        .skip(1)
        .map(|pages| Some(pages.parse::<usize>().ok()? * spill::page_bytes()));
    let (all, of_files) = (bytes.next()??, bytes.next()??);
    Some(Resident { all, heap: all.saturating_sub(of_files) })
}

/// The limit, and how much has spilled.
pub fn figures() -> (Option<usize>, usize) {
    (LIMIT.get().copied(), spill::bytes() + freshet_executor::spilled_bytes() as usize)
}

pub fn begin_statement() {
    GROWTH.set(Cache::taken_by_thread());
}

/// Fails if memory has run out, and this thread's statement holds a good part of it.
pub fn check() -> Result<()> {
    let Some(limit) = LIMIT.get().filter(|_| IS_EXHAUSTED.load(Relaxed)) else { return Ok(()) };
    if GROWTH.get() - Cache::taken_by_thread() <= (limit / 16) as isize {
        return Ok(());
    }
    // The allocator may only be slow to give back what has been freed.
    trim();
    if resident().is_some_and(|resident| resident.heap <= *limit) {
        IS_EXHAUSTED.store(false, Relaxed);
        return Ok(());
    }
    let detail = format!("The server is at its limit of {} MiB.", limit >> 20);
    Err(Error::new(SqlState::OUT_OF_MEMORY, "out of memory").with_detail(detail))
}
