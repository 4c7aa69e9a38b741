//! Checkpoints and the data folder in ordinary use.

use std::fs;
use std::sync::Arc;

use freshet_storage::simulation::Memory;
use freshet_storage::{Checkpoint, FORMAT_VERSION, Options, Store};
use freshet_types::SqlState;
use tempfile::tempdir;

use crate::fixtures::*;

#[test]
fn a_restart_gives_the_last_checkpoint_and_the_records_after_it() {
    let folder = tempdir().unwrap();
    let (store, mut log, _) = Store::open(&folder).unwrap();
    commit_all(&mut log, 1..=9);
    for commit in [2, 6, 4] {
        store.checkpoint(&checkpoint(commit)).unwrap();
    }
    assert_eq!(files_in(folder.path().join("segments")).len(), 1);
    drop((store, log));
    let recovered = reopen(folder.path());
    assert_checkpoint(&recovered.checkpoint, &checkpoint(6));
    assert_tail(&recovered.tail, 7..=9);
}

#[test]
fn a_run_is_saved_once_across_indexes_checkpoints_and_restarts() {
    let (folder, memory) = (tempdir().unwrap(), Memory::default());
    let large = run(1, 1 << 20);
    let indexes = vec![(1, vec![large.clone()]), (2, vec![large])];
    let (store, ..) = Store::open_with(&folder, memory.options()).unwrap();
    let first = Checkpoint { commit: 1, indexes, ..Checkpoint::default() };
    store.checkpoint(&first).unwrap();
    let written = memory.state().bytes_written;
    store.checkpoint(&Checkpoint { commit: 2, ..first }).unwrap();
    drop(store);
    let (store, _, recovered) = Store::open_with(&folder, memory.options()).unwrap();
    let loaded = recovered.checkpoint;
    let [first, second] = [0, 1].map(|at| loaded.indexes[at].1[0].clone());
    assert!(Arc::ptr_eq(&first, &second));
    store.checkpoint(&Checkpoint { commit: 3, ..loaded }).unwrap();
    assert!(memory.state().bytes_written - written < 2000);
}

#[test]
fn large_documents_and_many_small_runs_make_no_blobs() {
    let folder = tempdir().unwrap();
    let (store, ..) = Store::open(&folder).unwrap();
    let with_sizes = |commit, document_bytes, runs: u64| Checkpoint {
        commit,
        documents: [("n".repeat(500), vec![7; document_bytes].into())].into(),
        indexes: (0..runs).map(|id| (id.into(), vec![run(id, 60_000)])).collect(),
    };
    store.checkpoint(&with_sizes(1, 1 << 20, 30)).unwrap();
    store.checkpoint(&with_sizes(2, 3000, 20)).unwrap();
    assert_eq!(files_in(folder.path().join("sled/blobs")).len(), 0);
    assert_eq!(files_in(folder.path().join("segments")).len(), 0);
    drop(store);
    assert_checkpoint(&reopen(folder.path()).checkpoint, &with_sizes(2, 3000, 20));
}

#[test]
fn sled_is_rebuilt_when_it_is_mostly_dead_space() {
    let folder = tempdir().unwrap();
    let options = Options { sled_slack_bytes: 1 << 20, ..Options::default() };
    let (store, ..) = Store::open_with(&folder, options).unwrap();
    let size = || fs::metadata(folder.path().join("sled/db")).unwrap().len();
    let documents = [("large".into(), vec![1; 3 << 20].into())].into();
    store.checkpoint(&Checkpoint { commit: 1, documents, indexes: Vec::new() }).unwrap();
    assert!(size() > 3 << 20);
    store.checkpoint(&checkpoint(2)).unwrap();
    assert!(size() < 2 << 20);
    store.checkpoint(&checkpoint(3)).unwrap();
    drop(store);
    assert_checkpoint(&reopen(folder.path()).checkpoint, &checkpoint(3));
}

#[test]
fn a_folder_in_use_is_refused() {
    let folder = tempdir().unwrap();
    let _log = Store::open(&folder).unwrap().1;
    assert_eq!(refusal(folder.path()).code(), SqlState::OBJECT_IN_USE);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = tempdir().unwrap();
    let format = folder.path().join("format");
    fs::write(&format, (FORMAT_VERSION + 1).to_string()).unwrap();
    let error = refusal(folder.path());
    assert!(error.message().contains(&format!("has storage format {}", FORMAT_VERSION + 1)));
    assert_eq!(files_in(&folder), [format]);
}

#[test]
fn somebody_elses_files_are_not_taken_over() {
    let folder = tempdir().unwrap();
    let theirs = folder.path().join("reserve");
    fs::write(&theirs, "table for two").unwrap();
    assert!(refusal(folder.path()).message().contains("is not a Freshet data folder"));
    assert_eq!(files_in(&folder), [theirs]);
}
