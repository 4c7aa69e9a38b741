//! Checkpoints: every index and document at one commit.
//!
//! The ledger, in sled, alone says what a checkpoint consists of, and holds its documents and small
//! runs. Large runs are segment files that it names. Segments are durable before the ledger names
//! them and are removed only after it has stopped naming them, so a crash at any point leaves one
//! complete checkpoint.

pub(crate) mod ledger;
mod manifest;
pub(crate) mod segment;
mod stored;
mod tree;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshet_types::Result;

use ledger::{Items, Ledger};
use manifest::{DOCUMENT, INDEX, POSITION, Position, SavedRun, to_json};
pub(crate) use stored::Reader;
pub use stored::StoredRun;

use crate::failure::{Doing, damaged};
use crate::files::{FileSystem, list_numbers, numbered_name};
use crate::folder::{self, FORMAT_VERSION};
use crate::run::Run;
use crate::store::Options;

/// Runs up to this size live in sled.
pub(crate) const SMALL_RUN_BYTES: usize = 64 << 10;
const SEGMENT: &str = "run";

#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    pub commit: u64,
    /// Catalog objects, schema versions and plans, by name.
    pub documents: BTreeMap<String, Arc<[u8]>>,
    /// Each index's runs. Indexes are recovered in order of their ids, and runs in the order given.
    pub indexes: Vec<(u128, Vec<StoredRun>)>,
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
        let (ledger, files) = (Ledger::open(path, options)?, &options.files);
        let reader = |path: &Path| -> Reader {
            let (files, path) = (files.clone(), path.to_owned());
            Box::new(move || files.read(&path))
        };
        let Loaded { checkpoint, position, saved } = load(path, ledger.items(), &reader)?;
        let (files, segments) = (files.clone(), path.join(folder::SEGMENTS));
        Ok((Self { files, segments, ledger, position, saved }, checkpoint))
    }

    pub fn commit(&self) -> u64 {
        self.position.commit
    }

    pub fn log_start(&self) -> u64 {
        self.position.log_start
    }

    pub fn save(&mut self, checkpoint: &Checkpoint, log_start: u64) -> Result<()> {
        let mut saved = HashMap::new();
        let mut items = self.save_runs(checkpoint, &mut saved).inspect_err(|_| {
            // On a full disk, the log has more need of the room.
            let _ = self.remove_unused_segments();
        })?;
        for (name, contents) in &checkpoint.documents {
            items.insert(format!("{DOCUMENT}{name}"), Arc::clone(contents));
        }
        let commit = checkpoint.commit;
        let position =
            Position { format_version: FORMAT_VERSION, commit, log_start, ..self.position };
        items.insert(POSITION.to_owned(), to_json(&position));
        // If this fails, the ledger may name either checkpoint's segments.
        self.saved.extend(&saved);
        self.ledger.replace(items)?;
        (self.position, self.saved) = (position, saved);
        Ok(())
    }

    /// Makes the segments durable, and gives the items of the indexes and of small runs.
    fn save_runs(
        &mut self,
        checkpoint: &Checkpoint,
        saved: &mut HashMap<u64, SavedRun>,
    ) -> Result<Items> {
        let mut items = Items::new();
        for (id, runs) in &checkpoint.indexes {
            let mut manifest = Vec::with_capacity(runs.len());
            for run in runs {
                let entry = match self.saved.get(&run.serial()).or(saved.get(&run.serial())) {
                    Some(entry) => *entry,
                    None => self.save_run(&*run.peek()?)?,
                };
                if entry.segment.is_none() {
                    let bytes = match self.ledger.items().get(&entry.item_name()) {
                        Some(known) => known.clone(),
                        None => run.peek()?.bytes().into(),
                    };
                    items.insert(entry.item_name(), bytes);
                }
                saved.insert(run.serial(), entry);
                manifest.push(entry);
            }
            items.insert(format!("{INDEX}{id:032x}"), to_json(&manifest));
        }
        self.files.sync_folder(&self.segments).doing("sync", &self.segments)?;
        Ok(items)
    }

    /// Numbers a run that is new, and writes its segment file if it is large.
    fn save_run(&mut self, run: &Run) -> Result<SavedRun> {
        let (number, bytes) = (self.position.next_run_number, run.bytes().len());
        self.position.next_run_number += 1;
        let path = self.segment_path(number);
        let segment = (bytes > SMALL_RUN_BYTES)
            .then(|| segment::write(&*self.files, &path, run).doing("write", &path))
            .transpose()?;
        Ok(SavedRun {
            number,
            schema_version: run.schema_version(),
            bytes,
            net_entries: run.net_entries(),
            segment,
        })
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
}

pub(crate) struct Loaded {
    pub checkpoint: Checkpoint,
    pub position: Position,
    saved: HashMap<u64, SavedRun>,
}

/// The checkpoint that a ledger describes. No segment is read yet.
pub(crate) fn load(
    folder: &Path,
    items: &Items,
    reader: &dyn Fn(&Path) -> Reader,
) -> Result<Loaded> {
    let unreadable =
        |name: &str| damaged(&folder.join(folder::SLED), format_args!("{name} is unreadable"));
    let (mut checkpoint, mut position) = (Checkpoint::default(), Position::default());
    let (mut runs, mut saved) = (HashMap::<u64, StoredRun>::new(), HashMap::new());
    let mut adopt = |entry: SavedRun| {
        let run = match (runs.get(&entry.number), entry.segment) {
            (Some(known), _) => known.clone(),
            (None, Some(_)) => {
                let path = folder.join(folder::SEGMENTS).join(numbered_name(entry.number, SEGMENT));
                StoredRun::segment(entry, path.clone(), reader(&path))
            }
            (None, None) => {
                let bytes = items.get(&entry.item_name());
                let run =
                    bytes.and_then(|bytes| Run::from_bytes(entry.schema_version, bytes.to_vec()));
                Arc::new(run.ok_or_else(|| unreadable(&entry.item_name()))?).into()
            }
        };
        runs.insert(entry.number, run.clone());
        saved.insert(run.serial(), entry);
        Ok(run)
    };
    for (name, contents) in items {
        if name == POSITION {
            position = serde_json::from_slice(contents).map_err(|_| unreadable(name))?;
        } else if let Some(name) = name.strip_prefix(DOCUMENT) {
            checkpoint.documents.insert(name.to_owned(), Arc::clone(contents));
        } else if let Some(id) = name.strip_prefix(INDEX) {
            let id = u128::from_str_radix(id, 16).map_err(|_| unreadable(name))?;
            let manifest: Vec<SavedRun> =
                serde_json::from_slice(contents).map_err(|_| unreadable(name))?;
            checkpoint
                .indexes
                .push((id, manifest.into_iter().map(&mut adopt).collect::<Result<_>>()?));
        }
    }
    checkpoint.commit = position.commit;
    Ok(Loaded { checkpoint, position, saved })
}
