//! The commit log in ordinary use.

use std::thread;

use freshet_storage::simulation::Memory;
use freshet_storage::{Options, Record, Store};
use tempfile::tempdir;

use crate::fixtures::*;

#[test]
fn records_come_back_in_order_across_files_and_restarts() {
    let folder = tempdir().unwrap();
    for round in 0..3 {
        let (_store, mut log, recovered) = Store::open_with(&folder, small_files()).unwrap();
        assert_eq!(recovered.checkpoint.commit, 0);
        assert_tail(&recovered.tail, 1..=round * 10);
        commit_all(&mut log, round * 10 + 1..=round * 10 + 10);
    }
    assert!(files_in(folder.path().join("wal")).len() > 5);
}

#[test]
fn a_record_may_be_empty_or_far_larger_than_a_file() {
    let folder = tempdir().unwrap();
    let large = run(1, 3 << 20);
    let (store, mut log, _) = Store::open_with(&folder, small_files()).unwrap();
    log.append(&Record { commit: 1, ..Record::default() }).unwrap();
    log.append(&Record { commit: 2, changes: vec![(9, large.clone())], ..Record::default() })
        .unwrap();
    log.sync().unwrap();
    drop((store, log));
    let tail = reopen(folder.path()).tail;
    assert_eq!((tail.len(), tail[0].changes.len()), (2, 0));
    assert!(tail[1].changes[0].1.bytes() == large.bytes());
}

#[test]
fn a_group_of_small_records_costs_one_sync_and_a_write_each_to_the_log_and_its_extent() {
    let (folder, memory) = (tempdir().unwrap(), Memory::default());
    let options = Options { log_file_bytes: 1 << 20, ..memory.options() };
    let (_store, mut log, _) = Store::open_with(&folder, options).unwrap();
    commit_all(&mut log, [1]);
    let (operations, syncs) = {
        let state = memory.state();
        (state.operations, state.syncs)
    };
    (4..10).for_each(|commit| log.append(&record(commit)).unwrap());
    log.sync().unwrap();
    log.sync().unwrap();
    let state = memory.state();
    assert_eq!((state.operations - operations, state.syncs - syncs), (3, 1));
}

#[test]
fn recycled_files_bring_back_no_old_records() {
    let folder = tempdir().unwrap();
    let (store, mut log, _) = Store::open_with(&folder, small_files()).unwrap();
    let spares = || {
        let files = files_in(folder.path().join("wal"));
        files.iter().filter(|path| path.extension().unwrap() == "spare").count()
    };
    commit_all(&mut log, 1..=20);
    store.checkpoint(&checkpoint(20)).unwrap();
    assert_eq!(spares(), 4);
    commit_all(&mut log, 21..=25);
    assert!(spares() < 4);
    drop((store, log));
    assert_tail(&reopen(folder.path()).tail, 21..=25);
}

#[test]
fn bytes_since_checkpoint_count_what_a_restart_would_replay() {
    let folder = tempdir().unwrap();
    let (store, mut log, _) = Store::open(&folder).unwrap();
    commit_all(&mut log, 1..=3);
    let early = log.bytes_since_checkpoint();
    commit_all(&mut log, 4..=5);
    let late = log.bytes_since_checkpoint() - early;
    store.checkpoint(&checkpoint(3)).unwrap();
    assert!(early > 60_000 && late > 0);
    assert_eq!(log.bytes_since_checkpoint(), late);
    drop((store, log));
    assert_eq!(Store::open(&folder).unwrap().1.bytes_since_checkpoint(), late);
}

#[test]
fn commits_go_on_while_checkpoints_are_saved() {
    let folder = tempdir().unwrap();
    let (store, mut log, _) = Store::open_with(&folder, small_files()).unwrap();
    for round in 0..5 {
        thread::scope(|scope| {
            scope.spawn(|| store.checkpoint(&checkpoint(round * 20)).unwrap());
            commit_all(&mut log, round * 20 + 1..=round * 20 + 20);
        });
    }
    drop((store, log));
    let recovered = reopen(folder.path());
    assert_checkpoint(&recovered.checkpoint, &checkpoint(80));
    assert_tail(&recovered.tail, 81..=100);
}

#[test]
fn a_staged_record_counts_only_once_it_is_appended() {
    let (folder, memory) = (tempdir().unwrap(), Memory::default());
    let open = || Store::open_with(&folder, memory.options()).unwrap();
    let (store, mut log, _) = open();
    commit_all(&mut log, 1..=2);
    let large = record(3);
    log.stage(&large);
    let operations = memory.state().operations;
    log.append(&large).unwrap();
    log.sync().unwrap();
    assert_eq!(memory.state().operations - operations, 3, "the header, a sync and the extent");

    // Others take the place of one that has as many bytes, and of one that has more.
    log.stage(&Record { changes: vec![(1, run(19, 300))], ..record(4) });
    commit_all(&mut log, [4]);
    log.stage(&Record { commit: 5, ..record(10) });
    commit_all(&mut log, [5]);
    log.stage(&record(6));
    drop((store, log));
    memory.cut_power(|_| false);
    assert_tail(&open().2.tail, 1..=5);
}
