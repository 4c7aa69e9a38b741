//! What a snapshot's clones see, and the work that a small commit costs it.

use std::collections::BTreeMap;

use freshet_engine::{Changes, Index, IndexId, Run, RunBuilder, Scope, Snapshot, Workers};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::allocations::allocated;

fn update(key: u32, old: Option<u32>, new: u32) -> Run {
    let mut run = RunBuilder::default();
    if let Some(old) = old {
        run.push(&key.to_be_bytes(), &old.to_le_bytes(), -1);
    }
    run.push(&key.to_be_bytes(), &new.to_le_bytes(), 1);
    run.finish()
}

fn table(rows: u32) -> Index {
    let mut run = RunBuilder::default();
    (0..rows).for_each(|key| run.push(&key.to_be_bytes(), &[0; 4], 1));
    run.finish().into()
}

#[test]
fn clones_keep_their_indexes_as_others_come_and_go() {
    let mut rng = StdRng::seed_from_u64(1);
    // Some names differ only in their highest bit, and some only in their lowest ones.
    let related = |oid: u32| [IndexId::table(oid), IndexId(IndexId::table(oid).0 | 1 << 127)];
    let mut ids: Vec<_> = (0..60).flat_map(related).collect();
    ids.extend(
        (0..60u8).map(|at| IndexId(IndexId::fingerprint(&[at / 3]).0 | u128::from(at % 3 * 2))),
    );
    let mut versions = vec![(Snapshot::default(), BTreeMap::<IndexId, u32>::new())];
    for number in 0..600 {
        let recent = versions.len().saturating_sub(3)..versions.len();
        let (mut snapshot, mut model) = versions[rng.random_range(recent)].clone();
        if number % 100 == 99 {
            let share = [0.0, 0.05, 0.5][rng.random_range(0..3)];
            model.retain(|_, _| rng.random_bool(share));
            snapshot.retain(model.keys().copied());
        } else {
            let id = ids[rng.random_range(0..ids.len())];
            snapshot.set_index(id, update(number, None, 0).into());
            model.insert(id, number);
        }
        versions.push((snapshot, model));
    }
    for (snapshot, model) in &versions {
        let mut held = snapshot.index_ids();
        held.sort();
        assert_eq!(held, Vec::from_iter(model.keys().copied()));
        for id in &ids {
            let expected = model.get(id).map(|number| number.to_be_bytes());
            assert_eq!(snapshot.index(*id).first_key(), expected.as_ref().map(|key| &key[..]));
        }
    }
}

#[test]
fn a_small_run_takes_two_allocations_and_a_lookup_or_a_clone_none() {
    let mut index = table(5000);
    for round in 0..600u32 {
        let key = if round % 2 == 0 { 0 } else { round * 7 };
        let old = if key == 0 { round.saturating_sub(1) } else { 0 };
        let ([blocks, _], run) = allocated(|| update(key, Some(old), round + 1));
        assert_eq!(blocks, 2);
        index.push(run.into());
        let ([blocks, _], rows) = allocated(|| index.clone().lookup(&0u32.to_be_bytes()).len());
        assert_eq!((blocks, rows), (0, 1));
    }
    let mut snapshot = Snapshot::default();
    snapshot.set_index(IndexId::table(1), index);
    assert_eq!(allocated(|| snapshot.clone()).0, [0, 0]);
}

/// The blocks and bytes for each of some one-row commits with their merges, among so many tables,
/// and how many of the commits left a merge to the background.
fn cost_of_commits(tables: u32) -> [usize; 3] {
    const COMMITS: usize = 3000;
    let (mut snapshot, workers, id) = (Snapshot::default(), Workers::new(2), IndexId::table(0));
    (1..tables).for_each(|oid| snapshot.set_index(IndexId::table(oid), table(1)));
    snapshot.set_index(id, table(50_000));
    let ([blocks, bytes], merges) = allocated(|| {
        let mut merges = 0;
        for commit in 0..COMMITS as u32 {
            let change = Index::from(update(commit * 7919 % 50_000, Some(0), 1));
            let mut next = snapshot.clone();
            next.step(Changes::from([(id, change)]), Scope::All, &workers).unwrap();
            merges += usize::from(next.has_pending_merges());
            next.pending_merges().into_iter().for_each(|merge| next.apply_merge(&merge.run()));
            snapshot = next;
        }
        merges
    });
    assert_eq!(snapshot.index(id).scan().filter(|entry| entry.row[0] == 1).count(), COMMITS);
    [blocks / COMMITS, bytes / COMMITS, merges]
}

#[test]
fn a_commit_costs_little_however_many_indexes_there_are() {
    let ([blocks, bytes, merges], many) = (cost_of_commits(10), cost_of_commits(10_000));
    assert!(blocks <= 10, "{blocks} allocations");
    assert!((1..=12).contains(&merges), "{merges} merges");
    assert!(many[0] <= blocks + 5 && many[1] <= bytes + 800, "{many:?} against {blocks}, {bytes}");
}
