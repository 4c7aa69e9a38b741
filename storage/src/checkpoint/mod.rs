//! Checkpoints: every index and document at one commit.
//!
//! The ledger, in sled, alone says what a checkpoint consists of, and holds its documents and small
//! runs. Large runs are segment files that it names. Segments are durable before the ledger names
//! them and are removed only after it has stopped naming them, so a crash at any point leaves one
//! complete checkpoint.

mod format_1;
pub(crate) mod ledger;
mod manifest;
mod tree;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use freshet_types::Result;

use ledger::{Items, Ledger};
use manifest::{DOCUMENT, INDEX, POSITION, Position, SavedRun, to_json};

use crate::failure::damaged;
use crate::folder::{self, FORMAT_VERSION};
use crate::run::Run;
use crate::segments::{Segment, Segments};
use crate::store::Options;

/// Runs up to this size live in sled.
pub const SMALL_RUN_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    pub commit: u64,
    /// Catalog objects, schema versions and plans, by name.
    pub documents: BTreeMap<String, Arc<[u8]>>,
    /// Each index's runs. Indexes are recovered in order of their ids, and runs in the order given.
    pub indexes: Vec<(u128, Vec<Arc<Run>>)>,
}

/// How each run of a checkpoint is saved, by its [serial](Run::serial). This keeps its segment's file.
type Saved = HashMap<u64, (SavedRun, Option<Arc<Segment>>)>;

/// The saved checkpoint, and the means to replace it.
pub(crate) struct Checkpoints {
    segments: Arc<Segments>,
    ledger: Ledger,
    position: Position,
    saved: Saved,
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        self.segments.let_go();
    }
}

impl Checkpoints {
    pub fn open(path: &Path, options: &Options) -> Result<(Self, Checkpoint)> {
        let ledger = Ledger::open(path, options)?;
        let Loaded { checkpoint, position, segments, saved } = load(path, ledger.items(), options)?;
        segments.take_over(position.next_run_number);
        Ok((Self { segments, ledger, position, saved }, checkpoint))
    }

    pub fn segments(&self) -> &Arc<Segments> {
        &self.segments
    }

    pub fn commit(&self) -> u64 {
        self.position.commit
    }

    pub fn log_start(&self) -> u64 {
        self.position.log_start
    }

    pub fn save(&mut self, checkpoint: &Checkpoint, log_start: u64) -> Result<()> {
        let mut saved = Saved::new();
        let mut items = self.save_runs(checkpoint, &mut saved)?;
        for (name, contents) in &checkpoint.documents {
            items.insert(format!("{DOCUMENT}{name}"), Arc::clone(contents));
        }
        let position = Position {
            format_version: FORMAT_VERSION,
            commit: checkpoint.commit,
            log_start,
            next_run_number: self.segments.next_number(),
        };
        items.insert(POSITION.to_owned(), to_json(&position));
        // If this fails, the ledger may name either checkpoint's segments.
        self.saved.extend(saved.clone());
        self.ledger.replace(items)?;
        self.position = position;
        for (serial, (_, segment)) in std::mem::replace(&mut self.saved, saved) {
            if let Some(segment) = segment.filter(|_| !self.saved.contains_key(&serial)) {
                self.segments.retire(serial, &segment)?;
            }
        }
        Ok(())
    }

    /// Makes the segments durable, and gives the items of the indexes and of small runs.
    fn save_runs(&self, checkpoint: &Checkpoint, saved: &mut Saved) -> Result<Items> {
        let mut items = Items::new();
        for (id, runs) in &checkpoint.indexes {
            let mut manifest = Vec::with_capacity(runs.len());
            for run in runs {
                let known = self.saved.get(&run.serial()).or(saved.get(&run.serial()));
                let (entry, segment) = known.cloned().map_or_else(|| self.save_run(run), Ok)?;
                if entry.is_in_sled() {
                    let bytes = match self.ledger.items().get(&entry.item_name()) {
                        Some(known) => known.clone(),
                        None => run.bytes().into(),
                    };
                    items.insert(entry.item_name(), bytes);
                }
                saved.insert(run.serial(), (entry, segment));
                manifest.push(entry);
            }
            items.insert(format!("{INDEX}{id:032x}"), to_json(&manifest));
        }
        self.segments.sync_folder()?;
        Ok(items)
    }

    /// Numbers a run that is new, or if it is large, sees that it has a segment.
    fn save_run(&self, run: &Run) -> Result<(SavedRun, Option<Arc<Segment>>)> {
        let mut segment = None;
        if run.size_bytes() > SMALL_RUN_BYTES || run.is_filed() {
            segment = self.segments.file(run)?.segment().cloned();
        }
        let entry = SavedRun {
            number: segment
                .as_ref()
                .map_or_else(|| self.segments.take_number(), |it| it.file.number),
            schema_version: run.schema_version(),
            blocks: segment.as_ref().map(|segment| segment.summary),
            segment: None,
        };
        Ok((entry, segment))
    }

    /// Removes the segments that the checkpoint does not name. No other may have been written yet.
    pub fn remove_leftovers(&self) -> Result<()> {
        let named = self.saved.values().filter_map(|(_, segment)| segment.as_ref());
        self.segments.remove_all_but(&named.map(|segment| segment.file.number).collect())
    }
}

pub(crate) struct Loaded {
    pub checkpoint: Checkpoint,
    pub position: Position,
    segments: Arc<Segments>,
    saved: Saved,
}

/// The checkpoint that a ledger describes. No segment is read yet, unless it is of format 1.
pub(crate) fn load(folder: &Path, items: &Items, options: &Options) -> Result<Loaded> {
    let unreadable =
        |name: &str| damaged(&folder.join(folder::SLED), format_args!("{name} is unreadable"));
    let segments = Segments::new(folder.join(folder::SEGMENTS), options);
    let (mut checkpoint, mut position) = (Checkpoint::default(), Position::default());
    let (mut runs, mut saved) = (HashMap::<u64, Arc<Run>>::new(), Saved::new());
    let mut adopt = |entry: SavedRun| -> Result<Arc<Run>> {
        if let Some(known) = runs.get(&entry.number) {
            return Ok(known.clone());
        }
        let mut run = if entry.is_in_sled() {
            let bytes = items.get(&entry.item_name());
            let run = bytes.and_then(|bytes| Run::from_bytes(entry.schema_version, bytes.to_vec()));
            run.ok_or_else(|| unreadable(&entry.item_name()))?
        } else {
            let summary = entry.blocks.unwrap_or_else(format_1::unreadable);
            segments.open(entry.number, entry.schema_version, summary)
        };
        saved.insert(run.serial(), (entry, run.segment().cloned()));
        if entry.segment.is_some() {
            run = format_1::read(&*options.files, &segments, &entry)?.unwrap_or(run);
        }
        Ok(runs.entry(entry.number).or_insert(Arc::new(run)).clone())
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
    Ok(Loaded { checkpoint, position, segments, saved })
}
