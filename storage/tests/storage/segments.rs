//! Runs in segments against the same runs in memory, and the cache of their blocks.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use freshet_storage::{Checkpoint, Keep, KeyHash, Merge, Options, Probe, Run, RunBuilder, Store};
use freshet_types::{Error, SqlState};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::{TempDir, tempdir};

use crate::fixtures::{files_in, run};

fn open(cache_bytes: usize) -> (TempDir, Store) {
    let folder = tempdir().unwrap();
    let (store, ..) =
        Store::open_with(&folder, Options { cache_bytes, ..Options::default() }).unwrap();
    (folder, store)
}

/// Keys of any length that often repeat, and often begin with others.
fn any_key(rng: &mut StdRng, letters: u8) -> Vec<u8> {
    let shared = vec![1; [0, 0, 9][rng.random_range(0..3)]];
    let own = (0..rng.random_range(0..5)).map(|_| rng.random_range(0..letters));
    shared.into_iter().chain(own).collect()
}

fn any_run(rng: &mut StdRng, letters: u8) -> Run {
    let (mut builder, entries) =
        (RunBuilder::new(3), [1, 2048, 5000, 9000][rng.random_range(0..4)]);
    for _ in 0..entries {
        let length = if rng.random_ratio(1, 500) { 20_000 } else { 20 * rng.random_range(0..3) };
        let mut row = vec![7; length];
        row.extend(rng.random_range(0..3000u16).to_be_bytes());
        builder.push(&any_key(rng, letters), &row, [1, 1, -1, 300][rng.random_range(0..4)]);
    }
    builder.finish()
}

#[test]
fn a_filed_run_reads_as_it_does_in_memory() {
    let (_folder, store) = open(100_000);
    for seed in 0..12 {
        let (mut rng, letters) = (StdRng::seed_from_u64(seed), [1, 3, 40][seed as usize % 3]);
        let held = any_run(&mut rng, letters);
        let mut filed = Arc::new(store.segments().file(&held).unwrap());
        let figures = |run: &Run| (run.serial(), run.len(), run.retractions(), run.size_bytes());
        assert_eq!(figures(&filed), figures(&held));
        assert!(filed.iter().eq(held.iter()) && filed.loaded().unwrap().bytes() == held.bytes());
        for round in 0..300 {
            if round % 50 == 0 {
                filed = filed.reopened(None);
            }
            let (key, from) = (any_key(&mut rng, letters + 1), rng.random_range(0..=held.len()));
            let (probe, hash) = (Probe::new(&key), KeyHash::of(&key));
            let answers = |run: &Run| {
                let start = run.seek(&key);
                let hint = if round % 2 == 0 { from } else { start };
                let found = [run.find(hint, &probe, hash), run.find_prefix(hint, &probe)];
                assert!(found[0].is_empty() || run.may_contain(&key));
                let end = run.skip_while(start, |other| other.starts_with(&key));
                let weight = (from < run.len()).then(|| run.weight(from));
                let found = found.map(|range| (!range.is_empty()).then_some(range));
                (start, end, run.seek_from(from, &key), found, weight)
            };
            assert_eq!(answers(&filed), answers(&held), "seed {seed}, key {key:?}");
        }
        let key = any_key(&mut rng, letters);
        assert!(filed.suffix(&key).bytes() == held.suffix(&key).bytes());
    }
}

#[test]
fn runs_add_up_alike_in_files_and_in_memory() {
    let (_folder, store) = open(100_000);
    for seed in 0..8 {
        let mut rng = StdRng::seed_from_u64(seed);
        let held: Vec<_> =
            (0..4).map(|_| any_run(&mut rng, [1, 2, 40][seed as usize % 3])).collect();
        let filed: Vec<_> = held.iter().map(|run| store.segments().file(run).unwrap()).collect();
        let mixed: Vec<_> =
            (0..4).map(|at| if rng.random() { &filed[at] } else { &held[at] }).collect();
        let expected = Run::merge(&held);
        for sum in [Run::merge(mixed.clone()), store.segments().merge(&mixed).unwrap()] {
            assert!(sum.bytes() == expected.bytes() && sum.retractions() == expected.retractions());
        }
        let cursor = Merge::new(mixed.iter().map(|run| (*run, 0..run.len())));
        assert!(cursor.clone().eq(expected.iter()) && cursor.rev().eq(expected.iter().rev()));
    }
}

#[test]
fn damage_fails_only_those_who_read_its_block() {
    let (folder, store) = open(1 << 20);
    let filed = store.segments().file(&run(1, 1 << 20)).unwrap();
    let path = &files_in(folder.path().join("segments"))[0];
    let mut bytes = fs::read(path).unwrap();
    bytes[10] ^= 1;
    fs::write(path, bytes).unwrap();
    assert!((200..filed.len()).all(|at| filed.key(at) == (at as u64).to_be_bytes()));
    let failure = catch_unwind(AssertUnwindSafe(|| filed.weight(0))).unwrap_err();
    assert_eq!(failure.downcast_ref::<Error>().unwrap().code(), SqlState::DATA_CORRUPTED);
    assert!(filed.is_damaged() && store.segments().merge(&[&filed]).is_err());
    assert_eq!(files_in(folder.path().join("segments")).len(), 1);
}

#[test]
fn a_scan_leaves_the_blocks_of_lookups_in_the_cache() {
    let (folder, store) = open(1 << 20);
    let file = |bytes| Arc::new(store.segments().file(&run(1, bytes)).unwrap());
    let (hot, scanned) = (file(400_000), file(5 << 20));
    assert_eq!(hot.reopened(None).iter().count(), 4000);
    for start in (0..scanned.len()).step_by(500) {
        scanned.reopened(Some(Keep::Passing)).entry(start);
        scanned.reopened(Some(Keep::Passing)).entry(start / 2);
        scanned.reopened(Some(Keep::Passing)).entry(start / 3);
    }
    let cache = store.segments().cache();
    assert!((900_000..=1 << 20).contains(&cache.bytes()) && !cache.take_pinned());
    fs::write(&files_in(folder.path().join("segments"))[0], "").unwrap();
    assert_eq!(hot.reopened(None).iter().count(), 4000);

    assert_eq!(scanned.iter().count(), scanned.len());
    assert!(cache.bytes() <= 1 << 20 && cache.take_pinned());
    drop((hot, scanned));
    assert!(cache.sweep() > 0 && cache.bytes() == 0);
}

#[test]
fn a_file_lasts_while_a_checkpoint_or_a_run_needs_it() {
    let (folder, store) = open(1 << 20);
    let files = || files_in(folder.path().join("segments")).len();
    let naming =
        |commit, runs| Checkpoint { commit, indexes: vec![(1, runs)], ..Checkpoint::default() };
    let sum = || Arc::new(store.segments().merge(&[&run(1, 200_000), &run(2, 100)]).unwrap());
    drop(sum());
    assert_eq!(files(), 0);

    let (named, unnamed) = (sum(), sum());
    store.checkpoint(&naming(1, vec![named.clone()])).unwrap();
    assert_eq!(files(), 2);
    store.checkpoint(&naming(2, Vec::new())).unwrap();
    assert_eq!(files(), 1);
    // An old snapshot still reads it, and may yet bring it back.
    store.checkpoint(&naming(3, vec![named])).unwrap();
    drop(store);
    let recovered = Store::open(&folder).unwrap().2;
    assert_eq!(files(), 1);
    assert!(recovered.checkpoint.indexes[0].1[0].iter().eq(sum_in_memory().iter()));
    drop(unnamed);
}

fn sum_in_memory() -> Run {
    Run::merge([&*run(1, 200_000), &run(2, 100)])
}
