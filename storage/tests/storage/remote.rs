//! Copies in a place whose calls fail at random, before or after they take effect.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_storage::remote::{Copier, Place, fetch, is_fenced};
use freshet_storage::{Identity, Pieces};
use freshet_types::{Error, Result, SqlState};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::fixtures::*;

type Objects = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Default)]
struct Flaky(Arc<Mutex<Objects>>, Option<Arc<Mutex<StdRng>>>);

impl Flaky {
    fn call<T>(&self, work: impl FnOnce(&mut Objects) -> T) -> Result<T> {
        let luck = || match self.1.as_ref().is_some_and(|rng| rng.lock().random_bool(0.03)) {
            true => Err(Error::new(SqlState::CONNECTION_FAILURE, "cut off")),
            false => Ok(()),
        };
        let result = luck().map(|()| work(&mut self.0.lock()))?;
        luck().map(|()| result)
    }
}

impl Place for Flaky {
    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        self.call(|objects| objects.get(name).cloned())
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.call(|objects| {
            let old = objects.insert(name.into(), bytes.into());
            assert!(old.is_none_or(|old| old == bytes), "{name} is changed")
        })
    }

    fn swap(&mut self, name: &str, old: Option<&[u8]>, new: &[u8]) -> Result<bool> {
        self.call(|objects| {
            let is_old = objects.get(name).map(Vec::as_slice) == old;
            objects.extend(is_old.then(|| (name.into(), new.into())));
            is_old
        })
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.call(|objects| drop(objects.remove(name)))
    }

    fn list(&mut self) -> Result<Vec<String>> {
        self.call(|objects| objects.keys().cloned().collect())
    }
}

fn identity() -> Identity {
    Identity::of(tempfile::tempdir().unwrap().path()).unwrap()
}

fn saved(commit: u64) -> freshet_storage::Checkpoint {
    let mut saved = checkpoint(commit);
    saved.indexes = vec![(1, vec![run(commit, 500), run(commit / 9, 70_000)])];
    saved
}

/// Checks that the copy is whole, and gives its last commit.
fn copied(place: &Flaky) -> Option<u64> {
    let found = fetch(&mut Flaky(place.0.clone(), None)).unwrap()?;
    assert_checkpoint(&found.checkpoint, &saved(found.checkpoint.commit));
    assert_tail(&found.tail, found.checkpoint.commit + 1..=found.commit());
    Some(found.commit())
}

#[test]
fn a_copy_is_whole_and_has_what_was_confirmed_whichever_calls_fail() {
    let (place, identity) =
        (Flaky(Arc::default(), Some(Arc::new(Mutex::new(StdRng::seed_from_u64(1))))), identity());
    place.0.lock().insert("notes.log".into(), Vec::new());
    let claim = |commit| {
        (0..).find_map(|_| Copier::claim(Box::new(place.clone()), identity, commit).ok()).unwrap()
    };
    let (mut copier, mut confirmed, mut failures) = (claim(0), None, 0);
    for commit in (2..300).step_by(2) {
        let mut copy = || {
            if copier.wants_checkpoint() || commit % 10 == 0 {
                let base = if copier.commit().is_some() { commit - 2 } else { commit };
                copier.checkpoint(&saved(base), &[], &mut |copier| {
                    copier.append(&[record(commit - 1)])
                })?;
            }
            copier.append(&[record(commit - 1), record(commit)])?;
            while copier.sweep()? {}
            Ok::<_, Error>(copier.commit())
        };
        match copy() {
            Ok(last) => {
                assert_eq!(last, Some(commit));
                confirmed = last;
            }
            Err(_) if commit % 3 == 0 => copier = claim(commit),
            Err(_) => failures += (1..).find(|_| copier.reclaim().is_ok()).unwrap(),
        }
        assert!(copied(&place) >= confirmed);
    }
    let objects = place.0.lock();
    assert!(
        failures > 10 && objects.len() < 30 && objects.contains_key("notes.log"),
        "{:?}",
        objects.keys()
    );
}

#[test]
fn whichever_object_is_lost_is_noticed_and_written_again() {
    let (place, identity) = (Flaky::default(), identity());
    let mut copier = Copier::claim(Box::new(place.clone()), identity, 3).unwrap();
    copier.checkpoint(&saved(3), &[record(4)], &mut |_| Ok(())).unwrap();
    for lost in 0..3 {
        copier.verify().unwrap();
        let name = place.0.lock().keys().filter(|name| !name.ends_with("json")).nth(lost).cloned();
        place.0.lock().remove(&name.unwrap());
        assert_eq!(copier.verify().unwrap_err().code(), SqlState::DATA_CORRUPTED);
        copier.reclaim().unwrap();
        copier.checkpoint(&saved(3), &[record(4)], &mut |_| Ok(())).unwrap();
        while copier.sweep().unwrap() {}
        assert_eq!(copied(&place), Some(4));
    }
}

#[test]
fn a_lost_part_of_a_piece_is_written_again() {
    let (folder, place) = (tempfile::tempdir().unwrap(), Flaky::default());
    let pieces = Arc::new(Pieces::open(folder.path(), 0, Some(Box::new(place.clone()))).unwrap());
    pieces.put(7, Arc::into_inner(run(1, 10 << 20)).unwrap());
    pieces.sync(7).unwrap();
    let whole = place.0.lock().clone();
    place.0.lock().remove("piece.0.7.1").unwrap();
    pieces.sweep(&[7], |_| true).unwrap();
    assert!(*place.0.lock() == whole);
}

#[test]
fn an_empty_folder_takes_over_and_the_last_writer_is_fenced_off() {
    let (place, first) = (Flaky::default(), identity());
    let claim = |identity, commit| Copier::claim(Box::new(place.clone()), identity, commit);
    let mut old = claim(first, 3).unwrap();
    old.checkpoint(&saved(3), &[record(4)], &mut |_| Ok(())).unwrap();
    assert!(claim(identity(), 9).is_err() && claim(first, 3).is_err());

    old.own_claim().confirm(&mut place.clone()).unwrap();
    let mut new = claim(identity(), 0).unwrap();
    assert!(is_fenced(&old.own_claim().confirm(&mut place.clone()).unwrap_err()));
    assert!(old.check().is_err() && old.append(&[record(5)]).is_err());
    assert!(old.checkpoint(&saved(20), &[], &mut |_| Ok(())).is_err());
    assert!(is_fenced(&old.reclaim().unwrap_err()) && claim(first, 20).is_err());
    assert_eq!(copied(&place), Some(4));

    new.checkpoint(&saved(4), &[], &mut |_| Ok(())).unwrap();
    while new.sweep().unwrap() {}
    assert_eq!((copied(&place), place.0.lock().len()), (Some(4), 3));
    place.0.lock().values_mut().next().unwrap()[9] ^= 1;
    assert_eq!(fetch(&mut place.clone()).unwrap_err().code(), SqlState::DATA_CORRUPTED);
}
