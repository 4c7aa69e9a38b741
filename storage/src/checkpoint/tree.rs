//! The one module that touches sled, and the precautions that sled needs.
//!
//! - sled's `flush` neither writes file metadata nor empties the drive's cache, so we sync its
//!   file ourselves.
//! - A large tree node becomes a file in `blobs/` that sled never syncs. Items are therefore cut
//!   into small values, keyed by the hash of the item's name and the number of the piece.
//! - A kill during `open` or creation can leave a store that never opens again. So unfinished
//!   snapshots are removed first, and a store is created under another name.
//! - sled holds its lock for a moment after being dropped, and may panic on a damaged file.

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use freshet_types::Result;
use xxhash_rust::xxh3::xxh3_128;

use super::ledger::{Items, Seal, read_dump};
use crate::encoding::put_bytes;
use crate::failure::{Doing, damaged};
use crate::files::{Disk, FileSystem, if_found};

const VALUE_BYTES: usize = 2 << 10;
const CACHE_BYTES: u64 = 16 << 20;
const SEAL_KEY: &[u8] = b"seal";
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

pub struct Tree {
    path: PathBuf,
    db: sled::Db,
    /// Our own handle on sled's data file.
    file: fs::File,
}

impl Tree {
    /// Builds a store and moves it into place. A crash leaves the old one, the new one or none.
    pub fn create(path: &Path, seal: Seal, items: &Items) -> Result<()> {
        let (draft, old) = (path.with_extension("new"), path.with_extension("old"));
        for leftover in [&draft, &old] {
            if_found(fs::remove_dir_all(leftover)).doing("remove", leftover)?;
        }
        Self::start(&draft).doing("create", &draft)?.update(&Items::new(), items, seal)?;
        let switch = || {
            if_found(fs::rename(path, &old))?;
            fs::rename(&draft, path)?;
            Disk.sync_folder(&path.join(".."))?;
            if_found(fs::remove_dir_all(&old)).map(drop)
        };
        switch().doing("create", path)
    }

    /// Opens a store and reads all of it. The contents are `None` if they make no sense.
    pub fn open(path: &Path) -> Result<(Self, Option<(Seal, Items)>)> {
        let open = || -> io::Result<_> {
            for name in Disk.list(path)? {
                if name.starts_with("snap.") && name.ends_with(".generating") {
                    fs::remove_file(path.join(name))?;
                }
            }
            let tree = Self::start(path)?;
            let contents = tree.read()?;
            Ok((tree, contents))
        };
        match panic::catch_unwind(AssertUnwindSafe(open)) {
            Ok(opened) => opened.doing("open", path),
            Err(_) => Err(damaged(path, "sled cannot read it")),
        }
    }

    fn start(path: &Path) -> io::Result<Self> {
        let start = Instant::now();
        let db = loop {
            let config = sled::Config::new()
                .path(path)
                .cache_capacity(CACHE_BYTES)
                .mode(sled::Mode::LowSpace)
                .flush_every_ms(Some(500));
            match config.open() {
                Err(error) if is_lock_error(&error) && start.elapsed() < LOCK_PATIENCE => {
                    thread::sleep(Duration::from_millis(2));
                }
                opened => break opened?,
            }
        };
        // What sled recovered may never have been synced, nor does it sync its other files.
        let file = fs::File::open(path.join("db"))?;
        file.sync_data()?;
        fs::File::open(path.join("conf"))?.sync_data()?;
        Disk.sync_folder(path)?;
        Ok(Self { path: path.to_owned(), db, file })
    }

    /// An item's pieces are adjacent and in order, so the values laid end to end are a dump.
    fn read(&self) -> io::Result<Option<(Seal, Items)>> {
        let (mut seal, mut dump) = (None, Vec::new());
        for entry in self.db.iter() {
            let (key, value) = entry?;
            if key == SEAL_KEY {
                seal = Seal::take(&mut &*value);
            } else {
                dump.extend_from_slice(&value);
            }
        }
        Ok(seal.zip(read_dump(&dump)))
    }

    /// Goes from `old` to `new` in one durable transaction.
    pub fn update(&self, old: &Items, new: &Items, seal: Seal) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (name, contents) in old.iter().filter(|(name, it)| new.get(*name) != Some(it)) {
            for_each_piece(name, contents, |key, _| batch.remove(key));
        }
        for (name, contents) in new.iter().filter(|(name, it)| old.get(*name) != Some(it)) {
            for_each_piece(name, contents, |key, value| batch.insert(key, value));
        }
        batch.insert(SEAL_KEY, seal.to_bytes());
        let commit = || {
            self.db.apply_batch(batch)?;
            self.db.flush()?;
            self.file.sync_data()
        };
        commit().doing("write", &self.path)
    }

    pub fn size_on_disk(&self) -> Result<u64> {
        Ok(self.file.metadata().doing("read", &self.path)?.len())
    }
}

fn for_each_piece(name: &str, contents: &[u8], mut visit: impl FnMut(&[u8], &[u8])) {
    let mut item = Vec::new();
    for part in [name.as_bytes(), contents] {
        put_bytes(&mut |bytes| item.extend_from_slice(bytes), part);
    }
    let hash = xxh3_128(name.as_bytes()).to_be_bytes();
    for (number, piece) in (0u32..).zip(item.chunks(VALUE_BYTES)) {
        visit(&[&hash[..], &number.to_be_bytes()].concat(), piece);
    }
}

/// sled reports a held lock only in words.
fn is_lock_error(error: &sled::Error) -> bool {
    matches!(error, sled::Error::Io(error) if error.to_string().contains("acquire lock"))
}
