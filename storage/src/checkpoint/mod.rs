//! Checkpoints: every index and document at one commit.
//!
//! The ledger, in sled, alone says what a checkpoint consists of, and holds its documents and small
//! runs. Large runs are segment files that it names. Segments are durable before the ledger names
//! them and are removed only after it has stopped naming them, so a crash at any point leaves one
//! complete checkpoint.

mod ledger;
mod manifest;
mod segment;
mod tree;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use freshet_types::Result;
use parking_lot::Mutex;

use ledger::{Items, Ledger};
use manifest::{DOCUMENT, INDEX, POSITION, Position, SavedRun, to_json};

use crate::failure::{Doing, damaged};
use crate::files::{FileSystem, list_numbers, numbered_name};
use crate::folder::{self, FORMAT_VERSION};
use crate::run::Run;
use crate::store::Options;

/// Runs up to this size live in sled.
const SMALL_RUN_BYTES: usize = 64 << 10;
const SEGMENT: &str = "run";

#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    pub commit: u64,
    /// Catalog objects, schema versions and plans, by name.
    pub documents: BTreeMap<String, Arc<[u8]>>,
    /// Each index's runs. Indexes are recovered in order of their ids, and runs in the order given.
    pub indexes: Vec<(u128, Vec<Arc<Run>>)>,
}

/// The saved checkpoint, and the means to replace it.
pub(crate) struct Checkpoints {
    files: Arc<dyn FileSystem>,
    segments: PathBuf,
    ledger: Ledger,
    position: Position,
    /// By [`Run::serial`].
    saved: HashMap<u64, SavedRun>,
}

impl Checkpoints {
    pub fn open(path: &Path, options: &Options) -> Result<(Self, Checkpoint)> {
        let mut checkpoints = Self {
            files: Arc::clone(&options.files),
            segments: path.join(folder::SEGMENTS),
            ledger: Ledger::open(path, options)?,
            position: Position::default(),
            saved: HashMap::new(),
        };
        let checkpoint = checkpoints.load()?;
        Ok((checkpoints, checkpoint))
    }

    pub fn commit(&self) -> u64 {
        self.position.commit
    }

    pub fn log_start(&self) -> u64 {
        self.position.log_start
    }

    pub fn save(&mut self, checkpoint: &Checkpoint, log_start: u64) -> Result<()> {
        let (mut items, mut saved) = (Items::new(), HashMap::new());
        for (name, contents) in &checkpoint.documents {
            items.insert(format!("{DOCUMENT}{name}"), Arc::clone(contents));
        }
        for (id, runs) in &checkpoint.indexes {
            let mut manifest = Vec::with_capacity(runs.len());
            for run in runs {
                let entry = self.save_run(run)?;
                if entry.segment.is_none() {
                    let known = self.ledger.items().get(&entry.item_name()).cloned();
                    items.insert(entry.item_name(), known.unwrap_or_else(|| run.bytes().into()));
                }
                saved.insert(run.serial(), entry);
                manifest.push(entry);
            }
            items.insert(format!("{INDEX}{id:032x}"), to_json(&manifest));
        }
        self.files.sync_folder(&self.segments).doing("sync", &self.segments)?;

        let commit = checkpoint.commit;
        let position =
            Position { format_version: FORMAT_VERSION, commit, log_start, ..self.position };
        items.insert(POSITION.to_owned(), to_json(&position));
        self.ledger.replace(items)?;
        (self.position, self.saved) = (position, saved);
        Ok(())
    }

    /// Numbers a run that is new, and writes its segment file if it is large.
    fn save_run(&mut self, run: &Run) -> Result<SavedRun> {
        if let Some(saved) = self.saved.get(&run.serial()) {
            return Ok(*saved);
        }
        let (number, bytes) = (self.position.next_run_number, run.bytes().len());
        self.position.next_run_number += 1;
        let path = self.segment_path(number);
        let segment = (bytes > SMALL_RUN_BYTES)
            .then(|| segment::write(&*self.files, &path, run).doing("write", &path))
            .transpose()?;
        let saved = SavedRun { number, schema_version: run.schema_version(), bytes, segment };
        self.saved.insert(run.serial(), saved);
        Ok(saved)
    }

    pub fn remove_unused_segments(&self) -> Result<()> {
        let segments = self.saved.values().filter(|run| run.segment.is_some());
        let used: HashSet<u64> = segments.map(|run| run.number).collect();
        let found = list_numbers(&*self.files, &self.segments, SEGMENT);
        for number in found.doing("list", &self.segments)? {
            if !used.contains(&number) {
                let path = self.segment_path(number);
                self.files.remove(&path).doing("remove", &path)?;
            }
        }
        Ok(())
    }

    fn segment_path(&self, number: u64) -> PathBuf {
        self.segments.join(numbered_name(number, SEGMENT))
    }

    fn load(&mut self) -> Result<Checkpoint> {
        let (mut documents, mut manifests) = (BTreeMap::new(), Vec::<(u128, Vec<SavedRun>)>::new());
        for (name, contents) in self.ledger.items() {
            let unreadable = || damaged(&self.ledger.path(), format_args!("{name} is unreadable"));
            if name == POSITION {
                self.position = serde_json::from_slice(contents).map_err(|_| unreadable())?;
            } else if let Some(name) = name.strip_prefix(DOCUMENT) {
                documents.insert(name.to_owned(), Arc::clone(contents));
            } else if let Some(id) = name.strip_prefix(INDEX) {
                let id = u128::from_str_radix(id, 16).map_err(|_| unreadable())?;
                manifests.push((id, serde_json::from_slice(contents).map_err(|_| unreadable())?));
            }
        }
        let loaded = self.load_runs(manifests.iter().flat_map(|(_, runs)| runs).collect())?;
        let mut adopt = |saved: SavedRun| {
            let run = Arc::clone(&loaded[&saved.number]);
            self.saved.insert(run.serial(), saved);
            run
        };
        let indexes = manifests
            .into_iter()
            .map(|(id, runs)| (id, runs.into_iter().map(&mut adopt).collect()))
            .collect();
        Ok(Checkpoint { commit: self.position.commit, documents, indexes })
    }

    /// Reads, checks and indexes runs on every core, the largest first.
    fn load_runs(&self, mut wanted: Vec<&SavedRun>) -> Result<HashMap<u64, Arc<Run>>> {
        wanted.sort_unstable_by_key(|run| (Reverse(run.bytes), run.number));
        wanted.dedup_by_key(|run| run.number);
        let threads = thread::available_parallelism().map_or(1, usize::from).min(wanted.len());
        let queue = Mutex::new(wanted.into_iter());
        let work = || -> Vec<_> {
            std::iter::from_fn(|| queue.lock().next())
                .map(|saved| Ok((saved.number, Arc::new(self.load_run(saved)?))))
                .collect()
        };
        thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|worker| worker.join().expect("no panic")).collect()
        })
    }

    fn load_run(&self, saved: &SavedRun) -> Result<Run> {
        if let Some(checksum) = saved.segment {
            return segment::read(&*self.files, &self.segment_path(saved.number), saved, checksum);
        }
        let name = saved.item_name();
        let bytes = self.ledger.items().get(&name);
        bytes
            .and_then(|bytes| Run::from_bytes(saved.schema_version, bytes.to_vec()))
            .ok_or_else(|| damaged(&self.ledger.path(), format_args!("{name} is unreadable")))
    }
}
