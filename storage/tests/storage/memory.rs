//! A file system in memory that fails on request, and forgets what was not synced at a power cut.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshet_storage::{File, FileSystem, Options};
use parking_lot::{Mutex, MutexGuard};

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
}

#[derive(Default)]
struct Contents {
    current: Vec<u8>,
    durable: Vec<u8>,
}

impl Memory {
    pub fn options(&self) -> Options {
        Options { files: Arc::new(self.clone()), log_file_bytes: 1000, ..Options::default() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// Of what was not synced, only the sectors that `survives` picks by number are kept.
    pub fn cut_power(&self, survives: impl Fn(usize) -> bool) {
        let state = &mut *self.state();
        state.names = state.durable_names.clone();
        state.failing = 0..0;
        for Contents { current, durable } in &mut state.files {
            for (number, sector) in current.chunks(SECTOR_BYTES).enumerate() {
                if survives(number) {
                    overwrite(durable, sector, number * SECTOR_BYTES);
                }
            }
            current.clone_from(durable);
        }
    }

    fn change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.operations += 1;
        if state.failing.contains(&(state.operations - 1)) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(state)
    }
}

fn overwrite(file: &mut Vec<u8>, bytes: &[u8], offset: usize) {
    let missing = (offset + bytes.len()).saturating_sub(file.len());
    file.append(&mut vec![0; missing]);
    file[offset..][..bytes.len()].copy_from_slice(bytes);
}

impl FileSystem for Memory {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let state = &mut *self.change()?;
        let number = *state.names.entry(path.into()).or_insert_with(|| {
            state.files.push(Contents::default());
            state.files.len() - 1
        });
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
        let mut state = self.change()?;
        let number = state.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        state.names.insert(to.into(), number);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change()?.names.remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let state = &mut *self.change()?;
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

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut state = self.0.change()?;
        state.bytes_written += bytes.len();
        overwrite(&mut state.files[self.1].current, bytes, offset as usize);
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.change()?.files[self.1].current.resize(size as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.change()?;
        state.syncs += 1;
        let Contents { current, durable } = &mut state.files[self.1];
        durable.clone_from(current);
        Ok(())
    }
}
