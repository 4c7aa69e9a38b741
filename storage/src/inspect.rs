//! Reading, checking and mending a data folder without serving it.

use std::fs;
use std::path::Path;

use freshet_types::{Error, Result, SqlState};

use crate::checkpoint;
use crate::checkpoint::ledger::{open_verified, read_anchor};
use crate::failure::{Doing, damaged};
use crate::files::if_found;
use crate::folder::{self, ANCHOR, Folder, SLED};
use crate::log::{self, LogFiles};
use crate::{Options, Recovered};

/// A file that is being written can look damaged, but not this many times over.
const TRIES: usize = 5;

/// What a restart would find. It changes nothing, and a server may be using the folder.
pub fn read_folder(path: &Path) -> Result<Recovered> {
    let (recovered, damage) = inspect_folder(path)?;
    damage.map_or(Ok(recovered), Err)
}

/// As [`read_folder`], but a damaged log is read as far as it can be, and its damage is given too.
pub fn inspect_folder(path: &Path) -> Result<(Recovered, Option<Error>)> {
    require_data(path)?;
    for _ in 1..TRIES {
        if let sound @ Ok((_, None)) = try_read(path) {
            return sound;
        }
    }
    try_read(path)
}

fn try_read(path: &Path) -> Result<(Recovered, Option<Error>)> {
    let options = Options::default();
    let anchor =
        || read_anchor(path, &options)?.ok_or_else(|| damaged(&path.join(ANCHOR), "it is missing"));
    let (seal, items) = anchor()?;
    let loaded = checkpoint::load(path, &items, &options)?;
    let runs = loaded.checkpoint.indexes.iter().flat_map(|(_, runs)| runs);
    for segment in runs.filter_map(|run| run.segment()) {
        // A server may remove the file. If it is missing already, its readers will say so.
        let _ = segment.file.reader();
    }
    let log_files = LogFiles::new(path.join(folder::LOG), &options);
    let log = log::read(&log_files, loaded.position.log_start, loaded.checkpoint.commit)?;
    // No file is removed or used again until the anchor has changed.
    if anchor()?.0 != seal {
        return Err(Error::new(
            SqlState::OBJECT_IN_USE,
            "the folder changes faster than it can be read",
        ));
    }
    Ok((Recovered { checkpoint: loaded.checkpoint, tail: log.records }, log.damage))
}

fn require_data(path: &Path) -> Result<()> {
    let message = format!("\"{}\" is not a Freshet data folder", path.display());
    folder::has_format(path)?
        .then_some(())
        .ok_or_else(|| Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message))
}

/// Checks sled against the anchor. That takes the folder's lock.
pub fn check_ledger(path: &Path) -> Result<()> {
    require_data(path)?;
    let _folder = Folder::open(path)?;
    let anchored = read_anchor(path, &Options::default()).ok().flatten().map(|(seal, _)| seal);
    match path.join(SLED).exists() {
        true => open_verified(&path.join(SLED), anchored).map(drop),
        false => Ok(()),
    }
}

/// Sets aside sled or the anchor, if it is damaged and the other is sound, so that the next opening
/// rebuilds it. Gives the damage.
pub fn mend_ledger(path: &Path) -> Result<Option<Error>> {
    let (name, damage) = match (check_ledger(path), read_anchor(path, &Options::default())) {
        (Err(error), _) if error.code() == SqlState::OBJECT_IN_USE => return Err(error),
        (Err(damage), Ok(Some(_))) => (SLED, damage),
        (Ok(()), Err(damage)) if path.join(SLED).exists() => (ANCHOR, damage),
        (Err(error), _) | (_, Err(error)) => return Err(error.with_hint("Restore a backup.")),
        (Ok(()), Ok(_)) => return Ok(None),
    };
    let (_folder, aside) = (Folder::open(path)?, path.join(name).with_extension("damaged"));
    if name == SLED {
        if_found(fs::remove_dir_all(&aside)).doing("remove", &aside)?;
    }
    fs::rename(path.join(name), &aside).doing("create", &aside).map(|()| Some(damage))
}
