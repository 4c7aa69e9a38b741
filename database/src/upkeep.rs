//! What is done to a data folder from outside: checking, repairing, backing up and restoring it.

use std::collections::BTreeSet;
use std::path::Path;

use freshet_engine::Workers;
use freshet_sql::catalog::Pause;
use freshet_storage::remote::{self, Copier, Place};
use freshet_storage::{
    Checkpoint, Identity, Recovered, Store, check_ledger, inspect_folder, is_log_damage,
    mend_ledger, read_folder,
};
use freshet_types::{Error, Result, SqlState};

use crate::database::connectors::Rewind;
use crate::recovery::{self, format_1};
use crate::secrets::Vault;
use crate::version::documents;
use crate::version::notes::Note;

const REPAIR: &str = "Run freshet repair.";

/// Each damage, with what to do about it as its hint. sled is checked only if no server has the folder.
pub fn check(data: &Path) -> Result<Vec<Error>> {
    let (vault, mut found) = (Vault::new(data)?, Vec::new());
    match check_ledger(data) {
        Err(error) if error.code() == SqlState::OBJECT_IN_USE => {
            tracing::info!("a server has the folder, so sled is not checked")
        }
        Err(error) if error.code() == SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE => {
            return Err(error);
        }
        checked => found.extend(checked.err()),
    }
    match inspect_folder(data) {
        Ok((recovered, log_damage)) => {
            let catalog = recovery::definitions(&recovered)?.1;
            found.extend(log_damage);
            match vault.damage(&catalog)? {
                Some(key_damage) => found.push(key_damage),
                None => vault.warn_of_unreadable(&catalog)?,
            }
            if !is_sharded(&recovered) {
                found.extend(damage(recovered.checkpoint)?);
            } else if found.is_empty() {
                return Err(documents::needs_cluster());
            }
        }
        Err(error) if error.code() == SqlState::DATA_CORRUPTED => found.push(error),
        Err(error) => return Err(error),
    }
    let advise =
        |error: Error| if error.hint().is_some() { error } else { error.with_hint(REPAIR) };
    Ok(found.into_iter().map(advise).collect())
}

/// Names each segment that cannot be read, with the relations that need it.
fn damage(checkpoint: Checkpoint) -> Result<Vec<Error>> {
    let runs =
        checkpoint.indexes.iter().flat_map(|(id, runs)| runs.iter().map(move |run| (*id, run)));
    let damaged: Vec<_> = runs.filter_map(|(id, run)| Some((id, run.check().err()?))).collect();
    let (catalog, snapshot) = recovery::inspect(checkpoint)?;
    let describe = |(id, error): (u128, Error)| {
        let id = freshet_engine::IndexId(id);
        let needs =
            |root: freshet_engine::IndexId| root.history() == id || snapshot.needs(root, id);
        let relations =
            catalog.relations().filter(|it| it.indexes.iter().any(|index| needs(index.id)));
        let names: BTreeSet<_> = relations.map(|it| catalog.describe(it.oid)).collect();
        let names = Vec::from_iter(names).join(", ");
        Error::new(error.code(), format!("{} (needed by {names})", error.message()))
    };
    Ok(damaged.into_iter().map(describe).collect())
}

/// Rebuilds what is derived from sound data. With `accepts_loss`, it also gives up the commits after
/// damage to the log, and the secrets of a lost key. Gives the damage that is left.
pub fn repair(data: &Path, workers: Workers, accepts_loss: bool) -> Result<Vec<Error>> {
    let mut vault = Vault::new(data)?;
    if let Some(damage) = mend_ledger(data)? {
        tracing::info!("rebuilding from its copy: {}", damage.message());
    }
    let (mut opened, mut has_mended) = (Store::open(data), false);
    if let Err(damage) = &opened
        && accepts_loss
        && is_log_damage(damage)
    {
        tracing::warn!("giving up the rest of the log: {}", damage.message());
        Store::salvage(data, |kept| note_rewind(kept, Pause::Repair).map(warn_of_pause))?;
        (opened, has_mended) = (Store::open(data), true);
    }
    let (store, _log, recovered) = opened?;
    let catalog = recovery::definitions(&recovered)?.1;
    has_mended |= vault.damage(&catalog)?.is_some();
    vault.repair(&catalog, accepts_loss)?;
    let mut left = Vec::from_iter(vault.damage(&catalog)?);
    // The views of a sharded database cannot be rebuilt without its nodes.
    if has_mended && is_sharded(&recovered) {
        return Ok(left);
    }
    let checkpoint = recovery::checkpoint(&recovery::recover(recovered, workers, None, true)?);
    store.checkpoint(&checkpoint)?;
    let hint = "It cannot be rebuilt. Restore a backup, or drop what needs it.";
    left.extend(damage(checkpoint)?.into_iter().map(|error| error.with_hint(hint)));
    Ok(left)
}

fn is_sharded(Recovered { checkpoint, tail }: &Recovered) -> bool {
    let logged = tail.iter().flat_map(|record| &record.documents).map(|(name, _)| name);
    logged.chain(checkpoint.documents.keys()).any(|name| name.starts_with(documents::PIECES))
}

/// Makes the next start pause the sources and sinks, and tells whether there are any.
fn note_rewind(recovered: &mut Recovered, cause: Pause) -> Result<bool> {
    let (documents, catalog) = recovery::definitions(recovered)?;
    let has_connectors = catalog.relations().any(|it| it.is_connector());
    if has_connectors || documents.below(Note::GROUPS).next().is_some() {
        let (name, json) = Rewind { cause }.document();
        match recovered.tail.last_mut() {
            Some(last) => last.documents.push((name, Some(json))),
            None => _ = recovered.checkpoint.documents.insert(name, json),
        }
    }
    Ok(has_connectors)
}

fn warn_of_pause(has_connectors: bool) {
    if has_connectors {
        tracing::warn!(
            "the sources and sinks are paused, since the database has gone back to an earlier \
             commit. Start each with ALTER SOURCE | SINK ... RESUME"
        );
    }
}

/// The key to the secrets, as `FRESHET_SECRET_KEY` takes it. A server may be using the folder.
pub fn secret_key(data: &Path) -> Result<String> {
    Vault::new(data)?.export(&recovery::definitions(&inspect_folder(data)?.0)?.1)
}

/// Copies the folder as it is now, and gives its last commit. A server may be using it.
pub fn back_up(data: &Path, place: Box<dyn Place>) -> Result<u64> {
    let mut recovered = read_folder(data)?;
    let commit = recovered.commit();
    // Only a folder that has never had a commit could replace another's copy.
    if commit == 0 {
        return Err(refusal("the data folder has nothing to back up"));
    }
    if is_sharded(&recovered) {
        return Err(
            documents::needs_cluster().with_hint("Keep a copy of a cluster with --persist.")
        );
    }
    let (vault, catalog) = (Vault::new(data)?, recovery::definitions(&recovered)?.1);
    // The backup itself says what it is, since a server can also resume from it with `--persist`.
    note_rewind(&mut recovered, Pause::Restore)?;
    let mut copier = Copier::claim(place, Identity::of(data)?.for_backups(), commit)?;
    copier.checkpoint(&recovered.checkpoint, &recovered.tail, &mut |_| Ok(()))?;
    while copier.sweep()? {}
    vault.warn_that_copies_lack_key(&catalog);
    Ok(commit)
}

/// Fills an empty folder from a backup or a server's copy, and gives its last commit.
pub fn restore(data: &Path, mut place: Box<dyn Place>, workers: Workers) -> Result<u64> {
    let vault = Vault::new(data)?;
    let (store, _log, present) = Store::open(data)?;
    if present.commit() > 0 {
        return Err(refusal("the data folder holds a database already"));
    }
    let mut fetched = remote::fetch(&mut *place)?
        .ok_or_else(|| refusal("the place holds no copy of a database"))?;
    format_1::take_key(&mut fetched.checkpoint, &vault)?;
    let has_connectors = note_rewind(&mut fetched, Pause::Restore)?;
    let version = recovery::recover(fetched, workers, None, false)?;
    vault.keep_supplied_key(&version.catalog)?;
    vault.warn_of_unreadable(&version.catalog)?;
    warn_of_pause(has_connectors);
    // The folder gets all of it in one checkpoint, so a crash before that leaves it empty.
    store.checkpoint(&recovery::checkpoint(&version)).map(|()| version.commit)
}

fn refusal(message: &str) -> Error {
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
}
