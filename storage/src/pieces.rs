//! The runs that one node of a cluster holds for node 0, which names them by number.
//!
//! Each is a [plain] file in `pieces/`, and is durable before a commit names it. So a node has no
//! log, and nothing to recover. With a place for copies, a run is there too by then, in objects
//! named `piece.NODE.NUMBER.PART`, from which an empty machine reads it when it is first wanted.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{fs, io};

use freshet_types::{Error, Result, SqlState};
use parking_lot::Mutex;

use crate::failure::{Doing, damaged};
use crate::files::{self, Disk, FileSystem, if_found, list_numbers, numbered_name};
use crate::folder::{ANCHOR, Folder};
use crate::plain;
use crate::remote::Place;
use crate::run::Run;

const PIECES: &str = "pieces";
const EXTENSION: &str = "run";
const DRAFT: &str = "draft";
/// Says whose they are: the database's identity, and the node's number.
const OWNER: &str = "owner";
const OBJECT_BYTES: usize = 8 << 20;

type Slot = Arc<Mutex<Option<Arc<Run>>>>;

pub struct Pieces {
    folder: PathBuf,
    node: usize,
    database: Mutex<Option<u64>>,
    /// Each has a lock of its own, so that reading one file holds up no other run.
    loaded: Mutex<HashMap<u64, Slot>>,
    writers: Mutex<HashMap<u64, io::Result<JoinHandle<Result<()>>>>>,
    place: Option<Mutex<Box<dyn Place>>>,
    _lock: Option<Folder>,
}

impl Pieces {
    /// Node 0's folder must be locked by its [`Store`](crate::Store). Any other is locked here.
    pub fn open(data: &Path, node: usize, place: Option<Box<dyn Place>>) -> Result<Self> {
        if node > 0 && data.join(ANCHOR).exists() {
            return Err(misplaced(data, "holds a database, which only node 0 can serve"));
        }
        let lock = (node > 0).then(|| Folder::open(data)).transpose()?;
        let database = require_node(data, node)?;
        lock.iter().try_for_each(Folder::raise_format)?;
        let folder = data.join(PIECES);
        fs::create_dir_all(&folder)
            .and_then(|()| Disk.sync_folder(data))
            .doing("create", &folder)?;
        for number in list_numbers(&Disk, &folder, DRAFT).doing("list", &folder)? {
            Disk.remove(&folder.join(numbered_name(number, DRAFT)))
                .doing("remove from", &folder)?;
        }
        let (database, place) = (Mutex::new(database), place.map(Mutex::new));
        let (loaded, writers) = Default::default();
        Ok(Self { folder, node, database, loaded, writers, place, _lock: lock })
    }

    pub fn database(&self) -> Option<u64> {
        *self.database.lock()
    }

    /// The first database to ask keeps the folder, so no other can read or sweep it.
    pub fn claim(&self, database: u64) -> Result<()> {
        let mut owner = self.database.lock();
        if owner.is_none() {
            let line = format!("{database} {}\n", self.node);
            files::replace(&Disk, &self.folder, OWNER, line.as_bytes())
                .doing("write to", &self.folder)?;
        }
        if *owner.get_or_insert(database) == database {
            return Ok(());
        }
        Err(misplaced(&self.folder, "belongs to another database"))
    }

    /// The run can be read at once, and is written in the background.
    pub fn put(self: &Arc<Self>, number: u64, run: Run) {
        let (pieces, run) = (self.clone(), Arc::new(run));
        self.loaded.lock().insert(number, Arc::new(Mutex::new(Some(run.clone()))));
        let write = move || pieces.write(number, &run).and_then(|()| pieces.copy(number));
        let writer = thread::Builder::new().name("piece".to_owned()).spawn(write);
        self.writers.lock().insert(number, writer);
    }

    /// Returns once a run that was put is durable. It may be called once for each.
    pub fn sync(&self, number: u64) -> Result<()> {
        let writer = self.writers.lock().remove(&number);
        let writer = writer.ok_or_else(|| Error::new(SqlState::IO_ERROR, "it has restarted"))?;
        writer?.join().unwrap_or_else(|_| Err(Error::internal("writing a piece panicked")))
    }

    pub fn get(&self, number: u64) -> Result<Arc<Run>> {
        let slot = self.loaded.lock().entry(number).or_default().clone();
        let mut slot = slot.lock();
        if let Some(run) = &*slot {
            return Ok(run.clone());
        }
        let path = self.path(number);
        let found = if_found(fs::read(&path))
            .doing("read", &path)?
            .ok_or_else(|| damaged(&path, "it is missing"));
        let run = found.and_then(|bytes| Ok(plain::parse(bytes, &path)?.0)).or_else(|damage| {
            let run = self.copy_of(self.node, number)?.ok_or(damage)?;
            self.write(number, &run).map(|()| run)
        })?;
        Ok(slot.insert(Arc::new(run)).clone())
    }

    /// What the place has of any node's run.
    pub fn copy_of(&self, node: usize, number: u64) -> Result<Option<Run>> {
        let Some(mut place) = self.place.as_ref().map(Mutex::lock) else { return Ok(None) };
        let parts = (0..).map_while(|part| place.get(&object_name(node, number, part)).transpose());
        let bytes = parts.collect::<Result<Vec<_>>>()?.concat();
        let name = PathBuf::from(object_name(node, number, 0));
        (!bytes.is_empty()).then(|| Ok(plain::parse(bytes, &name)?.0)).transpose()
    }

    /// Frees their memory. The files stay, since a checkpoint may name them.
    pub fn release(&self, numbers: &[u64]) {
        self.writers.lock().retain(|number, _| !numbers.contains(number));
        let mut loaded = self.loaded.lock();
        let freed: Vec<_> = numbers.iter().map(|number| loaded.remove(number)).collect();
        drop((loaded, freed));
    }

    /// Removes the runs that are not needed, and copies those of `live` that the place lacks in part
    /// or in whole.
    pub fn sweep(&self, live: &[u64], is_needed: impl Fn(u64) -> bool) -> Result<()> {
        let found = list_numbers(&Disk, &self.folder, EXTENSION).doing("list", &self.folder)?;
        for number in found.iter().filter(|number| !is_needed(**number)) {
            self.release(&[*number]);
            if_found(Disk.remove(&self.path(*number))).doing("remove", &self.path(*number))?;
        }
        let Some(place) = &self.place else { return Ok(()) };
        // Node 0 also clears up after nodes that have left.
        let names: HashSet<String> = place.lock().list()?.into_iter().collect();
        for name in names.iter().filter(|name| {
            number_in(name).is_some_and(|(node, number)| {
                (node == self.node || self.node == 0) && !is_needed(number)
            })
        }) {
            place.lock().remove(name)?;
        }
        for number in found.into_iter().filter(|number| live.binary_search(number).is_ok()) {
            let path = self.path(number);
            let bytes = fs::metadata(&path).doing("read", &path)?.len() as usize;
            let mut parts = 0..bytes.div_ceil(OBJECT_BYTES);
            if !parts.all(|part| names.contains(&object_name(self.node, number, part))) {
                self.copy(number)?;
            }
        }
        Ok(())
    }

    fn write(&self, number: u64, run: &Run) -> Result<()> {
        let (path, draft) = (self.path(number), self.folder.join(numbered_name(number, DRAFT)));
        let written = plain::write(&Disk, &draft, run).and_then(|()| Disk.rename(&draft, &path));
        written
            .and_then(|()| Disk.sync_folder(&self.folder))
            .inspect_err(|_| _ = Disk.remove(&draft))
            .doing("write", &path)
    }

    /// The first part goes last, and so tells that all are there.
    fn copy(&self, number: u64) -> Result<()> {
        let Some(place) = &self.place else { return Ok(()) };
        let bytes = fs::read(self.path(number)).doing("read", &self.path(number))?;
        let mut parts = bytes.chunks(OBJECT_BYTES).enumerate().rev();
        parts.try_for_each(|(part, bytes)| {
            place.lock().put(&object_name(self.node, number, part), bytes)
        })
    }

    fn path(&self, number: u64) -> PathBuf {
        self.folder.join(numbered_name(number, EXTENSION))
    }
}

/// Fails if the folder is another node's. Gives its database, once it has one.
pub(crate) fn require_node(data: &Path, node: usize) -> Result<Option<u64>> {
    let path = data.join(PIECES).join(OWNER);
    let Some(line) = if_found(fs::read_to_string(&path)).doing("read", &path)? else {
        return Ok(None);
    };
    let numbers = line
        .trim()
        .split_once(' ')
        .and_then(|(database, node)| database.parse().ok().zip(node.parse::<usize>().ok()));
    match numbers.ok_or_else(|| damaged(&path, "it does not hold two numbers"))? {
        (database, owner) if owner == node => Ok(Some(database)),
        (_, owner) => Err(misplaced(data, &format!("belongs to node {owner} of a cluster"))),
    }
}

fn object_name(node: usize, number: u64, part: usize) -> String {
    format!("piece.{node}.{number}.{part}")
}

fn number_in(object: &str) -> Option<(usize, u64)> {
    let ["piece", node, number, _] = object.split('.').collect::<Vec<_>>()[..] else { return None };
    node.parse().ok().zip(number.parse().ok())
}

fn misplaced(folder: &Path, why: &str) -> Error {
    Error::new(
        SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
        format!("\"{}\" {why}", folder.display()),
    )
}
