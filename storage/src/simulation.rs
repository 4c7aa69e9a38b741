//! For tests: a file system in memory that fails on request, and forgets what was not synced at a
//! power cut.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::{File, FileSystem, Options};

const SECTOR_BYTES: usize = 512;

#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
    files: Vec<Contents>,
    /// Counts the operations that change something.
    pub operations: usize,
    pub syncs: usize,
    pub bytes_written: usize,
    pub failing: std::ops::Range<usize>,
    pub fault: Fault,
    /// How long a sync takes, during which other threads go on.
    pub sync_time: Duration,
}

/// A write that fails is half done. A sync that fails forgets what it was to write, as Linux does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fault {
    /// Every operation fails.
    #[default]
    Device,
    /// Those fail that may need room.
    Full,
}

#[derive(Default)]
struct Contents {
    current: Vec<u8>,
    durable: Vec<u8>,
    /// The sectors that the next sync writes.
    dirty: BTreeSet<usize>,
}

impl Contents {
    fn save(&mut self, mut survives: impl FnMut(usize) -> bool) {
        for number in std::mem::take(&mut self.dirty).into_iter().filter(|it| survives(*it)) {
            let sector = self.current.chunks(SECTOR_BYTES).nth(number).unwrap_or_default();
            if !sector.is_empty() {
                overwrite(&mut self.durable, sector, number * SECTOR_BYTES);
            }
        }
    }
}

impl Memory {
    pub fn options(&self) -> Options {
        Options {
            files: Arc::new(self.clone()),
            log_file_bytes: 1000,
            resident_bytes: 0,
            cache_bytes: 64 << 10,
            ..Options::default()
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// Of what was not synced, only the sectors that `survives` picks by number are kept.
    pub fn cut_power(&self, mut survives: impl FnMut(usize) -> bool) {
        let state = &mut *self.state();
        state.names = state.durable_names.clone();
        state.failing = 0..0;
        for contents in &mut state.files {
            contents.save(&mut survives);
            contents.current.clone_from(&contents.durable);
        }
    }

    fn change(&self, needs_room: bool) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.operations += 1;
        match state.fault {
            _ if !state.failing.contains(&(state.operations - 1)) => Ok(state),
            Fault::Device => Err(io::Error::other("the device has failed")),
            Fault::Full if needs_room => Err(io::ErrorKind::StorageFull.into()),
            Fault::Full => Ok(state),
        }
    }
}

fn overwrite(file: &mut Vec<u8>, bytes: &[u8], offset: usize) {
    let missing = (offset + bytes.len()).saturating_sub(file.len());
    file.append(&mut vec![0; missing]);
    file[offset..][..bytes.len()].copy_from_slice(bytes);
}

impl FileSystem for Memory {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let is_new = !self.state().names.contains_key(path);
        let state = &mut *self.change(is_new)?;
        let number = *state.names.entry(path.into()).or_insert_with(|| {
            state.files.push(Contents::default());
            state.files.len() - 1
        });
        Ok(Box::new(Handle(self.clone(), number)))
    }

    fn open_to_read(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let number = *self.state().names.get(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(Handle(self.clone(), number)))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let state = self.state();
        Ok(state.files[*state.names.get(path).ok_or(io::ErrorKind::NotFound)?].current.clone())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let state = self.state();
        let inside = state.names.keys().filter(|path| path.parent() == Some(folder));
        Ok(inside.map(|path| path.file_name().unwrap().to_str().unwrap().into()).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.change(false)?;
        let number = state.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        state.names.insert(to.into(), number);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change(false)?.names.remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let state = &mut *self.change(false)?;
        state.durable_names.retain(|path, _| path.parent() != Some(folder));
        let inside = state.names.iter().filter(|(path, _)| path.parent() == Some(folder));
        state.durable_names.extend(inside.map(|(path, number)| (path.clone(), *number)));
        Ok(())
    }
}

struct Handle(Memory, usize);

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.state().files[self.1].current.len() as u64)
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let (state, start) = (self.0.state(), offset as usize);
        let found = state.files[self.1].current.get(start..start + bytes.len());
        bytes.copy_from_slice(found.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let outcome = self.0.change(true).map(drop);
        let (bytes, offset) =
            (&bytes[..bytes.len() >> u8::from(outcome.is_err())], offset as usize);
        let mut state = self.0.state();
        state.bytes_written += bytes.len();
        let Contents { current, dirty, .. } = &mut state.files[self.1];
        overwrite(current, bytes, offset);
        dirty.extend(offset / SECTOR_BYTES..(offset + bytes.len()).div_ceil(SECTOR_BYTES));
        outcome
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.change(false)?.files[self.1].current.resize(size as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let time = self.0.state().sync_time;
        std::thread::sleep(time);
        let has_grown = |contents: &Contents| contents.current.len() > contents.durable.len();
        let needs_room = has_grown(&self.0.state().files[self.1]);
        let outcome = self.0.change(needs_room).map(drop);
        let mut state = self.0.state();
        state.syncs += 1;
        let contents = &mut state.files[self.1];
        contents.save(|_| outcome.is_ok());
        outcome.inspect(|()| contents.durable.resize(contents.current.len(), 0))
    }
}
