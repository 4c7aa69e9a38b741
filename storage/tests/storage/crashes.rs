//! Failures and power cuts at every point of a workload.

use std::path::Path;

use freshet_storage::simulation::Memory;
use freshet_storage::{Checkpoint, Store};
use freshet_types::{Result, SqlState};
use tempfile::tempdir;

use crate::fixtures::*;

/// Commits in groups of two, with a checkpoint and a restart now and then.
fn work(path: &Path, memory: &Memory, acknowledged: &mut u64) -> Result<()> {
    for _ in 0..2 {
        let (store, mut log, _) = Store::open_with(path, memory.options())?;
        for group in 0..3 {
            let first = record(*acknowledged + 1);
            if group > 0 {
                log.stage(&first);
            }
            log.append(&first)?;
            log.append(&record(*acknowledged + 2))?;
            log.sync()?;
            *acknowledged += 2;
            if group == 1 {
                store.checkpoint(&checkpoint(*acknowledged - 1))?;
            }
        }
    }
    Ok(())
}

/// Checks what a restart finds, and returns its last commit.
fn recover(path: &Path, memory: &Memory) -> u64 {
    let (_store, _, recovered) = Store::open_with(path, memory.options()).unwrap();
    let saved = recovered.checkpoint.commit;
    let expected = if saved == 0 { Checkpoint::default() } else { checkpoint(saved) };
    assert_checkpoint(&recovered.checkpoint, &expected);
    let last = saved + recovered.tail.len() as u64;
    assert_tail(&recovered.tail, saved + 1..=last);
    last
}

#[test]
fn a_power_cut_at_any_operation_loses_nothing_acknowledged() {
    let survivors: [fn(usize) -> bool; 3] = [|_| false, |_| true, |sector| sector % 2 == 1];
    for operation in 0.. {
        let (folder, memory, mut acknowledged) = (tempdir().unwrap(), Memory::default(), 0);
        memory.state().failing = operation..usize::MAX;
        if work(folder.path(), &memory, &mut acknowledged).is_ok() {
            assert!(operation > 50);
            break;
        }
        memory.cut_power(survivors[operation % survivors.len()]);
        let last = recover(folder.path(), &memory);
        assert!((acknowledged..=acknowledged + 2).contains(&last), "operation {operation}");
    }
}

#[test]
fn records_after_a_torn_one_do_not_come_back() {
    let (folder, memory) = (tempdir().unwrap(), Memory::default());
    let (store, mut log, _) = Store::open_with(&folder, memory.options()).unwrap();
    (1..=3).for_each(|commit| log.append(&record(commit)).unwrap());
    drop((store, log));
    memory.cut_power(|sector| sector > 0);

    // The same first record again ends exactly where the old second one starts.
    let (store, mut log, recovered) = Store::open_with(&folder, memory.options()).unwrap();
    assert_tail(&recovered.tail, []);
    commit_all(&mut log, [1]);
    drop((store, log));
    assert_eq!(recover(folder.path(), &memory), 1);
}

#[test]
fn one_failed_sync_ends_all_writing_and_its_commit_is_gone() {
    let (folder, memory) = (tempdir().unwrap(), Memory::default());
    let (store, mut log, _) = Store::open_with(&folder, memory.options()).unwrap();
    commit_all(&mut log, [1]);
    log.append(&record(2)).unwrap();
    let sync = memory.state().operations + 1;
    memory.state().failing = sync..sync + 1;
    assert_eq!(log.sync().unwrap_err().code(), SqlState::IO_ERROR);
    for later in [log.sync(), log.append(&record(2)), store.checkpoint(&checkpoint(1))] {
        assert_eq!(later.unwrap_err().message(), "writing has stopped after a storage error");
    }
    drop((store, log));
    assert_eq!(recover(folder.path(), &memory), 1);
}

#[test]
fn a_checkpoint_that_fails_at_any_operation_stops_no_commit_and_can_be_tried_again() {
    for operation in 0.. {
        for is_retried in [false, true] {
            let (folder, memory) = (tempdir().unwrap(), Memory::default());
            let (store, mut log, _) = Store::open_with(&folder, memory.options()).unwrap();
            commit_all(&mut log, 1..=4);
            let (failing, saved) = (memory.state().operations + operation, checkpoint(4));
            memory.state().failing = failing..failing + 1;
            if store.checkpoint(&saved).is_ok() {
                return assert!(operation > 8);
            }
            commit_all(&mut log, [5]);
            if is_retried {
                store.checkpoint(&saved).unwrap();
            }
            drop((store, log));
            memory.cut_power(|_| false);
            assert_eq!(recover(folder.path(), &memory), 5);
        }
    }
}
