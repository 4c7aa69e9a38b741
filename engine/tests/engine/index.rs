//! An index of several runs against a plain map.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_engine::{Entry, Index, IndexId, Run, RunBuilder, Scope, Snapshot, Weight, Workers};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// A key and a row, with their weight.
type Owned = ((Vec<u8>, Vec<u8>), Weight);

fn owned<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<Owned> {
    entries.map(|entry| ((entry.key.to_vec(), entry.row.to_vec()), entry.weight)).collect()
}

/// Half of them differ only past the first bytes, which runs compare apart from the rest.
fn random_key(rng: &mut StdRng) -> Vec<u8> {
    let mut key = vec![7; [0, 8][rng.random_range(0..2)]];
    for _ in 0..rng.random_range(0..4) {
        key.push([0, 7, 0xfe][rng.random_range(0..3)]);
    }
    key
}

#[test]
fn reads_equal_those_of_a_map() {
    for seed in 0..4 {
        let (mut rng, mut index) = (StdRng::seed_from_u64(seed), Index::default());
        let mut model = BTreeMap::<_, Weight>::new();
        for push in 0..60 {
            let mut run = RunBuilder::default();
            for _ in 0..[1, 3, 20, 400][rng.random_range(0..4)] {
                let (key, row) = (random_key(&mut rng), vec![rng.random_range(0..12)]);
                let weight = [-1, 1, 2][rng.random_range(0..3)];
                run.push(&key, &row, weight);
                *model.entry((key, row)).or_default() += weight;
            }
            index.push(Arc::new(run.finish()));
            model.retain(|_, weight| *weight != 0);

            let expected = |is_wanted: &dyn Fn(&[u8]) -> bool| -> Vec<Owned> {
                let entries = model.iter().filter(|((key, _), _)| is_wanted(key));
                entries.map(|(entry, weight)| (entry.clone(), *weight)).collect()
            };
            let mut ends = [random_key(&mut rng), random_key(&mut rng)];
            ends.sort();
            let [low, high] = ends.each_ref().map(Vec::as_slice);
            let context = format!("seed {seed}, push {push}, {ends:?}");
            assert_eq!(owned(index.scan()), expected(&|_| true), "{context}");
            assert_eq!(owned(index.get(low)), expected(&|key| key == low), "{context}");
            let mut found = owned(index.lookup(low).into_iter());
            found.sort();
            assert_eq!(found, expected(&|key| key == low), "{context}");
            assert_eq!(
                owned(index.prefix(low)),
                expected(&|key| key.starts_with(low)),
                "{context}"
            );
            let mut between = expected(&|key| low <= key && key < high);
            between.reverse();
            assert_eq!(owned(index.range(low, Some(high)).rev()), between, "{context}");
        }
        assert_eq!(index.stacked(&index.negated()).scan().count(), 0, "seed {seed}");
    }
}

/// Rows return to earlier values, so a key's versions cancel across runs in every order.
#[test]
fn a_lookup_finds_the_one_live_version_of_each_key() {
    for (seed, keys, row_bytes) in [(0, 1, 1), (1, 12, 1), (2, 600, 1), (3, 40, 3000)] {
        let (mut rng, mut index) = (StdRng::seed_from_u64(seed), Index::default());
        let mut live: Vec<Option<Vec<u8>>> = vec![None; keys];
        for push in 0..1500 {
            let at = rng.random_range(0..keys);
            let new = rng.random_bool(0.9).then(|| vec![rng.random_range(0..4); row_bytes]);
            let mut run = RunBuilder::default();
            run.replace(&at.to_be_bytes(), live[at].as_deref(), new.as_deref());
            index.push(Arc::new(run.finish()));
            live[at] = new;
            for at in [at, rng.random_range(0..keys)] {
                let found = index.lookup(&at.to_be_bytes());
                let found: Vec<_> = found.iter().map(|entry| (entry.row, entry.weight)).collect();
                let expected = Vec::from_iter(live[at].as_deref().map(|row| (row, 1)));
                assert_eq!(found, expected, "seed {seed}, push {push}");
            }
            let short = index.runs().iter().filter(|run| run.len() < 256).count();
            assert!(short <= if keys == 1 { 1 } else { 14 }, "seed {seed}, push {push}: {short}");
        }
    }
}

#[test]
fn runs_that_share_one_key_are_not_disjoint() {
    let run = |keys: [&str; 2]| -> Arc<Run> {
        let mut run = RunBuilder::default();
        keys.iter().for_each(|key| run.push(key.as_bytes(), &[], 1));
        Arc::new(run.finish())
    };
    let is_disjoint = |one, other| Index::from_runs([run(one), run(other)]).is_disjoint();
    assert!(is_disjoint(["c", "d"], ["a", "b"]));
    assert!(is_disjoint(["a long key 1", "a long key 2"], ["a long key 3", "a long key 4"]));
    assert!(!is_disjoint(["a", "b"], ["b", "c"]));
    assert!(!is_disjoint(["a", "d"], ["b", "c"]));
}

#[test]
fn large_rows_are_not_copied_when_their_small_neighbours_change() {
    let (id, mut snapshot) = (IndexId::table(1), Snapshot::default());
    let mut large = RunBuilder::default();
    (0..12u32).for_each(|key| large.push(&key.to_be_bytes(), &vec![7; 1 << 20], 1));
    let large = Arc::new(large.finish());
    snapshot.set_index(id, large.clone().into());
    for number in 0..3000u32 {
        let mut run = RunBuilder::default();
        let old = number.checked_sub(500).map(u32::to_le_bytes);
        let key = (100 + number % 500).to_be_bytes();
        run.replace(&key, old.as_ref().map(|old| &old[..]), Some(&number.to_le_bytes()));
        let changes = [(id, run.finish().into())].into_iter().collect();
        snapshot.step(changes, Scope::All, &Workers::new(1)).unwrap();
        for merge in snapshot.pending_merges() {
            snapshot.apply_merge(&merge.run());
        }
    }
    let index = snapshot.index(id);
    assert!(Arc::ptr_eq(&index.runs()[0], &large));
    assert_eq!(index.scan().count(), 512);
    assert!(index.stored_entries() < 3000, "{}", index.stored_entries());
}
