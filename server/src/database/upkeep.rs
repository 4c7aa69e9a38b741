//! What is done to a data folder from outside: checking, repairing, backing up and restoring it.

use std::collections::BTreeSet;
use std::path::Path;

use freshet_engine::Workers;
use freshet_storage::remote::{self, Copier, Place};
use freshet_storage::{Identity, Recovered, Store, check_ledger, mend_ledger, read_folder};
use freshet_types::{Error, Result, SqlState};

use super::{Version, copies, documents, nodes, recovery};
use crate::links::Vault;

/// A line for each damage. sled is checked only if no server has the folder.
pub(crate) fn check(data: &Path) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    match check_ledger(data) {
        Err(error) if error.code() == SqlState::OBJECT_IN_USE => {
            tracing::info!("a server has the folder, so sled is not checked")
        }
        Err(error) if error.code() == SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE => {
            return Err(error);
        }
        checked => lines.extend(checked.err().map(|error| error.message().to_owned())),
    }
    match read_folder(data) {
        Ok(Recovered { checkpoint, .. }) => lines.extend(damage(checkpoint)?),
        Err(error) if error.code() == SqlState::DATA_CORRUPTED => {
            lines.push(error.message().to_owned())
        }
        Err(error) => return Err(error),
    }
    Ok(lines)
}

/// Names each segment that cannot be read, with the relations that need it.
fn damage(checkpoint: freshet_storage::Checkpoint) -> Result<Vec<String>> {
    let runs =
        checkpoint.indexes.iter().flat_map(|(id, runs)| runs.iter().map(move |run| (*id, run)));
    let damaged: Vec<_> = runs.filter_map(|(id, run)| Some((id, run.peek().err()?))).collect();
    let Version { catalog, snapshot, .. } = recovery::recover(
        Recovered { checkpoint, tail: Vec::new() },
        Workers::new(1),
        None,
        false,
    )?;
    let describe = |(id, error): (u128, Error)| {
        let id = freshet_engine::IndexId(id);
        let needs =
            |root: freshet_engine::IndexId| root.history() == id || snapshot.needs(root, id);
        let relations =
            catalog.relations().filter(|it| it.indexes.iter().any(|index| needs(index.id)));
        let names: BTreeSet<_> = relations.map(|it| catalog.describe(it.oid)).collect();
        format!("{} (needed by {})", error.message(), Vec::from_iter(names).join(", "))
    };
    Ok(damaged.into_iter().map(describe).collect())
}

/// Rebuilds what is derived from sound data. Gives the damage that is left.
pub(crate) fn repair(data: &Path, workers: Workers) -> Result<Vec<String>> {
    if let Some(damage) = mend_ledger(data)? {
        tracing::info!("rebuilding from its copy: {}", damage.message());
    }
    let (store, _log, recovered) = Store::open(data)?;
    let checkpoint = recovery::checkpoint(&recovery::recover(recovered, workers, None, true)?);
    store.checkpoint(&checkpoint)?;
    damage(checkpoint)
}

/// Copies the folder as it is now, and gives its last commit. A server may be using it.
pub(crate) fn back_up(data: &Path, place: Box<dyn Place>) -> Result<u64> {
    let mut recovered = read_folder(data)?;
    let commit = recovered.commit();
    // Only a folder that has never had a commit could replace another's copy.
    if commit == 0 {
        return Err(refusal("the data folder has nothing to back up"));
    }
    let logged = recovered.tail.iter().flat_map(|record| &record.documents).map(|(name, _)| name);
    if logged
        .chain(recovered.checkpoint.documents.keys())
        .any(|name| name.starts_with(documents::PIECES))
    {
        return Err(nodes::needs_cluster().with_hint("Keep a copy of a cluster with --persist."));
    }
    let vault = Vault::new(data);
    if vault.has_key() {
        copies::add_key(&mut recovered.checkpoint, &vault)?;
    }
    let mut copier = Copier::claim(place, Identity::of(data)?.for_backups(), commit)?;
    copier.checkpoint(&recovered.checkpoint, &recovered.tail, &mut |_| Ok(()))?;
    while copier.sweep()? {}
    Ok(commit)
}

/// Fills an empty folder from a backup or a server's copy, and gives its last commit.
pub(crate) fn restore(data: &Path, mut place: Box<dyn Place>, workers: Workers) -> Result<u64> {
    let (store, _log, present) = Store::open(data)?;
    if present.commit() > 0 {
        return Err(refusal("the data folder holds a database already"));
    }
    let mut fetched = remote::fetch(&mut *place)?
        .ok_or_else(|| refusal("the place holds no copy of a database"))?;
    copies::take_key(&mut fetched.checkpoint, data)?;
    let version = recovery::recover(fetched, workers, None, false)?;
    // The folder gets all of it in one checkpoint, so a crash before that leaves it empty.
    store.checkpoint(&recovery::checkpoint(&version)).map(|()| version.commit)
}

fn refusal(message: &str) -> Error {
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
}
