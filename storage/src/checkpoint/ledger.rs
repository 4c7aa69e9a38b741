//! The ledger: named items, replaced atomically in sled and verified against an anchor file.
//!
//! A damaged sled can roll back, or mix old values with new, and report nothing. So each
//! replacement stores a [`Seal`], and then writes the seal and a dump of all items to the anchor.
//! A sled that is behind the anchor or does not match its own seal is refused. A sled folder that
//! is missing is built from the dump, which is both how it is repaired and how it is compacted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshet_types::Result;
use xxhash_rust::xxh3::Xxh3;

use super::tree::Tree;
use crate::encoding::{put_bytes, take_bytes, take_string, take_u64};
use crate::failure::{Doing, damaged};
use crate::files::{self, if_found};
use crate::folder::{ANCHOR, LOG, SEGMENTS, SLED};
use crate::store::Options;

const REPAIR: &str = "Run freshet repair, which rebuilds it from its copy.";

pub type Items = BTreeMap<String, Arc<[u8]>>;

/// Counts replacements, and sums up the items that the last one left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seal {
    generation: u64,
    checksum: u64,
}

impl Seal {
    fn new(generation: u64, items: &Items) -> Self {
        let mut hasher = Xxh3::with_seed(generation);
        dump(items, |piece| hasher.update(piece));
        Self { generation, checksum: hasher.digest() }
    }

    fn matches(self, items: &Items) -> bool {
        self == Self::new(self.generation, items)
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [self.generation.to_le_bytes(), self.checksum.to_le_bytes()].concat()
    }

    pub fn take(input: &mut &[u8]) -> Option<Self> {
        Some(Self { generation: take_u64(input)?, checksum: take_u64(input)? })
    }
}

pub struct Ledger {
    folder: PathBuf,
    options: Options,
    /// `None` after a failed write, from which sled does not recover.
    tree: Option<Tree>,
    seal: Seal,
    items: Items,
}

impl Ledger {
    pub fn open(folder: &Path, options: &Options) -> Result<Self> {
        let path = folder.join(SLED);
        let anchor = read_anchor(folder, options)?;
        if !path.try_exists().doing("open", &path)? {
            match &anchor {
                Some((seal, items)) => Tree::create(&path, *seal, items)?,
                None => create_empty(folder, options)?,
            }
        }
        let anchored = anchor.map(|(seal, _)| seal);
        let (tree, seal, items) = open_verified(&path, anchored).map_err(|error| {
            if anchored.is_none() {
                return error;
            }
            error.with_hint(REPAIR)
        })?;
        let ledger =
            Self { folder: folder.into(), options: options.clone(), tree: Some(tree), seal, items };
        if anchored != Some(seal) {
            ledger.write_anchor()?;
        }
        Ok(ledger)
    }

    fn path(&self) -> PathBuf {
        self.folder.join(SLED)
    }

    pub fn items(&self) -> &Items {
        &self.items
    }

    /// Makes `items` the whole contents, durably. Only the differences are written to sled.
    pub fn replace(&mut self, items: Items) -> Result<()> {
        let (seal, path) = (Seal::new(self.seal.generation + 1, &items), self.path());
        let old = std::mem::replace(&mut self.items, items);
        self.seal = seal;
        // sled's files creep upwards however little is live.
        let live: u64 = self.items.values().map(|contents| contents.len() as u64).sum();
        let is_compact = |tree: &Tree| {
            tree.size_on_disk().is_ok_and(|size| size <= 4 * live + self.options.sled_slack_bytes)
        };
        self.tree = Some(match self.tree.take().filter(is_compact) {
            Some(tree) => tree.update(&old, &self.items, seal).map(|()| tree)?,
            None => {
                Tree::create(&path, seal, &self.items)?;
                open_verified(&path, Some(seal))?.0
            }
        });
        self.write_anchor()
    }

    fn write_anchor(&self) -> Result<()> {
        let mut bytes = self.seal.to_bytes();
        dump(&self.items, |piece| bytes.extend_from_slice(piece));
        files::replace(&*self.options.files, &self.folder, ANCHOR, &bytes)
            .doing("write", &self.folder.join(ANCHOR))
    }
}

fn dump(items: &Items, mut output: impl FnMut(&[u8])) {
    for (name, contents) in items {
        put_bytes(&mut output, name.as_bytes());
        put_bytes(&mut output, contents);
    }
}

/// Reads items laid end to end, each a name and its contents.
pub fn read_dump(mut input: &[u8]) -> Option<Items> {
    let mut items = Items::new();
    while !input.is_empty() {
        items.insert(take_string(&mut input)?, take_bytes(&mut input)?.into());
    }
    Some(items)
}

pub fn read_anchor(folder: &Path, options: &Options) -> Result<Option<(Seal, Items)>> {
    let path = folder.join(ANCHOR);
    let Some(bytes) = if_found(options.files.read(&path)).doing("read", &path)? else {
        return Ok(None);
    };
    let mut input = bytes.as_slice();
    match Seal::take(&mut input).zip(read_dump(input)) {
        Some((seal, items)) if seal.matches(&items) => Ok(Some((seal, items))),
        _ => Err(damaged(&path, "it fails its checksum").with_hint(REPAIR)),
    }
}

fn create_empty(folder: &Path, options: &Options) -> Result<()> {
    for path in [folder.join(LOG), folder.join(SEGMENTS)] {
        if !options.files.list(&path).doing("list", &path)?.is_empty() {
            return Err(damaged(folder, format_args!("\"{SLED}\" and \"{ANCHOR}\" are missing")));
        }
    }
    let items = Items::new();
    Tree::create(&folder.join(SLED), Seal::new(0, &items), &items)
}

pub fn open_verified(path: &Path, anchored: Option<Seal>) -> Result<(Tree, Seal, Items)> {
    let (tree, contents) = Tree::open(path)?;
    let Some((seal, items)) = contents.filter(|(seal, items)| seal.matches(items)) else {
        return Err(damaged(path, "its contents fail their checksum"));
    };
    // A crash between the two writes leaves sled ahead, which is sound.
    if anchored.is_some_and(|anchor| anchor != seal && anchor.generation >= seal.generation) {
        return Err(damaged(path, "it has lost the last checkpoint"));
    }
    Ok((tree, seal, items))
}
